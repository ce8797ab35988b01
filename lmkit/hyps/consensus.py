"""Minimum Bayes risk decoding, and the confusion networks that it gives (Xu et al., 2011).

The expected edit distance from a hypothesis to a lattice is bounded by aligning the two, state by
state. That alignment gives each slot of the hypothesis a posterior over words. The slots take their
likeliest words, and all is repeated until none changes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints, owners
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch
from lmkit.hyps.features import weighted
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.words import EPSILON

MAX_CELLS = 1 << 28  # arcs times slots
_ROUNDS = 100
_TIE = 1e-5  # makes a word take an empty slot, where falling between slots would cost the same
_NOISE = 1e-9  # costs this close are tied, so that rounding decides nothing
_LEAST = 1e-4  # the posterior of a rival that is listed
_PAIR, _EXTRA, _SKIP = range(3)  # an arc takes a slot; it takes none; a slot is left empty


class Word(NamedTuple):
    text: str
    confidence: float
    start: float  # in seconds
    end: float


class Consensus(NamedTuple):
    words: list[Word]
    slots: list[list[tuple[str, float]]]  # each one's words and posteriors, likeliest first
    timed: bool  # whether the lattice's arcs span their words


def decode(batch: Batch, weights: Mapping[str, float]) -> dict[str, Consensus]:
    """Posteriors are in proportion to the exponential of the weighted scores."""
    lattices = batch if isinstance(batch, Lattices) else Lattices.of_lists(batch)
    firsts = lattices.nbest(weights, 1).sentences.rows.tolist()
    return {
        one.utts[0]: _decode(one, weighted(one.scores, weights), np.array(first, np.int32))
        for one, first in zip(lattices.each(), firsts)
    }


def _decode(lattice: Lattices, score: Floats, best: Ints) -> Consensus:
    seconds = lattice.timing.seconds[lattice.origin]
    times, shares = lattice.forward(seconds), _shares(lattice.arcs, lattice.dst, score)
    spans = np.column_stack([times[owners(lattice.arcs)], times[lattice.dst]])
    # Within one lattice, words go by their place among its own. The first is the empty word.
    ids, word = np.unique(np.append(EPSILON, lattice.word.clip(EPSILON)), return_inverse=True)
    word, best = word[1:], np.searchsorted(ids, best)
    for _ in range(_ROUNDS):
        slots = np.insert(best, np.arange(len(best) + 1), EPSILON)
        if len(slots) * len(lattice) > MAX_CELLS:
            raise InputError(
                f"{lattice.utts[0]} is too large for --mbr: its {len(lattice):,} arcs times twice "
                f"its {len(best):,} words passes {MAX_CELLS:,}. Prune it with --beam."
            )
        sums = _align(lattice.arcs, lattice.dst, word, shares, spans, slots, len(ids))
        posteriors, every = sums[:, :, 0], np.arange(len(slots))
        better = posteriors.max(axis=1) > posteriors[every, slots] + 1e-9
        if not better.any():
            break
        chosen = np.where(better, posteriors.argmax(axis=1), slots)
        best = chosen[chosen != EPSILON]

    names = ["<eps>", *(lattice.words[i] for i in ids[1:].tolist())]
    own = sums[every, slots][1::2]
    bounds = np.maximum.accumulate((own[:, 1:] / own[:, :1]).ravel()).reshape(-1, 2)
    words = zip(slots[1::2].tolist(), own[:, 0].tolist(), bounds.tolist())
    rivals: list[list[tuple[str, float]]] = [[] for _ in slots]
    at, which = np.nonzero(posteriors >= _LEAST)
    for posterior, slot, i in sorted(
        zip((-posteriors[at, which]).tolist(), at.tolist(), which.tolist())
    ):
        rivals[slot].append((names[i], -posterior))
    # Kaldi's frames lie on their words' arcs only once lattice-align-words has put them there.
    timed = bool(
        (seconds[lattice.word > EPSILON] > 0).all() and not seconds[lattice.word < EPSILON].any()
    )
    return Consensus(
        [Word(names[i], confidence, *span) for i, confidence, span in words],
        [slot for slot in rivals if [name for name, _ in slot] != names[:1]],
        timed,
    )


@kernel
def _shares(arcs: Ints, dst: Ints, score: Floats) -> Floats:
    """Each arc's share of the probability that reaches its destination."""
    alpha, shares = np.full(len(arcs) - 1, -np.inf), np.empty(len(dst))
    alpha[0] = 0.0
    for state in range(len(alpha)):
        for arc in range(arcs[state], arcs[state + 1]):
            shares[arc] = alpha[state] + score[arc]
            alpha[dst[arc]] = np.logaddexp(alpha[dst[arc]], shares[arc])
    for arc in range(len(dst)):
        shares[arc] = np.exp(shares[arc] - alpha[dst[arc]])
    return shares


@kernel
def _align(
    arcs: Ints, dst: Ints, word: Ints, shares: Floats, spans: Floats, slots: Ints, words: int
) -> Floats:
    """[slot, word]: its posterior, and that times its mean start and end."""
    states, size = len(arcs) - 1, len(slots)
    cost, moves = np.zeros((states, size + 1)), np.empty((len(dst), size), np.int8)
    for q in range(size):
        cost[0, q + 1] = cost[0, q] + (slots[q] != EPSILON)
    for state in range(states):
        for arc in range(arcs[state], arcs[state + 1]):
            alone, after = (word[arc] != EPSILON) * (1 + _TIE), dst[arc]
            here = cost[state, 0] + alone
            cost[after, 0] += shares[arc] * here
            for q in range(size):
                pair = cost[state, q] + (word[arc] != slots[q])
                extra, skip = cost[state, q + 1] + alone, here + (slots[q] != EPSILON)
                here = min(pair, extra, skip)
                near = here + _NOISE
                moves[arc, q] = _PAIR if pair <= near else _EXTRA if extra <= near else _SKIP
                cost[after, q + 1] += shares[arc] * here

    sums, flow = np.zeros((size, words, 3)), np.zeros((states, size + 1))
    flow[states - 1, size] = 1.0
    for state in range(states - 1, -1, -1):
        for arc in range(arcs[state], arcs[state + 1]):
            mass = 0.0
            for q in range(size - 1, -1, -1):
                mass += shares[arc] * flow[dst[arc], q + 1]
                if mass == 0:
                    continue
                if moves[arc, q] == _SKIP:
                    sums[q, EPSILON, 0] += mass
                    continue
                if moves[arc, q] == _PAIR:
                    sums[q, word[arc], 0] += mass
                    sums[q, word[arc], 1] += mass * spans[arc, 0]
                    sums[q, word[arc], 2] += mass * spans[arc, 1]
                flow[state, q + (moves[arc, q] == _EXTRA)] += mass
                mass = 0.0
            flow[state, 0] += mass + shares[arc] * flow[dst[arc], 0]
    mass = 0.0
    for q in range(size - 1, -1, -1):
        mass += flow[0, q + 1]
        sums[q, EPSILON, 0] += mass
    return sums
