"""A running mean of a network's weights, which is less noisy than the weights themselves."""

import copy
from typing import Any

import torch

from lmkit.neural.network import Network

_EVERY = 8  # updates, or fewer in a short epoch


class Average:
    def __init__(self, trained: Network, epochs: float) -> None:
        """The mean forgets by a factor of e over `epochs`. With 0, `network` is `trained`."""
        self.trained, self.epochs = trained, epochs
        self.network = copy.deepcopy(trained) if epochs else trained

    @torch.no_grad()
    def update(self, step: int, per_epoch: int) -> None:
        """After update number `step`. It spans at most the last tenth of the training so far."""
        every = min(_EVERY, 1 + per_epoch // 50)
        if self.epochs and step % every == 0:
            share = min(1.0, every / min(self.epochs * per_epoch, step / 10))
            for mean, weight in zip(self.network.parameters(), self.trained.parameters()):
                mean.lerp_(weight, share)

    def state_dict(self) -> dict[str, Any]:
        return self.network.state_dict() if self.epochs else {}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved, strict=bool(self.epochs))
