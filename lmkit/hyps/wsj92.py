"""The WSJ'92 lists of the random field papers: `1000best.sent`, `.acscore` and `.lmscore`.

Lines start with `utt-rank`. The scores are costs, scaled so that an LM's natural weight is 1.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from lmkit.arrays import Ragged
from lmkit.errors import InputError
from lmkit.files import bare, read_text
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.columns import by_rank, check_ends, ranked_keys, read_costs
from lmkit.hyps.features import ACOUSTIC, LM, Scores, standard_weights, weighted
from lmkit.hyps.nbest import NBest, in_table
from lmkit.hyps.parts import Part
from lmkit.hyps.words import WordTable
from lmkit.outputs import append_lines
from lmkit.text.lexicon import intern
from lmkit.text.sentences import Sentences
from lmkit.text.spans import Fields
from lmkit.text.transcripts import check_unique

_STEM = "1000best"
_SCORES = {ACOUSTIC: ".acscore", LM: ".lmscore"}
_BATCH = 50_000  # hypotheses


def parts(path: Path) -> list[Part]:
    found = {bare(file).name: file for file in sorted(path.glob(f"{_STEM}.*"), reverse=True)}
    if not (sent := found.get(f"{_STEM}.sent")):
        return []
    costs = {name: found[_STEM + end] for name, end in _SCORES.items() if _STEM + end in found}
    if ACOUSTIC not in costs:
        raise InputError(f"{path} lacks {_STEM}.acscore. Put it beside {sent.name}.")
    return [Part([sent, *costs.values()], partial(_read, sent, costs))]


def _read(sent: Path, costs: dict[str, Path], table: WordTable) -> Iterator[Batch]:
    check_ends(sent)
    fields = Fields.of(read_text(sent))
    firsts = fields.offsets[:-1]
    if not len(firsts):
        return
    key, labels = intern(fields.data, fields.at(firsts))
    check_unique((labels[i] for i in key.tolist()), sent)
    tokens, words = intern(fields.data, np.delete(fields.spans, firsts, axis=0))
    order, utts = by_rank(labels, sent)
    rows = Ragged(tokens, fields.offsets - np.arange(len(fields.offsets))).take(order)
    scores: Scores = {name: read_costs(file, labels, sent)[order] for name, file in costs.items()}
    sentences = in_table(Sentences(words, rows), table)
    lists = NBest.grouped(utts, sentences, scores, standard_weights(scores, 1.0))
    starts = np.flatnonzero(np.diff(lists.offsets[:-1] // _BATCH, prepend=-1)).tolist()
    yield from (lists.between(lo, hi) for lo, hi in pairwise([*starts, len(lists.utts)]))


def write(hyps: Hypotheses, directory: Path) -> None:
    """The two costs sum to the one by which the lists are ranked."""
    for lists in hyps.lists():
        keys, acoustic = ranked_keys(lists), lists.weights.get(ACOUSTIC, 0) * lists.scores[ACOUSTIC]
        lines = (" ".join([key, *words]) for key, words in zip(keys, lists.sentences.tolist()))
        append_lines(directory / f"{_STEM}.sent", lines)
        rest = weighted(lists.scores, lists.weights) - acoustic
        for end, scores in zip(_SCORES.values(), (acoustic, rest)):
            lines = (f"{key} {0 - x:.9g}" for key, x in zip(keys, scores.tolist()))
            append_lines(directory / (_STEM + end), lines)
