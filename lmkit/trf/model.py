"""A trained random field: ln p(x) = ln pi_l + phi(x) - ln Z_l, for a sentence x of l words.

Inside this package, sentences are rows of symbols. Those are the vocabulary's ids without the
sentence marks, so 0 is still the unknown word.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lmkit.arrays import Floats, Ragged
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import EOS, MARKS, Vocabulary
from lmkit.trf.lengths import Lengths


class Annealer(Protocol):
    """Chains of fixed lengths, which start as exact samples of a normalised potential phi_0."""

    def gaps(self) -> Floats:
        """phi - phi_0 for each chain."""

    def move(self, beta: float) -> None:
        """A step that leaves phi_0 + beta (phi - phi_0) invariant."""


class Potential(Protocol):
    @property
    def parameters(self) -> int: ...

    def __call__(self, rows: Ragged) -> Floats:
        """phi of each sentence. None is empty."""

    def annealer(self, lengths: np.ndarray, seed: int) -> Annealer: ...

    def save(self, directory: Path) -> dict[str, Any]: ...


def symbols_of(rows: Ragged) -> Ragged:
    return Ragged(np.maximum(rows.values - EOS, 0), rows.offsets)


def alphabet(vocab: Vocabulary) -> list[str]:
    """The word of each symbol."""
    return [vocab.words[0], *vocab.words[1 + len(MARKS) :]]


def log_sum(values: Floats) -> Floats:
    """ln of the sum of exponentials, along the last axis."""
    return np.logaddexp.reduce(values, axis=-1)


def log_z1(phi: Callable[[Ragged], Floats], words: int) -> float:
    return float(log_sum(phi(Ragged(np.arange(words, dtype=np.int32), np.arange(words + 1)))))


@dataclass
class RandomField:
    vocab: Vocabulary
    potential: Potential
    lengths: Lengths
    log_norms: Floats  # ln Z by length
    estimator: str

    @classmethod
    def anchored(
        cls,
        vocab: Vocabulary,
        potential: Potential,
        lengths: Lengths,
        estimates: Floats,
        estimator: str,
        relative: bool,
    ) -> "RandomField":
        """With Z_1 exact. The estimates are of ln Z_l or, if `relative`, of ln (Z_l / Z_1)."""
        exact = log_z1(potential, len(alphabet(vocab)))
        log_norms = np.concatenate([[0.0, exact], estimates[2:] + relative * exact])
        return cls(vocab, potential, lengths, log_norms, estimator)

    @property
    def parameters(self) -> int:
        return self.potential.parameters

    def __repr__(self) -> str:
        return f"random field of {self.potential}"

    def score(self, sentences: Sentences) -> Floats:
        return self.log_probs(symbols_of(sentences.encode(self.vocab)))

    def log_probs(self, rows: Ragged) -> Floats:
        """The empty sentence is alone at its length, and so has that length's prior."""
        sizes = rows.lengths
        scores = self.lengths.log_prior(sizes) - self.lengths.extended(self.log_norms, sizes)
        if len(filled := np.flatnonzero(sizes)):
            scores[filled] += self.potential(rows.take(filled))
        return scores

    def save(self, directory: Path) -> dict[str, Any]:
        self.vocab.save(directory)
        return self.potential.save(directory) | {
            "length_prior": self.lengths.prior.tolist(),
            "log_norms": self.log_norms.tolist(),
            "estimator": self.estimator,
        }

    @classmethod
    def load(
        cls, vocab: Vocabulary, potential: Potential, facts: Mapping[str, Any]
    ) -> "RandomField":
        prior, log_norms = np.array([facts["length_prior"], facts["log_norms"]], np.float64)
        if not np.isfinite([prior, log_norms]).all() or prior.min() <= 0:
            raise ValueError("its length prior or normalisers are out of range")
        return cls(vocab, potential, Lengths(prior), log_norms, facts["estimator"])
