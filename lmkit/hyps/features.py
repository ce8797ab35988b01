"""The named scores that arcs and hypotheses carry. All are natural logs or counts."""

from collections.abc import Mapping

import numpy as np

from lmkit.arrays import Floats

ACOUSTIC = "acoustic"
GRAPH = "graph"  # the rest of the first pass's score; it holds the LM too unless LM is present
LM = "lm"  # the first pass's language model
WORDS = "words"  # the number of words
UNKS = "unks"  # the number of words that a new LM lacks
TOTAL = "total"  # the first pass's own ranking, where its weights are not known
RESERVED = (ACOUSTIC, GRAPH, LM, WORDS, UNKS, TOTAL)

KALDI_LM_SCALE = 10.0
MAX_SCORE = 1e30  # in size; sums of such scores stay finite in single precision

Scores = dict[str, Floats]
Weights = dict[str, float]


def weighted(scores: Scores, weights: Mapping[str, float]) -> Floats:
    """The weighted sum. A feature that has no weight counts for nothing."""
    total = np.zeros(len(scores[WORDS]))
    for name, values in scores.items():
        if weights.get(name):
            total += np.float64(weights[name]) * values
    return total


def graph_with_lm(scores: Scores) -> Floats:
    """The first pass's whole graph score, whether or not its LM is known apart."""
    return weighted(scores, {GRAPH: 1.0, LM: 1.0})


def standard_weights(scores: Scores, lm_scale: float) -> Weights:
    """Kaldi's convention: acoustic / lm_scale + the other scores."""
    weights = {name: 1.0 for name in scores if name not in (TOTAL, UNKS)}
    return weights | {ACOUSTIC: 1 / lm_scale, WORDS: 0.0}


def acoustic_and_graph(scores: Scores, weights: Weights) -> tuple[Floats, Floats]:
    """All features as Kaldi's two: the unscaled acoustic score, and the weighted rest."""
    rest = weights | {ACOUSTIC: -1.0 if TOTAL in weights else 0.0}
    return scores[ACOUSTIC], weighted(scores, rest)
