"""How well a model predicts text."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from lmkit.arrays import Floats
from lmkit.backward import Backward
from lmkit.models import Model, load, load_left_to_right
from lmkit.scorers import GlobalScorer, SentenceScorer, is_carried
from lmkit.subwords import Spelt
from lmkit.text.sentences import Sentences, Text, as_sentences
from lmkit.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Perplexity:
    ppl: float
    tokens: int  # words and sentence ends that `ppl` averages over
    oovs: int
    oov_rule: str
    ppl_without_oovs: float | None
    logprob: float  # natural log
    sentences: int
    context: str
    bound: str | None = None  # if `ppl` is only a lower bound: how the normalisers were estimated
    units: int | None = None  # for a subword model: the units and sentence ends in the text
    ppl_per_unit: float | None = None

    @classmethod
    def of(
        cls, scores: Floats, text: Sentences, vocab: Vocabulary, context: str = "reset"
    ) -> "Perplexity":
        """From the score of each token."""
        unknown = scores[text.per_token(vocab.lacks(text.words), False)]
        total, tokens = float(scores.sum(dtype=np.float64)), len(scores)
        known, count = total - float(unknown.sum(dtype=np.float64)), tokens - len(unknown)
        total, tokens = (known, count) if vocab.closed else (total, tokens)
        return cls(
            ppl=float(np.exp(-total / tokens)),
            tokens=tokens,
            oovs=len(unknown),
            oov_rule="left out: the model has no <unk>" if vocab.closed else "scored as <unk>",
            ppl_without_oovs=float(np.exp(-known / count)),
            logprob=total,
            sentences=len(text),
            context=context,
        )

    @classmethod
    def bound_of(cls, model: GlobalScorer, text: Sentences) -> "Perplexity":
        logprob, tokens = float(model.score(text).sum()), len(text.rows.values) + len(text)
        oovs = int(text.counts()[model.vocab.lacks(text.words)].sum())
        ppl, rule = float(np.exp(-logprob / tokens)), "scored as <unk>"
        return cls(ppl, tokens, oovs, rule, None, logprob, len(text), "reset", model.estimator)

    def with_units(self, model: SentenceScorer, text: Sentences) -> "Perplexity":
        if not isinstance(model, Spelt):
            return self
        units = int(model.units.split(text)[1].sum()) + len(text)
        return replace(self, units=units, ppl_per_unit=float(np.exp(-self.logprob / units)))

    def __str__(self) -> str:
        line = f"{self.ppl:.3f} over {self.tokens} tokens, {self.oovs} OOVs ({self.oov_rule})"
        if not self.bound and self.ppl != self.ppl_without_oovs:
            line += f"; {self.ppl_without_oovs:.3f} without them"
        if self.units:
            line += f"; {self.ppl_per_unit:.3f} over {self.units} subword units"
        if self.bound:
            return f"ppl >= {line}; normalisers by {self.bound}"
        return f"ppl {line}" + ("; state carried" if self.context == "carry" else "")


def ppl(
    model: Model,
    text: Text,
    *,
    context: str = "reset",
    ids: bool | None = None,
    device: str | None = None,
) -> Perplexity:
    """Perplexity over words and sentence ends. `<unk>` in the text is a word like any other."""
    carry, sentences = is_carried(context), as_sentences(text, ids)
    loaded = load(model, device)
    if isinstance(loaded, Backward):
        loaded, sentences = loaded.inner, sentences.reversed()
    if isinstance(loaded, GlobalScorer) and not carry:
        return Perplexity.bound_of(loaded, sentences).with_units(loaded, sentences)
    scorer = load_left_to_right(loaded)
    if carry and not (scorer.carries or scorer.finite):
        log.warning("The model was not trained with batch.context: carry, and will do no better")
    scores = scorer.score_tokens(sentences, carry)
    return Perplexity.of(scores, sentences, scorer.vocab, context).with_units(scorer, sentences)


def score(
    model: Model, text: Text, *, ids: bool | None = None, device: str | None = None
) -> Floats:
    """The natural-log score of each sentence, its end included. A blank line is an empty one."""
    return load(model, device).score(as_sentences(text, ids, keep_blank=True))
