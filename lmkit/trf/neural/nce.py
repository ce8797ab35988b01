"""Noise-contrastive estimation (NCE): the field learns to tell real sentences from an LM's samples.

ln Z_l is a straight line, learned with the network. The noise comes from the proposal, which keeps
learning the text (dynamic NCE), or from the field's own frozen reference.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.arrays import Bools, Floats, Ints, Ragged
from lmkit.neural import parallel
from lmkit.neural.model import NeuralModel
from lmkit.neural.sampling import sample
from lmkit.trf.model import symbols_of
from lmkit.trf.neural.learner import NeuralLearner, batches

_PIECE = 1600  # noise sentences that a thread or a process draws at a time
_LINE_RATE = 10  # times the network's
_HOLD = 0.3  # of the iterations; then the rates fall to zero


def nce_loss(log_odds: Tensor, is_data: Tensor) -> Tensor:
    """The sum over sentences, given ln (p / (nu p_noise)) of each."""
    return functional.softplus(torch.where(is_data, -log_odds, log_odds)).sum()


class Nce(NeuralLearner):
    estimator, relative = "noise-contrastive estimation", False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        normalised = self.config.reference or self.config.potential.unigram
        per_word = 0.0 if normalised else float(np.log(len(self.corpus.log_unigram)))
        self.line = nn.Parameter(torch.tensor([0.0, per_word], device=self.device))
        self.modules.register_parameter("line", self.line)
        self.optimizer.add_param_group({"params": [self.line], "lr": _LINE_RATE * self.config.rate})

    def estimates(self) -> Floats:
        intercept, slope = self.line.tolist()
        return intercept + slope * np.arange(self.corpus.lengths.longest + 1)

    def update(self, iteration: int, real: Ragged, rng: np.random.Generator) -> dict[str, float]:
        config, nce = self.config, self.config.nce
        count = math.ceil(len(real) / nce.real_share * (1 + nce.ratio)) - len(real)
        rows, offsets = self._with_noise(real, count, rng)
        is_data = np.append(np.ones(len(real), bool), self._padding(len(rows) - len(real), rng))
        log_nu = np.log(max(1, (~is_data).sum()) / is_data.sum())
        known = torch.from_numpy(np.stack([offsets - log_nu, rows.lengths])).to(self.line)
        labels = torch.from_numpy(is_data).to(self.device)

        def loss(own: Ints) -> Tensor:
            offset, length = known[:, own]
            phi = self.network(rows.take(own), self.potential.dtype)
            log_odds = phi + offset - self.line[0] - self.line[1] * length
            return nce_loss(log_odds, labels[own]) * len(parts) / is_data.sum()

        factor = min(1.0, (1 - (iteration - 1) / self.iterations) / (1 - _HOLD))
        parts = batches(rows, nce.updates, rng)
        losses = [self.descend(self.optimizer, b, loss, config.clip, factor) for b in parts]
        figures = {"nce_loss": float(np.mean(losses))}
        if nce.noise == "dynamic" or iteration <= self.per_point:  # AIS, too, needs a proposal
            figures["proposal_loss"] = self.follow(real, rng, factor)
        return figures

    def _padding(self, count: int, rng: np.random.Generator) -> Bools:
        """Which noise sentences are labelled as data."""
        nce = self.config.nce
        share = (1 - nce.real_share) / (1 - nce.real_share + nce.ratio)
        return rng.permutation(count) < round(share * count)

    def _with_noise(
        self, real: Ragged, count: int, rng: np.random.Generator
    ) -> tuple[Ragged, Floats]:
        """The real sentences and then noise; and of each, all of ln (p / p_noise) that is fixed."""
        pieces = np.array_split(np.arange(count), 1 + count // _PIECE)
        jobs = list(zip(pieces, rng.spawn(len(pieces))))
        reference, longest = self.potential.reference, self.corpus.lengths.longest
        if self.config.nce.noise == "reference":  # which cancels
            assert isinstance(reference, NeuralModel)
            engine = reference.engine
            noise = parallel.shared(lambda job: sample(engine, len(job[0]), longest, job[1]), jobs)
            rows = Ragged.join([real, *map(symbols_of, noise)])
            kept = max(1, len(rows) - len(real)) / count  # the rest were empty or too long
            return rows, np.full(len(rows), np.log(kept))
        # The noise has the real sentences' lengths, so the prior cancels.
        lengths = np.resize(real.lengths, count)
        drawn = parallel.shared(lambda job: self.proposal.sample(lengths[job[0]], job[1]), jobs)
        rows = Ragged.join([real, *(part for part, _ in drawn)])
        log_noise = np.concatenate([self.proposal.score(real), *(scores for _, scores in drawn)])
        return rows, self.potential.fixed(rows) - log_noise
