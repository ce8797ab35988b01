"""The training loop."""

import copy
import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch

from lmkit.arrays import Ragged
from lmkit.neural.batches import Streams
from lmkit.neural.config import Config
from lmkit.neural.devices import product_dtype
from lmkit.neural.inference import Engine
from lmkit.neural.losses import Criterion
from lmkit.neural.network import Network, assign_outputs
from lmkit.neural.optimizers import Updater, rate_factor
from lmkit.progress import progress
from lmkit.text.vocabulary import EOS, UNK

CHECKPOINT_SECONDS = 60.0
_DEV_STREAMS, _DEV_STEPS = 32, 32
_UNKNOWN_SHARE = 0.5  # of the words seen once, drawn anew for each epoch
_HOPELESS = 3  # times the loss of a uniform guess

log = logging.getLogger(__name__)


class Diverged(Exception):
    pass


@dataclass
class Position:
    """How far training has come."""

    chunk: int = 0  # within the epoch
    loss: float = 0.0  # summed over the epoch so far
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)  # a point for each finished epoch


class Trainer:
    def __init__(
        self, config: Config, train: Ragged, dev: Ragged, vocab_size: int, device: torch.device
    ) -> None:
        self.config, self.rows, self.device = config, train, device
        torch.manual_seed(config.seed)
        counts = np.bincount(train.values, minlength=vocab_size)
        counts[EOS] = len(train)
        # A text with no unknown words teaches that there are none, so its rarest stand in for them.
        self.counts, self.rare = counts, (counts == 1) & (counts[UNK] == 0)
        counts = counts + (np.arange(vocab_size) == UNK) * int(_UNKNOWN_SHARE * self.rare.sum())
        outputs = assign_outputs(counts, config.network.shortlist)
        self.network = Network(config.network, outputs).to(device)
        self.dtype = product_dtype(device, self.network.weight.numel())
        targets = torch.from_numpy(counts).to(device, torch.float32)
        self.criterion = Criterion(config.output, self.network, targets)
        self.updater = Updater(self.network, config.optimizer)
        self.reset = config.batch.context == "reset"
        self.dev = Streams(dev, _DEV_STREAMS, _DEV_STEPS, self.reset)
        self.state = self.network.start(config.batch.streams)
        self.position = Position()
        self.name = "Training"  # in log lines
        self.best: dict[str, torch.Tensor] = {}  # the weights with the lowest held-out loss

    def state_dict(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "network": self.network.state_dict(),
            "optimizer": self.updater.optimizer.state_dict(),
            "state": self.state,
            "position": asdict(self.position),
            "best": self.best,
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(self.device) if on_gpu else None,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["network"])
        self.updater.optimizer.load_state_dict(saved["optimizer"])
        self.state, self.best = saved["state"].to(self.device), saved["best"]
        self.position = Position(**saved["position"])
        torch.set_rng_state(saved["random"])
        if self.device.type == "cuda" and saved["cuda_random"] is not None:
            torch.cuda.set_rng_state(saved["cuda_random"], self.device)

    def run(self, checkpoint: Callable[[], None]) -> None:
        """Train until the schedule ends, calling `checkpoint` after each epoch and each minute."""
        while factor := self._factor(0.0):
            self.train_epoch(checkpoint)
            self._validate(factor)
            checkpoint()

    def train_epoch(self, checkpoint: Callable[[], None]) -> None:
        at, batch, epoch = self.position, self.config.batch, len(self.position.curve)
        rng = np.random.default_rng([self.config.seed, epoch])
        rows = self.rows.take(rng.permutation(len(self.rows))) if self.reset else self.rows
        hidden = np.flatnonzero(self.rare[rows.values])
        rows = Ragged(rows.values.copy(), rows.offsets)
        rows.values[hidden[rng.random(len(hidden)) < _UNKNOWN_SHARE]] = UNK
        streams = Streams(rows, batch.streams, batch.steps, self.reset)
        size = streams.chunk_size
        if at.chunk == 0:
            self.state = self.network.start(batch.streams)
        self.network.train()
        saved = clock = time.monotonic()
        with progress(
            f"{self.name}: epoch {epoch + 1}", (len(streams) - at.chunk) * size, "tokens"
        ) as advance:
            while at.chunk < len(streams):
                at.loss += self.step(streams) * size / streams.tokens
                at.chunk += 1
                at.seconds += (now := time.monotonic()) - clock
                if now - saved > CHECKPOINT_SECONDS:
                    checkpoint()
                    saved = now
                clock = time.monotonic()
                advance(size)

    def step(self, streams: Streams) -> float:
        """One update. Losses are divided by a full chunk's size, so each token counts alike."""
        at = self.position
        chunk, part = streams.chunk(at.chunk, self.device), at.chunk / len(streams)
        hidden = self.network(chunk, self.state, self.dtype).to(self.dtype)
        done = (len(at.curve) + part) / self.config.schedule.epochs
        loss = self.criterion(hidden, chunk.targets, 1 / streams.chunk_size, done)
        loss.backward()
        if not math.isfinite(value := loss.item()):
            raise Diverged(f"the loss is {value}")
        self.updater.step(self._factor(part), chunk.inputs, hidden)
        return value

    def _factor(self, part: float) -> float:
        curve = self.position.curve
        return rate_factor(self.config.schedule, len(curve) + part, [p["dev_loss"] for p in curve])

    def _validate(self, factor: float) -> None:
        at, started = self.position, time.monotonic()
        scores, words, log_norms, ends = Engine(self.network).score_streams(self.dev)
        loss = float(-scores[self.counts[words] > 0].mean())  # unseen words can only get worse
        if not loss < _HOPELESS * math.log(len(self.counts)):
            raise Diverged(f"the held-out loss is {loss:.3g} a word")
        if all(loss < point["dev_loss"] for point in at.curve):
            self.best = copy.deepcopy(self.network.state_dict()) | {"log_norm": log_norms.mean()}
            if not self.reset:  # it has never seen a blank state, so it starts from a usual one
                self.best["initial"] = ends.mean(1, keepdim=True)
        point = {
            "epoch": len(at.curve) + 1,
            "seconds": round(at.seconds + time.monotonic() - started, 2),
            "rate": factor * self.config.optimizer.rate,
            "train_loss": at.loss,
            "dev_loss": loss,
            "dev_ppl": math.exp(loss),
            "log_norm_std": float(log_norms.std(correction=0)),
        }
        self.position = Position(seconds=point["seconds"], curve=[*at.curve, point])
        log.info(
            "%(name)s: epoch %(epoch)d, rate %(rate).3g, train loss %(train_loss).3f, "
            "dev ppl %(dev_ppl).2f, %(seconds).0f s",
            point | {"name": self.name},
        )
