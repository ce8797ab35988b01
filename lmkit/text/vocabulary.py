"""A model's words, and how other people's spellings map onto them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np

from lmkit.arrays import Bools, Floats, Ints
from lmkit.errors import InputError
from lmkit.files import PathLike, read_fields

UNK, BOS, EOS = 0, 1, 2
UNK_SPELLINGS = ("<unk>", "<UNK>")
MARKS = ("<s>", "</s>")

_ONE_CASE = 0.95  # leaves room for a few tokens such as PTB's N


class WordIndex(dict[str, int]):
    """Numbers words in the order that they are first asked for."""

    def __missing__(self, word: str) -> int:
        self[word] = index = len(self)
        return index

    def ids(self, words: Iterable[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, words), np.int32)


class Vocabulary:
    """Distinct words by id. The first three are the unknown word, `<s>` and `</s>`.

    A `closed` vocabulary belongs to a model that has no estimate for the unknown word.
    """

    def __init__(self, words: Sequence[str], closed: bool = False) -> None:
        self.words = list(words)
        self.closed = closed

    @classmethod
    def of(cls, words: Iterable[str], closed: bool = False) -> "Vocabulary":
        """The special words, then these in order. `<UNK>` is unknown unless `<unk>` is there."""
        distinct = dict.fromkeys(words)
        unk = next((word for word in UNK_SPELLINGS if word in distinct), UNK_SPELLINGS[0])
        return cls(list(dict.fromkeys((unk, *MARKS)) | distinct), closed)

    @classmethod
    def from_list(cls, path: PathLike) -> "Vocabulary":
        """From the first column of a word list, a lexicon or a Kaldi `words.txt`."""
        words = [fields[0] for _, fields in read_fields(path)]
        if not words:
            raise InputError(f"{path} lists no words. Put one on each line.")
        return cls.of(word for word in words if not is_graph_symbol(word))

    @classmethod
    def load(cls, directory: Path, closed: bool = False) -> "Vocabulary":
        words = (directory / "vocab.txt").read_bytes().decode().split("\n")[:-1]
        if len(words) <= EOS:
            raise ValueError("vocab.txt is cut off")
        return cls(words, closed)

    def save(self, directory: Path) -> None:
        (directory / "vocab.txt").write_bytes("\n".join([*self.words, ""]).encode())

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def index(self) -> dict[str, int]:
        return dict.fromkeys(UNK_SPELLINGS, UNK) | dict(zip(self.words, range(len(self))))

    @cached_property
    def case(self) -> Callable[[str], str] | None:
        """`str.lower` or `str.upper` if the words are all in that case, give or take a few."""
        plain = [word for word in self.words if word[0] not in "<[!"]
        lower, upper = sum(map(str.islower, plain)), sum(map(str.isupper, plain))
        cased = sum(word.lower() != word.upper() for word in plain)
        if not cased or max(lower, upper) < _ONE_CASE * cased:
            return None
        return str.lower if lower > upper else str.upper

    def find(self, words: Sequence[str]) -> Ints:
        """The id of each word, or -1. A one-case vocabulary also finds words in another case."""
        ids = np.fromiter(map(self.index.get, words, repeat(-1)), np.int32, len(words))
        for i in np.flatnonzero(ids < 0).tolist():
            word = words[i]
            if (word.lower() in self.index or word.upper() in self.index) and self.case:
                ids[i] = self.index.get(self.case(word), -1)
        return ids

    def encode(self, words: Sequence[str]) -> Ints:
        """The id of each word, with the unknown word standing in for those that are absent."""
        return np.maximum(self.find(words), UNK)

    def respell(self, words: Sequence[str]) -> list[str]:
        """Each word as the vocabulary has it."""
        return [self.words[i] for i in self.encode(words).tolist()]

    def holds(self, words: Sequence[str]) -> Bools:
        """Which words it has just as they are spelt."""
        return np.array([word in self.index for word in words], bool)

    def widened(self, words: "Vocabulary") -> "Vocabulary":
        """One of this kind that lists those words."""
        return words

    def sharers(self, listed: Sequence[str]) -> int | None:
        """How many of a recogniser's words share the unknown word's probability, if it can tell."""
        return max(1, int((self.find(listed) < 0).sum()))

    def strange(self, words: Sequence[str]) -> Floats:
        """How far each word suggests that a text is in another case, script or unit."""
        return (self.find(words) < 0).astype(np.float64)

    def lacks(self, words: Sequence[str]) -> Bools:
        """Which words are out of vocabulary. `<unk>` itself is only if the vocabulary is closed."""
        return self.find(words) < (1 if self.closed else 0)


def is_graph_symbol(word: str) -> bool:
    """Whether a `words.txt` entry is Kaldi's own: epsilon, a disambiguation or sentence mark."""
    return word in ("<eps>", *MARKS) or (word[0] == "#" and word[1:].isdigit())
