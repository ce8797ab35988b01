"""A first pass's output for a whole data set."""

from dataclasses import dataclass, replace
from pathlib import Path

from lmkit.hyps.features import standard_weights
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
    batches: list[Batch]  # all of one type, with the same features; a batch is a unit of work
    table: WordTable
    jobs: int = 1  # archives, some of which may be empty
    like: Path | None = None  # a manifest or data directory, whose other fields a writer copies

    @property
    def utts(self) -> list[str]:
        return [utt for batch in self.batches for utt in batch.utts]

    def at_scale(self, lm_scale: float | None) -> "Hypotheses":
        """With the first pass's weights replaced by Kaldi's for an LM scale, if one is given."""
        if not lm_scale:
            return self
        scaled = [replace(b, weights=standard_weights(b.scores, lm_scale)) for b in self.batches]
        return replace(self, batches=scaled)

    def best(self) -> Transcripts:
        """Under the first pass's weights."""
        return {u: w for b in self.batches for u, w in b.nbest(b.weights, 1).firsts().items()}

    def lattices(self) -> list[Lattices]:
        return [b if isinstance(b, Lattices) else Lattices.of_lists(b) for b in self.batches]

    def lists(self) -> list[NBest]:
        return [batch for batch in self.batches if isinstance(batch, NBest)]
