"""What a directory of rescored hypotheses holds besides its text and weights."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

from lmkit.files import PathLike
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.consensus import Consensus
from lmkit.hyps.features import Weights
from lmkit.hyps.formats import FORMATS
from lmkit.outputs import write_lines
from lmkit.rescore.weighting import FILE, Weighting
from lmkit.text.transcripts import Transcripts, read_transcripts, write_transcripts

KIND = "rescored hypotheses"
CONSENSUS_FILES = ("confidences", "sausages", "ctm")

log = logging.getLogger(__name__)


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


def write_consensus(found: Mapping[str, Consensus], directory: Path) -> Transcripts:
    """Returns the words. There is a CTM only if every lattice has word times."""
    confidences, sausages, ctm = (directory / name for name in CONSENSUS_FILES)
    write_transcripts(
        confidences, {u: [f"{w.confidence:.4f}" for w in c.words] for u, c in found.items()}
    )
    slots = {
        utt: [" ".join(["[", *(f"{word} {p:.4f}" for word, p in slot), "]"]) for slot in own.slots]
        for utt, own in found.items()
    }
    write_transcripts(sausages, slots)
    if all(own.timed for own in found.values()):
        lines = (
            f"{utt} 1 {w.start:.2f} {w.end - w.start:.2f} {w.text} {w.confidence:.2f}"
            for utt in sorted(found)
            for w in found[utt].words
        )
        write_lines(ctm, lines)
    else:
        log.info("No ctm: lists have no word times, nor Kaldi's lattices until they are aligned")
    return {utt: [word.text for word in own.words] for utt, own in found.items()}


def write_hyps(hyps: Hypotheses, directory: Path) -> None:
    """In the format that they were read from."""
    target = FORMATS[hyps.format]
    if not target.lattices:
        ranked: list[Batch] = [batch.nbest(batch.weights, len(batch)) for batch in hyps.batches]
        hyps = replace(hyps, batches=ranked)
    target.write(hyps, directory / (target.file_name or ""))
