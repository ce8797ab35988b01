"""The `neural` family: training from text, with checkpoints, into a model directory."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lmkit.arrays import Ragged
from lmkit.errors import InputError
from lmkit.models import TrainingJob, store
from lmkit.neural.checkpoints import load_checkpoint, save_checkpoint
from lmkit.neural.config import Config
from lmkit.neural.devices import choose_device
from lmkit.neural.model import NeuralModel
from lmkit.neural.training import Diverged, Trainer
from lmkit.outputs import OutputDir, remove_leftovers, write_lines

CURVE = "curve.jsonl"
_HELD_OUT = 0.05  # of the sentences, when there is no dev text
_MOST_HELD_OUT = 3000

log = logging.getLogger(__name__)


def train(config: Config, job: TrainingJob) -> NeuralModel:
    vocab, device = config.choose_vocabulary(job.train), choose_device(job.device)
    rows = job.train.encode(vocab)
    rows, dev = (rows, job.dev.encode(vocab)) if job.dev else _hold_out(rows)
    path = job.out.checkpoint

    def checkpoint() -> None:
        save_checkpoint(path, trainer.state_dict(), job.out.source)
        write_curve()

    def write_curve() -> None:
        write_lines(job.out.path / CURVE, map(json.dumps, trainer.position.curve))

    def best() -> NeuralModel:
        trainer.network.load_state_dict(trainer.best)
        return NeuralModel(vocab, trainer.network, config.output.self_normalized)

    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        trainer = Trainer(config, rows, dev, len(vocab), device)
        trainer.name = job.out.path.absolute().name
        if saved := load_checkpoint(path, job.out.source):
            trainer.load_state_dict(saved)
            write_curve()
            remove_leftovers(job.out.path)
            log.info("Resuming in epoch %d", len(trainer.position.curve) + 1)
        try:
            trainer.run(checkpoint)
        except Diverged as error:
            if trainer.best:  # under another source, so that it never counts as up to date
                store(
                    best(),
                    OutputDir(job.out.path, job.out.kind, job.out.source | {"diverged": True}),
                )
            path.unlink(missing_ok=True)
            kept = f"{job.out.path} has the best model so far" if trainer.best else "No epoch ended"
            raise InputError(
                f"Training diverged in epoch {len(trainer.position.curve) + 1}: {error}. {kept}. "
                "Lower optimizer.rate or optimizer.clip."
            ) from None
    return best()


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> NeuralModel:
    return NeuralModel.load(directory, facts, choose_device(device))


def _hold_out(rows: Ragged) -> tuple[Ragged, Ragged]:
    if len(rows) < 2:
        raise InputError("One sentence is too few to hold any out. Give more text, or --dev.")
    count = int(np.clip(_HELD_OUT * len(rows), 1, _MOST_HELD_OUT))
    log.info("No --dev: the last %d sentences are held out to steer training", count)
    return rows.take(np.arange(len(rows) - count)), rows.take(
        np.arange(len(rows) - count, len(rows))
    )
