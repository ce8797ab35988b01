"""Minimum Bayes risk decoding, and the confusion networks that it gives (Xu et al., 2011).

The expected edit distance from a hypothesis to a lattice is bounded by aligning the two, state by
state. That alignment gives each slot of the hypothesis a posterior over words. The slots take their
likeliest words, and all is repeated until none changes. Every other slot is one between words.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of, owners
from lmkit.compiled import inline, kernel
from lmkit.errors import InputError
from lmkit.hyps.features import weighted
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.words import EPSILON

# A state is aligned with a window of slots around its place: all of them, if that makes no more
# than WHOLE_CELLS of arcs times slots, and never under NARROWEST.
WHOLE_CELLS, NARROWEST, MAX_CELLS = 1 << 24, 128, 1 << 29
_ROUNDS = 100
_TIE = 1e-5  # makes a word take an empty slot, where falling between slots would cost the same
_NOISE = 1e-9  # costs this close are tied, so that rounding decides nothing
_LEAST = 1e-4  # the posterior of a rival that is listed
_PAIR, _EXTRA, _SKIP = range(3)  # an arc takes a slot; it takes none; a slot is left empty
# The columns of an entry, which is a word in a slot. Times are multiplied by the posterior.
_SLOT, _WORD, _POSTERIOR, _START, _END, _CHOSEN, _NEXT = range(7)


class Networks(NamedTuple):
    """A confusion network for each lattice, as entries in the order of their slots."""

    offsets: Ints  # by lattice, and one more: its first entry
    slot: Ints  # numbered through all the lattices
    word: Ints  # the likeliest of a slot come first
    posterior: Floats
    chosen: Ints  # the entries of the words that are decoded
    spans: Floats  # by chosen word: its mean start and end, in seconds


def decode(lattices: Lattices, weights: Mapping[str, float]) -> Networks:
    """Posteriors are in proportion to the exponential of the weighted scores."""
    best, word = lattices.nbest(weights, 1).sentences.rows, lattices.word.clip(EPSILON)
    starts, arcs, dst = lattices.starts, lattices.arcs, lattices.dst
    shares, places = _forward(starts, arcs, dst, word, weighted(lattices.scores, weights))
    widths = _widths(lattices, best, places)
    times = lattices.forward(lattices.timing.seconds[lattices.origin])
    parts = _decode(
        starts, arcs, dst, word, shares, times, places, widths, best.values, best.offsets
    )
    rows, offsets = np.concatenate(parts), offsets_of(list(map(len, parts)))
    slot = rows[:, _SLOT] + owners(offsets) * (rows[:, _SLOT].max() + 1)
    order = np.lexsort((rows[:, _WORD], -rows[:, _POSTERIOR], slot))
    rows, slot = rows[order], slot[order].astype(np.int64)
    word, posterior = rows[:, _WORD].astype(np.int32), rows[:, _POSTERIOR]
    chosen = np.flatnonzero(rows[:, _CHOSEN] * word)
    spans = rows[chosen, _START : _END + 1] / posterior[chosen, None]
    return Networks(offsets, slot, word, posterior, chosen, spans)


def _widths(lattices: Lattices, best: Ragged, places: Ints) -> Ints:
    """Of each lattice's windows. An arc also has a cell for each slot that it moves on by."""
    firsts = lattices.arcs[lattices.starts]
    widths = np.maximum(WHOLE_CELLS // np.diff(firsts), NARROWEST)
    moves = np.add.reduceat(places[lattices.dst] - places[owners(lattices.arcs)], firsts[:-1])
    cells = np.diff(firsts) * np.minimum(widths, 2 * best.lengths + 1) + moves
    if cells.max() > MAX_CELLS:
        raise InputError(
            f"{lattices.utts[cells.argmax()]} is too large for --mbr: its alignment has over "
            f"{MAX_CELLS:,} cells. Prune it with --beam."
        )
    return widths


@kernel
def _forward(starts: Ints, arcs: Ints, dst: Ints, word: Ints, score: Floats) -> tuple[Floats, Ints]:
    """Each arc's share of the probability that reaches its destination; and each state's place,
    which is the slot that the best path to it has come to, or that of any state before it.
    """
    alpha, best = np.full((2, len(arcs) - 1), -np.inf)
    reached, places = np.zeros((2, len(arcs) - 1), np.int64)
    shares = np.empty(len(dst))
    for start in starts[:-1]:
        alpha[start] = best[start] = 0.0
    for state in range(len(alpha)):
        places[state] = max(places[state], reached[state])
        for arc in range(arcs[state], arcs[state + 1]):
            after, shares[arc] = dst[arc], alpha[state] + score[arc]
            alpha[after] = np.logaddexp(alpha[after], shares[arc])
            places[after] = max(places[after], places[state])
            if best[state] + score[arc] > best[after]:
                best[after] = best[state] + score[arc]
                reached[after] = reached[state] + 2 * (word[arc] != EPSILON)
    totals = np.zeros(len(alpha))  # 1, unless huge scores have rounded the others away
    for arc in range(len(dst)):
        shares[arc] = np.exp(shares[arc] - alpha[dst[arc]])
        totals[dst[arc]] += shares[arc]
    for arc in range(len(dst)):
        shares[arc] /= totals[dst[arc]]
    return shares, places


@kernel
def _decode(
    starts: Ints, arcs: Ints, dst: Ints, word: Ints, shares: Floats, times: Floats,
    places: Ints, widths: Ints, best: Ints, offsets: Ints,
) -> list[Floats]:  # fmt: skip
    """The entries of each lattice, starting from its `best` path."""
    found = []
    for i in range(len(widths)):
        first, end, words = starts[i], starts[i + 1], best[offsets[i] : offsets[i + 1]]
        own, place = arcs[first : end + 1], places[first:end].copy()
        for _ in range(_ROUNDS):
            slots = np.full(2 * len(words) + 1, EPSILON, np.int32)
            for k in range(len(words)):
                slots[2 * k + 1] = words[k]
            width = min(widths[i], len(slots))
            left = np.empty_like(place)  # by state: where its window starts
            for state in range(len(place)):
                place[state] = min(place[state], len(slots) - 1)
                left[state] = max(0, min(place[state] - width // 2, len(slots) - width))
            left[-1] = len(slots) - width
            moves = _align(own, dst, first, word, shares, slots, left, width)
            entries = _trace(own, dst, first, word, shares, times, len(slots), left, width, moves)
            if not _choose(entries, slots):
                break
            words, count, moved = np.empty_like(slots), 0, np.empty_like(slots)
            for q in range(len(slots)):
                moved[q], words[count] = 2 * count, slots[q]
                count += slots[q] != EPSILON
            words = words[:count]
            for state in range(len(place)):
                place[state] = moved[place[state]]
        found.append(entries[(entries[:, _POSTERIOR] >= _LEAST) | (entries[:, _CHOSEN] > 0)])
    return found


@kernel
def _align(
    arcs: Ints, dst: Ints, first: int, word: Ints, shares: Floats,
    slots: Ints, left: Ints, width: int,
) -> Ints:  # fmt: skip
    """Each arc's best move at each slot, from its source's window to the end of its target's."""
    size = 0
    for state in range(len(left)):
        for arc in range(arcs[state], arcs[state + 1]):
            size += width + left[dst[arc] - first] - left[state]
    cost, moves, at = np.zeros((len(left), width + 1)), np.empty(size, np.int8), 0
    before, row = np.full((2, len(slots) + 1), np.inf)
    for j in range(width):
        cost[0, j + 1] = cost[0, j] + (slots[j] != EPSILON)
    for state in range(len(left)):
        for j in range(width + 1):
            before[j] = cost[state, j]
        for arc in range(arcs[state], arcs[state + 1]):
            alone, after = (word[arc] != EPSILON) * (1 + _TIE), dst[arc] - first
            shift = left[after] - left[state]
            row[0] = here = before[0] + alone
            for j in range(width + shift):
                slot = slots[np.uint64(left[state] + j)]
                pair = before[j] + (word[arc] != slot)
                extra, skip = before[j + 1] + alone, here + (slot != EPSILON)
                row[j + 1] = here = min(min(pair, extra), skip)
                near = here + _NOISE
                moves[np.uint64(at + j)] = (pair > near) * (_EXTRA + (extra > near))
            for j in range(width + 1):
                cost[after, j] += shares[arc] * row[np.uint64(shift + j)]
            at += width + shift
    return moves


@kernel
def _trace(
    arcs: Ints, dst: Ints, first: int, word: Ints, shares: Floats, times: Floats,
    size: int, left: Ints, width: int, moves: Ints,
) -> Floats:  # fmt: skip
    """Follow the moves back. Returns entries: that of each empty slot, then those of words."""
    flow = np.zeros((len(left), width + 1))
    low, high = np.full(len(left), width), np.zeros(len(left), np.int64)  # of each one's flow
    entries, count, at = np.zeros((4 * size, _NEXT + 1)), size, len(moves)
    flow[-1, width], high[-1] = 1.0, width
    for state in range(len(left) - 1, -1, -1):
        for arc in range(arcs[state + 1] - 1, arcs[state] - 1, -1):
            after = dst[arc] - first
            shift, mass = left[after] - left[state], 0.0
            at -= width + shift
            if count + width + shift > len(entries):
                entries = np.concatenate((entries, np.zeros_like(entries)))
            for j in range(high[after] + shift, -1, -1):
                if j >= low[after] + shift:
                    mass += shares[arc] * flow[after, j - shift]
                elif mass == 0:
                    break
                move, q = moves[at + j - 1] if j else _EXTRA, left[state] + j - 1
                if mass == 0 or move == _SKIP:
                    entries[q, _POSTERIOR] += mass
                    continue
                if move == _PAIR:
                    entry = _entry(entries, q, word[arc], count)
                    entries[entry, _POSTERIOR] += mass
                    entries[entry, _START] += mass * times[first + state]
                    entries[entry, _END] += mass * times[dst[arc]]
                    count += entry == count
                back = j - (move == _PAIR)
                flow[state, back] += mass
                low[state], high[state], mass = min(low[state], back), max(high[state], back), 0.0
    mass = 0.0
    for q in range(size - 1, -1, -1):
        mass += flow[0, q + 1] if q < width else 0.0
        entries[q, _SLOT], entries[q, _POSTERIOR] = q, entries[q, _POSTERIOR] + mass
    return entries[:count]


@inline
def _entry(entries: Floats, slot: int, word: int, spare: int) -> int:
    """A slot's entries are a linked list. A new word gets the `spare` one."""
    entry = slot
    while entries[entry, _WORD] != word:
        if entries[entry, _NEXT] == 0:
            entries[entry, _NEXT], entries[spare, _SLOT], entries[spare, _WORD] = spare, slot, word
        entry = int(entries[entry, _NEXT])
    return entry


@kernel
def _choose(entries: Floats, slots: Ints) -> bool:
    """Give each slot its likeliest word. Returns whether any has changed."""
    changed = False
    for q in range(len(slots)):
        best = own = entry = q
        held = 0.0
        while True:
            posterior, word = entries[entry, _POSTERIOR], entries[entry, _WORD]
            if (posterior, -word) > (entries[best, _POSTERIOR], -entries[best, _WORD]):
                best = entry
            if word == slots[q]:
                own, held = entry, posterior
            entry = int(entries[entry, _NEXT])
            if entry == 0:
                break
        if entries[best, _POSTERIOR] > held + _NOISE:
            own, slots[q], changed = best, entries[best, _WORD], True
        entries[own, _CHOSEN] = 1
    return changed
