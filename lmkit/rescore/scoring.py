"""Giving hypotheses a feature for each model. Models run once; tuning works on the result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmkit.arrays import Bools, Floats, row_sums
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import GRAPH, LM, UNKS, weighted
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.rescore.expansion import expand, score_by_steps
from lmkit.rescore.grammar import Grammar
from lmkit.scorers import SentenceScorer, StepScorer
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import UNK

DEFAULT_UNK_WORDS = 10_000


@dataclass(frozen=True)
class Rescorer:
    """Applies models to the batches of one set of hypotheses."""

    hyps: Hypotheses
    models: Mapping[str, SentenceScorer]  # by feature name
    old: StepScorer | Grammar | None = None
    unk_words: int | None = None

    @cached_property
    def unknown(self) -> dict[str, Bools]:
        """For each model, which of the hypotheses' words it takes as `<unk>`."""
        words = self.hyps.table.words
        marked = {name: model.vocab.encode(words) == UNK for name, model in self.models.items()}
        return {name: np.append(False, np.append(m[1:], False)) for name, m in marked.items()}

    @cached_property
    def shares(self) -> dict[str, int]:
        """For each model, how many words share the probability of its `<unk>`."""
        listed = self.hyps.table.vocabulary()
        if self.unk_words or listed is None:
            return dict.fromkeys(self.models, self.unk_words or DEFAULT_UNK_WORDS)
        return {
            name: max(1, int((model.vocab.find(listed) < 0).sum()))
            for name, model in self.models.items()
        }

    def __call__(self, batch: Batch) -> Batch:
        if self.old:
            batch, old = _apply(self.old, batch)
            rest = weighted(batch.scores, {GRAPH: 1.0, LM: 1.0}) - old
            batch = replace(batch, scores=batch.scores | {GRAPH: rest, LM: old})
        for name, model in self.models.items():
            batch, score = _apply(model, batch)
            score = score - np.log(self.shares[name]) * _count(batch, self.unknown[name])
            batch = replace(batch, scores=batch.scores | {name: score})
        if self.models:
            unks = _count(batch, np.any(list(self.unknown.values()), axis=0))
            batch = replace(batch, scores=batch.scores | {UNKS: unks})
        return batch


def _apply(model: SentenceScorer | Grammar, batch: Batch) -> tuple[Batch, Floats]:
    if isinstance(batch, NBest):
        return batch, sentence_scores(model, batch.sentences)
    if not isinstance(model, StepScorer | Grammar):
        raise InputError(f"{model} scores only whole sentences. Pass --nbest N.")
    return expand(batch, model.stepper(batch.words))


def sentence_scores(model: SentenceScorer | Grammar, sentences: Sentences) -> Floats:
    if isinstance(model, Grammar):
        return score_by_steps(model.stepper(sentences.words), sentences.rows)
    return model.score(sentences)


def _count(batch: Batch, chosen: Bools) -> Floats:
    """By arc or hypothesis, how many of its words are among the chosen."""
    if isinstance(batch, Lattices):
        return chosen[batch.word].astype(np.float32)
    return row_sums(chosen[batch.sentences.rows.values], batch.sentences.rows.offsets)
