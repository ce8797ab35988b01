"""A first pass's output for a whole data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.hyps.words import WordTable
from lmkit.text.transcripts import Transcripts

Batch = Lattices | NBest
KIND = "a first pass's hypotheses"  # as messages name a directory of them


@dataclass(frozen=True)
class Hypotheses:
    path: Path
    format: str
    batches: Sequence[Batch]  # all of one type, with the same features; each is a unit of work
    table: WordTable
    jobs: int = 1  # archives, some of which may be empty
    like: Path | None = None  # a manifest or data directory, whose other fields a writer copies

    @cached_property
    def utts(self) -> list[str]:
        return [utt for batch in self.batches for utt in batch.utts]

    def best(self) -> Transcripts:
        """Under the first pass's weights."""
        return {u: w for b in self.batches for u, w in b.nbest(b.weights, 1).firsts().items()}

    def lattices(self) -> list[Lattices]:
        return [b if isinstance(b, Lattices) else Lattices.of_lists(b) for b in self.batches]

    def lists(self) -> list[NBest]:
        return [batch for batch in self.batches if isinstance(batch, NBest)]
