"""Spelling words in sentencepiece units."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lmkit.arrays import Bools, Floats, Ints, Ragged, offsets_of, row_sums
from lmkit.errors import InputError
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import UNK, UNK_SPELLINGS, Vocabulary

_FILE = "subwords.model"
_LONGEST = 1000  # characters of a word that units are learned from


class OpenVocabulary(Vocabulary):
    """It lists the training words, but knows every word that can be spelt in its units.

    The unit that ends a word is marked, so no word's spelling begins another's, and the product of
    a word's unit probabilities is a probability of the word.
    """

    def __init__(self, words: Sequence[str], proto: bytes) -> None:
        import sentencepiece

        super().__init__(words)
        self.proto = proto
        self.speller = sentencepiece.SentencePieceProcessor()
        self.speller.LoadFromSerializedProto(proto)
        self.units: list[str] = self.speller.id_to_piece(list(range(len(self.speller))))

    @classmethod
    def train(cls, text: Sentences, size: int) -> "OpenVocabulary":
        """Byte-pair encoding with at most `size` units, among them every character."""
        import sentencepiece

        counts = {w: n for w, n in zip(text.words, text.counts()) if n and w not in UNK_SPELLINGS}
        if not 2 < (least := len(set("".join(counts))) + 2) <= size:
            raise InputError(
                f"The text has {least - 2} characters. Set subwords to {least} or more."
            )
        proto = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word[:_LONGEST]}\t{count}" for word, count in counts.items()),
            input_format="tsv",
            model_writer=proto,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            treat_whitespace_as_suffix=True,
            split_by_unicode_script=False,
            split_by_number=False,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return cls(Vocabulary.of(text.words).words, proto.getvalue())

    @classmethod
    def load(cls, directory: Path, closed: bool = False) -> "OpenVocabulary":
        try:
            return cls(Vocabulary.load(directory).words, (directory / _FILE).read_bytes())
        except RuntimeError:
            raise ValueError(f"{_FILE} is not a sentencepiece model") from None

    def save(self, directory: Path) -> None:
        super().save(directory)
        (directory / _FILE).write_bytes(self.proto)

    def widened(self, words: Vocabulary) -> Vocabulary:
        return OpenVocabulary(words.words, self.proto)

    def _cased(self, words: Sequence[str]) -> list[str]:
        case = self.case or str
        return [word if word in self.index else case(word) for word in words]

    def spellings(self, words: Sequence[str]) -> Ragged:
        """The units of each word. One that cannot be spelt is the unknown unit alone."""
        cased = self._cased(words)
        return Ragged.of([
            [UNK] if UNK in units or not units or word in UNK_SPELLINGS else units
            for word, units in zip(cased, self.speller.encode(cased, num_threads=1))
        ])  # fmt: skip

    def find(self, words: Sequence[str]) -> Ints:
        """A word that can be spelt but is not listed has the id `len(self)`."""
        ids, spellings = super().find(words), self.spellings(words)
        spelt = spellings.values[spellings.offsets[:-1]] != UNK
        return np.where((ids < 0) & spelt, len(self), ids)

    def respell(self, words: Sequence[str]) -> list[str]:
        known = self.encode(words) != UNK
        return [word if ok else self.words[UNK] for word, ok in zip(self._cased(words), known)]

    def strange(self, words: Sequence[str]) -> Floats:
        """New words are what subwords are for, so each counts for half."""
        ids = self.find(words)
        return (ids < 0) + (ids == len(self)) / 2

    def holds(self, words: Sequence[str]) -> Bools:
        return self.find(words) >= 0

    def split(self, text: Sentences) -> tuple[Sentences, Ints]:
        """The text in units, and how many of them each of its tokens has."""
        used, at = np.unique(text.rows.values, return_inverse=True)
        units = self.spellings([text.words[i] for i in used.tolist()]).take(at)
        offsets = offsets_of(row_sums(units.lengths, text.rows.offsets).astype(np.int64))
        return Sentences(self.units, Ragged(units.values, offsets), text.ids), units.lengths
