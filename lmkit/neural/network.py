"""The recurrent network. A state is a tensor of [parts, sequences, hidden]."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from lmkit.arrays import Ints
from lmkit.neural.batches import Chunk
from lmkit.neural.config import NetworkConfig
from lmkit.text.vocabulary import BOS, EOS


class Recurrence(torch.autograd.Function):
    """h_t = sigmoid(x_t + W h_{t-1}) over packed sequences; also returns each one's last h.

    Written out so that the gradient of W is one matrix product, and not one a step. No gradient
    goes to the first state or comes from the last.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, first: Tensor, weight: Tensor, sizes: list[int]
    ) -> tuple[Tensor, Tensor]:
        out, last, weight = x.clone(), first.clone(), weight.to(x.dtype)
        before = torch.empty_like(x)
        for hidden, previous in zip(out.split(sizes), before.split(sizes)):
            previous.copy_(last[: len(hidden)])
            last[: len(hidden)] = hidden.addmm_(previous, weight.T).sigmoid_()
        ctx.save_for_backward(out, before, weight)
        ctx.sizes = sizes
        ctx.mark_non_differentiable(last)
        return out, last

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        out, before, weight = ctx.saved_tensors
        d_x, later = gradients[0].clone(memory_format=torch.contiguous_format), None
        slopes = (out * (1 - out)).split(ctx.sizes)
        for step, slope in reversed(list(zip(d_x.split(ctx.sizes), slopes))):
            if later is not None:
                step[: len(later)].addmm_(later, weight)
            later = step.mul_(slope)
        return d_x, None, d_x.T @ before, None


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
                x = functional.dropout(x, self.dropout, self.training)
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
        self.is_lstm = config.cell == "lstm"
        self.parts = config.layers * (1 + self.is_lstm)
        kind = nn.LSTM if self.is_lstm else nn.GRU
        dropout = config.dropout if config.layers > 1 else 0.0
        self.rnn = kind(config.hidden, config.hidden, config.layers, dropout=dropout)

    def forward(self, x: Tensor, sizes: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        even = bool(sizes[0] == sizes[-1])  # then the fused kernel can run
        sequences = x.view(len(sizes), -1, x.shape[1]) if even else PackedSequence(x, sizes)
        out, final = self.rnn(sequences, state.chunk(2) if self.is_lstm else state)
        return out.flatten(0, 1) if even else out.data, torch.cat(final) if self.is_lstm else final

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
        self.embedding = nn.Parameter(torch.empty(len(outputs), config.hidden))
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

    def forward(self, chunk: Chunk, state: Tensor, dtype: torch.dtype) -> Tensor:
        """The top layer's output for each token. Moves the streams' `state` on, in place."""
        x = self._dropout(functional.embedding(chunk.inputs, self.embedding, sparse=True))
        first = torch.cat([state, self.initial], dim=1)[:, chunk.sources]
        low = dtype != torch.float32 and x.device.type == "cpu"  # cuDNN is left in float32
        with torch.autocast("cpu", torch.bfloat16, enabled=low):
            x, first = (x.to(dtype), first.to(dtype)) if low else (x, first)
            out, final = self.cells(x, chunk.sizes, first)
        state[:, chunk.streams] = final.detach()[:, chunk.lasts].to(state.dtype)
        return self._dropout(out)

    def _dropout(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.config.dropout, self.training)


def assign_outputs(counts: Ints, shortlist: int | None) -> Tensor:
    """Output 0 is `</s>`, then come the commonest words; all the rest share the last.

    `<s>` is never predicted, and its entry means nothing.
    """
    words = np.argsort(-counts, kind="stable")
    words = words[(words != BOS) & (words != EOS)]
    outputs = np.zeros(len(counts), np.int64)
    outputs[words] = 1 + np.arange(len(words)).clip(max=shortlist or len(words))
    return torch.from_numpy(outputs)
