"""Kaldi's `G.fst` as a word-by-word scorer.

Back-off arcs are epsilons there, so a decoder may back off even where a word is listed, and it
keeps the cheapest way. To subtract just what it added, a state here is the longest history
together with what it would have cost to be in each shorter one instead.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints, offsets_of, owners, ranges
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.hyps.openfst import Header, read_string
from lmkit.ngram.trie import search
from lmkit.scorers import END, StateTable, Stepper
from lmkit.text.vocabulary import Vocabulary, is_graph_symbol

_MAX_ORDER = 32
_QUANTUM = 2.0**-14  # costs closer than this make the same state


class Acceptor(NamedTuple):
    arcs: Ints  # by state: its first arc; a state's arcs are sorted by word
    word: Ints
    dst: Ints
    cost: Floats
    final: Floats  # by state, as are the next two
    lower: Ints  # where it backs off to, or -1
    backoff: Floats


@dataclass(frozen=True)
class Grammar:
    path: Path
    words: Sequence[str]  # by the FST's ids
    fst: Acceptor
    start: int
    depth: int  # the most states on a back-off chain

    @cached_property
    def vocab(self) -> Vocabulary:
        return Vocabulary.of(self.words[i] for i in np.unique(self.fst.word).tolist())

    def stepper(self, words: Sequence[str]) -> "GrammarStepper":
        return GrammarStepper(self, words)


class GrammarStepper(Stepper):
    start = 0

    def __init__(self, grammar: Grammar, words: Sequence[str]) -> None:
        self.grammar, self.words = grammar, words
        ids = {word: i for i, word in enumerate(grammar.words)}
        self.ids = np.array([*(ids.get(word, 0) for word in words), END], np.int32)
        self.table = StateTable([grammar.start, 0, *[2**62] * (grammar.depth - 1)])

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        costs, rows = _advance(self.grammar.fst, self.table.rows[states], self.ids[words])
        if not np.isfinite(costs).all():
            word = [*self.words, "</s>"][words[costs.argmax()]]
            raise InputError(
                f"{self.grammar.path} has no path for '{word}', so it is not the LM in these "
                "hypotheses. Check --old-lm and --words."
            )
        return -costs, self.table.states(rows)


def read_grammar(path: Path, words: Sequence[str]) -> Grammar:
    try:
        start, final, sizes, arcs = _read_fst(path)
    except (struct.error, ValueError):
        raise InputError(f"{path} is cut off or damaged. Run arpa2fst again.") from None
    src, word, dst = owners(offsets_of(sizes)), arcs[:, 1], arcs[:, 3]
    cost = arcs.view("<f4")[:, 2]
    if word.min(initial=0) < 0 or word.max(initial=0) >= len(words):
        raise InputError(f"{path} was built with another words.txt. Put its own beside it.")
    silent = np.array([not w or is_graph_symbol(w) for w in words])[word]
    lower, backoff = np.full(len(final), -1, np.int32), np.zeros(len(final), np.float32)
    lower[src[silent]], backoff[src[silent]] = dst[silent], cost[silent]
    keys = (src.astype(np.int64) << 32) + np.where(silent, 0, word)
    order = np.argsort(keys, kind="stable")
    depth, below = 1, np.unique(lower[lower >= 0])
    while len(below) and depth <= _MAX_ORDER:
        depth, below = depth + 1, np.unique(lower[below][lower[below] >= 0])
    if depth > _MAX_ORDER or not np.diff(keys[order]).all():
        raise InputError(f"{path} is not a back-off n-gram from arpa2fst. Give the ARPA file.")
    order = order[~silent[order]]
    offsets = np.searchsorted(src[order], np.arange(len(final) + 1))
    fst = Acceptor(offsets, word[order], dst[order], cost[order], final, lower, backoff)
    return Grammar(path, words, fst, start, depth)


def _read_fst(path: Path) -> tuple[int, Floats, Ints, Ints]:
    """The start, and by state its final cost and number of arcs, and the arcs' four cells."""
    data = read_bytes(path)
    header, at = Header.unpack(data, 0)
    if (
        header.arc_type != b"standard"
        or header.kind not in (b"vector", b"const")
        or header.flags > 3
    ):
        raise InputError(
            f"{path} is not a plain FST. Convert it with fstconvert --fst_type=vector."
        )
    for _ in range(header.flags.bit_count()):  # symbol tables
        at = read_string(data, at + 4)[1] + 16
        for _ in range(struct.unpack_from("<q", data, at - 8)[0]):
            at = read_string(data, at)[1] + 8
    cells = np.frombuffer(data, "<i4", (len(data) - at) // 4, at)
    if not 0 <= header.start < header.states <= len(cells):
        raise ValueError
    if header.kind == b"const":
        heads: Ints = 5 * np.arange(header.states)
        sizes = cells[: 5 * header.states].reshape(header.states, 5)[:, 2]
        arcs = cells[5 * header.states :].reshape(sizes.sum(), 4)
    else:
        heads = _state_positions(cells, header.states)
        if len(heads) < header.states:
            raise ValueError
        sizes = cells[heads + 1]
        arcs = cells[ranges(heads + 3, 4 * sizes)].reshape(-1, 4)
    if not ((arcs[:, 3] >= 0) & (arcs[:, 3] < header.states)).all():
        raise ValueError
    final, cost = cells[heads].view("<f4"), arcs.view("<f4")[:, 2]
    if sizes.min() < 0 or not ((final > -np.inf).all() and (cost > -np.inf).all()):
        raise ValueError
    return header.start, final, sizes, arcs


@kernel
def _state_positions(cells: Ints, states: int) -> Ints:
    heads, at = np.empty(states, np.int64), 0
    for state in range(states):
        if at + 3 > len(cells) or not 0 <= 4 * cells[at + 1] <= len(cells) - at - 3:
            return heads[:state]
        heads[state] = at
        at += 3 + 4 * cells[at + 1]
    return heads


@kernel
def _advance(fst: Acceptor, rows: Ints, words: Ints) -> tuple[Floats, Ints]:
    """A row is a state, then the extra cost in quanta of each state on its back-off chain."""
    depth = rows.shape[1] - 1
    costs, after = np.full(len(rows), np.inf), np.zeros_like(rows)
    targets, totals = np.empty(depth, np.int64), np.empty(depth)
    for i in range(len(rows)):
        state, reach, found = rows[i, 0], np.inf, 0
        for level in range(depth):
            reach = min(reach, rows[i, 1 + level] * _QUANTUM)
            arc = search(fst.word, fst.arcs[state], fst.arcs[state + 1], words[i])
            if words[i] == END:
                costs[i] = min(costs[i], reach + fst.final[state])
            elif arc >= 0:
                targets[found], totals[found] = fst.dst[arc], reach + fst.cost[arc]
                found += 1
            reach, state = reach + fst.backoff[state], fst.lower[state]
            if state < 0:
                break
        if found == 0:
            continue
        state, reach, level = targets[0], np.inf, 0
        after[i, 0], costs[i] = state, totals[0]
        for k in range(found):
            costs[i] = min(costs[i], totals[k]) if targets[k] == state else costs[i]
        while state >= 0:
            for k in range(found):
                reach = min(reach, totals[k] - costs[i]) if targets[k] == state else reach
            after[i, 1 + level] = round(reach / _QUANTUM)
            reach, state, level = reach + fst.backoff[state], fst.lower[state], level + 1
    return costs, after
