"""Counting n-grams of every order with one counting sort an order.

Take the positions of the text sorted by the k-gram that starts there. Moving each one word to the
left and sorting stably by that word sorts them by (k+1)-gram. No comparisons or hash tables are
needed, and each new n-gram arrives with the node of its suffix, which Kneser-Ney wants.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Ints, Ragged, offsets_of, owners
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.ngram.trie import MAX_NODES, ROOT, Trie
from lmkit.text.vocabulary import BOS, EOS
from lmkit.threads import cores, imap


class Counts(NamedTuple):
    trie: Trie  # its probabilities and back-offs are not yet set
    raw: Ints  # by node: occurrences in the text


def count_ngrams(rows: Ragged, vocab_size: int, order: int) -> Counts:
    """Every n-gram up to `order` of the sentences, each between `<s>` and `</s>`."""
    size = len(rows.values) + 2 * len(rows)
    if size > MAX_NODES:
        raise InputError(f"The text has over {MAX_NODES:,} tokens. Train on parts and mix them.")
    text = _with_marks(rows.values, rows.offsets)
    # Room for the worst case. Pages that are never written take no memory.
    room = min(vocab_size + (order - 1) * size, MAX_NODES)
    word, suffix, raw, children = (np.empty(room + 1, np.int32) for _ in range(4))
    word[:vocab_size], suffix[:vocab_size] = np.arange(vocab_size), ROOT
    levels = [0, vocab_size]

    # An occurrence is a position and a node. Before the first sort, the node is the empty n-gram.
    now, spare = np.empty((size, 2), np.int32), np.empty((size, 2), np.int32)
    now[:, 0], now[:, 1] = np.arange(1, size + 1, dtype=np.int32), ROOT
    buckets = _sort_by_previous(text, now, spare, vocab_size, skip=-1)
    raw[:vocab_size] = np.diff(buckets)
    spare[:, 1] = owners(buckets)
    for _ in range(1, order):
        now, spare = spare[: buckets[-1]], now
        buckets = _sort_by_previous(text, now, spare, vocab_size, skip=EOS)
        shares = _even_shares(buckets)
        sizes = list(imap(lambda s: _distinct(*s, buckets, spare), shares))  # noqa: B023
        firsts = (levels[-1] + offsets_of(sizes)).tolist()
        if firsts[-1] > MAX_NODES:
            raise InputError(f"The text has over {MAX_NODES:,} n-grams. Lower the order.")
        arrays = (buckets, spare, word, suffix, raw)
        list(imap(lambda s: _add_nodes(*s[0], s[1], *arrays), zip(shares, firsts)))  # noqa: B023
        levels.append(firsts[-1])
        _link_children(levels[-3], levels[-2], levels[-1], word, raw, children)

    nodes, contexts = levels[-1], levels[-2]
    children[contexts] = nodes
    logp, backoff = np.empty(nodes, np.float32), np.empty(contexts, np.float32)
    trie = Trie(
        np.array(levels), word[:nodes], suffix[:nodes], logp, backoff, children[: contexts + 1]
    )
    return Counts(trie, raw[:nodes])


def _sort_by_previous(text: Ints, now: Ints, out: Ints, vocab_size: int, skip: int) -> Ints:
    """Move occurrences a word to the left, into `out` by that word, unless it is `skip`.

    Returns where each word's occurrences start.
    """
    pieces = np.array_split(now, min(cores(), 1 + len(now) // (4 * vocab_size)))
    previous, tallies = zip(*imap(lambda p: _previous_words(text, p, vocab_size, skip), pieces))
    buckets = offsets_of(np.sum(tallies, axis=0))
    cursors = buckets[:-1] + np.cumsum(tallies, axis=0) - tallies
    list(imap(lambda job: _scatter(*job, out, skip), zip(pieces, previous, cursors)))
    return buckets


def _even_shares(buckets: Ints) -> list[tuple[int, int]]:
    """Ranges of words with about as many occurrences each."""
    cuts = np.searchsorted(buckets, np.linspace(0, buckets[-1], 4 * cores() + 1))
    return list(pairwise(cuts.tolist()))


@kernel
def _with_marks(words: Ints, offsets: Ints) -> Ints:
    text = np.empty(len(words) + 2 * (len(offsets) - 1), np.int32)
    for row in range(len(offsets) - 1):
        text[offsets[row] + 2 * row] = BOS
        for i in range(offsets[row], offsets[row + 1]):
            text[i + 2 * row + 1] = words[i]
        text[offsets[row + 1] + 2 * row + 1] = EOS
    return text


@kernel
def _previous_words(text: Ints, now: Ints, vocab_size: int, skip: int) -> tuple[Ints, Ints]:
    # Before position 0 comes text[-1], which is a sentence end like that before any other <s>.
    previous, tally = np.empty(len(now), np.int32), np.zeros(vocab_size, np.int64)
    for i in range(len(now)):
        previous[i] = text[now[i, 0] - 1]
    for word in previous:
        tally[word] += word != skip
    return previous, tally


@kernel
def _scatter(now: Ints, previous: Ints, cursor: Ints, out: Ints, skip: int) -> None:
    for i in range(len(now)):
        word = previous[i]
        if word != skip:
            out[cursor[word], 0], out[cursor[word], 1] = now[i, 0] - 1, now[i, 1]
            cursor[word] += 1


@kernel
def _distinct(lo: int, hi: int, buckets: Ints, occurrences: Ints) -> int:
    count = 0
    for first_word in range(lo, hi):
        last = -1
        for i in range(buckets[first_word], buckets[first_word + 1]):
            count += occurrences[i, 1] != last
            last = occurrences[i, 1]
    return count


@kernel
def _add_nodes(
    lo: int, hi: int, first: int, buckets: Ints, found: Ints, word: Ints, suffix: Ints, raw: Ints
) -> None:
    """Make a node of each run of occurrences with one first word and suffix, and relabel them."""
    node = first - 1
    for first_word in range(lo, hi):
        last, run = -1, 0
        for i in range(buckets[first_word], buckets[first_word + 1]):
            new = found[i, 1] != last
            last, run, node = found[i, 1], 1 if new else run + 1, node + new
            suffix[node], raw[node], found[i, 1] = last, run, node
    for i in range(first, node + 1):
        word[i] = word[suffix[i]]


@kernel
def _link_children(first: int, last: int, end: int, word: Ints, raw: Ints, children: Ints) -> None:
    """Each occurrence of a context goes on to one child, so the counts tell whose they are."""
    child = last
    for node in range(first, last):
        children[node] = child
        left = 0 if word[node] == EOS else raw[node]
        while left > 0 and child < end:
            left -= raw[child]
            child += 1
