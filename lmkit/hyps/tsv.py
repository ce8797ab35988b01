"""N-best lists as tab-separated values: a header, then a hypothesis a line."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from lmkit.arrays import owners
from lmkit.errors import InputError
from lmkit.files import ends_mid_line, read_lines, suffix
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.columns import to_score
from lmkit.hyps.features import (
    ACOUSTIC,
    RESERVED,
    TOTAL,
    UNKS,
    WORDS,
    Scores,
    Weights,
    standard_weights,
    weighted,
)
from lmkit.hyps.nbest import NBest, in_table
from lmkit.hyps.parts import Part, text_start
from lmkit.hyps.words import WordTable
from lmkit.outputs import write_lines
from lmkit.text.sentences import Sentences
from lmkit.text.transcripts import is_manifest

_NOT_SCORES = ("utt", "text", "rank", "", WORDS, UNKS)
_HEADER = re.compile(rb"(?i)[^\n]*\butt\b.*\btext\b")
_NUMBER = re.compile(r"\W*\d[\d\W]*(e.\d+)?")  # loosely, so that a misspelt score is an error

log = logging.getLogger(__name__)


def parts(path: Path) -> list[Part]:
    start = b"" if is_manifest(path) else text_start(path)  # which has "text" in its first line
    named = start and suffix(path) in (".tsv", ".csv")
    return [Part([path], partial(_read, path))] if named or _HEADER.match(start) else []


def _read(path: Path, table: WordTable) -> Iterator[Batch]:
    lines = ((n, _cells(line.decode())) for n, line in read_lines(path))
    rows = [(number, cells) for number, cells in lines if any(cells)]
    names = [name.lower() for name in rows[0][1]] if rows else []
    named = [name for name in names if name]
    if "utt" not in names or "text" not in names or len(set(named)) < len(named):
        raise InputError(
            f"{path}:{rows[0][0] if rows else 1}: expected a header with the columns utt, text "
            "and any scores, each named once, with tabs between them."
        )
    body, needed = rows[1:], names.index(named[-1]) + 1
    if body and len(body[-1][1]) < needed and ends_mid_line(path):
        raise InputError(f"{path}:{body[-1][0]}: the last line is cut off. Copy the file again.")
    for number, cells in body:
        cells += [""] * (named[-1] == "text" and len(cells) == needed - 1)  # an empty hypothesis
        if (
            len(cells) < needed
            or any(cells[needed:])
            or len(cells[names.index("utt")].split()) != 1
        ):
            raise InputError(
                f"{path}:{number}: expected {needed} tab-separated columns, as in the header, "
                "and an utterance id without spaces."
            )
    if not body:
        return
    columns = dict(zip(names, zip(*(cells for _, cells in body))))
    scores: Scores = {
        name: np.array([to_score(x, f"{path}:{n}, {name}") for (n, _), x in zip(body, column)])
        for name, column in columns.items()
        if name not in _NOT_SCORES and (name in RESERVED or any(map(_NUMBER.fullmatch, column)))
    }
    if ACOUSTIC not in scores:  # a lone total stands in for it, as ESPnet's does
        stand_in = "score" if "score" in scores else TOTAL if list(scores) == [TOTAL] else None
        scores[ACOUSTIC] = scores.pop(stand_in) if stand_in else np.zeros(len(body))
    sentences = in_table(Sentences.of(columns["text"]), table)
    scores[WORDS] = sentences.rows.lengths.astype(np.float64)
    weights = _first_pass(scores)
    if TOTAL not in weights:
        scores.pop(TOTAL, None)
        if others := [name for name in scores if name not in RESERVED]:
            log.warning("%s: these columns count as scores: %s", path, ", ".join(others))
    yield NBest.grouped(columns["utt"], sentences, scores, weights)


def _first_pass(scores: Scores) -> Weights:
    """The plain sum; or the LM scale and penalty that make up a `total`; or else that alone."""
    weights = standard_weights(scores, 1.0)
    if TOTAL not in scores:
        return weights
    free = np.column_stack([scores[ACOUSTIC], scores[WORDS]])
    rest = scores[TOTAL] - weighted(scores, weights | {ACOUSTIC: 0.0})
    solution, _, rank, _ = np.linalg.lstsq(free, rest)
    if (
        rank < 2
        or len(rest) < 4
        or solution[0] <= 0
        or not np.allclose(free @ solution, rest, atol=1e-3)
    ):
        return {TOTAL: 1.0}
    return weights | {
        ACOUSTIC: float(f"{solution[0]:.6g}"),
        WORDS: round(float(solution[1]), 4) + 0.0,
    }


def write(hyps: Hypotheses, path: Path) -> None:
    names = [name for name in hyps.batches[0].scores if name not in (WORDS, TOTAL)]

    def lines(lists: NBest) -> Iterator[str]:
        columns = [*(lists.scores[name] for name in names), weighted(lists.scores, lists.weights)]
        return map(
            "\t".join,
            zip(
                (_as_text(lists.utts[utt]) for utt in owners(lists.offsets).tolist()),
                (_as_text(" ".join(words)) for words in lists.sentences.tolist()),
                *(map("{:.9g}".format, column.tolist()) for column in columns),
            ),
        )

    header = "\t".join(["utt", "text", *names, TOTAL])
    write_lines(path, chain([header], chain.from_iterable(map(lines, hyps.lists()))))


def _cells(line: str) -> list[str]:
    """Spreadsheets quote cells; a quotation mark that merely starts one is part of a word."""
    cells = line.split("\t")
    if '"' in line:
        cells = [c[1:-1].replace('""', '"') if _is_quoted(c) else c for c in cells]
    return [cell.strip(" ") for cell in cells]


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")


def _as_text(cell: str) -> str:
    """A leading space keeps a spreadsheet from taking text for a formula or a quotation."""
    return f" {cell}" if cell.startswith(("=", "+", "-", "@", '"')) else cell
