"""Composing lattices with a left-to-right model.

A lattice state is copied once for each model state that reaches it. States are taken in waves by
their depth, so each wave is one batched query for all the lattices.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, grown, offsets_of, owners, ranges
from lmkit.errors import InputError
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.words import EPSILON
from lmkit.scorers import END, Stepper, walk

MAX_ARCS = 60_000_000  # in one batch, after expansion


class Arrivals(NamedTuple):
    """The arcs that enter one wave's states, once from each copy of their sources."""

    arc: Ints
    origin: Ints  # the copy that it leaves
    state: Ints  # the lattice state that it enters
    history: Ints  # the model state that it brings
    score: Floats
    first_copy: int  # the number that the wave's first copy will get


class Copies(NamedTuple):
    state: Ints  # by copy, in ascending order
    history: Ints
    target: Ints  # by arrival: the copy that it enters, counted within the wave


def merge_equal(arrivals: Arrivals) -> Copies:
    """A copy for each distinct model state, which is exact."""
    keys = (arrivals.state.astype(np.int64) << 32) + arrivals.history + 1
    keys, target = np.unique(keys, return_inverse=True)
    return Copies(keys >> 32, (keys & 0xFFFFFFFF) - 1, target)


def expand(
    lattices: Lattices, stepper: Stepper, merge: Callable[[Arrivals], Copies] = merge_equal
) -> tuple[Lattices, Floats]:
    """Lattices with the same paths, and the model's score for each of their arcs."""
    src, dst = owners(lattices.arcs), lattices.dst
    depth = lattices.forward(np.ones(len(dst))).astype(np.int32)[dst]
    by_depth = np.argsort(depth, kind="stable")
    # The copies of state s are first[s] .. first[s] + copies[s]; `history` has their model states.
    first, copies = np.zeros((2, len(lattices.arcs) - 1), np.int64)
    total = len(lattices.utts)
    first[lattices.starts[:-1]], copies[lattices.starts[:-1]] = np.arange(total), 1
    history = np.full(total, stepper.start, np.int64)
    waves, size = [], 0
    for lo, hi in pairwise(offsets_of(np.bincount(depth))[1:].tolist()):
        sources = src[by_depth[lo:hi]]
        size += copies[sources].sum()
        if size > MAX_ARCS:
            raise InputError(
                f"The lattices from '{lattices.utts[0]}' on grow past {MAX_ARCS:,} arcs with this "
                "model. Prune them with --beam, or rescore n-best lists with --nbest."
            )
        arc = np.repeat(by_depth[lo:hi], copies[sources])
        origin = ranges(first[sources], copies[sources])
        score, after = _step(stepper, history[origin], lattices.word[arc])
        states, histories, target = merge(Arrivals(arc, origin, dst[arc], after, score, total))
        fresh = np.flatnonzero(np.diff(states, prepend=-1))
        first[states[fresh]] = total + fresh
        copies[states[fresh]] = np.diff(fresh, append=len(states))
        history = grown(history, total, histories)
        waves.append((origin, arc, total + target, score))
        total += len(states)

    # Ordering the copies by the state they copy sorts them topologically, lattice by lattice.
    origin, arc, target, score = map(np.concatenate, zip(*waves))
    number = np.empty(total, np.int64)
    number[ranges(first, copies)] = np.arange(total)
    arcs = offsets_of(np.repeat(np.diff(lattices.arcs), copies))
    order = np.empty(len(arc), np.int64)
    order[arcs[number[origin]] + arc - lattices.arcs[src[arc]]] = np.arange(len(arc))
    starts = offsets_of(copies)[lattices.starts]
    return lattices.rewired(starts, arcs, number[target[order]], arc[order]), score[order]


def score_by_steps(stepper: Stepper, rows: Ragged, starts: Ints | None = None) -> Floats:
    """Whole sentences, with their ends."""
    return walk(stepper, rows.ended(END), stepper.start if starts is None else starts)[0]


def _step(stepper: Stepper, states: Ints, words: Ints) -> tuple[Floats, Ints]:
    """Arcs without a word leave the state as it is, and all ends lead to one state."""
    scores, spoken = np.zeros(len(words)), np.flatnonzero(words != EPSILON)
    if len(spoken):
        scores[spoken], states[spoken] = stepper.advance(states[spoken], words[spoken])
    states[words == END] = 0
    return scores, states
