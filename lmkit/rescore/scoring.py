"""Giving hypotheses a feature for each model. Models run once; tuning works on the result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lmkit.arrays import Bools, Floats, Ints, row_sums
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import ACOUSTIC, GRAPH, KALDI_LM_SCALE, LM, UNKS, graph_with_lm
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.rescore.beam_search import Search, search
from lmkit.rescore.context import primed, score_lists, uses_context
from lmkit.rescore.expansion import expand, score_by_steps
from lmkit.rescore.grammar import Grammar
from lmkit.rescore.weighting import untuned
from lmkit.scorers import Context, SentenceScorer, Stepper, StepScorer
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import UNK

DEFAULT_UNK_WORDS = 10_000
PATHS = 1000  # of each lattice, for a model that scores only whole sentences
_NEW = "the model being applied"


@dataclass(frozen=True)
class Rescorer:
    """Applies models to the batches of one set of hypotheses."""

    hyps: Hypotheses
    models: Mapping[str, SentenceScorer]  # by feature name
    old: StepScorer | Grammar | None = None
    unk_words: int | None = None
    search: Search = field(default_factory=Search)
    aligned: bool = False  # whether paths taken from lattices keep their alignments
    contexts: Mapping[str, Context] | None = None  # by utterance

    @cached_property
    def unknown(self) -> dict[str, Bools]:
        """For each model, which of the hypotheses' words it takes as `<unk>`; last comes END."""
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
            name: model.vocab.sharers(listed) or DEFAULT_UNK_WORDS
            for name, model in self.models.items()
        }

    def __call__(self, batch: Batch) -> Batch:
        if self.old:
            batch, old = self._apply(self.old, batch, np.zeros(len(self.hyps.table.words) + 1))
            rest = graph_with_lm(batch.scores) - old
            batch = replace(batch, scores=batch.scores | {GRAPH: rest, LM: old})
        for name, model in sorted(self.models.items(), key=lambda item: _turn(item[1])):
            if isinstance(batch, Lattices) and not isinstance(model, StepScorer):
                batch = self._best_paths(batch)
            log_share = -math.log(self.shares[name]) * self.unknown[name]
            batch, score = self._apply(model, batch, log_share)
            batch = replace(batch, scores=batch.scores | {name: score})
        if self.models:
            unks = _sum_over_words(batch, np.any(list(self.unknown.values()), axis=0))
            batch = replace(batch, scores=batch.scores | {UNKS: unks})
        return batch

    def _best_paths(self, lattices: Lattices) -> NBest:
        """Lists for the models that need whole sentences, chosen with the help of the others."""
        applied = [name for name in self.models if name in lattices.scores]
        if not applied and not graph_with_lm(lattices.scores).any():
            raise InputError(
                f"{self.hyps.path} has no LM scores by which to choose paths for a whole-sentence "
                "model. Add an n-gram as another --lm."
            )
        return lattices.nbest(untuned(lattices, applied), PATHS, self.aligned)

    def _apply(
        self, model: SentenceScorer | Grammar, batch: Batch, by_word: Floats
    ) -> tuple[Batch, Floats]:
        """The model's scores, plus an amount for each word."""
        contexts = self.contexts if uses_context(model) and model is not self.old else None
        if isinstance(batch, NBest):
            if contexts:
                scores = score_lists(model, batch, contexts)
            else:
                scores = sentence_scores(model, batch.sentences)
            return batch, scores + _sum_over_words(batch, by_word)
        assert isinstance(model, StepScorer | Grammar)
        if contexts and isinstance(model, StepScorer):
            own = [contexts[utt] for utt in batch.utts]
            stepper = _Offset(*primed(model, batch.words, own), by_word)
        else:
            inner = model.stepper(batch.words)
            stepper = _Offset(inner, inner.start, by_word)
        if isinstance(model, Grammar) or model.finite:
            return expand(batch, stepper)
        behind = untuned(batch, [_NEW])
        ahead = untuned(batch, []) | dict.fromkeys(self.models, 0.0)
        behind |= dict.fromkeys(self.models, 0.0)
        if not graph_with_lm(batch.scores).any():
            # Acoustic scores alone say too little of the path ahead, and come with no scale.
            ahead, behind[ACOUSTIC] = {}, min(behind[ACOUSTIC], 1 / KALDI_LM_SCALE)
        return search(batch, stepper, self.search, ahead, behind, behind[_NEW])


@dataclass(frozen=True)
class _Offset:
    """Adds an amount for each word as it goes, so that a search is steered by it too."""

    inner: Stepper
    start: int | Ints
    by_word: Floats

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        scores, after = self.inner.advance(states, words)
        return scores + self.by_word[words], after

    def vectors(self, states: Ints) -> Floats:
        return self.inner.vectors(states)


def _turn(model: SentenceScorer) -> int:
    """Searches go first, while the lattices are small; whole-sentence models go last."""
    return model.finite if isinstance(model, StepScorer) else 2


def sentence_scores(model: SentenceScorer | Grammar, sentences: Sentences) -> Floats:
    if isinstance(model, Grammar):
        return score_by_steps(model.stepper(sentences.words), sentences.rows)
    return model.score(sentences)


def _sum_over_words(batch: Batch, by_word: Floats | Bools) -> Floats:
    """By arc or hypothesis."""
    if isinstance(batch, Lattices):
        return by_word[batch.word].astype(np.float32)
    return row_sums(by_word[batch.sentences.rows.values], batch.sentences.rows.offsets)
