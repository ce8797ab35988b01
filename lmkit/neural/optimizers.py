"""The optimizers that plug into the training loop, and the schedules of their rates."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from lmkit.neural import parallel
from lmkit.neural.config import OptimizerConfig, ScheduleConfig
from lmkit.neural.lbfgs import LBFGS, HiddenSpaceLBFGS
from lmkit.neural.network import Network


def _sgd(network: Network, config: OptimizerConfig) -> Optimizer:
    return SGD(network.parameters(), config.rate, config.momentum, fused=True)


def _adam(network: Network, config: OptimizerConfig) -> Optimizer:
    betas, decay = (config.momentum, 0.999), config.weight_decay
    return AdamW(network.parameters(), config.rate, betas, weight_decay=decay, fused=True)


def _lbfgs(network: Network, config: OptimizerConfig) -> Optimizer:
    parameters = network.parameters()
    if config.pairs == "parameters":
        return LBFGS(parameters, scale=config.rate, history=config.history, max_norm=config.clip)
    readers, betas = [network.weight, *network.cells.readers()], (config.momentum, 0.999)
    return HiddenSpaceLBFGS(parameters, readers, config.rate, betas, config.history, config.kappa)


OPTIMIZERS: dict[str, Callable[[Network, OptimizerConfig], Optimizer]] = {
    "sgd": _sgd,
    "adam": _adam,
    "lbfgs": _lbfgs,
}


class Updater:
    """Clips a network's gradients, steps its optimizer and clears them."""

    def __init__(self, network: Network, config: OptimizerConfig) -> None:
        self.network, self.clip = network, config.clip
        self.optimizer = OPTIMIZERS[config.name](network, config)
        # A chunk touches few of the embedding's rows. They are added into this, and zeroed again.
        network.embedding.grad = self.rows = torch.zeros_like(network.embedding)

    @torch.no_grad()
    def step(self, factor: float, words: Tensor, hidden: Tensor) -> None:
        """At `factor` times the first rate, for a chunk with these inputs and top activations."""
        optimizer, words = self.optimizer, words.unique()[: len(self.rows)]  # none, if tied
        [group] = optimizer.param_groups
        group["lr"] = factor * optimizer.defaults["lr"]
        if isinstance(optimizer, HiddenSpaceLBFGS):
            optimizer.observe(hidden, parallel.pool)
        if not isinstance(optimizer, LBFGS):  # which clips for itself
            touched = self.rows.index_select(0, words)
            dense = [p.grad for p in group["params"] if p.grad is not self.rows]
            gradients = [gradient.view(-1) for gradient in (touched, *dense)]
            norm = float(torch.stack([gradient @ gradient for gradient in gradients]).sum().sqrt())
            if norm > self.clip:
                for gradient in gradients:
                    gradient *= self.clip / norm
                self.rows.index_copy_(0, words, touched)
        optimizer.step()
        for param in group["params"]:
            param.grad = None
        self.network.embedding.grad = self.rows.index_fill_(0, words, 0)


def rate_factor(config: ScheduleConfig, epochs: float, losses: Sequence[float]) -> float:
    """The share of the first rate to use after so many epochs, given the held-out losses so far.

    Zero means that training is over.
    """
    if epochs >= config.epochs:
        return 0.0
    if config.name == "linear":
        return (
            1.0
            if epochs < config.hold
            else (config.epochs - epochs) / (config.epochs - config.hold)
        )
    if config.name == "steps":
        return config.decay ** max(0.0, int(epochs) + 1 - config.hold)
    # Newbob: decay after every epoch from the first that stalls, and stop at the second.
    gains = enumerate(pairwise(losses), 1)
    stalls = [epoch for epoch, (before, after) in gains if config.min_gain * after > before]
    if len(stalls) > 1:
        return 0.0
    return config.decay ** (len(losses) - stalls[0]) if stalls else 1.0
