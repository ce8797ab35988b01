"""The recurrent network. A state is a tensor of [parts, sequences, hidden]."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.arrays import Ints
from lmkit.neural.batches import Chunk
from lmkit.neural.config import NetworkConfig
from lmkit.neural.devices import mixed_precision
from lmkit.neural.recurrences import Recurrence, dropout, run_gated
from lmkit.text.vocabulary import BOS, EOS


class SigmoidCells(nn.Module):
    """h_t = sigmoid(E[w] + W h_{t-1}), without biases. Higher layers first map their input."""

    initial = 0.1

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.parts, self.dropout, size = config.layers, config.dropout, config.hidden
        self.recurrent = nn.ParameterList(torch.empty(size, size) for _ in range(self.parts))
        self.upward = nn.ParameterList(torch.empty(size, size) for _ in range(self.parts - 1))

    def forward(self, x: Tensor, sizes: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        finals = []
        for layer, (hidden, recurrent) in enumerate(zip(state, self.recurrent)):
            if layer:
                x = dropout(x, self.dropout * self.training)
                x = functional.linear(x, self.upward[layer - 1])
            x, final = Recurrence.apply(x, hidden, recurrent, sizes.tolist())
            finals.append(final)
        return x, torch.stack(finals)

    def readers(self) -> list[Tensor]:
        """The weights that multiply the top layer's output."""
        return [self.recurrent[-1]]


class GatedCells(nn.Module):
    """PyTorch's LSTM or GRU."""

    initial = 0.0

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        kind = nn.LSTM if config.cell == "lstm" else nn.GRU
        self.parts = config.layers * (2 if kind is nn.LSTM else 1)
        between = config.dropout if config.layers > 1 else 0.0
        self.rnn = kind(config.hidden, config.hidden, config.layers, dropout=between)

    def forward(self, x: Tensor, sizes: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return run_gated(self.rnn, x, sizes, state)

    def readers(self) -> list[Tensor]:
        return [getattr(self.rnn, f"weight_hh_l{self.rnn.num_layers - 1}")]


class Network(nn.Module):
    """Embedding, cells and output weights. Several words may share one output."""

    outputs: Tensor  # by word
    log_shares: Tensor  # by word: ln of its share of that output's probability
    initial: Tensor  # the state before <s>
    log_norm: Tensor  # the mean of ln Z on held-out text

    def __init__(self, config: NetworkConfig, outputs: Tensor) -> None:
        super().__init__()
        self.config = config
        size = int(outputs.max()) + 1
        self.embedding = nn.Parameter(
            torch.empty(0 if config.tied else len(outputs), config.hidden)
        )
        self.cells = SigmoidCells(config) if config.cell == "sigmoid" else GatedCells(config)
        # Any biases are a last column, which makes them part of the one large matrix product.
        self.weight = nn.Parameter(torch.empty(size, config.hidden + config.bias))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -config.init, config.init)
        sharers = torch.bincount(outputs[torch.arange(len(outputs)) != BOS])
        self.register_buffer("outputs", outputs)
        self.register_buffer("log_shares", -sharers[outputs].log())
        state = torch.full((self.cells.parts, 1, config.hidden), self.cells.initial)
        self.register_buffer("initial", state)
        self.register_buffer("log_norm", torch.zeros(()))

    def start(self, sequences: int) -> Tensor:
        return self.initial.repeat(1, sequences, 1)

    def embed(self, words: Tensor) -> Tensor:
        if self.config.tied:
            return self.weight.index_select(0, self.outputs[words])[
                :, : self.config.hidden
            ].contiguous()
        return functional.embedding(words, self.embedding, sparse=True)

    def forward(self, chunk: Chunk, state: Tensor, dtype: torch.dtype) -> Tensor:
        """The top layer's output for each token. Moves the streams' `state` on, in place."""
        x = self._dropout(self.embed(chunk.inputs))
        first = torch.cat([state, self.initial], dim=1)[:, chunk.sources]
        with mixed_precision(x, dtype) as low:
            out, final = self.cells(x.to(low), chunk.sizes, first.to(low))
        state[:, chunk.streams] = final.detach()[:, chunk.lasts].to(state.dtype)
        return self._dropout(out)

    def _dropout(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.dropout * self.training)


def assign_outputs(counts: Ints, shortlist: int | None) -> Tensor:
    """Output 0 is `</s>`, then come the commonest words; all the rest share the last.

    `<s>` is never predicted, and its entry means nothing.
    """
    words = np.argsort(-counts, kind="stable")
    words = words[(words != BOS) & (words != EOS)]
    outputs = np.zeros(len(counts), np.int64)
    outputs[words] = 1 + np.arange(len(words)).clip(max=shortlist or len(words))
    return torch.from_numpy(outputs)
