"""A model of subword units, seen from outside as a model of words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmkit import models
from lmkit.arrays import Floats, Ints, Ragged, offsets_of, row_sums
from lmkit.scorers import END, GlobalScorer, SentenceScorer, Stepper, StepScorer, walk
from lmkit.text.sentences import Sentences
from lmkit.text.subwords import OpenVocabulary

_INNER = "units"


class Spelt:
    def __init__(self, inner: Any, vocab: OpenVocabulary) -> None:
        self.inner, self.units = inner, vocab
        self.vocab: Any = vocab

    @property
    def parameters(self) -> int:
        return self.inner.parameters

    def __repr__(self) -> str:
        return f"{self.inner}, over {len(self.units.units):,} subword units"

    def score(self, sentences: Sentences) -> Floats:
        return self.inner.score(self.units.split(sentences)[0])

    def save(self, directory: Path) -> dict[str, Any]:
        self.units.save(directory)
        (directory / _INNER).mkdir()
        return {"family": "subwords", "inner": self.inner.save(directory / _INNER)}


class SpeltField(Spelt):
    @property
    def estimator(self) -> str:
        return self.inner.estimator


class SpeltSteps(Spelt, StepScorer):
    @property
    def finite(self) -> bool:
        return self.inner.finite

    @property
    def carries(self) -> bool:
        return self.inner.carries

    def score_tokens(self, sentences: Sentences, carry: bool = False) -> Floats:
        text, sizes = self.units.split(sentences)
        tokens = offsets_of(Ragged(sizes, sentences.rows.offsets).ended(1).values)
        return row_sums(self.inner.score_tokens(text, carry), tokens)

    def stepper(self, words: Sequence[str]) -> Stepper:
        spellings = Ragged.join([self.units.spellings(words), Ragged.of([[END]])])
        return _WordStepper(self.inner.stepper(self.units.units), spellings)


@dataclass(frozen=True)
class _WordStepper:
    inner: Stepper
    spellings: Ragged  # of each word, then of END

    @property
    def start(self) -> int | Ints:
        return self.inner.start

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        return walk(self.inner, self.spellings.take(words % len(self.spellings)), states)

    def vectors(self, states: Ints) -> Floats:
        return self.inner.vectors(states)


def of_words(inner: SentenceScorer, vocab: OpenVocabulary) -> SentenceScorer:
    return (SpeltField if isinstance(inner, GlobalScorer) else SpeltSteps)(inner, vocab)


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> SentenceScorer:
    inner = models.restore(directory / _INNER, facts["inner"], device)
    return of_words(inner, OpenVocabulary.load(directory))
