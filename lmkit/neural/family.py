"""The `neural` family: training from text, with checkpoints, into a model directory."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from lmkit.arrays import Ragged
from lmkit.errors import InputError
from lmkit.models import TrainingJob, store
from lmkit.neural import parallel
from lmkit.neural.blocks import Blocks
from lmkit.neural.cache import Cache
from lmkit.neural.config import Config
from lmkit.neural.devices import choose_device, own_random_state
from lmkit.neural.inference import Engine
from lmkit.neural.model import NeuralModel
from lmkit.neural.training import Diverged, Trainer
from lmkit.records import OutputDir
from lmkit.threads import is_leader

MEMORY = "400M"  # so that a large text is left on disk

log = logging.getLogger(__name__)


def train(config: Config, job: TrainingJob) -> NeuralModel:
    vocab, device = config.choose_vocabulary(job.train), parallel.join(job.device)
    rows, dev = job.split(vocab)
    if config.batch.context == "carry" and _is_sorted(rows):
        log.warning("The text is sorted, so it has no context to learn: training with reset")
        config = replace(config, batch=replace(config.batch, context="reset"), cache=0)

    def best() -> NeuralModel:
        trainer.network.load_state_dict(trainer.best)
        cache = Cache.fit(Engine(trainer.network), dev, config.cache) if config.cache else None
        self_normalized = config.output.self_normalized
        return NeuralModel(vocab, trainer.network, self_normalized, not trainer.reset, cache)

    with own_random_state(device):
        trainer = Trainer(config, Blocks(rows, job.train.space), dev, len(vocab), device)
        trainer.name = job.name
        if saved := job.checkpoints.resume():
            trainer.load_state_dict(saved)
            job.checkpoints.write_curve(trainer.position.curve)
            log.info("Resuming in epoch %d", len(trainer.position.curve) + 1)
        try:
            trainer.run(job.checkpoints)
        except Diverged as error:
            if trainer.best and is_leader():  # under another source, so it is never up to date
                early = OutputDir(job.out.path, job.out.kind, job.out.source | {"diverged": True})
                early.curve = job.out.curve
                store(job.finish(best()), early)
            job.out.checkpoint.unlink(missing_ok=True)
            kept = f"{job.out.path} has the best model so far" if trainer.best else "No epoch ended"
            raise InputError(
                f"Training diverged in epoch {len(trainer.position.curve) + 1}: {error}. {kept}. "
                "Lower optimizer.rate or optimizer.clip."
            ) from None
    return best()


def _is_sorted(rows: Ragged) -> bool:
    """Whether neighbouring sentences nearly always start alike, and distant ones often do not."""
    some = np.linspace(0, max(len(rows) - 2, 0), 1000).astype(np.int64)
    own, following = (rows.values.take(rows.offsets[some + i], mode="clip") for i in (0, 1))
    return bool((own == following).mean() > 0.8 and (own == own[::-1]).mean() < 0.2)


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> NeuralModel:
    return NeuralModel.load(directory, facts, choose_device(device))
