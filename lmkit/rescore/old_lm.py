"""The first pass's language model, in the forms that people hold it."""

import os
from dataclasses import dataclass
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.hyps import openfst
from lmkit.hyps.words import WordTable
from lmkit.models import Model, load_left_to_right, model_digest
from lmkit.ngram import carpa
from lmkit.records import digest
from lmkit.rescore.grammar import Grammar, read_grammar
from lmkit.scorers import StepScorer


@dataclass(frozen=True)
class OldLm:
    """A model, a `G.fst`, a `G.carpa`, or the Kaldi lang directory that holds one."""

    model: Model
    kaldi: Path | None  # the G.fst or G.carpa
    words: Path | None  # the words.txt beside it

    @classmethod
    def find(cls, model: Model) -> "OldLm":
        if not isinstance(model, str | os.PathLike):
            return cls(model, None, None)
        path = Path(model)
        candidates = [path / "G.fst", path / "G.carpa"] if path.is_dir() else [path]
        for file in filter(Path.is_file, candidates):
            if read_bytes(file, 32).startswith((openfst.MAGIC, carpa.MAGIC)):
                words = file.with_name("words.txt")
                return cls(model, file, words if words.is_file() else None)
        if (path / "words.txt").is_file():
            raise InputError(
                f"{path} has no G.fst or G.carpa. Give the lang directory that has one."
            )
        return cls(model, None, None)

    def digest(self) -> str:
        files = [file for file in (self.kaldi, self.words) if file]
        return digest(*files) if files else model_digest(self.model)

    def load(self, table: WordTable, device: str | None) -> StepScorer | Grammar:
        """Kaldi's files hold word ids: those of their own `words.txt`, or else of `table`."""
        if self.kaldi is None:
            return load_left_to_right(self.model, device)
        table = WordTable.read(self.words) if self.words else table
        if table.path is None:
            raise InputError(f"{self.kaldi} holds word ids. Put its words.txt beside it.")
        is_fst = read_bytes(self.kaldi, 4) == openfst.MAGIC
        return (read_grammar if is_fst else carpa.read_carpa)(self.kaldi, table.words)
