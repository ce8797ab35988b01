"""ESPnet2 decode directories: `logdir/output.<job>/<n>best_recog/{text,score}`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from lmkit.arrays import owners
from lmkit.files import split_words
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.columns import read_column, read_whole, to_score
from lmkit.hyps.features import ACOUSTIC
from lmkit.hyps.nbest import NBest, in_table
from lmkit.hyps.parts import Part, check_jobs
from lmkit.hyps.words import WordTable
from lmkit.outputs import append_lines
from lmkit.text.sentences import Sentences

_TENSOR = re.compile(r"tensor\(([^,)]*).*\)")


def _rank_directories(path: Path) -> dict[int, list[Path]]:
    """By job, in rank order. `path` may also be the `logdir` or one job's directory."""
    jobs = defaultdict(list)
    for pattern in ("logdir/output.*/*best_recog", "output.*/*best_recog", "*best_recog"):
        for found in path.glob(pattern):
            job = "1" if found.parent == path else found.parent.suffix[1:]
            if job.isdecimal() and (rank := found.name.removesuffix("best_recog")).isdecimal():
                jobs[int(job)].append((int(rank), found))
        if jobs:
            break
    return {job: [found for _, found in sorted(jobs[job])] for job in sorted(jobs)}


def parts(path: Path) -> list[Part]:
    if jobs := _rank_directories(path):
        check_jobs(path, list(jobs), "output.{}")
    return [
        Part([f for r in ranks for f in (_words_file(r), r / "score")], partial(_read, ranks), job)
        for job, ranks in jobs.items()
    ]


def _read(ranks: list[Path], table: WordTable) -> Iterator[Batch]:
    """The score, ESPnet's weighted total, becomes the acoustic feature."""
    utts: list[str] = []
    texts: list[list[str]] = []
    totals: list[float] = []
    for rank in ranks:
        entries, source = read_whole(rank / "score"), _words_file(rank)
        rows = read_column(source, entries, rank / "score")
        utts += entries
        texts += rows if source.name == "text" else map(_join_tokens, rows)
        totals += (
            to_score(_TENSOR.sub(r"\1", " ".join(value)), f"{rank / 'score'}, {utt}")
            for utt, value in entries.items()
        )
    if utts:
        sentences = in_table(Sentences.of(texts), table)
        yield NBest.grouped(utts, sentences, {ACOUSTIC: np.array(totals)}, {ACOUSTIC: 1.0})


def write(hyps: Hypotheses, directory: Path) -> None:
    for job, name in product(range(1, hyps.jobs + 1), ("text", "score")):  # even an empty job
        append_lines(directory / f"logdir/output.{job}/1best_recog/{name}", [])
    for lists in hyps.lists():
        lines: dict[str, list[str]] = defaultdict(list)
        rows = zip(owners(lists.offsets), lists.ranks(), lists.sentences.tolist(), lists.totals())
        for utt, rank, words, total in rows:
            folder = f"logdir/output.{lists.job}/{rank + 1}best_recog"
            lines[f"{folder}/text"].append(" ".join([lists.utts[utt], *words]))
            lines[f"{folder}/score"].append(f"{lists.utts[utt]} {total:.9g}")
        for name, content in lines.items():
            append_lines(directory / name, content)


def _words_file(rank: Path) -> Path:
    """ESPnet writes only tokens when it has no tokenizer."""
    only_tokens = (rank / "token").is_file() and not (rank / "text").is_file()
    return rank / ("token" if only_tokens else "text")


def _join_tokens(tokens: list[str]) -> list[str]:
    joined, breaks = re.subn("\u2581|<space>", " ", "".join(tokens))
    return split_words(joined.encode()) if breaks else tokens
