"""Counting n-grams of every order with one counting sort an order.

Take the positions of the text sorted by the k-gram that starts there. Moving each one word to the
left and sorting stably by that word sorts them by (k+1)-gram. No comparisons or hash tables are
needed, and each new n-gram arrives with the node of its suffix, which Kneser-Ney wants.
"""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Ints, Ragged, offsets_of
from lmkit.compiled import inline, kernel
from lmkit.errors import InputError
from lmkit.ngram.trie import MAX_NODES, ROOT, Trie
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import BOS, EOS, Vocabulary
from lmkit.threads import cores, imap, shares
from lmkit.workspace import Growing, Workspace

# An occurrence of an n-gram is a row of two numbers: the position before it, and its node.
_BEFORE, _NODE = 0, 1


class Counts(NamedTuple):
    trie: Trie  # its probabilities and back-offs are not yet set
    raw: Ints  # by node: occurrences in the text
    space: Workspace


def count_ngrams(sentences: Sentences, vocab: Vocabulary, order: int) -> Counts:
    """Every n-gram up to `order` of the sentences, each between `<s>` and `</s>`."""
    rows, ids, space = sentences.rows, vocab.encode(sentences.words), sentences.space
    levels, word, suffix, raw = _find_nodes(space, marked(rows, ids, space), len(vocab), order)
    nodes, contexts = levels[-1], levels[-2]
    children = space.empty(contexts + 1, np.int32)
    node, child = 0, levels[1]
    while node < contexts:
        node, child = _link_children(node, child, space.step(16), word, raw, children)
        space.release()
    children[contexts] = nodes
    logp, backoff = space.empty(nodes, np.float32), space.empty(contexts, np.float32)
    return Counts(Trie(np.array(levels), word, suffix, logp, backoff, children), raw, space)


def marked(rows: Ragged, ids: Ints, space: Workspace) -> Ints:
    """The text in other `ids`, with sentence marks, after one `</s>` more."""
    size = 1 + len(rows.values) + 2 * len(rows)
    if size > MAX_NODES:
        raise InputError(f"The text has over {MAX_NODES:,} tokens. Train on parts and mix them.")
    text = space.empty(size, np.int32)
    text[0] = EOS
    for piece in space.pieces(0, len(rows), 16, rows.offsets):
        _mark(*piece, rows.values, rows.offsets, ids, text[1:])
    return text


def _find_nodes(
    space: Workspace, text: Ints, vocab_size: int, order: int
) -> tuple[list[int], Ints, Ints, Ints]:
    """The trie's levels and, by node, its last word, its suffix and its count."""
    size = len(text) - 1
    space.set_aside(24 * vocab_size * space.threads, "this vocabulary")  # for _sort
    now, moved = (space.empty(2 * size, np.int32).reshape(-1, 2) for _ in range(2))
    previous = space.empty(size, np.int32)
    space.over_range(_unigram_occurrences, 0, size, 12, text, moved)
    buckets = _sort(space, moved, text[1:], now, vocab_size, skip=-1)

    room = min(vocab_size + (order - 1) * size, MAX_NODES)
    word, suffix, raw = columns = [Growing(space, np.int32, room) for _ in range(3)]
    word.append(np.arange(vocab_size))
    suffix.append(np.full(vocab_size, ROOT))
    raw.append(np.diff(buckets))
    levels = [0, vocab_size]
    for _ in range(1, order):
        now, previous = now[: buckets[-1]], previous[: buckets[-1]]
        space.take(text, now[:, _BEFORE], previous)
        buckets = _sort(space, now, previous, moved, vocab_size, skip=EOS)
        shorter, first = levels[-2:]
        levels.append(_add_nodes(space, buckets, moved, now, columns))
        space.take(word.array[shorter:first], suffix.array[first:], word.array[first:], shorter)
    return levels, word.array, suffix.array, raw.array


def _sort(space: Workspace, now: Ints, words: Ints, out: Ints, vocab_size: int, skip: int) -> Ints:
    """Move occurrences a word to the left, into `out` by that word, unless it is `skip`.

    Returns where each word's occurrences start.
    """

    def tallied(lo: int, hi: int) -> tuple[list[tuple[int, int]], Ints]:
        parts = shares(lo, hi, min(space.threads, 1 + (hi - lo) // (4 * vocab_size)))
        return parts, np.array(list(imap(lambda p: _tally(*p, words, vocab_size, skip), parts)))

    totals = np.zeros(vocab_size, np.int64)
    for piece in space.pieces(0, len(now), 4):
        totals += tallied(*piece)[1].sum(axis=0)
    buckets = offsets_of(totals)
    for start, stop in space.pieces(0, buckets[-1], 8):
        cursor = buckets[:-1] - start
        for piece in space.pieces(0, len(now), 12):
            parts, tallies = tallied(*piece)
            cursors = cursor + np.cumsum(tallies, axis=0) - tallies
            jobs = [
                (*part, own, now, words, out[start:stop], skip) for part, own in zip(parts, cursors)
            ]
            list(imap(lambda job: _scatter(*job), jobs))
            cursor = cursors[-1]
    return buckets


def _add_nodes(
    space: Workspace, buckets: Ints, moved: Ints, out: Ints, columns: list[Growing]
) -> int:
    """Make a node of each run of occurrences with one first word and suffix, and relabel them.

    Returns how many nodes there then are.
    """
    nodes = len(columns[0].array)
    for piece in space.pieces(0, buckets[-1], 32):
        parts = shares(*piece, 4 * cores())
        sizes = list(imap(lambda part: _count_runs(*part, buckets, moved), parts))
        *firsts, nodes = (nodes + offsets_of(sizes)).tolist()
        if nodes > MAX_NODES:
            raise InputError(f"The text has over {MAX_NODES:,} n-grams. Lower the order.")
        _, suffix, raw = (column.resize(nodes) for column in columns)
        jobs = [
            (*part, first, buckets, moved, out, suffix, raw) for part, first in zip(parts, firsts)
        ]
        for first, rest in zip(firsts, list(imap(lambda job: _label_runs(*job), jobs))):
            raw[first - 1] += rest
    return nodes


@kernel
def _mark(lo: int, hi: int, words: Ints, offsets: Ints, ids: Ints, text: Ints) -> None:
    for row in range(lo, hi):
        text[offsets[row] + 2 * row] = BOS
        for i in range(offsets[row], offsets[row + 1]):
            text[i + 2 * row + 1] = ids[words[i]]
        text[offsets[row + 1] + 2 * row + 1] = EOS


@kernel
def _unigram_occurrences(lo: int, hi: int, text: Ints, out: Ints) -> None:
    """As they are before their first move."""
    for i in range(lo, hi):
        out[i, _BEFORE], out[i, _NODE] = i + 1, text[i + 1]


@kernel
def _tally(lo: int, hi: int, words: Ints, vocab_size: int, skip: int) -> Ints:
    tally = np.zeros(vocab_size, np.int64)
    for word in words[lo:hi]:
        tally[np.uint32(word)] += word != skip
    return tally


@kernel
def _scatter(lo: int, hi: int, cursor: Ints, now: Ints, words: Ints, out: Ints, skip: int) -> None:
    """Occurrences whose place lies outside `out` are left for another pass."""
    for i in range(np.uint64(lo), np.uint64(hi)):
        if words[i] != skip:
            word = np.uint32(words[i])
            at = np.uint64(cursor[word])
            cursor[word] += 1
            if at < np.uint64(len(out)):
                out[at, _BEFORE], out[at, _NODE] = now[i, _BEFORE] - 1, now[i, _NODE]


@inline
def _bucket(buckets: Ints, moved: Ints, word: int, lo: int, hi: int) -> tuple[int, int, int]:
    """Where the word's occurrences within `lo .. hi` start and stop, and the node before them."""
    start, stop = max(lo, buckets[word]), min(hi, buckets[word + 1])
    return start, stop, moved[start - 1, _NODE] if buckets[word] < start < stop else ROOT


@kernel
def _count_runs(lo: int, hi: int, buckets: Ints, moved: Ints) -> int:
    """Those that start in `lo .. hi`."""
    count = 0
    for word in range(np.searchsorted(buckets, lo, "right") - 1, np.searchsorted(buckets, hi)):
        start, stop, last = _bucket(buckets, moved, word, lo, hi)
        for i in range(np.uint64(start), np.uint64(stop)):
            count += moved[i, _NODE] != last
            last = moved[i, _NODE]
    return count


@kernel
def _label_runs(
    lo: int, hi: int, first: int, buckets: Ints, moved: Ints, out: Ints, suffix: Ints, raw: Ints
) -> int:
    """Number the runs from `first`. Returns how many occurrences end a run begun before `lo`."""
    node, run, rest = first - 1, 0, 0
    for word in range(np.searchsorted(buckets, lo, "right") - 1, np.searchsorted(buckets, hi)):
        start, stop, last = _bucket(buckets, moved, word, lo, hi)
        for i in range(np.uint64(start), np.uint64(stop)):
            new = moved[i, _NODE] != last
            last, run, node = moved[i, _NODE], 1 if new else run + 1, node + new
            out[i, _BEFORE], out[i, _NODE] = moved[i, _BEFORE], node
            if node < first:
                rest = run
            else:
                suffix[np.uint64(node)], raw[np.uint64(node)] = last, run
    return rest


@kernel
def _link_children(
    node: int, child: int, step: int, word: Ints, raw: Ints, children: Ints
) -> tuple[int, int]:
    """Each occurrence of a context goes on to one child, so the counts tell whose they are.

    Goes through about `step` contexts and children, and returns the next of each.
    """
    stop = node + child + step
    while node < len(children) - 1 and node + child < stop:
        children[node] = child
        left = 0 if word[node] == EOS else raw[node]
        while left > 0:
            left -= raw[child]
            child += 1
        node += 1
    return node, child
