"""Word-by-word linear interpolation of left-to-right models."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lmkit import models as registry
from lmkit.arrays import Floats, Ints
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.locks import locks_out
from lmkit.metrics.perplexity import Perplexity, Tally
from lmkit.records import OutputDir, digest
from lmkit.scorers import END, StateTable, StepScorer
from lmkit.text.sentences import Sentences, read_sentences
from lmkit.text.transcripts import text_file
from lmkit.text.vocabulary import UNK, Vocabulary

log = logging.getLogger(__name__)


class Mixture(StepScorer):
    """P(w | h) = sum_i weight_i P_i(w | h), over the union of the vocabularies.

    A model gives no probability to a word that only the others know, so the sum is normalised.
    """

    def __init__(self, models: Sequence[StepScorer], weights: Sequence[float] | Floats) -> None:
        self.models = list(models)
        self.weights: Floats = np.asarray(weights, np.float64)
        first = self.vocab = models[0].vocab
        if any(m.vocab.words != first.words or m.vocab.closed != first.closed for m in models):
            if {str.lower, str.upper} <= {model.vocab.case for model in models}:
                raise InputError(
                    "One model is in upper case and another in lower. Train them on like text."
                )
            words = [*first.words, *(word for m in models[1:] for word in m.vocab.words[1:])]
            self.vocab = Vocabulary.of(words, closed=all(m.vocab.closed for m in models))
        for model in models:
            self.vocab = model.vocab.widened(self.vocab)

    def __repr__(self) -> str:
        return "mixture with weights " + ", ".join(f"{weight:.4f}" for weight in self.weights)

    @property
    def finite(self) -> bool:
        return all(model.finite for model in self.models)

    @property
    def carries(self) -> bool:
        return any(model.carries for model in self.models)

    def resolve(self, words: Sequence[str]) -> tuple[list[str], Floats]:
        """The words as the mixture spells them; and [models, words], -inf where a model lacks a
        word that the mixture has, else 0.
        """
        spelt = self.vocab.respell(words)
        held = np.array([model.vocab.holds(spelt) for model in self.models])
        return spelt, np.where(held | (self.vocab.encode(words) == UNK), 0.0, -np.inf)

    def separate_scores(self, sentences: Sentences, carry: bool = False) -> Floats:
        """[models, tokens]: what each model contributes before it is weighted."""
        words, handicaps = self.resolve(sentences.words)
        text = Sentences(words, sentences.rows)
        scores = (model.score_tokens(text, carry and model.carries) for model in self.models)
        return np.array([own + text.per_token(h, 0.0) for own, h in zip(scores, handicaps)])

    def combine(self, scores: Floats) -> Floats:
        top = scores.max(axis=0)
        return top + np.log(self.weights @ np.exp(scores - top))

    def score_tokens(self, sentences: Sentences, carry: bool = False) -> Floats:
        return self.combine(self.separate_scores(sentences, carry))

    def stepper(self, words: Sequence[str]) -> "MixtureStepper":
        return MixtureStepper(self, words)

    def save(self, directory: Path) -> dict[str, Any]:
        parts = []
        for i, model in enumerate(self.models):
            (directory / f"part{i}").mkdir()
            parts.append(model.save(directory / f"part{i}"))
        return {"family": "mixture", "weights": self.weights.tolist(), "parts": parts}


class MixtureStepper:
    start = 0

    def __init__(self, mixture: Mixture, words: Sequence[str]) -> None:
        self.mixture = mixture
        words, handicaps = mixture.resolve(words)
        self.steppers = [model.stepper(words) for model in mixture.models]
        self.handicaps = np.pad(handicaps, ((0, 0), (0, 1)))  # none for END
        self.forgetful = np.array([not model.carries for model in mixture.models])
        self.table = StateTable([stepper.start for stepper in self.steppers])

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        own = self.table.rows[states].T
        scores, following = zip(*(part.advance(s, words) for part, s in zip(self.steppers, own)))
        restarts = (words == END)[:, None] & self.forgetful
        after = np.where(restarts, self.table.rows[self.start], np.column_stack(following))
        mixed = self.mixture.combine(np.array(scores) + self.handicaps[:, words])
        return mixed, self.table.states(after)

    def vectors(self, states: Ints) -> Floats:
        own = self.table.rows[states].T
        return np.column_stack([part.vectors(s) for part, s in zip(self.steppers, own)])


def fit_weights(scores: Floats) -> Floats:
    """The weights under which [models, tokens] log probabilities are likeliest, by EM."""
    probs = np.exp(scores - scores.max(axis=0))
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(10_000):
        previous = weights
        weights = weights * (probs @ (1 / (weights @ probs))) / probs.shape[1]
        if np.abs(weights - previous).max() < 1e-7:
            break
    weights = weights.clip(min=1e-6)  # a word that only one model knows stays possible
    return weights / weights.sum()


@locks_out
def mix(
    models: Sequence[registry.Model],
    dev: PathLike,
    out: PathLike,
    *,
    ids: bool | None = None,
    device: str | None = None,
) -> StepScorer:
    """Interpolate models with weights fitted on `dev`. `out` holds its own copy of each."""
    if len(models) < 2:
        raise InputError("A mixture needs at least two models.")
    inputs = {"models": list(map(registry.model_digest, models)), "dev": digest(text_file(dev))}
    output = OutputDir(out, registry.KIND, {"inputs": inputs, "ids": bool(ids)}, models)
    if output.up_to_date():
        return registry.load_left_to_right(out, device)
    text = read_sentences(dev, ids)
    parts = [registry.load_left_to_right(model, device) for model in models]
    mixture = Mixture(parts, np.ones(len(parts)))
    known = ~text.per_token(mixture.vocab.lacks(text.words), False)
    scores = mixture.separate_scores(text)
    mixture.weights = fit_weights(scores[:, known])
    registry.store(mixture, output)
    log.info("Wrote %s: %s", out, mixture)
    log.info("dev %s", Perplexity.of(mixture, [Tally.of(mixture, text, mixture.combine(scores))]))
    return mixture


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> Mixture:
    weights = np.array(facts["weights"], np.float64)
    if weights.shape != (len(facts["parts"]),) or not np.isclose(abs(weights).sum(), 1, 1e-3):
        raise ValueError("it needs a weight for each part, and a sum of 1")
    parts = enumerate(facts["parts"])
    restored = [registry.restore(directory / f"part{i}", part, device) for i, part in parts]
    return Mixture([registry.load_left_to_right(model) for model in restored], weights)
