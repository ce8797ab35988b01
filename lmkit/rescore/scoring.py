"""Giving hypotheses a feature for each model. Models run once; tuning works on the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lmkit.arrays import Bools, Floats, row_sums
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import ACOUSTIC, GRAPH, KALDI_LM_SCALE, LM, UNKS, weighted
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.rescore.beam_search import Search, search
from lmkit.rescore.expansion import expand, score_by_steps
from lmkit.rescore.grammar import Grammar
from lmkit.rescore.weighting import untuned
from lmkit.scorers import SentenceScorer, StepScorer
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import UNK

DEFAULT_UNK_WORDS = 10_000
_NEW = "the model being applied"


@dataclass(frozen=True)
class Rescorer:
    """Applies models to the batches of one set of hypotheses."""

    hyps: Hypotheses
    models: Mapping[str, SentenceScorer]  # by feature name
    old: StepScorer | Grammar | None = None
    unk_words: int | None = None
    search: Search = field(default_factory=Search)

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
            batch, old = self._apply(self.old, batch)
            rest = weighted(batch.scores, {GRAPH: 1.0, LM: 1.0}) - old
            batch = replace(batch, scores=batch.scores | {GRAPH: rest, LM: old})
        # Searches go first, while the lattices are small.
        for name, model in sorted(self.models.items(), key=lambda item: _is_exact(item[1])):
            batch, score = self._apply(model, batch)
            score = score - np.log(self.shares[name]) * _count(batch, self.unknown[name])
            batch = replace(batch, scores=batch.scores | {name: score})
        if self.models:
            unks = _count(batch, np.any(list(self.unknown.values()), axis=0))
            batch = replace(batch, scores=batch.scores | {UNKS: unks})
        return batch

    def _apply(self, model: SentenceScorer | Grammar, batch: Batch) -> tuple[Batch, Floats]:
        if isinstance(batch, NBest):
            return batch, sentence_scores(model, batch.sentences)
        if not isinstance(model, StepScorer | Grammar):
            raise InputError(f"{model} scores only whole sentences. Pass --nbest N.")
        stepper = model.stepper(batch.words)
        if _is_exact(model):
            return expand(batch, stepper)
        behind = untuned(batch, [_NEW])
        ahead = untuned(batch, []) | dict.fromkeys(self.models, 0.0)
        behind |= dict.fromkeys(self.models, 0.0)
        if not weighted(batch.scores, {GRAPH: 1.0, LM: 1.0}).any():
            # Acoustic scores alone say too little of the path ahead, and come with no scale.
            ahead, behind[ACOUSTIC] = {}, min(behind[ACOUSTIC], 1 / KALDI_LM_SCALE)
        return search(batch, stepper, self.search, ahead, behind, behind[_NEW])


def _is_exact(model: SentenceScorer | Grammar) -> bool:
    return not isinstance(model, StepScorer) or model.finite


def sentence_scores(model: SentenceScorer | Grammar, sentences: Sentences) -> Floats:
    if isinstance(model, Grammar):
        return score_by_steps(model.stepper(sentences.words), sentences.rows)
    return model.score(sentences)


def _count(batch: Batch, chosen: Bools) -> Floats:
    """By arc or hypothesis, how many of its words are among the chosen."""
    if isinstance(batch, Lattices):
        return chosen[batch.word].astype(np.float32)
    return row_sums(chosen[batch.sentences.rows.values], batch.sentences.rows.offsets)
