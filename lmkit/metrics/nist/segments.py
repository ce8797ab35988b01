"""Which STM segment a hypothesis belongs to: by its words' times, or by its utterance id."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from lmkit.metrics.nist.formats import Segment, Timed
from lmkit.metrics.nist.presets import Rewrite

_BABEL = re.compile(r"babel_[a-z0-9]+_\d+_(\d+)_(\d+_\d+)_(in|out)line")
_TIMES = re.compile(r"(.+)_(\d{1,18})_(\d{1,18})"), re.compile(r"(.+)_(\d{1,18})()")
_SLACK = 1.001  # centiseconds: ids have times rounded or cut short, and 4.35 can give 434


def canonical(name: str) -> str:
    """An id in one spelling. A Babel file name becomes the start of Kaldi's ids for that file."""
    name = name.lower().replace("-", "_")
    if found := _BABEL.match(name):
        return f"{found[1]}_{'a' if found[3] == 'in' else 'b'}_{found[2]}{name[found.end() :]}"
    return name


def locate(segments: Sequence[Segment], utts: Iterable[str]) -> dict[str, int]:
    """The segment of each id of the form NAME_START[-END] that has one."""
    starting = defaultdict(list)
    for i, segment in enumerate(segments):
        file = canonical(segment.file)
        for name in {file, f"{file}_{canonical(segment.channel)}", canonical(segment.speaker)}:
            starting[name, round(100 * segment.start)].append(i)
    located = {}
    for utt in utts:
        near = []
        for found in filter(None, (pattern.fullmatch(canonical(utt)) for pattern in _TIMES)):
            name, start, end = found[1], int(found[2]), found[3]
            for i in (i for at in (-1, 0, 1) for i in starting.get((name, start + at), ())):
                early = abs(100 * segments[i].start - start)
                late = abs(100 * segments[i].end - int(end)) if end else 0
                if max(early, late) <= _SLACK:
                    near.append((early + late, segments[i].ignored, i))
        if near:
            located[utt] = min(near)[-1]
    return located


def distribute(ends: Sequence[float], words: Iterable[Timed], rewrite: Rewrite) -> list[list[str]]:
    """Share out one side's words: each joins the first segment that ends after its midpoint."""
    limits = [*np.array(ends[:-1], np.float32).tolist(), np.inf]  # sclite's precision
    rows: list[list[str]] = [[] for _ in ends]
    at = 0
    for start, duration, old in words:
        new = rewrite(old)
        if len(new) == 1 or len(old) > 1:
            pieces = [(start + duration / 2, new)]
        elif "/" in (text := " ".join(new)):
            size = max(len(part.strip("{ }").split(" ")) for part in text.split("/"))
            pieces = [(_middle(start, duration, size - 1, size), new)]
        else:
            pieces = [(_middle(start, duration, k, len(new)), [w]) for k, w in enumerate(new)]
        for middle, piece in pieces:
            while middle >= limits[at]:
                at += 1
            rows[at] += piece
    return rows


def _middle(start: float, duration: float, k: int, parts: int) -> float:
    """The midpoint of one of a word's equal parts, with times in milliseconds as NIST has them."""
    return round(start + duration / parts * k, 3) + round(duration / parts, 3) / 2
