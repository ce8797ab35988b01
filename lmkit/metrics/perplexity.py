"""How well a model predicts text."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.backward import Backward
from lmkit.models import Model, load, load_left_to_right
from lmkit.scorers import GlobalScorer, SentenceScorer, StepScorer, is_carried
from lmkit.subwords import Spelt
from lmkit.text.sentences import Sentences, Text, as_parts, as_sentences
from lmkit.threads import imap

log = logging.getLogger(__name__)


class Tally(NamedTuple):
    """Of some text. Those of its parts add up."""

    logprob: float
    tokens: int
    oov_logprob: float
    oovs: int
    sentences: int
    units: int

    @classmethod
    def of(cls, model: SentenceScorer, text: Sentences, scores: Floats) -> "Tally":
        """From the score of each token or, for a `GlobalScorer`, of each sentence."""
        unknown = text.per_token(model.vocab.lacks(text.words), False)
        lost = 0.0 if isinstance(model, GlobalScorer) else float(scores[unknown].sum(dtype=float))
        units = int(model.units.split(text)[1].sum()) + len(text) if isinstance(model, Spelt) else 0
        total, oovs = float(scores.sum(dtype=float)), int(np.count_nonzero(unknown))
        return cls(total, len(unknown), lost, oovs, len(text), units)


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
        cls, model: SentenceScorer, parts: Iterable[Tally], context: str = "reset"
    ) -> "Perplexity":
        whole, closed = Tally._make(map(sum, zip(*parts))), model.vocab.closed
        known = whole.logprob - whole.oov_logprob, whole.tokens - whole.oovs
        logprob, tokens = known if closed else (whole.logprob, whole.tokens)
        bound = model.estimator if isinstance(model, GlobalScorer) else None
        return cls(
            ppl=float(np.exp(-logprob / tokens)),
            tokens=tokens,
            oovs=whole.oovs,
            oov_rule="left out: the model has no <unk>" if closed else "scored as <unk>",
            ppl_without_oovs=None if bound else float(np.exp(-known[0] / known[1])),
            logprob=logprob,
            sentences=whole.sentences,
            context=context,
            bound=bound,
            units=whole.units or None,
            ppl_per_unit=float(np.exp(-logprob / whole.units)) if whole.units else None,
        )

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
    carry, loaded = is_carried(context), load(model, device)
    inner = loaded.inner if isinstance(loaded, Backward) else loaded
    scorer = None if isinstance(inner, GlobalScorer) and not carry else load_left_to_right(inner)
    if scorer and carry and not (scorer.carries or scorer.finite):
        log.warning("The model was not trained with batch.context: carry, and will do no better")

    def tally(part: Sentences) -> Tally:
        part = part if inner is loaded else part.reversed()
        scores = scorer.score_tokens(part, carry) if scorer else inner.score(part)
        return Tally.of(inner, part, scores)

    parts = [as_sentences(text, ids)] if carry else as_parts(text, ids)
    return Perplexity.of(inner, imap(tally, parts, _threads(inner)), context)


def score(
    model: Model, text: Text, *, ids: bool | None = None, device: str | None = None
) -> Floats:
    """The natural-log score of each sentence, its end included. A blank line is an empty one."""
    return np.concatenate([scores for _, scores in scored_parts(model, text, ids, device)])


def scored_parts(
    model: Model, text: Text, ids: bool | None, device: str | None
) -> Iterator[tuple[Sentences, Floats]]:
    loaded, parts = load(model, device), as_parts(text, ids, keep_blank=True)
    return imap(lambda part: (part, loaded.score(part)), parts, _threads(loaded))


def _threads(model: SentenceScorer) -> int | None:
    """For the parts of a text. Networks and fields spread each part over the cores themselves."""
    return None if isinstance(model, StepScorer) and model.finite else 1
