"""A mixture of n-gram models as one back-off model."""

from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.ngram.model import NgramModel
from lmkit.ngram.tables import Table, build_trie, ngrams, renormalize
from lmkit.ngram.trie import LOG_ZERO, ROOT, parents
from lmkit.text.vocabulary import BOS, Vocabulary


def merge(models: Sequence[NgramModel], weights: Floats, vocab: Vocabulary) -> NgramModel:
    """Every n-gram that any model lists gets the mixture's exact probability.

    The rest back off, with weights that keep each context normalised, as in SRILM.
    """
    listed: list[list[Table]] = [[] for _ in range(max(model.order for model in models))]
    for model in models:
        ids = vocab.encode(model.vocab.words)
        for tables, words in zip(listed, ngrams(model.trie)):
            tables.append(Table.blank(ids[words]))
    trie = build_trie(vocab, [Table.join(tables) for tables in listed], merge=True)
    levels = trie.levels
    total = np.zeros(len(trie.word))
    for model, weight in zip(models, weights):
        ids = model.vocab.encode(vocab.words)
        known = np.array([word in model.vocab.index for word in vocab.words])
        states = np.full(levels[1], ROOT, np.int64)  # the model's, before each node's last word
        for k in range(1, len(levels)):
            nodes = slice(levels[k - 1], levels[k])
            if k > 1:
                states = states[parents(trie, k) - levels[k - 2]]
            scores, states = model.advance(states, ids[trie.word[nodes]])
            total[nodes] += weight * np.exp(scores) * known[trie.word[nodes]]
    trie.logp[:] = np.log(total.clip(np.exp(LOG_ZERO), 1))
    trie.logp[BOS] = LOG_ZERO
    renormalize(trie)
    return NgramModel(vocab, trie)
