"""A first pass's output for a whole data set."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.hyps.words import WordTable
from lmkit.text.transcripts import Transcripts

Batch = Lattices | NBest
B = TypeVar("B", Lattices, NBest)
KIND = "a first pass's hypotheses"  # as messages name a directory of them


@dataclass(frozen=True)
class Hypotheses:
    path: Path
    format: str
    batches: Sequence[Batch]  # all of one type, with the same features; each is a unit of work
    utts: list[str]  # theirs, in order
    table: WordTable
    jobs: int = 1  # archives, some of which may be empty
    like: Path | None = None  # a manifest or data directory, whose other fields a writer copies

    def best(self) -> Transcripts:
        """Under the first pass's weights."""
        return {u: w for b in self.batches for u, w in b.nbest(b.weights, 1).firsts().items()}

    def lattices(self) -> Iterator[Lattices]:
        return (b if isinstance(b, Lattices) else Lattices.of_lists(b) for b in self.batches)

    def lists(self) -> Iterator[NBest]:
        return (batch for batch in self.batches if isinstance(batch, NBest))

    def by_job(self, batches: Iterable[B]) -> Iterator[tuple[int, Iterable[B]]]:
        """Every job, even one that has none of the batches."""
        done = 0
        for job, own in groupby(batches, lambda batch: batch.job):
            yield from ((empty, ()) for empty in range(done + 1, job))
            yield (done := job), own
        yield from ((empty, ()) for empty in range(done + 1, self.jobs + 1))
