"""A trained network as a model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from lmkit.arrays import Floats
from lmkit.neural.batches import Streams
from lmkit.neural.cache import Cache
from lmkit.neural.config import NetworkConfig
from lmkit.neural.inference import Engine
from lmkit.neural.network import Network
from lmkit.neural.stepper import NeuralStepper
from lmkit.neural.weights import load_weights, save_weights
from lmkit.scorers import StepScorer
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import EOS, Vocabulary
from lmkit.threads import cores, imap

_GROUP = 16_384  # the most sentences whose prefixes are shared


class NeuralModel(StepScorer):
    """If `self_normalized`, rescoring skips the sum over words. Perplexity never does."""

    finite = False

    def __init__(
        self,
        vocab: Vocabulary,
        network: Network,
        self_normalized: bool = False,
        carries: bool = False,
        cache: Cache | None = None,
    ) -> None:
        self.vocab, self.network, self.self_normalized = vocab, network.eval(), self_normalized
        self._carries, self.cache = carries, cache

    @property
    def carries(self) -> bool:
        return self._carries

    @property
    def parameters(self) -> int:
        return sum(p.numel() for p in self.network.parameters())

    def __repr__(self) -> str:
        config = self.network.config
        return f"{config.cell} {config.layers}x{config.hidden} with {self.parameters:,} parameters"

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.network)

    def score_tokens(self, sentences: Sentences, carry: bool = False) -> Floats:
        if not carry:
            return self._score_apart(sentences, exact=True)
        rows = sentences.encode(self.vocab)
        if self.cache:
            return self.cache.score_text(self.engine, rows)
        return self.engine.score_streams(Streams.running(rows)).scores

    def score(self, sentences: Sentences) -> Floats:
        scores = self._score_apart(sentences, exact=not self.self_normalized)
        return sentences.per_sentence(scores)

    def _score_apart(self, sentences: Sentences, exact: bool) -> Floats:
        rows, engine = sentences.encode(self.vocab), self.engine
        most = _GROUP if engine.cells.reach == 1 else _GROUP // 16  # every record is then kept
        count = min(len(rows), cores() * (1 + len(rows) // (cores() * most)))
        groups = map(rows.take, np.array_split(np.arange(len(rows)), count))
        return np.concatenate(list(imap(lambda group: engine.score_prefixes(group, exact), groups)))

    def stepper(self, words: Sequence[str]) -> NeuralStepper:
        ids = np.append(self.vocab.encode(words), EOS)
        return NeuralStepper(self.engine, ids, not self.self_normalized, self.carries, self.cache)

    def save(self, directory: Path) -> dict[str, Any]:
        self.vocab.save(directory)
        network = msgspec.to_builtins(self.network.config)
        return {
            "family": "neural",
            "sha256": save_weights(directory, self.network.state_dict()),
            "network": network,
            "self_normalized": self.self_normalized,
            "carries": self.carries,
            "cache": msgspec.to_builtins(self.cache),
        }

    @classmethod
    def load(cls, directory: Path, facts: Mapping[str, Any], device: torch.device) -> "NeuralModel":
        vocab = Vocabulary.load(directory)
        with load_weights(directory) as tensors:
            config = msgspec.convert(facts["network"], NetworkConfig)
            network = Network(config, tensors["outputs"].clone())
            network.load_state_dict(tensors)
        if len(vocab) != len(network.outputs):
            raise ValueError("its files do not belong together")
        # Where the record does not say, only training with `carry` has moved the initial state.
        carries = facts.get("carries", bool((network.initial != network.cells.blank).any()))
        cache = msgspec.convert(facts.get("cache"), Cache | None)
        return cls(vocab, network.to(device), facts["self_normalized"], carries, cache)
