"""Entropy pruning (Stolcke, 1998): drop the n-grams whose loss changes the model least."""

import numpy as np

from lmkit.arrays import Floats
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.ngram.model import NgramModel
from lmkit.ngram.tables import keep_nodes, renormalize, spare_mass
from lmkit.ngram.trie import Trie, lookup, parents
from lmkit.text.vocabulary import BOS, EOS
from lmkit.threads import over_range
from lmkit.workspace import Workspace

NODE_BYTES = 48  # of memory for each n-gram of a model that is pruned, the model included


def entropy_prune(
    model: NgramModel, threshold: float | None = None, size: int | None = None
) -> NgramModel:
    """Keep the n-grams whose removal would raise the model's perplexity by the fraction
    `threshold` or more, or the `size` most useful. Unigrams stay, and count towards `size`.
    """
    if (threshold is None) == (size is None):
        raise InputError("Prune to a threshold or to a size: give one of the two.")
    trie = model.trie
    worth = removal_costs(trie)
    # KenLM and pocketsphinx need the context and the suffix of each n-gram to be listed too.
    for k in range(model.order, 1, -1):
        nodes = slice(trie.levels[k - 1], trie.levels[k])
        np.maximum.at(worth, parents(trie, k), worth[nodes].copy())
        np.maximum.at(worth, trie.suffix[nodes], worth[nodes].copy())
    if size is None:
        keep = worth >= np.log1p(threshold or 0.0)
    elif size < model.counts[0]:
        raise InputError(f"The model has {model.counts[0]:,} unigrams. Ask for at least that size.")
    else:
        size = min(size + model.vocab.closed, len(worth))
        least = np.partition(worth, -size)[-size]
        keep = worth > least
        keep[np.flatnonzero(worth == least)[: size - keep.sum()]] = True  # shorter n-grams first
    pruned = keep_nodes(trie, keep, Workspace())
    renormalize(pruned)
    return NgramModel(model.vocab, pruned)


def removal_costs(trie: Trie) -> Floats:
    """By node, the relative entropy between the model and the model without that one n-gram."""
    costs = np.full(len(trie.word), np.inf, np.float32)
    joint = trie.logp.copy()  # becomes ln P(n-gram)
    joint[BOS] = joint[EOS]  # sentences start as often as they end
    for first, last in zip(trie.levels[:-2], trie.levels[1:-1]):
        over_range(_costs, first, last, trie, joint, costs)
    return costs


@kernel
def _costs(lo: int, hi: int, trie: Trie, joint: Floats, costs: Floats) -> None:
    for context in range(lo, hi):
        own, lower = spare_mass(trie, context)
        for node in range(trie.children[context], trie.children[context + 1]):
            logp = np.float64(trie.logp[node])
            backed_off = lookup(trie, trie.suffix[context], trie.word[node])[0]
            backoff = np.log((own + np.exp(logp)) / (lower + np.exp(backed_off)))
            change = np.exp(logp) * (backoff + backed_off - logp)
            change += own * (backoff - np.log(own / lower))
            costs[node] = max(-np.exp(joint[context]) * change, 0.0)
            joint[node] += joint[context]
