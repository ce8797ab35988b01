"""Joint stochastic approximation (JSA): field, normalisers and proposal learn together."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.neural import parallel
from lmkit.trf.lengths import Lengths
from lmkit.trf.model import log_z1
from lmkit.trf.neural.cnn import Cnn
from lmkit.trf.neural.learner import NeuralLearner
from lmkit.trf.neural.sampler import Chains

_ZETA_POWER, _ZETA_MOST = 0.2, 10.0


def _shares(lengths: Lengths, real: Ints, sampled: Ints) -> Floats:
    """The weight in the loss of each real sentence and then each sample, given their lengths.

    The real sentences of a length balance its samples exactly. Otherwise the network would chase
    the chains' drifting lengths, which zeta is already correcting, and the two would oscillate.
    """
    counts = np.bincount(real, minlength=lengths.longest + 1)
    weights = lengths.weights(sampled) * (counts[sampled] > 0)
    return np.append(-np.bincount(sampled, weights, len(counts))[real] / counts[real], weights)


class Jsa(NeuralLearner):
    estimator, relative = "stochastic approximation", True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config, lengths = self.config, self.corpus.lengths
        per_word = 0.0 if config.potential.unigram else np.log(len(self.corpus.log_unigram))
        self.zeta: Floats = (np.arange(lengths.longest + 1) - 1).clip(0) * per_word
        if isinstance(self.network, Cnn):  # balanced lengths leave its gradient only rounding
            self.network.output.bias.requires_grad_(False)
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
        shares = _shares(lengths, real.lengths, samples.lengths)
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
