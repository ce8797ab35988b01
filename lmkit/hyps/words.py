"""The word list that a set of hypotheses shares, which for Kaldi is a `words.txt`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lmkit.arrays import Bools, Ints
from lmkit.errors import InputError
from lmkit.files import PathLike, is_count, read_fields
from lmkit.outputs import is_stream, write_lines
from lmkit.text.vocabulary import MARKS, is_graph_symbol

EPSILON = 0
MAX_ID = 20_000_000


class WordTable:
    """Words by id. Readers add the words that they meet; 0 is no word."""

    def __init__(self) -> None:
        self.words = ["<eps>"]  # "" where a words.txt skips an id
        self.path: Path | None = None  # of the words.txt
        self.listed = 1  # how many ids it covers
        self.nameless = False  # ids were read with no words.txt, and stand for themselves
        self._index = {"<eps>": EPSILON}
        self._usable: Bools = np.ones(1, bool)
        self._marks: list[int] = []

    @classmethod
    def read(cls, path: PathLike) -> "WordTable":
        by_id: dict[int, str] = {}
        for number, fields in read_fields(path):
            if len(fields) != 2 or not is_count(fields[1]) or int(fields[1]) > MAX_ID:
                raise InputError(
                    f"{path}:{number}: expected a word and its id (at most {MAX_ID:,}). "
                    "Give the words.txt of the decoding graph."
                )
            if by_id.setdefault(int(fields[1]), fields[0]) != fields[0]:
                raise InputError(f"{path}:{number}: id {fields[1]} is used twice. Remove one.")
        table = cls()
        table.words += [by_id.get(i, "") for i in range(1, max(by_id, default=0) + 1)]
        table.path, table.listed = Path(path), len(table.words)
        table._index = {word: i for i, word in by_id.items()} | table._index
        table._marks = [i for i, word in by_id.items() if word.lower() in MARKS]
        table._usable = np.array([bool(w) and not is_graph_symbol(w) for w in table.words])
        table._usable[[EPSILON, *table._marks]] = True
        return table

    def write(self, path: PathLike) -> None:
        write_lines(path, self.lines())

    def write_beside(self, archive: Path) -> None:
        if not self.nameless and not is_stream(archive):
            self.write(_beside(archive))

    def lines(self) -> list[str]:
        return [f"{word} {i}" for i, word in enumerate(self.words) if word]

    def vocabulary(self) -> list[str] | None:
        """Every word that the first pass could have produced, if that is known."""
        listed = self.words[: self.listed]
        return [w for w in listed if w and not is_graph_symbol(w)] if self.path else None

    def add(self, words: Iterable[str]) -> Ints:
        """The id of each word. Sentence marks are no word."""
        ids = []
        for word in words:
            if word not in self._index:
                self._index[word] = len(self.words)
                self.words.append(word)
            ids.append(EPSILON if word.lower() in MARKS else self._index[word])
        return np.array(ids, np.int32)

    def checked(self, ids: Ints, where: str) -> Ints:
        """Ids from a file, once it is clear that each has a word."""
        top = int(ids.max(initial=0))
        if ids.min(initial=0) < 0 or top > MAX_ID:
            raise InputError(f"{where} has a word id outside 0 to {MAX_ID:,}. Make it again.")
        if self.path is None:
            self.nameless |= top > 0
            self.words += map(str, range(len(self.words), top + 1))
            return ids
        if top >= self.listed or not self._usable[ids].all():
            bad = top if top >= self.listed else ids[self._usable[ids].argmin()]
            raise InputError(
                f"{where} has word id {bad}, which is not a word in {self.path}. "
                "Pass --words with the words.txt of the graph that made these hypotheses."
            )
        for mark in self._marks:
            ids = np.where(ids == mark, EPSILON, ids)
        return ids


def _beside(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.words.txt")


def find_words_file(path: Path) -> Path | None:
    """The `words.txt` for a Kaldi directory or archive, from the places where Kaldi keeps it."""
    home = path.absolute() if path.is_dir() else path.absolute().parent
    places: Sequence[list[Path]] = (
        [_beside(path)] if path.is_file() else [],
        [home / "words.txt"],
        [home.parent / "words.txt"],
        sorted(home.parent.glob("graph*/words.txt")),
    )
    for place in places:
        if found := [file for file in place if file.is_file()]:
            if len({file.read_bytes() for file in found}) > 1:
                raise InputError(
                    f"{' and '.join(map(str, found))} differ. Pass --words with the one for {path}."
                )
            return found[0]
    return None
