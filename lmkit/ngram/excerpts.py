"""Scoring text under a memory cap.

Queries land all over a model, and soon bring the whole of one that is on disk into memory. The
n-grams that a text holds can be looked up a piece of the model at a time, and they make a small
model that scores the text just as the whole one does.
"""

from collections.abc import Iterator

import numpy as np

from lmkit.arrays import Ints, Ragged
from lmkit.compiled import kernel
from lmkit.ngram.counting import marked
from lmkit.ngram.tables import Table, build_trie
from lmkit.ngram.trie import Trie, search
from lmkit.text.vocabulary import Vocabulary
from lmkit.workspace import Array, Workspace


def excerpts(
    vocab: Vocabulary, trie: Trie, rows: Ragged, space: Workspace
) -> Iterator[tuple[Trie, Ragged]]:
    """Runs of the sentences, each with as much of the trie as it takes to score them."""
    if not space.spilled:
        yield trie, rows
        return
    order = len(trie.levels) - 1
    for part in space.split(rows, order * (80 + 4 * order)):
        text = marked(part, np.arange(len(vocab), dtype=np.int32), Workspace())
        yield build_trie(vocab, list(_tables(trie, text, space))), part


def _tables(trie: Trie, text: Ints, space: Workspace) -> Iterator[Table]:
    def at(values: Array, nodes: Ints) -> Array:
        found = np.zeros(len(nodes), values.dtype)
        space.take(values, nodes, found)
        return found

    words = np.arange(trie.levels[1], dtype=np.int32)
    yield Table(words[:, None], at(trie.logp, words), at(trie.backoff, words))
    starts, nodes = np.arange(len(text)), text
    for k in range(2, len(trie.levels)):
        going = starts + k <= len(text)
        starts, contexts = starts[going], nodes[going]
        firsts, lasts = at(trie.children, contexts), at(trie.children, contexts + 1)
        words, nodes = text[starts + k - 1], np.full(len(starts), -1, np.int32)
        for piece in space.pieces(trie.levels[k - 1], trie.levels[k], 4):
            _find(*piece, trie, firsts, lasts, words, nodes)
        starts, nodes = starts[nodes >= 0], nodes[nodes >= 0]
        distinct, where = np.unique(nodes, return_index=True)
        ngrams = text[starts[where, None] + np.arange(k)]
        yield Table(ngrams, at(trie.logp, distinct), at(trie.backoff, distinct))


@kernel
def _find(lo: int, hi: int, trie: Trie, firsts: Ints, lasts: Ints, words: Ints, out: Ints) -> None:
    """Look for each word among its run of nodes, as far as that lies within `lo .. hi`."""
    for i in range(len(words)):
        out[i] = max(out[i], search(trie.word, max(lo, firsts[i]), min(hi, lasts[i]), words[i]))
