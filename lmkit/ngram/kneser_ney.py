"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), with KenLM's conventions.

    P(w | h) = (a(hw) - D(a(hw))) / sum_v a(hv) + gamma(h) P(w | h without its oldest word)

The adjusted count `a` is the raw count at the top order and for n-grams that start with `<s>`,
and otherwise the number of distinct words seen before the n-gram. `gamma` is the mass that
discounts and cut-offs free. Unigrams interpolate with the uniform distribution.
"""

import logging
from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.compiled import inline, kernel
from lmkit.ngram.counting import Counts
from lmkit.ngram.tables import keep_nodes
from lmkit.ngram.trie import LOG_ZERO, Trie
from lmkit.text.vocabulary import BOS
from lmkit.threads import over_range

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)

log = logging.getLogger(__name__)


def estimate(
    counts: Counts, cutoffs: Sequence[int] = (0,), fallback: Sequence[float] = FALLBACK_DISCOUNTS
) -> Trie:
    """Set the probabilities. N-grams of order k seen `cutoffs[k - 1]` times or less are dropped.

    The last cut-off also holds for all higher orders.
    """
    trie, raw, space = counts
    levels = trie.levels.tolist()
    order = len(levels) - 1
    cutoffs = [*cutoffs, *[cutoffs[-1]] * order][:order]
    lower = space.empty(levels[-2], np.int32)
    space.each(lambda k: _adjust(counts, k, lower), range(order - 1, 0, -1))
    final = int(np.flatnonzero(raw[: levels[1]])[-1])
    for k in range(1, order + 1):
        first, last = levels[k - 1 : k + 1]
        adjusted = lower if k < order else raw
        adjusted[BOS] = 0  # <s> is never predicted
        tally = sum(space.over_range(_counts_of_counts, first, last, 4, adjusted), np.zeros(6, int))
        if k < order and final >= 0:
            # lmplz tallies one n-gram of each lower order, its last in suffix order, by raw count.
            # Doing the same makes the two tools' models interchangeable.
            tally[min(adjusted[final], 5)] -= 1
            tally[min(raw[final], 5)] += 1
            found = space.over_range(_last_with_suffix, last, levels[k + 1], 4, trie, final)
            final = max(found, default=-1)
        discount = np.array([0.0, *discounts(tally[1:5].tolist(), fallback, k)])
        if k == 1:
            unigrams = adjusted[:last]
            kept = (unigrams - discount[np.minimum(unigrams, 3)]) / unigrams.sum()
            trie.logp[:last] = kept + (1 - kept.sum()) / (last - 1)
        else:
            shorter, prob = levels[k - 2], trie.logp
            space.take(prob[shorter:first], trie.suffix[first:last], prob[first:last], shorter)
            for contexts in space.pieces(shorter, first, 12, trie.children):
                over_range(_interpolate, *contexts, trie, raw, adjusted, discount, cutoffs[k - 1])
    for values in (trie.logp, trie.backoff):  # they were plain probabilities until now
        space.over_range(_take_logs, 0, len(values), 4, values)
    trie.logp[BOS] = LOG_ZERO
    return _cut_off(counts, cutoffs) if any(cutoffs) else trie


def discounts(n: Sequence[int], fallback: Sequence[float], order: int) -> Sequence[float]:
    """D(1), D(2) and D(3 or more), given how many n-grams have adjusted counts 1 to 4."""
    if all(n[:3]):
        y = n[0] / (n[0] + 2 * n[1])
        found = [k - (k + 1) * y * n[k] / n[k - 1] for k in (1, 2, 3)]
        if min(found) > 0:
            return found
    log.info(
        "The %d-gram counts give no usable discounts (%s seen 1, 2, 3, 4 times); using %s",
        order, ", ".join(map(str, n)), ", ".join(map(str, fallback)),
    )  # fmt: skip
    return fallback


def _adjust(counts: Counts, order: int, adjusted: Ints) -> None:
    trie, raw, space = counts
    first, last, end = trie.levels[order - 1 : order + 2]
    for start, stop in space.pieces(first, last, 4):
        adjusted[start:stop] = 0
        for lo, hi in space.pieces(last, end, 4):
            _count_suffixes(trie.suffix[lo:hi], start, adjusted[start:stop])
    space.over_range(_raw_where_unseen, first, last, 8, raw, adjusted)


def _cut_off(counts: Counts, cutoffs: Sequence[int]) -> Trie:
    trie, raw, space = counts
    keep = space.empty(len(raw), np.bool_)
    for first, last, cutoff in zip(trie.levels, trie.levels[1:], [-1, *cutoffs[1:]]):
        for lo, hi in space.pieces(first, last, 5):
            np.greater(raw[lo:hi], cutoff, out=keep[lo:hi])
    return keep_nodes(trie, keep, space)


def _take_logs(lo: int, hi: int, values: Floats) -> None:
    np.log(np.clip(values[lo:hi], 1e-37, 1, out=values[lo:hi]), out=values[lo:hi])


@kernel
def _count_suffixes(suffixes: Ints, first: int, counts: Ints) -> None:
    """Those from node `first` on, as far as `counts` reaches."""
    for suffix in suffixes:
        if np.uint64(suffix - first) < np.uint64(len(counts)):
            counts[np.uint64(suffix - first)] += 1


@kernel
def _raw_where_unseen(lo: int, hi: int, raw: Ints, adjusted: Ints) -> None:
    for node in range(lo, hi):
        if adjusted[node] == 0:  # nothing comes before <s>
            adjusted[node] = raw[node]


@kernel
def _counts_of_counts(lo: int, hi: int, adjusted: Ints) -> Ints:
    n1 = n2 = n3 = n4 = 0
    for count in adjusted[lo:hi]:
        n1, n2, n3, n4 = n1 + (count == 1), n2 + (count == 2), n3 + (count == 3), n4 + (count == 4)
    return np.array([0, n1, n2, n3, n4, hi - lo - n1 - n2 - n3 - n4])


@kernel
def _last_with_suffix(lo: int, hi: int, trie: Trie, suffix: int) -> int:
    for node in range(hi - 1, lo - 1, -1):
        if trie.suffix[node] == suffix:
            return node
    return -1


@inline
def _discounted(count: int, discount: Floats, dropped: bool) -> float:
    return 0.0 if dropped else count - discount[min(count, 3)]


@kernel
def _interpolate(
    lo: int, hi: int, trie: Trie, raw: Ints, adjusted: Ints, discount: Floats, cutoff: int
) -> None:
    """Probabilities for the children of contexts `lo .. hi`, which hold their suffixes' so far."""
    prob, children = trie.logp, trie.children
    for context in range(lo, hi):
        total, kept = 0, 0.0
        for node in range(children[context], children[context + 1]):
            total += adjusted[node]
            kept += _discounted(adjusted[node], discount, raw[node] <= cutoff)
        gamma = 1 - kept / total if total else 1.0
        trie.backoff[context] = gamma
        for node in range(children[context], children[context + 1]):
            own = _discounted(adjusted[node], discount, raw[node] <= cutoff)
            prob[node] = own / total + gamma * prob[node]
