"""Joint stochastic approximation (JSA): field, normalisers and proposal learn together."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.neural import parallel
from lmkit.trf.model import log_z1
from lmkit.trf.neural.learner import NeuralLearner
from lmkit.trf.neural.sampler import Chains

_ZETA_POWER, _ZETA_MOST = 0.2, 10.0


def _calibrated(weights: Floats, samples: Ragged, real: Ragged) -> Floats:
    """The nearest weights under which the samples have the real sentences' mean length.

    Otherwise the network chases the chains' drifting lengths, which zeta is already correcting,
    and the two oscillate.
    """
    basis = np.stack([np.ones(len(samples)), samples.lengths])
    lacking = [1, real.lengths.mean()] - basis @ weights
    return weights * (1 + np.linalg.lstsq(basis * weights @ basis.T, lacking)[0] @ basis)


class Jsa(NeuralLearner):
    estimator, relative = "stochastic approximation", True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config, lengths = self.config, self.corpus.lengths
        per_word = 0.0 if config.potential.unigram else np.log(len(self.corpus.log_unigram))
        self.zeta: Floats = (np.arange(lengths.longest + 1) - 1).clip(0) * per_word
        rng = np.random.default_rng(config.seed)
        firsts = rng.choice(len(self.zeta), config.jsa.chains, p=lengths.training)
        self.chains = Chains.start(firsts, lengths.longest, self.proposal, config.jsa, config.seed)

    def estimates(self) -> Floats:
        return self.zeta

    def update(self, iteration: int, real: Ragged, rng: np.random.Generator) -> dict[str, float]:
        config, lengths, chains = self.config, self.corpus.lengths, self.chains
        chains.rng, parts, jumps, blocks = rng, [], [], []
        for _ in range(config.jsa.steps):
            jumps.append(chains.jump(self._phi, lengths.log_target(self.zeta)))
            blocks.append(chains.sweep(self._phi))
            parts.append(chains.rows)
        samples = Ragged.join(parts)
        log_norms = self.zeta[samples.lengths] + log_z1(self._phi, len(self.corpus.log_unigram))
        kl = (self._phi(samples) - log_norms - self.proposal.score(samples)).mean()

        both = Ragged.join([real, samples])
        shares = np.append(
            np.full(len(real), -1 / len(real)),
            _calibrated(lengths.weights(samples.lengths), samples, real),
        )
        weights = torch.from_numpy(shares).to(self.device, torch.float32)

        def loss(own: Ints) -> Tensor:
            return self.network(both.take(own), self.potential.dtype) @ weights[own]

        factor = 1 / (1 + config.rate * iteration)
        self.descend(self.optimizer, np.arange(len(both)), loss, config.clip, factor)
        self.zeta = lengths.adapted(self.zeta, samples.lengths, iteration**-_ZETA_POWER, _ZETA_MOST)
        self.follow(samples, rng)
        return {
            "jump_acceptance": float(np.concatenate(jumps).mean()),
            "block_acceptance": float(np.concatenate(blocks).mean()),
            "kl": float(kl),
        }

    def _phi(self, rows: Ragged) -> Floats:
        """Processes share out the scoring, which is most of the work."""
        parts = np.array_split(np.arange(len(rows)), min(parallel.size(), len(rows)))
        return np.concatenate(parallel.shared(lambda part: self.potential(rows.take(part)), parts))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"sampler": [self.zeta, self.chains.x, self.chains.lengths]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.zeta, self.chains.x, self.chains.lengths = saved["sampler"]
