"""Reading trn, STM and CTM files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from lmkit.errors import InputError
from lmkit.files import PathLike, bare, read_lines, split_words
from lmkit.metrics.nist.markup import balanced
from lmkit.text.transcripts import Transcripts, duplicate_id

Side = tuple[str, str]  # file and channel, in lower case
Timed = tuple[float, float, tuple[str, ...]]  # start, duration, a word or a set of alternatives

MAX_TIME = 1e12  # seconds

_TRN = re.compile(rb"(.*)\(\s*([^()\s]+)\s*\)\s*")
_IGNORE = re.compile(rb"IGNORE_?TIME_?SEGMENT_?IN_?SCORING", re.IGNORECASE)
_ALTERNATIVES = {b"<alt_begin>": "{", b"<alt>": "/", b"<alt_end>": "}"}
_STM = "an STM line: 'file channel speaker start end [<label>] words'"
_CTM = "a CTM line: 'file channel start duration word [confidence]'"


class Segment(NamedTuple):
    file: str
    channel: str
    speaker: str
    start: float  # seconds
    end: float
    words: list[str]
    ignored: bool

    @property
    def side(self) -> Side:
        return self.file.lower(), self.channel.lower()

    @property
    def utt(self) -> str:
        return f"{self.file}-{self.channel}_{100 * self.start:06.0f}-{100 * self.end:06.0f}"


def format_of(path: PathLike) -> str:
    """'trn', 'stm', 'ctm', or 'text' for whatever `read_transcripts` takes."""
    name = bare(path).name.lower().removesuffix(".filt")
    suffix = Path(name).suffix
    if Path(path).is_dir():
        return "text"
    if suffix in (".trn", ".stm", ".ctm") or name in ("stm", "ctm"):
        return name[-3:]
    if suffix in (".ref", ".hyp"):  # NIST's names for trn, but common for 'utt-id words' too
        return (
            "trn" if {bool(_TRN.fullmatch(line)) for _, line in _lines(path)} == {True} else "text"
        )
    return "text"


def read_trn(path: PathLike) -> Transcripts:
    transcripts: Transcripts = {}
    for number, line in _lines(path):
        if not (found := _TRN.fullmatch(line)):
            raise InputError(f"{path}:{number}: expected a trn line: 'words (utt-id)'.")
        if (utt := found[2].decode()) in transcripts:
            raise duplicate_id(f"{path}:{number}", utt)
        transcripts[utt] = _words(found[1], path, number)
    return transcripts


def read_stm(path: PathLike) -> list[Segment]:
    """Segments in order of file, channel and time."""
    segments = []
    for number, line in _lines(path):
        try:
            file, channel, speaker, *rest = _words(line, path, number)
            start, end, words = float(rest[0]), float(rest[1]), rest[2:]
        except (ValueError, IndexError):
            raise InputError(f"{path}:{number}: expected {_STM}.") from None
        if not 0 <= start <= end < MAX_TIME:
            raise InputError(f"{path}:{number}: times {start} to {end}. Expected {_STM}.")
        if words and words[0].startswith("<") and words[0].endswith(">"):
            del words[0]
        ignored = bool(_IGNORE.search(line))
        segments.append(Segment(file, channel, speaker, start, end, words, ignored))
    return sorted(segments, key=lambda segment: (segment.side, segment.start))


def read_ctm(path: PathLike) -> dict[Side, list[Timed]]:
    """Each side's words in order of time."""
    sides: dict[tuple[bytes, bytes], list[Timed]] = defaultdict(list)
    group: list[str] = []
    times: list[tuple[float, float]] = []
    opened = depth = 0
    for number, line in _lines(path):
        try:
            file, channel, begin, length, word, *_ = line.split()
            if begin == b"*":
                group.append(_ALTERNATIVES[word.lower()])
                depth += (group[-1] == "{") - (group[-1] == "}")
            elif not abs(start := float(begin)) + abs(duration := float(length)) < MAX_TIME:
                raise ValueError
            elif group:
                group.append(word.decode())
                times.append((start, start + duration / 2))
            else:
                sides[file, channel].append((start, duration, (word.decode(),)))
                continue
        except (ValueError, KeyError):
            raise InputError(f"{path}:{number}: expected {_CTM}.") from None
        opened = opened or number
        if group[0] != "{":
            break
        if not depth:
            if times:  # the set goes where its last midpoint does
                first, middle = times[0][0], max(middle for _, middle in times)
                sides[file, channel].append((first, 2 * (middle - first), tuple(group)))
            group, times, opened = [], [], 0
    if group:
        raise InputError(
            f"{path}:{opened}: alternatives must run from <ALT_BEGIN> to <ALT_END>. Add the row."
        )
    merged: dict[Side, list[Timed]] = defaultdict(list)
    for (file, channel), words in sides.items():
        merged[file.decode().lower(), channel.decode().lower()] += words
    return {side: sorted(words, key=itemgetter(0)) for side, words in merged.items()}


def _lines(path: PathLike) -> Iterator[tuple[int, bytes]]:
    return (row for row in read_lines(path) if not row[1].lstrip().startswith(b";;"))


def _words(text: bytes, path: PathLike, number: int) -> list[str]:
    if (b"{" in text or b"}" in text) and not balanced(text.decode()):
        raise InputError(
            f"{path}:{number}: the braces do not pair up. Write alternatives as {{ a / b }}."
        )
    return split_words(text)
