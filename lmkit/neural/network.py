"""The network: an embedding, cells and an output layer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.arrays import Ints
from lmkit.neural.batches import Chunk
from lmkit.neural.cells import Cells, GatedCells, SigmoidCells
from lmkit.neural.config import NetworkConfig
from lmkit.neural.devices import mixed_precision
from lmkit.neural.dropouts import dropout, shared_dropout
from lmkit.neural.transformer import Transformer
from lmkit.text.vocabulary import BOS, EOS

CELLS: dict[str, Callable[[NetworkConfig], Cells]] = {
    "sigmoid": SigmoidCells,
    "lstm": GatedCells,
    "gru": GatedCells,
    "transformer": Transformer,
}


class Network(nn.Module):
    """Several words may share one output."""

    outputs: Tensor  # by word
    log_shares: Tensor  # by word: ln of its share of that output's probability
    initial: Tensor  # the cells' record before <s>
    log_norm: Tensor  # the mean of ln Z on held-out text

    def __init__(self, config: NetworkConfig, outputs: Tensor) -> None:
        super().__init__()
        self.config = config
        size = int(outputs.max()) + 1
        self.embedding = nn.Parameter(
            torch.empty(0 if config.tied else len(outputs), config.hidden)
        )
        self.cells = CELLS[config.cell](config)
        # Any biases are a last column, which makes them part of the one large matrix product.
        self.weight = nn.Parameter(torch.empty(size, config.hidden + config.bias))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -config.init, config.init)
        sharers = torch.bincount(outputs[torch.arange(len(outputs)) != BOS])
        self.register_buffer("outputs", outputs)
        self.register_buffer("log_shares", -sharers[outputs].log())
        record = torch.full((self.cells.parts, 1, config.hidden), self.cells.blank)
        self.register_buffer("initial", record)
        self.register_buffer("log_norm", torch.zeros(()))

    def start(self, streams: int) -> Tensor:
        return self.cells.start(self.initial, streams)

    def embed(self, words: Tensor) -> Tensor:
        if self.config.tied:
            rows = self.weight.index_select(0, self.outputs[words])
            return rows[:, : self.config.hidden].contiguous()
        return functional.embedding(words, self.embedding, sparse=True)

    def forward(self, chunk: Chunk, state: Tensor, dtype: torch.dtype) -> Tensor:
        """The top layer's outputs, before their dropout. Moves `state` on, in place."""
        config, x = self.config, self.embed(chunk.inputs)
        inner = config.dropout if config.inner_dropout is None else config.inner_dropout
        x = shared_dropout(x, config.word_dropout * self.training, chunk.inputs, 1)
        x = self.drop(chunk, config.dropout, x)
        with mixed_precision(x, dtype) as low:
            drop = partial(self.drop, chunk, inner)
            out, final = self.cells(x.to(low), chunk, state, self.initial, drop)
        state[:, chunk.streams] = final.detach().to(state.dtype)
        return out

    def drop(self, chunk: Chunk, share: float, x: Tensor) -> Tensor:
        if self.config.variational:
            return shared_dropout(x, share * self.training, chunk.sequences, x.shape[1])
        return dropout(x, share * self.training)


def assign_outputs(counts: Ints, shortlist: int | None) -> Tensor:
    """Output 0 is `</s>`, then come the commonest words; all the rest share the last.

    `<s>` is never predicted, and its entry means nothing.
    """
    words = np.argsort(-counts, kind="stable")
    words = words[(words != BOS) & (words != EOS)]
    outputs = np.zeros(len(counts), np.int64)
    outputs[words] = 1 + np.arange(len(words)).clip(max=shortlist or len(words))
    return torch.from_numpy(outputs)
