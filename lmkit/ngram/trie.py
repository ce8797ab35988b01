"""The arrays of a back-off model, and the compiled queries on them.

Each n-gram is a node. Unigrams come first, numbered as their words; then bigrams, and so on, each
order sorted by word ids. The extensions of a node are therefore a run of nodes sorted by last
word. A query's state is the node of the longest history that can still matter, or `ROOT`.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints, owners
from lmkit.compiled import inline, kernel

ROOT = ABSENT = -1
MAX_ORDER = 100
MAX_NODES = 2**31 - 1
LN10 = float(np.log(10))
LOG_ZERO = -99 * LN10  # as ARPA files spell it
_BATCH = 512  # searches that go in step


class Trie(NamedTuple):
    levels: Ints  # int64: the n-grams of order k are nodes levels[k - 1] .. levels[k]
    word: Ints  # int32, by node: its last word
    suffix: Ints  # int32, by node: its longest proper suffix that is a node, or ROOT
    logp: Floats  # float32, by node
    backoff: Floats  # float32, by node below the top order
    children: Ints  # int32: node i is extended by nodes children[i] .. children[i + 1]


def is_sound(trie: Trie) -> bool:
    """Whether queries stay inside the arrays, and end. Compiled loops do not check."""
    levels = trie.levels.tolist()

    def below(values: Ints, limit: int) -> bool:
        return values.view(np.uint32).max(initial=0) < limit

    return (
        [array.dtype.str[1:] for array in trie] == ["i8", "i4", "i4", "f4", "f4", "i4"]
        and levels[0] == 0
        and levels == sorted(levels)
        and below(trie.word, levels[1])
        and trie.children[levels[:-1]].tolist() == levels[1:]
        and bool((trie.children[:-1] <= trie.children[1:]).all())
        and bool((trie.suffix[: levels[1]] == ROOT).all())
        and all(below(trie.suffix[lo:hi], lo) for lo, hi in pairwise(levels[1:]))
    )


def parents(trie: Trie, order: int) -> Ints:
    """The context node of each n-gram of an order above 1."""
    first, last = trie.levels[order - 2 : order].tolist()
    return owners(trie.children[first : last + 1]) + first


@inline
def search(words: Ints, lo: int, hi: int, word: int) -> int:
    """Where `word` is in the sorted `words[lo:hi]`, or -1."""
    size = hi - lo
    while size > 1:
        half = size >> 1
        lo += half if words[np.uint64(lo + half)] <= word else 0
        size -= half
    return lo if size > 0 and words[np.uint64(lo)] == word else -1


@inline
def lookup(trie: Trie, state: int, word: int) -> tuple[float, int]:
    """ln P(word | state), and the n-gram that gave it."""
    penalty, node = 0.0, -1
    while state != ROOT:
        node = search(trie.word, trie.children[state], trie.children[state + 1], word)
        if node >= 0:
            break
        penalty += trie.backoff[state]
        state = trie.suffix[state]
    node = word if node < 0 else node
    return penalty + trie.logp[node], node


@inline
def state_after(trie: Trie, node: int) -> int:
    """The shortest history that predicts as the n-gram `node` does."""
    while node >= len(trie.backoff) or (
        node != ROOT and trie.children[node] == trie.children[node + 1] and trie.backoff[node] == 0
    ):
        node = trie.suffix[node]
    return node


@kernel
def advance(
    lo: int, hi: int, trie: Trie, states: Ints, words: Ints, scores: Floats, after: Ints
) -> None:
    for i in range(lo, hi):
        scores[i], node = lookup(trie, states[i], words[i])
        after[i] = state_after(trie, node)


@kernel
def extensions(trie: Trie, contexts: Ints, words: Ints) -> Ints:
    """The node that extends each context by its word. `ABSENT` if there is none, or no context.

    A search mostly waits for memory, so many take their steps in turn and wait together.
    """
    nodes = np.empty(len(words), np.int32)
    sizes, going = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    for start in range(0, len(words), _BATCH):
        wanted, found, count = words[start : start + _BATCH], nodes[start : start + _BATCH], 0
        for i, context in enumerate(contexts[start : start + _BATCH]):
            first, end = trie.children[max(context, 0)], trie.children[context + 1]
            found[i] = first if first < end else ABSENT
            sizes[i] = end - first
        for i in range(len(wanted)):
            going[count] = i
            count += sizes[i] > 1
        while count:
            searches, count = count, 0
            for j in range(searches):
                i = going[j]
                half = sizes[i] >> 1
                found[i] += half * (trie.word[np.uint32(found[i] + half)] <= wanted[i])
                sizes[i] -= half
                going[np.uint32(count)] = i
                count += sizes[i] > 1
        for i in range(len(wanted)):
            found[i] = found[i] if trie.word[max(found[i], 0)] == wanted[i] else ABSENT
    return nodes
