"""A model of reversed sentences, seen from outside as one that scores whole sentences."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lmkit import models
from lmkit.arrays import Floats
from lmkit.text.sentences import Sentences


class Backward:
    def __init__(self, inner: Any) -> None:
        self.inner, self.vocab = inner, inner.vocab

    @property
    def parameters(self) -> int:
        return self.inner.parameters

    def __repr__(self) -> str:
        return f"backward {self.inner}"

    def score(self, sentences: Sentences) -> Floats:
        return self.inner.score(sentences.reversed())[::-1]

    def save(self, directory: Path) -> dict[str, Any]:
        return {"family": "backward", "inner": self.inner.save(directory)}


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> Backward:
    return Backward(models.restore(directory, facts["inner"], device))
