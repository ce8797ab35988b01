"""Word classes by the exchange algorithm (Kneser and Ney, 1993)."""

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.compiled import kernel

PASSES = 100
_TABULATED = 1 << 16  # counts whose n ln n is looked up


def cluster(rows: Ragged, words: int, classes: int) -> Ints:
    """The class of each word, under which a class bigram finds the rows likeliest.

    That maximises sum N(c, c') ln N(c, c') - 2 sum N(c) ln N(c). No class is left empty.
    """
    counts = np.bincount(rows.values, minlength=words)
    order = np.argsort(-counts, kind="stable")
    class_of = np.argsort(order).clip(max=classes - 1)
    inside = np.ones(len(rows.values), bool)
    inside[rows.offsets[1:] - 1] = False
    firsts, seconds = rows.values[inside].astype(np.int64), rows.values[1:][inside[:-1]]
    after = _neighbours(firsts * words + seconds, words)
    before = _neighbours(seconds.astype(np.int64) * words + firsts, words)
    size = int(class_of.max()) + 1
    pairs = np.bincount(class_of[firsts] * size + class_of[seconds], minlength=size * size)
    pairs = pairs.reshape(size, size)
    bigrams = np.stack([pairs.T, pairs])  # [side, class of the neighbour, class of the word]
    totals = np.bincount(class_of[rows.values], minlength=size)
    n = np.arange(_TABULATED)
    table = n * np.log(n.clip(1))
    for _ in range(PASSES):
        if not _exchange(order, counts, (after, before), class_of, bigrams, totals, table):
            break
    return np.unique(class_of, return_inverse=True)[1].astype(np.int32)


def _neighbours(pairs: Ints, words: int) -> tuple[Ints, Ints, Ints]:
    """Where each word's neighbours start, those neighbours, and how often each is one."""
    distinct, counts = np.unique(pairs, return_counts=True)
    return np.searchsorted(distinct, np.arange(words + 1) * words), distinct % words, counts


@kernel
def _gain(table: Floats, count: int, more: int) -> float:
    if count + more < len(table):
        return table[count + more] - table[count]
    return (count + more) * np.log(count + more) - count * np.log(max(count, 1))


@kernel
def _exchange(
    order: Ints,
    counts: Ints,
    sides: tuple[tuple[Ints, Ints, Ints], ...],
    class_of: Ints,
    bigrams: Ints,
    totals: Ints,
    table: Floats,
) -> int:
    """Take each word out of its class and put it in the best. Returns how many moved."""
    size, moved = len(totals), 0
    near, gains = np.zeros((2, size), np.int64), np.empty(size)
    for word in order:
        near[:], doubled, old = 0, 0, class_of[word]
        for side in range(2):
            starts, others, times = sides[side]
            for k in range(starts[word], starts[word + 1]):
                if others[k] == word:
                    doubled = times[k]
                else:
                    near[side, class_of[others[k]]] += times[k]
        _add(bigrams, totals, near, doubled, counts[word], old, -1)
        for c in range(size):
            same, right, left = bigrams[0, c, c], near[0, c], near[1, c]
            # The loop below takes the diagonal's two parts as though they were separate cells.
            gains[c] = _gain(table, same, right + left + doubled)
            gains[c] -= _gain(table, same, right) + _gain(table, same, left)
            gains[c] -= 2 * _gain(table, totals[c], counts[word])
        for side in range(2):
            for other in range(size):
                more = near[side, other]
                if more:
                    for c in range(size):
                        gains[c] += _gain(table, bigrams[side, other, c], more)
        best = gains.argmax()
        class_of[word] = best if gains[best] > gains[old] + 1e-6 else old
        moved += class_of[word] != old
        _add(bigrams, totals, near, doubled, counts[word], class_of[word], 1)
    return moved


@kernel
def _add(
    bigrams: Ints, totals: Ints, near: Ints, doubled: int, count: int, c: int, sign: int
) -> None:
    totals[c] += sign * count
    for side in range(2):
        bigrams[side, c, c] += sign * doubled
        for other in range(len(totals)):
            if near[side, other]:
                bigrams[side, other, c] += sign * near[side, other]
                bigrams[1 - side, c, other] += sign * near[side, other]
