"""Between a trie and plain tables of n-grams, one an order; and edits to a trie's nodes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Bools, Floats, Ints, offsets_of
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.ngram.trie import ABSENT, LOG_ZERO, MAX_NODES, ROOT, Trie, extensions, lookup, parents
from lmkit.text.vocabulary import BOS, UNK, Vocabulary
from lmkit.threads import over_range
from lmkit.workspace import Array, Growing, Workspace


class Table(NamedTuple):
    """N-grams of one order, in any sequence."""

    words: Ints  # int32, [n-grams, order]
    logp: Floats  # float32; NaN for "whatever backing off gives"
    backoff: Floats

    @classmethod
    def blank(cls, words: Ints) -> "Table":
        return cls(words, np.full(len(words), np.nan, np.float32), np.zeros(len(words), np.float32))

    @classmethod
    def join(cls, tables: Sequence["Table"]) -> "Table":
        return cls(*map(np.concatenate, zip(*tables)))


class DuplicateNgram(Exception):
    """Its argument is the word ids of an n-gram that is listed twice."""


def ngrams(trie: Trie) -> Iterator[Ints]:
    """The words of every node, an order at a time."""
    words = trie.word[: trie.levels[1], None]
    yield words
    for k in range(2, len(trie.levels)):
        contexts = words[parents(trie, k) - trie.levels[k - 2]]
        words = np.column_stack([contexts, trie.word[trie.levels[k - 1] : trie.levels[k]]])
        yield words


def build_trie(vocab: Vocabulary, tables: list[Table], merge: bool = False) -> Trie:
    """Sort tables into a trie, adding any context that is extended but not listed.

    With `merge`, an n-gram may be listed several times. Words with no unigram get log 0, except
    the unknown word, which gets the probability of the rarest word.
    """
    tables = [_all_unigrams(vocab, tables[0], merge), *tables[1:]]
    while len(tables) > 1 and not len(tables[-1].words) and not tables[-2].backoff.any():
        tables.pop()
    trie = _allocate(tables)
    k = 1
    while k < len(tables):
        words = tables[k].words
        contexts = np.empty(len(words), np.int32)
        over_range(_find_contexts, 0, len(words), trie, words, contexts)
        if contexts.min(initial=0) == ABSENT:
            missing = Table.blank(np.unique(words[contexts == ABSENT, :-1], axis=0))
            tables[k - 1] = Table.join([tables[k - 1], missing])
            trie, k = _allocate(tables), 1
            continue
        table = tables[k]
        if merge:
            once = np.unique((contexts.astype(np.int64) << 32) | words[:, -1], return_index=True)[1]
            table, contexts = Table._make(column[once] for column in table), contexts[once]
        _fill_order(trie, k, table, contexts)
        k += 1
    return truncated(trie, len(tables))  # which drops the spare room


def keep_nodes(trie: Trie, keep: Bools, space: Workspace) -> Trie:
    """The trie with only some nodes: all unigrams, and the context and suffix of each one kept."""
    number = space.empty(len(keep) + 1, np.int32)  # how many are kept before each node
    number[0] = 0
    for lo, hi in space.pieces(0, len(keep), 16):
        number[lo + 1 : hi + 1] = number[lo] + np.cumsum(keep[lo:hi], dtype=np.int32)

    def kept(values: Array, *more: int) -> Array:
        chosen = Growing(space, values.dtype, len(values) + len(more))
        for lo, hi in space.pieces(0, len(values), 16):
            chosen.append(values[lo:hi][keep[lo:hi]])
        chosen.append(np.array(more, values.dtype))
        return chosen.array

    def renumbered(nodes: Ints) -> Ints:
        new = space.empty(len(nodes), nodes.dtype)
        space.take(number, nodes, new)
        return new

    levels, suffix = renumbered(trie.levels), renumbered(kept(trie.suffix))
    suffix[: levels[1]] = ROOT
    children = renumbered(kept(trie.children[:-1], len(keep)))
    fewer = Trie(levels, kept(trie.word), suffix, kept(trie.logp), kept(trie.backoff), children)
    return truncated(fewer, int(np.count_nonzero(np.diff(levels))))


def truncated(trie: Trie, order: int) -> Trie:
    """The trie without its n-grams above `order`."""
    levels = trie.levels[: order + 1]
    nodes, contexts = levels[-1], levels[-2]
    by_node = (trie.word[:nodes], trie.suffix[:nodes], trie.logp[:nodes])
    return Trie(levels, *by_node, trie.backoff[:contexts], trie.children[: contexts + 1])


def renormalize(trie: Trie) -> None:
    """Set every back-off weight so that its context's probabilities sum to one."""
    for first, last in zip(trie.levels[:-2], trie.levels[1:-1]):
        over_range(_renormalize, first, last, trie)


@kernel
def spare_mass(trie: Trie, context: int) -> tuple[float, float]:
    """What the context's own n-grams leave over: of its distribution, and of the one below."""
    own = lower = 1.0
    for node in range(trie.children[context], trie.children[context + 1]):
        own -= np.exp(np.float64(trie.logp[node]))
        lower -= np.exp(lookup(trie, trie.suffix[context], trie.word[node])[0])
    return max(own, 1e-9), max(lower, 1e-9)


@kernel
def _renormalize(lo: int, hi: int, trie: Trie) -> None:
    for context in range(lo, hi):
        own, lower = spare_mass(trie, context)
        trie.backoff[context] = np.log(own / lower)


def _all_unigrams(vocab: Vocabulary, listed: Table, merge: bool) -> Table:
    ids = listed.words[:, 0]
    times = np.bincount(ids, minlength=len(vocab))
    if not merge and times.max() > 1:
        raise DuplicateNgram([int(times.argmax())])
    table = Table.blank(np.arange(len(vocab), dtype=np.int32)[:, None])
    table.logp[:] = LOG_ZERO
    table.logp[UNK] = listed.logp[listed.logp > LOG_ZERO + 1].min(initial=0)
    table.logp[ids], table.backoff[ids] = listed.logp, listed.backoff
    table.logp[BOS] = LOG_ZERO
    return table


def _allocate(tables: Sequence[Table]) -> Trie:
    """A trie with room for the tables, and the unigrams in it."""
    levels = offsets_of([len(table.words) for table in tables])
    size, unigrams = levels[-1], levels[1]
    if size > MAX_NODES:
        raise InputError(f"The model has over {MAX_NODES:,} n-grams. Prune it first.")
    word, suffix, children = (np.empty(size + 1, np.int32) for _ in range(3))
    logp, backoff = np.empty(size, np.float32), np.empty(size, np.float32)
    word[:unigrams], suffix[:unigrams], children[0] = np.arange(unigrams), ROOT, unigrams
    logp[:unigrams], backoff[:unigrams] = tables[0].logp, tables[0].backoff
    return Trie(levels, word, suffix, logp, backoff, children)


def _fill_order(trie: Trie, k: int, table: Table, contexts: Ints) -> None:
    """Place the n-grams that have k words of context, given the node of each one's."""
    shorter, first = trie.levels[k - 1 : k + 1]
    trie.levels[k + 1] = first + len(contexts)
    words = table.words[:, -1].copy()
    rows: Ints = np.arange(len(contexts), dtype=np.int32)
    if (words[1:] < words[:-1]).any():  # lmplz sorts by them
        rows = _sorted_by(words, rows, 0, np.empty(trie.levels[1] + 1, np.int32), rows.copy())
    children = trie.children[shorter : first + 1]
    rows = _sorted_by(contexts, rows, shorter, children, np.empty_like(rows))
    children += first
    for own, values in zip((trie.word, trie.logp, trie.backoff), (words, *table[1:])):
        Workspace().take(values, rows, own[first:])
    if (node := max(over_range(_repeated, shorter, first, trie))) != ABSENT:
        raise DuplicateNgram(table.words[rows[node - first]].tolist())
    over_range(_link_suffixes, shorter, first, trie)


def _find_contexts(lo: int, hi: int, trie: Trie, words: Ints, contexts: Ints) -> None:
    nodes, *middle = np.ascontiguousarray(words[lo:hi, :-1].T, np.int32)
    for column in middle:
        nodes = extensions(trie, nodes, column)
    contexts[lo:hi] = nodes


@kernel
def _sorted_by(values: Ints, rows: Ints, least: int, starts: Ints, out: Ints) -> Ints:
    """A stable counting sort of all rows. `starts` gets those of the values from `least` on."""
    starts[:] = 0
    for value in values:
        starts[np.uint32(value - least)] += 1
    for value in range(1, len(starts)):
        starts[value] += starts[value - 1]
    for row in rows[::-1]:
        value = np.uint32(values[np.uint32(row)] - least)
        starts[value] -= 1
        out[np.uint32(starts[value])] = row
    return out


@kernel
def _repeated(lo: int, hi: int, trie: Trie) -> int:
    """A child of these contexts that has the word of the one before, or `ABSENT`."""
    context = lo
    for node in range(trie.children[lo] + 1, trie.children[hi]):
        if trie.word[node] == trie.word[node - 1]:
            while trie.children[context] < node:
                context += 1
            if trie.children[context] > node:
                return node
    return ABSENT


@kernel
def _link_suffixes(lo: int, hi: int, trie: Trie) -> None:
    first, last = trie.children[lo], trie.children[hi]
    for context in range(lo, hi):
        for node in range(trie.children[context], trie.children[context + 1]):
            trie.suffix[node] = trie.suffix[context]
    found = extensions(trie, trie.suffix[first:last], trie.word[first:last])
    for context in range(lo, hi):
        for node in range(trie.children[context], trie.children[context + 1]):
            trie.suffix[node] = found[node - first]
            if trie.suffix[node] == ABSENT or np.isnan(trie.logp[node]):
                lower, trie.suffix[node] = lookup(trie, trie.suffix[context], trie.word[node])
                if np.isnan(trie.logp[node]):
                    trie.logp[node] = min(trie.backoff[context] + lower, 0.0)
