"""Many sentences as flat arrays, and reading them from text."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of, row_sums
from lmkit.errors import InputError, examples
from lmkit.files import PathLike, read_blocks, split_words
from lmkit.text.spans import Fields, intern
from lmkit.text.transcripts import is_manifest, read_transcripts
from lmkit.text.vocabulary import MARKS, Vocabulary, WordIndex
from lmkit.threads import imap


@dataclass(frozen=True)
class Sentences:
    """Rows of indices into `words`, without sentence marks."""

    words: Sequence[str]
    rows: Ragged
    ids: Sequence[str] | None = None

    @classmethod
    def of(
        cls, sentences: Iterable[str | Sequence[str]], ids: Sequence[str] | None = None
    ) -> "Sentences":
        """From strings or lists of words."""
        index = WordIndex()
        split = (split_words(s.encode()) if isinstance(s, str) else s for s in sentences)
        rows = Ragged.of([map(index.__getitem__, words) for words in split])
        return cls(list(index), rows, ids)

    def __len__(self) -> int:
        return len(self.rows)

    def tolist(self) -> list[list[str]]:
        return [[self.words[i] for i in row] for row in self.rows.tolist()]

    def reversed(self) -> "Sentences":
        """The whole text read from its end."""
        return Sentences(self.words, self.rows.reversed())

    def counts(self) -> Ints:
        """How often each of `words` occurs."""
        counts = np.zeros(len(self.words), np.int64)
        np.add.at(counts, self.rows.values, 1)
        return counts

    def encode(self, vocab: Vocabulary) -> Ragged:
        """The rows in a model's ids."""
        return Ragged(vocab.encode(self.words)[self.rows.values], self.rows.offsets)

    def per_token(self, by_word: np.ndarray, end: object) -> np.ndarray:
        """A value for each word of each sentence, and `end` for each sentence end."""
        return np.insert(by_word[self.rows.values], self.rows.offsets[1:], np.asarray(end))

    def per_sentence(self, by_token: Floats) -> Floats:
        """The sum over each sentence's words and its end."""
        return row_sums(by_token, self.rows.offsets + np.arange(len(self) + 1))


Text = PathLike | Sentences | Iterable[str | Sequence[str]]


def as_sentences(text: Text, ids: bool | None = None, keep_blank: bool = False) -> Sentences:
    """Sentences from a path, or from strings or word lists in memory."""
    if isinstance(text, str | os.PathLike):
        return read_sentences(text, ids, keep_blank)
    sentences = text if isinstance(text, Sentences) else Sentences.of(text)
    if not len(sentences):
        raise InputError("There are no sentences. Give at least one.")
    return _unmarked(sentences, "sentence ", np.arange(1, len(sentences) + 1))


def read_sentences(path: PathLike, ids: bool | None = None, keep_blank: bool = False) -> Sentences:
    """One sentence a line. Blank lines and any `<s>` and `</s>` around a sentence are dropped.

    `ids` says whether lines start with an utterance id. Left at None, they must not seem to.
    With `keep_blank`, a blank line before the last sentence is an empty sentence.
    """
    if ids or os.path.isdir(path) or is_manifest(path):  # noqa: PTH112
        transcripts = read_transcripts(path)
        sentences = Sentences.of(transcripts.values(), list(transcripts))
        lines: Ints = np.arange(1, len(sentences) + 1)
    else:
        sentences, lines = _read_plain(path)
        if ids is None:
            _refuse_ids(sentences, path)
    sentences = _unmarked(sentences, f"{path}:", lines)
    if not len(sentences.rows.values):
        raise InputError(f"{path} holds no words. Give text with one sentence a line.")
    if not keep_blank:
        return sentences
    offsets = sentences.rows.offsets[np.searchsorted(lines, np.arange(lines[-1] + 1), side="right")]
    return replace(sentences, rows=Ragged(sentences.rows.values, offsets))


def _read_plain(path: PathLike) -> tuple[Sentences, Ints]:
    def tokenize(block: tuple[int, bytes]) -> tuple[Ints, list[str], Ints, Ints]:
        fields = Fields.of(block[1], block[0])
        return *intern(fields.data, fields.spans), np.diff(fields.offsets), fields.numbers

    index = WordIndex()
    none: Ints = np.empty(0, np.int32)
    parts = [(none, none, none)]
    for tokens, words, lengths, lines in imap(tokenize, read_blocks(path)):
        parts.append((index.ids(words).take(tokens), lengths, lines))
    tokens, lengths, lines = map(np.concatenate, zip(*parts))
    return Sentences(list(index), Ragged(tokens, offsets_of(lengths))), lines


def _refuse_ids(sentences: Sentences, path: PathLike) -> None:
    firsts = sentences.rows.values[sentences.rows.offsets[:-1]]
    if len(firsts) < 2 or len(np.unique(firsts[:1000])) < 0.9 * len(firsts[:1000]):
        return
    unique = [sentences.words[i] for i in firsts[sentences.counts()[firsts] == 1]]
    like_ids = list(filter(re.compile(r"[\d_]").search, unique))
    if len(like_ids) >= 0.9 * len(firsts):
        raise InputError(
            f"{path}: the first column looks like utterance ids ({examples(like_ids, 3)}). "
            "Pass --ids to set it aside, or --no-ids if those are words."
        )


def _unmarked(sentences: Sentences, where: str, lines: Ints) -> Sentences:
    words, rows = sentences.words, sentences.rows
    marks = [i for i, word in enumerate(words) if word.lower() in MARKS]
    if not marks:
        return sentences
    at = np.flatnonzero(np.isin(rows.values, marks))
    row = np.searchsorted(rows.offsets, at, side="right") - 1
    opens = np.isin(rows.values[at], [i for i in marks if words[i].lower() == MARKS[0]])
    misplaced = at != np.where(opens, rows.offsets[row], rows.offsets[row + 1] - 1)
    if misplaced.any():
        raise InputError(
            f"{where}{lines[row[misplaced][0]]}: {words[rows.values[at[misplaced][0]]]} inside "
            "a sentence. Put each sentence on a line of its own."
        )
    rows = rows.without(at)
    values = rows.values - np.searchsorted(marks, rows.values).astype(np.int32)
    kept = [word for word in words if word.lower() not in MARKS]
    return Sentences(kept, Ragged(values, rows.offsets), sentences.ids)
