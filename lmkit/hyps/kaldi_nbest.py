"""Kaldi n-best directories: `archives.N/` with a file a quantity and keys `utt-rank`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ragged
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.columns import by_rank, joined, ranked_keys, read_costs, read_whole
from lmkit.hyps.features import (
    ACOUSTIC,
    GRAPH,
    KALDI_LM_SCALE,
    LM,
    Scores,
    acoustic_and_graph,
    standard_weights,
)
from lmkit.hyps.kaldi_vectors import is_binary, read_vectors
from lmkit.hyps.nbest import NBest, in_table, of_ids
from lmkit.hyps.parts import Part, check_jobs
from lmkit.hyps.words import WordTable
from lmkit.outputs import append_lines, write_lines
from lmkit.text.digits import whole_lines
from lmkit.text.sentences import Sentences
from lmkit.threads import imap

_ALIASES = {"acwt": "ac_cost", "lmwt.withlm": "lm_cost"}
_NAMES = ("words_text", "words", "ali", "lmwt.nolm", *_ALIASES, *_ALIASES.values())


def parts(path: Path) -> list[Part]:
    """A single archive directory may be given itself."""
    found = (p for p in path.glob("archives.*") if p.suffix[1:].isdecimal())
    jobs = {1: path} if _file(path, "acwt").is_file() else {int(p.suffix[1:]): p for p in found}
    files = {job: [d / name for name in _NAMES if (d / name).is_file()] for job, d in jobs.items()}
    if not any(files.values()):
        return []
    check_jobs(path, list(jobs), "archives.{}")
    return [Part(files[job], partial(_read, jobs[job]), job) for job in sorted(jobs)]


def _read(archive: Path, table: WordTable) -> Iterator[Batch]:
    spelled = (archive / "words_text").is_file()
    main = archive / ("words_text" if spelled else "words")
    if not (entries := _entries(main)):
        return
    order, utts = by_rank(list(entries), main)
    keys = np.array(list(entries), object)[order].tolist()

    def negated(name: str) -> Floats:
        return read_costs(_file(archive, name), keys, main)

    scores: Scores = {ACOUSTIC: negated("acwt"), GRAPH: negated("lmwt.withlm")}
    if (archive / "lmwt.nolm").is_file():
        rest = negated("lmwt.nolm")
        scores |= {GRAPH: rest, LM: scores[GRAPH] - rest}
    if spelled:
        sentences = in_table(Sentences.of(entries[key] for key in keys), table)
    else:
        sentences = of_ids(_integers(main, [entries[key] for key in keys]), table, str(main))
    ali = archive / "ali"
    alignments = _integers(ali, joined(_entries(ali), ali, keys, main)) if ali.is_file() else None
    weights = standard_weights(scores, KALDI_LM_SCALE)
    yield NBest.grouped(utts, sentences, scores, weights, alignments)


def write(hyps: Hypotheses, directory: Path) -> None:
    for job, batches in hyps.by_job(hyps.lists()):
        for columns in chain([{"words_text": [], "acwt": []}], imap(_columns, batches)):
            for name, lines in columns.items():
                append_lines(directory / f"archives.{job}" / name, lines)
    write_lines(directory / "num_jobs", [str(hyps.jobs)])
    hyps.table.write(directory / "words.txt")


def _columns(lists: NBest) -> Mapping[str, Iterable[str]]:
    acoustic, graph = acoustic_and_graph(lists.scores, lists.weights)
    scores = {"acwt": acoustic, "lmwt.withlm": graph}
    if LM in lists.scores:
        scores |= {"lmwt.lmonly": lists.scores[LM], "lmwt.nolm": graph - lists.scores[LM]}
    columns = {name: [f" {0 - x:.9g}" for x in values.tolist()] for name, values in scores.items()}
    columns["words_text"] = [" ".join(["", *words]) for words in lists.sentences.tolist()]
    for name, rows in {"words": lists.sentences.rows, "ali": lists.alignments}.items():
        if rows:
            columns[name] = str(whole_lines(rows.values, rows.offsets).data, "ascii").splitlines()
    keys = ranked_keys(lists)
    return {name: map(str.__add__, keys, values) for name, values in columns.items()}


def _file(archive: Path, name: str) -> Path:
    alias = archive / _ALIASES.get(name, name)
    return alias if alias.is_file() and not (archive / name).is_file() else archive / name


def _entries(path: Path) -> Mapping[str, list[Any]]:
    return read_vectors(path) if is_binary(path) else read_whole(path)


def _integers(path: Path, rows: list[list[Any]]) -> Ragged:
    try:
        return Ragged.of([map(int, row) for row in rows])
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path}: expected a key and whole numbers on each line ({error})."
        ) from None
