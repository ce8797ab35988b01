"""Augmented stochastic approximation (AugSA): weights and normalisers are learned together."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.compiled import kernel
from lmkit.threads import over_range
from lmkit.trf.discrete.config import Config
from lmkit.trf.discrete.features import Features
from lmkit.trf.discrete.potential import Chains, LinearPotential
from lmkit.trf.model import RandomField
from lmkit.trf.training import Corpus, Learner

_POINTS = 40  # on the curve
_ZETA_POWER = 0.6


def moments(features: Features, rows: Ragged) -> tuple[Floats, Floats]:
    """Each feature's mean count in a sentence, and its variance among sentences of one length."""
    sums, squares = np.zeros((2, len(features)))
    scratch, lengths = np.zeros(len(features), np.int32), rows.lengths
    for length in np.unique(lengths):
        ids = features.fired(rows.take(np.flatnonzero(lengths == length)))
        np.add.at(sums, ids.values, 1.0)
        _add_squares(ids.values, ids.offsets, 1.0, scratch, squares)
        _add_squares(ids.values, ids.offsets[[0, -1]], -1 / len(ids), scratch, squares)
    return sums / len(rows), squares.clip(0) / len(rows)


@kernel
def _add_squares(ids: Ints, offsets: Ints, scale: float, counts: Ints, squares: Floats) -> None:
    """Add `scale` times the square of each feature's count in each row. `counts` is left zero."""
    for row in range(len(offsets) - 1):
        for feature in ids[offsets[row] : offsets[row + 1]]:
            counts[feature] += 1
        for feature in ids[offsets[row] : offsets[row + 1]]:
            squares[feature] += scale * counts[feature] * counts[feature]
            counts[feature] = 0


@kernel
def _ascend(
    lo: int,
    hi: int,
    weights: Floats,
    gradient: Floats,
    scales: Floats,
    rate: np.float32,
    l2: np.float32,
) -> None:
    own, gradient, scales, one = weights[lo:hi], gradient[lo:hi], scales[lo:hi], np.float32(1)
    for i in range(len(own)):
        step = rate * (gradient[i] - l2 * own[i]) * scales[i]
        own[i] += one if step > one else -one if step < -one else step


class AugSA(Learner):
    def __init__(self, config: Config, corpus: Corpus, features: Features) -> None:
        self.config, self.corpus, self.features = config, corpus, features
        self.iterations = config.iterations
        self.per_point = math.ceil(config.iterations / _POINTS)
        means, variances = moments(features, corpus.rows)
        self.means = means.astype(np.float32)
        # A feature that every sentence has does not vary, and would otherwise take huge steps.
        self.scales = (1 / (np.maximum(variances, means / 2) + config.l2)).astype(np.float32)
        self.weights: Floats = np.zeros(len(features), np.float32)
        self.potential = LinearPotential(features, self.weights, corpus.log_unigram)
        prior = corpus.lengths.training
        self.zeta: Floats = np.zeros(len(prior))  # exact, while there is only the unigram
        lengths = np.random.default_rng(config.seed).choice(len(prior), config.chains, p=prior)
        self.chains = Chains(self.potential, lengths, corpus.lengths.longest, config.seed)
        self.sums: dict[str, Floats] = {
            "weights": np.zeros_like(self.weights),
            "zeta": np.zeros_like(self.zeta),
        }
        self.kept = 0

    def step(self, iteration: int) -> dict[str, float]:
        config, lengths = self.config, self.corpus.lengths
        target = self.potential.target(lengths.log_target(self.zeta))
        samples = self.chains.walk(target, config.steps)
        late = max(0, iteration - config.hold)

        # The data's means less the samples' differ from the former in few places.
        ids = self.features.fired(samples)
        shares = np.repeat(lengths.weights(samples.lengths).astype(np.float32), ids.lengths)
        before = self.means[ids.values]
        np.subtract.at(self.means, ids.values, shares)
        rates = np.float32(1 / (1 / config.rate + late)), np.float32(config.l2)
        over_range(_ascend, 0, len(self.weights), self.weights, self.means, self.scales, *rates)
        self.means[ids.values] = before

        gain = 1 / ((iteration - late) ** _ZETA_POWER + late)
        self.zeta = lengths.adapted(self.zeta, samples.lengths, gain)
        return {"sample_length": float(samples.lengths.mean())}

    def keep(self) -> None:
        """The potential is linear, so the mean of the weights gives the mean of the scores."""
        self.sums["weights"] += self.weights
        self.sums["zeta"] += self.zeta
        self.kept += 1

    def model(self, averaged: bool) -> RandomField:
        potential, zeta, corpus = self.potential, self.zeta, self.corpus
        if averaged:
            weights, zeta = (total / self.kept for total in self.sums.values())
            potential = replace(potential, weights=weights)
        estimator = "stochastic approximation"
        return RandomField.anchored(corpus.vocab, potential, corpus.lengths, zeta, estimator, True)

    def state_dict(self) -> dict[str, Any]:
        chains = self.chains
        own = {"weights": self.weights, "zeta": self.zeta, "sums": self.sums, "kept": self.kept}
        return own | {"chains": [chains.x, chains.lengths, chains.moves]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.weights[:], self.zeta = saved["weights"], saved["zeta"]
        self.sums, self.kept = saved["sums"], saved["kept"]
        self.chains.x, self.chains.lengths, self.chains.moves = saved["chains"]
