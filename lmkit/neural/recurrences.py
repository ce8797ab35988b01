"""Recurrences over packed sequences, with their backward passes written out.

That makes the gradient of a recurrent matrix one product, where autograd would take one a step.
Each also returns its sequences' last states. No gradient goes to the first or comes from the last.
"""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.neural.dropouts import Drop

_KEEP: Drop = nn.Identity()
_SMALL_STEP = 10_000  # outputs; below this, PyTorch's kernel for equal lengths is the faster

# Layers run one at a time, with weights that may be thinned, so cuDNN has to copy them.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")


class Recurrence(torch.autograd.Function):
    """h_t = sigmoid(x_t + W h_{t-1})."""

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


class LstmRecurrence(torch.autograd.Function):
    """One LSTM layer, given the input's share of the gates. A state is [h, c]."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, first: Tensor, weight: Tensor, sizes: list[int]
    ) -> tuple[Tensor, Tensor]:
        gates, last, weight = x.clone(), first.clone(), weight.to(x.dtype)
        before = x.new_empty(2, len(x), first.shape[2])
        out, squashed = torch.empty_like(before[0]), torch.empty_like(before[0])
        steps = zip(
            gates.split(sizes), before.split(sizes, 1), out.split(sizes), squashed.split(sizes)
        )
        for own, previous, hidden, tanh_c in steps:
            h, c = state = last[:, : len(own)]
            previous.copy_(state)
            i, f, g, o = own.addmm_(h, weight.T).chunk(4, 1)
            c.mul_(f.sigmoid_()).addcmul_(i.sigmoid_(), g.tanh_())
            h.copy_(torch.mul(o.sigmoid_(), torch.tanh(c, out=tanh_c), out=hidden))
        ctx.save_for_backward(gates, before, squashed, weight)
        ctx.sizes = sizes
        ctx.mark_non_differentiable(last)
        return out, last

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gates, before, squashed, weight = ctx.saved_tensors
        d_gates, later = torch.empty_like(gates), gates[:0]
        d_out = gradients[0].clone(memory_format=torch.contiguous_format)
        carried = d_out[:0]  # the gradient of c from the next step
        sigmoid, tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        parts = (d_gates, d_out, gates, before[1], squashed)
        for d_own, d_h, own, c_before, tanh_c in reversed(
            list(zip(*(p.split(ctx.sizes) for p in parts)))
        ):
            i, f, g, o = own.chunk(4, 1)
            d_h[: len(later)].addmm_(later, weight)
            d_c = tanh(d_h * o, tanh_c)
            d_c[: len(carried)] += carried
            slopes = sigmoid(d_c * g, i), sigmoid(d_c * c_before, f), tanh(d_c * i, g)
            later, carried = torch.cat([*slopes, sigmoid(d_h * tanh_c, o)], 1, out=d_own), d_c * f
        return d_gates, None, d_gates.T @ before[0], None


def run_gated(
    rnn: nn.RNNBase,
    x: Tensor,
    sizes: Tensor,
    state: Tensor,
    between: Drop = _KEEP,
    thinned: Drop = _KEEP,
) -> tuple[Tensor, Tensor]:
    """An LSTM's or GRU's outputs and last state. An LSTM's state is every h, then every c.

    `between` is applied between layers, and `thinned` to the recurrent matrices.
    """
    finals = []
    for layer, own in enumerate(rnn.all_weights):
        weights = [weight.to(x.dtype) for weight in own]
        weights[1], first = thinned(weights[1]), state[layer :: rnn.num_layers]
        x, final = _gated_layer(between(x) if layer else x, sizes, first, weights, rnn.training)
        finals.append(final)
    return x, torch.stack(finals, 1).flatten(0, 1)


def _gated_layer(
    x: Tensor, sizes: Tensor, first: Tensor, weights: list[Tensor], training: bool
) -> tuple[Tensor, Tensor]:
    is_lstm, even = len(first) == 2, bool(sizes[0] == sizes[-1])
    if is_lstm and x.is_cpu and training and not (even and first[0].numel() < _SMALL_STEP):
        gates = functional.linear(x, weights[0], weights[2] + weights[3])
        return LstmRecurrence.apply(gates, first, weights[1], sizes.tolist())
    kernel: Any = torch.lstm if is_lstm else torch.gru
    rest = (first.split(1) if is_lstm else first, weights, True, 1, 0.0, training, False)
    if even:
        out, *final = kernel(x.view(len(sizes), -1, x.shape[1]), *rest, False)
    else:
        out, *final = kernel(x, sizes, *rest)
    return out.view(len(x), -1), torch.cat(final)
