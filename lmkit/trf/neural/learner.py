"""What JSA and NCE share: the networks, their optimizers, and the text in shuffled batches."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.neural import parallel
from lmkit.scorers import SentenceScorer
from lmkit.trf.model import RandomField
from lmkit.trf.neural.config import Config
from lmkit.trf.neural.embeddings import word_vectors
from lmkit.trf.neural.potential import NETWORKS, NeuralPotential
from lmkit.trf.neural.proposal import Proposal
from lmkit.trf.training import Corpus, Learner

_PROPOSAL_CLIP = 5.0


def batches(rows: Ragged, count: int, rng: np.random.Generator) -> list[Ints]:
    """In random order, each of like lengths, which makes an LSTM's steps few and full."""
    order = np.lexsort((rng.random(len(rows)), rows.lengths))
    parts = np.array_split(order, min(count, len(rows)))
    return [parts[i] for i in rng.permutation(len(parts))]


class NeuralLearner(Learner):
    estimator: str
    relative: bool  # whether `estimates` leaves out ln Z_1

    def __init__(
        self, config: Config, corpus: Corpus, reference: SentenceScorer | None, device: torch.device
    ) -> None:
        self.config, self.corpus, self.device = config, corpus, device
        self.per_point = math.ceil(len(corpus.rows) / config.sentences)  # an epoch
        self.iterations = math.ceil(config.epochs * self.per_point)
        torch.manual_seed(config.seed)
        words = len(corpus.log_unigram)
        self.network = NETWORKS[config.potential.name](config.potential, words)
        self.network.embedding.data[:] = word_vectors(corpus.rows, *self.network.embedding.shape)
        self.proposal = Proposal(config.proposal.hidden, corpus.log_unigram)
        self.modules = nn.ModuleDict({"network": self.network, "proposal": self.proposal})
        self.modules.to(device)
        fixed = corpus.log_unigram, corpus.lengths, reference
        self.potential = NeuralPotential(config.potential, [self.network], self.proposal, *fixed)
        self.optimizer = Adam(self.network.parameters(), config.rate, fused=True)
        self.follower = Adam(self.proposal.parameters(), config.proposal.rate, fused=True)
        self.parts: list[nn.Module | Adam] = [self.modules, self.optimizer, self.follower]
        self.kept: list[dict[str, Any]] = []

    @abstractmethod
    def estimates(self) -> Floats:
        """Of ln Z, by length."""

    @abstractmethod
    def update(self, iteration: int, real: Ragged, rng: np.random.Generator) -> dict[str, float]:
        """As `step`, given its real sentences and its random numbers."""

    def step(self, iteration: int) -> dict[str, float]:
        epoch, batch = divmod(iteration - 1, self.per_point)
        seed, rows = self.config.seed, self.corpus.rows
        order = np.random.default_rng([seed, 0, epoch]).permutation(len(rows))
        rng = np.random.default_rng([seed, 1, iteration])
        torch.manual_seed(int(rng.integers(2**32)) + parallel.rank())
        return self.update(iteration, rows.take(np.array_split(order, self.per_point)[batch]), rng)

    def descend(
        self,
        optimizer: Adam,
        rows: Ints,
        loss: Callable[[Ints], Tensor],
        clip: float,
        factor: float,
    ) -> float:
        """A step down the sum of a loss over some rows, at `factor` times the first rate."""
        self.modules.train()
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        own = rows[parallel.rank() :: parallel.size()]
        value = loss(own) if len(own) else torch.zeros((), device=self.device, requires_grad=True)
        value.backward()
        total = parallel.sum_gradients(parameters, value)
        nn.utils.clip_grad_norm_(parameters, clip)
        for group in optimizer.param_groups:
            group["lr"] = factor * group.setdefault("initial_lr", group["lr"])
        optimizer.step()
        optimizer.zero_grad()
        return total

    def follow(self, rows: Ragged, rng: np.random.Generator, factor: float = 1.0) -> float:
        """A pass of the proposal over these sentences. Returns its loss a word."""

        def loss(own: Ints) -> Tensor:
            return -self.proposal(rows.take(own)).sum() / words

        losses, count = [], math.ceil(len(rows) / self.config.proposal.batch)
        for batch in batches(rows, count, rng):
            words = rows.lengths[batch].sum()
            losses.append(self.descend(self.follower, batch, loss, _PROPOSAL_CLIP, factor))
        return float(np.mean(losses))

    def keep(self) -> None:
        """The model will give the mean of the checkpoints' scores, not of their weights."""
        weights = copy.deepcopy(self.network.state_dict())
        self.kept.append({"network": weights, "log_norms": self.model(averaged=False).log_norms})

    def model(self, averaged: bool) -> RandomField:
        corpus, potential, estimates = self.corpus, self.potential, self.estimates()
        if averaged:
            networks = [copy.deepcopy(self.network) for _ in self.kept]
            for network, kept in zip(networks, self.kept):
                network.load_state_dict(kept["network"])
            potential = replace(potential, networks=networks)
            estimates = np.mean([kept["log_norms"] for kept in self.kept], axis=0)
        parts = corpus.vocab, potential, corpus.lengths, estimates, self.estimator
        return RandomField.anchored(*parts, relative=self.relative and not averaged)

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts], "kept": self.kept}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for part, state in zip(self.parts, saved["parts"]):
            part.load_state_dict(state)
        self.kept = saved["kept"]
