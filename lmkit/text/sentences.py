"""Many sentences as flat arrays, and reading them from text."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, row_sums
from lmkit.errors import InputError, examples
from lmkit.files import PathLike, read_blocks, split_words
from lmkit.text.lexicon import intern
from lmkit.text.spans import Fields
from lmkit.text.transcripts import duplicate_id, is_manifest, read_transcripts, text_file
from lmkit.text.vocabulary import MARKS, Vocabulary, WordIndex
from lmkit.threads import imap
from lmkit.workspace import Workspace

WORD_BYTES = 400  # of memory for a distinct word: its string, and its places in tables
_ID_BYTES = 200
_MARKS = {*MARKS, *map(str.upper, MARKS)}


@dataclass(frozen=True)
class Sentences:
    """Rows of indices into `words`, without sentence marks."""

    words: Sequence[str]
    rows: Ragged
    ids: Sequence[str] | None = None
    space: Workspace = field(default_factory=Workspace, compare=False, repr=False)  # of the rows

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
        pieces = list(self.space.pieces(0, len(self), 24, self.rows.offsets))
        rows = self.space.join(self.rows.run(*piece).reversed() for piece in reversed(pieces))
        return Sentences(self.words, rows, space=self.space)

    def respelt(self, words: Sequence[str], spell: Callable[["Sentences"], Ragged]) -> "Sentences":
        """In other `words`, by a function that is given a piece of the text at a time."""
        pieces = (Sentences(self.words, rows) for rows in self.space.split(self.rows, 256))
        return Sentences(words, self.space.join(map(spell, pieces)), self.ids, self.space)

    def counts(self) -> Ints:
        """How often each of `words` occurs."""
        return self.space.counts(self.rows.values, len(self.words))

    def encode(self, vocab: Vocabulary) -> Ragged:
        """The rows in a model's ids."""
        return self.rows.mapped(vocab.encode(self.words))

    def per_token(self, by_word: np.ndarray, end: object) -> np.ndarray:
        """A value for each word of each sentence, and `end` for each sentence end."""
        return self.rows.mapped(by_word).ended(end).values

    def per_sentence(self, by_token: Floats) -> Floats:
        """The sum over each sentence's words and its end."""
        return row_sums(by_token, self.rows.token_offsets)


Text = PathLike | Sentences | Iterable[str | Sequence[str]]


def as_sentences(text: Text, ids: bool | None = None) -> Sentences:
    """Sentences from a path, or from strings or word lists in memory."""
    if isinstance(text, str | os.PathLike):
        return read_sentences(text, ids)
    sentences = text if isinstance(text, Sentences) else Sentences.of(text)
    if not len(sentences):
        raise InputError("There are no sentences. Give at least one.")
    return _unmarked(sentences, "sentence ", np.arange(1, len(sentences) + 1))


def as_parts(text: Text, ids: bool | None = None, keep_blank: bool = False) -> Iterable[Sentences]:
    """As `as_sentences`, but a file comes a few megabytes at a time."""
    return (
        read_parts(text, ids, keep_blank)
        if isinstance(text, str | os.PathLike)
        else [as_sentences(text)]
    )


def read_sentences(
    path: PathLike,
    ids: bool | None = None,
    space: Workspace | None = None,
) -> Sentences:
    """All that `read_parts` gives."""
    space, index, utts = space or Workspace(), WordIndex(), list[str]()

    def rows() -> Iterator[Ragged]:
        tokens = 0
        for part in read_parts(path, ids, threads=space.threads):
            utts.extend(part.ids or ())
            known, tokens = len(index), tokens + len(part.rows.values)
            yield part.rows.mapped(index.ids(part.words))
            so_far = f"just the first {tokens:,} words of {path}"
            new = WORD_BYTES * (len(index) - known) + _ID_BYTES * len(part.ids or ())
            space.set_aside(new, so_far)
            space.require(tokens, so_far)  # with less, work on the text takes too many passes

    found = space.join(rows())
    return Sentences(list(index), found, utts or None, space)


def read_parts(
    path: PathLike, ids: bool | None = None, keep_blank: bool = False, threads: int | None = None
) -> Iterator[Sentences]:
    """One sentence a line. Blank lines and any `<s>` and `</s>` around a sentence are dropped.

    `ids` says whether lines start with an utterance id. Left at None, they must not seem to.
    With `keep_blank`, a blank line before the last sentence is an empty sentence.
    """
    ids = True if os.path.isdir(path) or is_manifest(path) else ids  # noqa: PTH112
    utts, tokens, last = set(), 0, 0
    for part, lines in _parts(text_file(path), ids, threads):
        for line, utt in zip(lines, part.ids or ()):
            if utt in utts:
                raise duplicate_id(f"{text_file(path)}:{line}", utt)
            utts.add(utt)
        if not len(part):
            continue
        if keep_blank and not ids:
            filled = np.searchsorted(lines, np.arange(last, lines[-1] + 1), side="right")
            part = replace(part, rows=replace(part.rows, offsets=part.rows.offsets[filled]))
        tokens, last = tokens + len(part.rows.values), lines[-1]
        yield part
    if not tokens:
        raise InputError(f"{path} holds no words. Give text with one sentence a line.")


def _parts(path: Path, ids: bool | None, threads: int | None) -> Iterable[tuple[Sentences, Ints]]:
    """Runs of sentences, each with `words` of its own and the numbers of its lines."""

    def parse(block: tuple[int, bytes]) -> tuple[Sentences, Ints]:
        fields = Fields.of(block[1], block[0])
        spans, offsets, utts = fields.spans, fields.offsets.astype(np.int64), None
        if ids:
            firsts, names = intern(fields.data, fields.at(offsets[:-1]))
            utts = [names[i] for i in firsts.tolist()]
            spans, offsets = np.delete(spans, offsets[:-1], 0), offsets - np.arange(len(offsets))
        tokens, words = intern(fields.data, spans)
        part = Sentences(words, Ragged(tokens, offsets), utts)
        if ids is None and block[0] == 1:
            _refuse_ids(part, path)
        return _unmarked(part, f"{path}:", fields.numbers), fields.numbers

    if not is_manifest(path):
        return imap(parse, read_blocks(path), threads)
    transcripts = read_transcripts(path)
    lines = np.arange(1, len(transcripts) + 1)
    whole = Sentences.of(transcripts.values(), list(transcripts))
    return [(_unmarked(whole, f"{path}:", lines), lines)]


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
    if _MARKS.isdisjoint(words):
        return sentences
    marks = [i for i, word in enumerate(words) if word in _MARKS]
    is_mark = np.isin(rows.values, marks)
    at = np.flatnonzero(is_mark)
    row = np.searchsorted(rows.offsets, at, side="right") - 1
    opens = np.isin(rows.values[at], [i for i in marks if words[i].lower() == MARKS[0]])
    misplaced = at != np.where(opens, rows.offsets[row], rows.offsets[row + 1] - 1)
    if misplaced.any():
        raise InputError(
            f"{where}{lines[row[misplaced][0]]}: {words[rows.values[at[misplaced][0]]]} inside "
            "a sentence. Put each sentence on a line of its own."
        )
    rows = rows.keeping(~is_mark)
    values = rows.values - np.searchsorted(marks, rows.values).astype(np.int32)
    kept = [word for word in words if word not in _MARKS]
    return Sentences(kept, Ragged(values, rows.offsets), sentences.ids)
