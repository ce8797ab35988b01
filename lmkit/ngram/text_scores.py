"""Scoring whole sentences an order at a time.

Each token starts with its unigram's score. Where the model has its context of the next length,
it takes the longer n-gram's score or pays that context's back-off. The look-ups of one order do
not depend on each other, so they overlap in time, and can go through the model piece by piece.
"""

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.compiled import kernel
from lmkit.ngram.trie import ABSENT, Trie, extensions
from lmkit.text.vocabulary import BOS, EOS
from lmkit.threads import shares
from lmkit.workspace import Workspace


def score_text(trie: Trie, rows: Ragged, ids: Ints, space: Workspace) -> Floats:
    """ln P of each word and sentence end. `ids` gives the model's id for each value of `rows`."""
    scores = np.empty(len(rows.values) + len(rows))

    def score(share: tuple[int, int]) -> None:
        part = rows.run(*share).mapped(ids).ended(EOS)
        tokens, starts = part.values, part.offsets[:-1]
        own = scores[rows.offsets[share[0]] + share[0] :][: len(tokens)]
        own[:] = trie.logp.take(tokens)
        contexts = np.roll(tokens, 1)
        contexts[starts] = BOS
        for first, last in zip(trie.levels[:-2], trie.levels[1:-1]):
            longer = np.full(len(tokens) + 1, ABSENT, np.int32)
            for piece in space.pieces(first, last, 8, trie.children):
                _lengthen(*piece, trie, contexts, tokens, longer[1:], own)
            contexts = longer[:-1]
            contexts[starts] = ABSENT

    space.each(score, shares(0, len(rows), len(rows)))
    return scores


@kernel
def _lengthen(
    lo: int, hi: int, trie: Trie, contexts: Ints, tokens: Ints, nodes: Ints, scores: Floats
) -> None:
    """Find the node and the score of each token whose context is among `lo .. hi`."""
    chosen, count = np.empty(len(tokens), np.uint32), 0
    for i in range(len(tokens)):
        chosen[count] = i
        count += (lo <= contexts[i]) & (contexts[i] < hi)
    chosen = chosen[:count]
    for at, node in zip(chosen, extensions(trie, contexts[chosen], tokens[chosen])):
        nodes[at] = node
        if node == ABSENT:
            scores[at] += trie.backoff[np.uint32(contexts[at])]
        else:
            scores[at] = trie.logp[np.uint32(node)]
