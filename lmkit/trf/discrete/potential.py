"""The potential of a discrete field, and Markov chains on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from lmkit.arrays import Floats, Ints, Ragged, row_sums
from lmkit.records import digest
from lmkit.threads import imap
from lmkit.trf.discrete.features import Features
from lmkit.trf.discrete.patterns import PATTERN, SLOTS
from lmkit.trf.discrete.sampler import Target, walk

_FILE = "features.safetensors"


@dataclass(frozen=True)
class LinearPotential:
    """phi(x) is ln P(x) under a fixed unigram, plus the weights of the features that x fires."""

    features: Features
    weights: Floats
    log_unigram: Floats

    @property
    def parameters(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"{self.parameters:,} features and {len(self.features.members)} classes"

    def __call__(self, rows: Ragged) -> Floats:
        unigram = row_sums(self.log_unigram[rows.values], rows.offsets)
        return unigram + self.features.sums(rows, self.weights)

    @cached_property
    def _target(self) -> Target:
        features, members = self.features, self.features.members
        log_classes = np.log(np.bincount(features.class_of, np.exp(self.log_unigram)))
        log_members = (self.log_unigram - log_classes[features.class_of])[members.values]
        return Target(
            features.windows, features.lookup, features.inverted, self.weights, 1.0, np.zeros(0),
            log_classes, log_members, members.values, members.offsets, features.places,
        )  # fmt: skip

    def target(self, log_lengths: Floats, beta: float = 1.0) -> Target:
        return self._target._replace(log_lengths=log_lengths, beta=beta)

    def annealer(self, lengths: Ints, seed: int) -> "Chains":
        return Chains(self, lengths, int(lengths.max()), seed)

    def save(self, directory: Path) -> dict[str, Any]:
        features, small = self.features, np.min_scalar_type(len(self.log_unigram))
        arrays = {str(i): symbols.astype(small) for i, symbols in enumerate(features.instances)}
        rest = {"weights": self.weights, "classes": features.class_of, "unigram": self.log_unigram}
        (directory / _FILE).write_bytes(safetensors.numpy.save(arrays | rest))
        sha256 = digest(directory / _FILE)
        return {"family": "trf-discrete", "sha256": sha256, "patterns": list(features.patterns)}

    @classmethod
    def load(cls, directory: Path, facts: Mapping[str, Any], words: int) -> "LinearPotential":
        if digest(directory / _FILE) != facts["sha256"]:
            raise ValueError(f"{_FILE} has changed")
        arrays = safetensors.numpy.load_file(directory / _FILE)
        instances = [arrays[str(i)].astype(np.int32) for i in range(len(facts["patterns"]))]
        features = Features(facts["patterns"], instances, arrays["classes"])
        if (len(features), len(features.class_of)) != (len(arrays["weights"]), words):
            raise ValueError("its files do not belong together")
        if any(instances[w[PATTERN]].shape[1] != w[SLOTS] for w in features.windows):
            raise ValueError("its patterns do not fit its features")
        return cls(features, arrays["weights"], arrays["unigram"])


class Chains:
    """They start as samples of the unigram. Each has its own random numbers, on whatever thread."""

    def __init__(self, potential: LinearPotential, lengths: Ints, longest: int, seed: int) -> None:
        self.potential, self.lengths, self.seed, self.moves = potential, lengths.copy(), seed, 0
        probs, shape = np.exp(potential.log_unigram), (len(lengths), longest)
        words = np.random.default_rng(seed).choice(len(probs), shape, p=probs)
        self.x = potential.features.with_classes(words)

    def walk(self, target: Target, steps: int, jumps: bool = True) -> Ragged:
        """The sentence after each step of each chain."""
        self.moves += 1

        def one(chain: int) -> Ragged:
            rng = np.random.default_rng([self.seed, self.moves, chain])
            rows = Ragged(*walk(target, self.x[chain], self.lengths[chain], steps, jumps, rng))
            self.lengths[chain] = rows.lengths[-1]
            return rows

        return Ragged.join(list(imap(one, range(len(self.x)))))

    def gaps(self) -> Floats:
        rows = Ragged.of_padded(self.x[:, ::2], self.lengths)
        return self.potential.features.sums(rows, self.potential.weights)

    def move(self, beta: float) -> None:
        self.walk(self.potential.target(np.zeros(0), beta), 1, jumps=False)
