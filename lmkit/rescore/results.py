"""What a directory of rescored hypotheses holds besides its text and weights."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from lmkit.files import PathLike
from lmkit.hyps.collection import Hypotheses
from lmkit.hyps.features import Weights
from lmkit.hyps.formats import FORMATS
from lmkit.hyps.storage import Shelf
from lmkit.rescore.weighting import FILE, Weighting
from lmkit.text.transcripts import Transcripts, read_transcripts

KIND = "rescored hypotheses"


@dataclass(frozen=True)
class Rescored:
    text: Transcripts
    weights: Weights

    @classmethod
    def read(cls, directory: PathLike) -> "Rescored":
        text = read_transcripts(directory)  # a shard with no utterances has no weights
        return cls(text, Weighting.read(Path(directory, FILE)).weights if text else {})


class Stopwatch:
    """Counts the wall time in which at least one thread is inside `running`."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._lock, self._inside, self._since = Lock(), 0, 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        self._change(1)
        try:
            yield
        finally:
            self._change(-1)

    def _change(self, threads: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self.seconds += now - self._since if self._inside else 0.0
            self._inside, self._since = self._inside + threads, now


def cost(utterances: int, seconds: float) -> dict[str, float]:
    return {"utterances": utterances, "seconds": round(seconds, 6)}


def write_hyps(hyps: Hypotheses, directory: Path) -> None:
    """In the format that they were read from."""
    target = FORMATS[hyps.format]
    if not target.lattices:
        ranked = (batch.nbest(batch.weights, len(batch)) for batch in hyps.batches)
        hyps = replace(hyps, batches=Shelf(hyps.table, ranked))
    target.write(hyps, directory / (target.file_name or ""))
