"""The potential of a neural field, and its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from lmkit import models
from lmkit.arrays import Floats, Ints, Ragged, row_sums
from lmkit.neural.devices import one_core_if_worker, product_dtype
from lmkit.neural.weights import load_weights, save_weights
from lmkit.scorers import SentenceScorer
from lmkit.text.sentences import Sentences
from lmkit.threads import imap
from lmkit.trf.lengths import Lengths
from lmkit.trf.model import alphabet
from lmkit.trf.neural.bilstm import BiLstm
from lmkit.trf.neural.cnn import Cnn
from lmkit.trf.neural.config import JsaConfig, PotentialConfig
from lmkit.trf.neural.proposal import Proposal
from lmkit.trf.neural.sampler import Chains

NETWORKS: dict[str, type[Cnn | BiLstm]] = {"cnn": Cnn, "bilstm": BiLstm}
_GPU_GROUP = 1 << 18  # tokens
_REFERENCE = "frozen"  # the subdirectory of the reference's copy


@dataclass(frozen=True)
class NeuralPotential:
    """phi is the mean of some networks, plus any fixed part: a unigram or a reference LM."""

    config: PotentialConfig
    networks: Sequence[Cnn | BiLstm]
    proposal: Proposal
    log_unigram: Floats
    lengths: Lengths
    reference: SentenceScorer | None

    @property
    def parameters(self) -> int:
        own = sum(p.numel() for network in self.networks for p in network.parameters())
        return own + getattr(self.reference, "parameters", 0)

    def __repr__(self) -> str:
        copies = f"the mean of {len(self.networks)} checkpoints of " * (len(self.networks) > 1)
        size = sum(p.numel() for p in self.networks[0].parameters())
        on = f", on a {self.reference}" if self.reference else ""
        return f"{copies}a {self.config.name} with {size:,} parameters{on}"

    @property
    def dtype(self) -> torch.dtype:
        table = self.networks[0].embedding
        return product_dtype(table.device, table.numel())

    def __call__(self, rows: Ragged) -> Floats:
        return self.learned(rows) + self.fixed(rows)

    def learned(self, rows: Ragged) -> Floats:
        @torch.no_grad()
        def mean(part: Ints) -> Floats:
            one_core_if_worker()
            own = rows.take(part)
            return np.mean([network.score(own, self.dtype) for network in self.networks], axis=0)

        first = self.networks[0]
        group = rows.offsets[:-1] // (first.group if first.embedding.is_cpu else _GPU_GROUP)
        parts = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(group)) + 1)
        return np.concatenate(list(imap(mean, parts)))

    def fixed(self, rows: Ragged) -> Floats:
        """A reference has a length model of its own, which takes the place of the prior."""
        if self.reference:
            scores = self.reference.score(Sentences(alphabet(self.reference.vocab), rows))
            return scores - self.lengths.log_prior(rows.lengths)
        return self.config.unigram * row_sums(self.log_unigram[rows.values], rows.offsets)

    def annealer(self, lengths: Ints, seed: int) -> "Annealer":
        chains = Chains.start(lengths, int(lengths.max()), self.proposal, JsaConfig(), seed)
        return Annealer(self, chains)

    def _modules(self) -> nn.Module:
        return nn.ModuleDict({"networks": nn.ModuleList(self.networks), "proposal": self.proposal})

    def save(self, directory: Path) -> dict[str, Any]:
        unigram = {"unigram": torch.from_numpy(self.log_unigram)}
        facts = {
            "family": "trf-neural",
            "sha256": save_weights(directory, self._modules().state_dict() | unigram),
            "potential": msgspec.to_builtins(self.config),
            "networks": len(self.networks),
            "proposal": self.proposal.lstm.hidden_size,
        }
        if self.reference:
            (directory / _REFERENCE).mkdir()
            facts["reference"] = self.reference.save(directory / _REFERENCE)
        return facts

    @classmethod
    def load(
        cls, directory: Path, facts: Mapping[str, Any], words: int, device: torch.device
    ) -> "NeuralPotential":
        config, reference = msgspec.convert(facts["potential"], PotentialConfig), None
        if "reference" in facts:
            reference = models.restore(directory / _REFERENCE, facts["reference"], str(device))
        with load_weights(directory) as tensors:
            log_unigram = tensors.pop("unigram").numpy().copy()
            networks = [NETWORKS[config.name](config, words) for _ in range(facts["networks"])]
            proposal = Proposal(facts["proposal"], log_unigram)
            lengths = Lengths(np.array(facts["length_prior"]))
            potential = cls(config, networks, proposal, log_unigram, lengths, reference)
            potential._modules().to(device).load_state_dict(tensors)
        return potential


@dataclass(frozen=True)
class Annealer:
    """From the proposal to the field, by block moves."""

    potential: NeuralPotential
    chains: Chains

    def gaps(self) -> Floats:
        rows = self.chains.rows
        return self.potential(rows) - self.potential.proposal.score(rows)

    def move(self, beta: float) -> None:
        phi, log_q = self.potential, self.potential.proposal.score
        self.chains.sweep(lambda rows: beta * phi(rows) + (1 - beta) * log_q(rows))
