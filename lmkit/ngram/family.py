"""The `ngram` family: its settings, and training from text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from lmkit.config import Positive
from lmkit.models import TrainingJob
from lmkit.ngram.counting import count_ngrams
from lmkit.ngram.kneser_ney import FALLBACK_DISCOUNTS, estimate
from lmkit.ngram.model import NgramModel
from lmkit.ngram.pruning import NODE_BYTES, entropy_prune
from lmkit.ngram.trie import MAX_ORDER
from lmkit.text.selection import VocabularyConfig
from lmkit.text.sentences import WORD_BYTES

_DEV_BYTES = 48  # of memory for each token whose perplexity is taken


class Config(VocabularyConfig, kw_only=True):
    order: Annotated[int, Meta(ge=1, le=MAX_ORDER)] = 3
    cutoffs: tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...] = (0,)
    fallback_discounts: tuple[float, float, float] = FALLBACK_DISCOUNTS
    prune_threshold: Annotated[float, Meta(gt=0)] | None = None
    prune_size: Positive | None = None

    def __post_init__(self) -> None:
        if self.cutoffs[:1] != (0,) or list(self.cutoffs) != sorted(self.cutoffs):
            raise ValueError(
                "cutoffs must start at 0 and never fall, as in [0, 0, 1]; "
                "min_count removes rare words"
            )
        if not all(0 < d <= k for k, d in enumerate(self.fallback_discounts, 1)):
            raise ValueError("fallback_discounts must be above 0 and at most 1, 2 and 3")
        if self.prune_threshold and self.prune_size:
            raise ValueError("set prune_threshold or prune_size, not both")


def train(config: Config, job: TrainingJob) -> NgramModel:
    space, vocab = job.train.space, config.choose_vocabulary(job.train)
    space.set_aside(WORD_BYTES * max(0, len(vocab) - len(job.train.words)), "this vocabulary")
    if job.dev:
        tokens = len(job.dev.rows.values) + len(job.dev)
        space.set_aside(_DEV_BYTES * tokens + WORD_BYTES * len(job.dev.words), "this --dev text")
    trie = estimate(
        count_ngrams(job.train, vocab, config.order), config.cutoffs, config.fallback_discounts
    )
    if config.prune_threshold or config.prune_size:
        space.require(
            space.held + NODE_BYTES * len(trie.word), "entropy pruning, which works in memory"
        )
        return entropy_prune(NgramModel(vocab, trie), config.prune_threshold, config.prune_size)
    return NgramModel(vocab, trie, space)


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> NgramModel:
    return NgramModel.load(directory, facts)
