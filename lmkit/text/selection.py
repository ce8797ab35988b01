"""Choosing the vocabulary of a model that is about to be trained."""

from typing import Annotated, Any

import msgspec
import numpy as np

from lmkit.arrays import Bools, Ints, Ragged
from lmkit.config import Positive
from lmkit.errors import InputError, examples
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import MARKS, UNK, UNK_SPELLINGS, Vocabulary

Units = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]

UNKNOWN_SHARE = 0.5  # of the rare words


class VocabularyConfig(msgspec.Struct, kw_only=True):
    """The keys that every family has. Words left out are trained as the unknown word."""

    vocab: str | None = None  # a file that fixes the vocabulary
    vocab_size: Positive | None = None  # keep this many of the commonest words
    min_count: Positive = 1  # keep the words seen this often
    subwords: Units | None = None  # train on this many units, in place of all of the above
    backward: bool = False  # read sentences from their ends

    def choose_vocabulary(self, text: Sentences) -> Vocabulary:
        """The listed words, or else the text's in order of appearance."""
        if self.vocab is not None:
            return self._listed(self.vocab, text)
        if self.vocab_size is None and self.min_count == 1:
            return Vocabulary.of(text.words)
        counts = text.counts()
        special = [i for i, word in enumerate(text.words) if word in (*UNK_SPELLINGS, *MARKS)]
        counts[special] = 0
        commonest = np.argsort(-counts, kind="stable")[: self.vocab_size]
        chosen = [*special, *np.sort(commonest[counts[commonest] >= self.min_count])]
        return Vocabulary.of(text.words[i] for i in chosen)

    def _listed(self, path: str, text: Sentences) -> Vocabulary:
        if self.vocab_size is not None or self.min_count != 1:
            raise InputError("'vocab' fixes the vocabulary. Remove 'vocab_size' and 'min_count'.")
        vocab = Vocabulary.from_list(path)
        lacking = text.counts() * vocab.lacks(text.words)
        if lacking.sum() > 0.9 * len(text.rows.values):
            raise InputError(
                f"{path} lacks {lacking.sum() / len(text.rows.values):.0%} of the training text "
                f"({examples(text.words[i] for i in np.argsort(-lacking))}). "
                "Give a list with the text's words in its first column."
            )
        return vocab


def vocabulary_keys(config: VocabularyConfig) -> dict[str, Any]:
    return {key: getattr(config, key) for key in VocabularyConfig.__struct_fields__}


def rare_words(counts: Ints) -> Bools:
    """A text with no unknown words teaches that there are none, so its rarest stand in for them."""
    return (counts == 1) & (counts[UNK] == 0)


def hide_rare(rows: Ragged, rare: Bools, rng: np.random.Generator) -> Ragged:
    """With a random share of the rare words made unknown."""
    values, at = rows.values.copy(), np.flatnonzero(rare[rows.values])
    values[at[rng.random(len(at)) < UNKNOWN_SHARE]] = UNK
    return Ragged(values, rows.offsets)
