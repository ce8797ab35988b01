"""Drawing sentences from a network."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lmkit.arrays import Ragged, offsets_of
from lmkit.neural.devices import block_rows, rounded
from lmkit.neural.inference import Engine, Histories
from lmkit.neural.losses import softmax_block, widened
from lmkit.text.vocabulary import BOS, EOS

_GROUP = 128


def draw(weights: Tensor, uniforms: Tensor) -> Tensor:
    """A column of each row, in proportion to its weight.

    A group of columns is found first, which spares a running sum over whole rows.
    """
    groups = functional.pad(weights, (0, -weights.shape[1] % _GROUP)).unflatten(1, (-1, _GROUP))
    ends = functional.pad(groups.sum(2).float().cumsum(1), (1, 0))
    point = (uniforms[:, None] * ends[:, -1:]).clamp(min=1e-30)
    group = torch.searchsorted(ends, point) - 1
    lo, hi = ends.gather(1, group), ends.gather(1, group + 1)
    inside = groups[torch.arange(len(groups), device=groups.device), group[:, 0]].float().cumsum(1)
    point = ((point - lo) / (hi - lo) * inside[:, -1:]).clamp(min=1e-30)
    return (group * _GROUP + torch.searchsorted(inside, point))[:, 0]


@torch.no_grad()
def sample(engine: Engine, count: int, longest: int, rng: np.random.Generator) -> Ragged:
    """`count` sentences, less any that turn out empty or longer than `longest`."""
    outputs = engine.network.outputs.cpu().numpy().copy()
    outputs[BOS] = outputs.max() + 1  # it is never predicted
    sharers = Ragged(np.argsort(outputs, kind="stable"), offsets_of(np.bincount(outputs)))
    x, lengths = np.zeros((count, longest + 1), np.int32), np.zeros(count, np.int64)
    alive, parents, words = np.arange(count), np.zeros(count, np.int64), np.full(count, BOS)
    histories, size = Histories(engine, forget=True), block_rows(engine.device, len(engine.weight))
    for step in range(longest + 1):
        rows = histories.extend(histories.latest.start + parents, words)
        hidden = widened(histories.outputs[rows].to(engine.dtype), engine.weight)
        uniforms = torch.from_numpy(rng.random(len(alive), np.float32)).to(engine.device)
        chosen = torch.cat([
            draw(softmax_block(rounded(block), engine.weight)[0][: len(block)], own)
            for block, own in zip(hidden.split(size), uniforms.split(size))
        ]).cpu().numpy()  # fmt: skip
        words = sharers.values[sharers.offsets[chosen] + rng.integers(sharers.lengths[chosen])]
        x[alive, step], lengths[alive[words == EOS]] = words, step
        parents = np.flatnonzero(words != EOS)
        alive, words = alive[parents], words[parents]
        if not len(alive):
            break
    return Ragged.of_padded(x[lengths > 0], lengths[lengths > 0])
