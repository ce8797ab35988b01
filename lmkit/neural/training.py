"""The training loop."""

import copy
import logging
import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Ragged
from lmkit.checkpoints import Checkpoints
from lmkit.neural import parallel
from lmkit.neural.averaging import Average
from lmkit.neural.batches import Chunk, Streams
from lmkit.neural.blocks import Blocks
from lmkit.neural.config import Config
from lmkit.neural.devices import own_random_state, product_dtype
from lmkit.neural.inference import Engine
from lmkit.neural.losses import Criterion, activation_penalty
from lmkit.neural.network import Network, assign_outputs
from lmkit.neural.optimizers import Updater, rate_factor
from lmkit.progress import progress
from lmkit.text.selection import UNKNOWN_SHARE, hide_rare, rare_words
from lmkit.text.vocabulary import UNK

_DEV_STREAMS, _DEV_STEPS = 32, 32
_HOPELESS = 3  # times the loss of a uniform guess

log = logging.getLogger(__name__)


class Diverged(Exception):
    pass


@dataclass
class Position:
    """How far training has come."""

    block: int = 0  # within the epoch
    chunk: int = 0  # within the block
    loss: float = 0.0  # summed over the epoch so far
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)  # a point for each finished epoch


class Trainer:
    def __init__(
        self, config: Config, train: Blocks, dev: Ragged, vocab_size: int, device: torch.device
    ) -> None:
        self.config, self.text, self.device = config, train, device
        torch.manual_seed(config.seed)
        counts = train.counts(vocab_size)
        self.counts, self.rare = counts, rare_words(counts)
        counts = counts + (np.arange(vocab_size) == UNK) * int(UNKNOWN_SHARE * self.rare.sum())
        outputs = assign_outputs(counts, config.network.shortlist)
        self.network = Network(config.network, outputs).to(device)
        self.dtype = product_dtype(device, self.network.weight.numel())
        targets = torch.from_numpy(counts).to(device, torch.float32)
        self.criterion = Criterion(config.output, self.network, targets)
        self.updater = Updater(self.network, config.optimizer)
        self.average = Average(self.network, config.schedule.average)
        self.reset = config.batch.context == "reset"
        self.dev = Streams(dev, _DEV_STREAMS, _DEV_STEPS, self.reset)
        self.state = self.network.start(config.batch.streams)
        self.position = Position()
        self.name = "Training"  # in log lines
        self.best: dict[str, Tensor] = {}  # the weights with the lowest held-out loss

    def state_dict(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "network": self.network.state_dict(),
            "optimizer": self.updater.optimizer.state_dict(),
            "average": self.average.state_dict(),
            "state": self.state,
            "position": asdict(self.position),
            "best": self.best,
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state(self.device) if on_gpu else None,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["network"])
        self.updater.optimizer.load_state_dict(saved["optimizer"])
        self.average.load_state_dict(saved.get("average", {}))
        self.state, self.best = saved["state"].to(self.device), saved["best"]
        self.position = Position(**saved["position"])
        torch.set_rng_state(saved["random"])
        if self.device.type == "cuda" and saved["cuda_random"] is not None:
            torch.cuda.set_rng_state(saved["cuda_random"], self.device)

    def run(self, checkpoints: Checkpoints) -> None:
        """Train until the schedule ends, with a checkpoint after each epoch and each minute."""
        while factor := self._factor(0.0):
            self.train_epoch(checkpoints)
            self._validate(factor)
            checkpoints.save(self.state_dict())
            checkpoints.write_curve(self.position.curve)

    def train_epoch(self, checkpoints: Checkpoints) -> None:
        at, blocks = self.position, len(self.text)
        self.network.train()
        while at.block < blocks:
            streams, clock = self._streams(), time.monotonic()
            if at.chunk == 0:
                self.state = self.network.start(self.config.batch.streams)
            size, title = streams.chunk_size, f"{self.name}: epoch {len(at.curve) + 1}"
            title += f", block {at.block + 1} of {blocks}" * (blocks > 1)
            with progress(title, (len(streams) - at.chunk) * size, "tokens") as advance:
                while at.chunk < len(streams):
                    at.loss += self.step(streams) * size / streams.tokens / blocks
                    at.chunk += 1
                    at.seconds += time.monotonic() - clock
                    if checkpoints.due:
                        checkpoints.save(self.state_dict())
                    clock = time.monotonic()
                    advance(size)
            at.block, at.chunk = at.block + 1, 0

    def _streams(self) -> Streams:
        """Of the block at hand."""
        at, batch, seed = self.position, self.config.batch, self.config.seed
        rows = self.text.block(at.block, seed, len(at.curve))
        rng = np.random.default_rng([seed, len(at.curve), at.block])
        if self.reset:
            rows = rows.take(rng.permutation(len(rows)))
        elif batch.shift:
            rows = rows.take(np.roll(np.arange(len(rows)), rng.integers(len(rows))))
        return Streams(hide_rare(rows, self.rare, rng), batch.streams, batch.steps, self.reset)

    def step(self, streams: Streams) -> float:
        """One update. Losses are divided by a full chunk's size, so each token counts alike."""
        at = self.position
        chunk = streams.chunk(at.chunk, self.device)
        updates, per_epoch = at.block * len(streams) + at.chunk, len(self.text) * len(streams)
        part = updates / per_epoch
        done = (len(at.curve) + part) / self.config.schedule.epochs
        own, counted = chunk, True
        if parallel.size() == 1:
            hidden, penalty = self._forward(own)
        else:
            # A process that is left without a stream repeats another's, which counts for nothing.
            counted = parallel.rank() < len(chunk.streams)
            mine = slice(parallel.rank() * counted, None, parallel.size())
            own = streams.chunk(at.chunk, self.device, mine)
            hidden, penalty = self._forward_shared(own, counted)
        scale = counted / streams.chunk_size
        loss = self.criterion(hidden, own.targets, chunk.targets, scale, done) + scale * penalty
        loss.backward()
        if not math.isfinite(value := parallel.sum_gradients(self.network.parameters(), loss)):
            raise Diverged(f"the loss is {value}")
        self.updater.step(self._factor(part), chunk.inputs, hidden if counted else hidden[:0])
        self.average.update(len(at.curve) * per_epoch + updates + 1, per_epoch)
        return value

    def _forward(self, chunk: Chunk) -> tuple[Tensor, Tensor | float]:
        """What the output layer is given, and the penalty on it."""
        hidden = self.network(chunk, self.state, self.dtype)
        penalty = activation_penalty(self.config.output, hidden, chunk.sizes)
        return self.network.drop(chunk, self.config.network.dropout, hidden).to(self.dtype), penalty

    def _forward_shared(self, own: Chunk, counted: bool) -> tuple[Tensor, Tensor | float]:
        """With dropout of its own. Afterwards every process has the states of all streams."""
        at = self.position
        with own_random_state(self.device):
            place = len(at.curve), at.block, at.chunk, parallel.rank()
            torch.manual_seed(hash((self.config.seed, *place)))
            result = self._forward(own)
        state, self.state = self.state, torch.zeros_like(self.state)
        self.state[:, own.streams] = state[:, own.streams] * counted
        parallel.pool(self.state)
        return result

    def _factor(self, part: float) -> float:
        curve = self.position.curve
        return rate_factor(self.config.schedule, len(curve) + part, [p["dev_loss"] for p in curve])

    def _validate(self, factor: float) -> None:
        at, started = self.position, time.monotonic()
        network = self.average.network
        scores, words, log_norms, ends = Engine(network).score_streams(self.dev)
        loss = float(-scores[self.counts[words] > 0].mean())  # unseen words can only get worse
        loss = parallel.agreed(loss)
        if not loss < _HOPELESS * math.log(len(self.counts)):
            raise Diverged(f"the held-out loss is {loss:.3g} a word")
        if all(loss < point["dev_loss"] for point in at.curve):
            self.best = copy.deepcopy(network.state_dict()) | {"log_norm": log_norms.mean()}
            if not self.reset:  # it has never seen a blank state, so it starts from a usual one
                self.best["initial"] = network.cells.usual(network.initial, ends)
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
