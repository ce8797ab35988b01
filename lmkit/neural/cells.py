"""What lies between a network's embedding and its output layer, and the recurrent kinds of it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.neural.batches import Chunk
from lmkit.neural.config import NetworkConfig
from lmkit.neural.dropouts import Drop, dropout
from lmkit.neural.recurrences import Recurrence, run_gated


class Cells(nn.Module):
    """After each word they leave a record of [parts, hidden], from which later words go on."""

    parts: int
    top: int  # the part that is the output
    reach = 1  # how many of the latest records a word needs
    blank = 0.0  # the value throughout the record before <s>

    def start(self, initial: Tensor, streams: int) -> Tensor:
        """The state of streams that have read nothing. They are its second axis."""
        raise NotImplementedError

    def forward(
        self, x: Tensor, chunk: Chunk, state: Tensor, initial: Tensor, drop: Drop
    ) -> tuple[Tensor, Tensor]:
        """The output for each token, and the next state of the chunk's streams."""
        raise NotImplementedError

    def step(self, x: Tensor, records: Tensor, paths: Tensor) -> Tensor:
        """The records of one more word each. `paths` picks their earlier ones, latest first."""
        raise NotImplementedError

    def usual(self, initial: Tensor, ends: Tensor) -> Tensor:
        """What to start a sentence from, given the states at the ends of some."""
        return initial

    def readers(self) -> list[Tensor]:
        """The weights that multiply the top layer's output."""
        return []


class Recurrent(Cells):
    """A stream's state is its latest record."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.top, self._weight_dropout = config.layers - 1, config.weight_dropout

    def run(self, x: Tensor, sizes: Tensor, first: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        """The outputs of packed sequences, and their last records. `drop` goes between layers."""
        raise NotImplementedError

    def thinned(self, weight: Tensor) -> Tensor:
        return dropout(weight, self._weight_dropout * self.training)

    def start(self, initial: Tensor, streams: int) -> Tensor:
        return initial.repeat(1, streams, 1)

    def forward(
        self, x: Tensor, chunk: Chunk, state: Tensor, initial: Tensor, drop: Drop
    ) -> tuple[Tensor, Tensor]:
        first = torch.cat([state, initial], dim=1)[:, chunk.sources]
        out, final = self.run(x, chunk.sizes, first.to(x.dtype), drop)
        return out, final[:, chunk.lasts]

    def step(self, x: Tensor, records: Tensor, paths: Tensor) -> Tensor:
        before = records.index_select(1, paths[:, 0])
        return self.run(x, torch.tensor([len(x)]), before, nn.Identity())[1]

    def usual(self, initial: Tensor, ends: Tensor) -> Tensor:
        return ends.mean(1, keepdim=True)


class SigmoidCells(Recurrent):
    """h_t = sigmoid(E[w] + W h_{t-1}), without biases. Higher layers first map their input."""

    blank = 0.1

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        self.parts, size = config.layers, config.hidden
        self.recurrent = nn.ParameterList(torch.empty(size, size) for _ in range(self.parts))
        self.upward = nn.ParameterList(torch.empty(size, size) for _ in range(self.parts - 1))

    def run(self, x: Tensor, sizes: Tensor, first: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        finals = []
        for layer, (hidden, recurrent) in enumerate(zip(first, self.recurrent)):
            if layer:
                x = functional.linear(drop(x), self.upward[layer - 1])
            x, final = Recurrence.apply(x, hidden, self.thinned(recurrent), sizes.tolist())
            finals.append(final)
        return x, torch.stack(finals)

    def readers(self) -> list[Tensor]:
        return [self.recurrent[-1]]


class GatedCells(Recurrent):
    """PyTorch's LSTM or GRU."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config)
        kind = nn.LSTM if config.cell == "lstm" else nn.GRU
        self.parts = config.layers * (2 if kind is nn.LSTM else 1)
        self.rnn = kind(config.hidden, config.hidden, config.layers)

    def run(self, x: Tensor, sizes: Tensor, first: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        return run_gated(self.rnn, x, sizes, first, drop, self.thinned)

    def readers(self) -> list[Tensor]:
        return [getattr(self.rnn, f"weight_hh_l{self.top}")]
