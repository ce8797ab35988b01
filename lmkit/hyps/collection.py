"""A first pass's output for a whole data set."""

from dataclasses import dataclass
from pathlib import Path

from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.hyps.words import WordTable

Batch = Lattices | NBest


@dataclass(frozen=True)
class Hypotheses:
    path: Path
    format: str
    batches: list[Batch]  # all of one type, with the same features; a batch is a unit of work
    table: WordTable

    @property
    def utts(self) -> list[str]:
        return [utt for batch in self.batches for utt in batch.utts]

    def lattices(self) -> list[Lattices]:
        return [b if isinstance(b, Lattices) else Lattices.of_lists(b) for b in self.batches]

    def lists(self) -> list[NBest]:
        return [batch for batch in self.batches if isinstance(batch, NBest)]
