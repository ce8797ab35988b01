"""What every way of training a random field shares: its text, and the loop around its steps."""

import logging
import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ragged, ranges
from lmkit.config import Positive, Seed
from lmkit.errors import InputError
from lmkit.models import TrainingJob
from lmkit.progress import progress
from lmkit.text.selection import VocabularyConfig, hide_rare, rare_words
from lmkit.text.vocabulary import Vocabulary
from lmkit.trf.lengths import Lengths
from lmkit.trf.model import RandomField, alphabet, symbols_of

log = logging.getLogger(__name__)


class FieldConfig(VocabularyConfig, kw_only=True):
    max_length: Positive = 100  # longer training sentences are cut into pieces
    average: Positive = 1  # the model is the mean of this many of the last points of the curve
    seed: Seed = 1


@dataclass(frozen=True)
class Corpus:
    vocab: Vocabulary
    rows: Ragged  # of symbols; none is empty
    dev: Ragged
    lengths: Lengths
    log_unigram: Floats  # by symbol

    @classmethod
    def of(cls, config: FieldConfig, job: TrainingJob, vocab: Vocabulary) -> "Corpus":
        rows, dev = map(symbols_of, job.split(vocab))
        size, most = len(alphabet(vocab)), config.max_length
        if size < 2 or not len(rows.values):
            raise InputError("A random field needs text with at least one known word. Give more.")
        rare = rare_words(np.bincount(rows.values, minlength=size))
        rows = hide_rare(rows, rare, np.random.default_rng(config.seed))
        pieces = -(-rows.lengths // most)
        starts = np.repeat(rows.offsets[:-1], pieces) + most * ranges(0 * pieces, pieces)
        rows = Ragged(rows.values, np.append(starts, len(rows.values)))
        counts = np.bincount(rows.values, minlength=size) + 0.5
        return cls(vocab, rows, dev, Lengths.count(rows.lengths), np.log(counts / counts.sum()))


class Learner(ABC):
    iterations: int
    per_point: int  # iterations between the points of the curve

    @abstractmethod
    def step(self, iteration: int) -> dict[str, float]:
        """One update, counted from 1. Returns figures whose means go into the curve."""

    @abstractmethod
    def keep(self) -> None:
        """Add the present model to those that are averaged."""

    @abstractmethod
    def model(self, averaged: bool) -> RandomField: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, saved: dict[str, Any]) -> None: ...


@dataclass
class Position:
    iteration: int = 0
    figures: list[dict[str, float]] = field(default_factory=list)  # since the last point
    curve: list[dict[str, float]] = field(default_factory=list)


def learn(learner: Learner, corpus: Corpus, average: int, job: TrainingJob) -> RandomField:
    at, checkpoints = Position(), job.checkpoints
    points = math.ceil(learner.iterations / learner.per_point)
    if saved := checkpoints.resume():
        learner.load_state_dict(saved["learner"])
        at = Position(**saved["position"])
        checkpoints.write_curve(at.curve)
        log.info("Resuming after iteration %d", at.iteration)
    with progress(job.name, learner.iterations - at.iteration, "iterations") as advance:
        while at.iteration < learner.iterations:
            at.iteration += 1
            at.figures.append(learner.step(at.iteration))
            if not all(map(math.isfinite, at.figures[-1].values())):
                job.out.checkpoint.unlink(missing_ok=True)
                raise InputError(f"Training diverged in iteration {at.iteration}. Lower the rate.")
            if at.iteration % learner.per_point == 0 or at.iteration == learner.iterations:
                at.curve.append(_point(learner, corpus, at, job))
                at.figures = []
                checkpoints.write_curve(at.curve)
                if len(at.curve) > points - average:
                    learner.keep()
            if checkpoints.due:
                checkpoints.save({"learner": learner.state_dict(), "position": asdict(at)})
            advance(1)
    return learner.model(averaged=True)


def _point(learner: Learner, corpus: Corpus, at: Position, job: TrainingJob) -> dict[str, float]:
    dev = corpus.dev
    nll = float(-learner.model(averaged=False).log_probs(dev).mean())
    figures = {name: float(np.mean([f[name] for f in at.figures])) for name in at.figures[0]}
    figures |= {"dev_nll": nll, "dev_loss": nll * len(dev) / (len(dev.values) + len(dev))}
    shown = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in figures.items())
    seconds = round(job.checkpoints.seconds, 2)
    log.info("%s: iteration %d, %s, %.0f s", job.name, at.iteration, shown, seconds)
    return {"iteration": at.iteration, "seconds": seconds, **figures}
