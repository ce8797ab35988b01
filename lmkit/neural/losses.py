"""Training criteria for the output layer. Each is a sum over a chunk's tokens."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lmkit.neural.config import OutputConfig
from lmkit.neural.devices import block_rows
from lmkit.neural.network import Network

_NOISE_POWER = 0.75  # `sampled` draws words by their unigram probability to this power
_ROUND = 128  # candidates come in multiples of this, so that few matrix shapes are compiled


def widened(hidden: Tensor, weight: Tensor) -> Tensor:
    """With a column of ones if the weights have a column of biases."""
    return (
        functional.pad(hidden, (0, 1), value=1.0) if weight.shape[1] > hidden.shape[1] else hidden
    )


def softmax_block(
    hidden: Tensor, weight: Tensor, offsets: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Probabilities, and ln Z in float32, which the first column gives without a second pass."""
    logits = functional.linear(hidden, weight, offsets)
    first = logits[:, 0].to(torch.float32, copy=True)
    probs = torch.softmax(logits, 1, out=logits)
    log_z = first - probs[:, 0].float().log()
    if (lost := probs[:, 0] < 1e-30).any():  # as in a network that is blowing up
        log_z[lost] = functional.linear(hidden[lost], weight, offsets).float().logsumexp(1)
    return probs, log_z


class SoftmaxLoss(torch.autograd.Function):
    """`scale` times the sum of -ln P(target) + variance / 2 (ln Z - its mean)^2.

    Gradients are made along with the loss, a block of rows at a time, so the logits are never held
    whole. The mean is a block's. `offsets` are added to the logits.
    The backward pass must start from the result, or from a plain sum with it.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        offsets: Tensor | None,
        targets: Tensor,
        scale: float,
        variance: float,
    ) -> Tensor:
        low_weight = weight.to(hidden.dtype)
        loss = hidden.new_zeros((), dtype=torch.float32)
        d_hidden, d_weights = [], None
        size = block_rows(hidden.device, len(weight))
        for block, wanted in zip(hidden.split(size), targets.split(size)):
            probs, log_z = softmax_block(block, low_weight, offsets)
            at = (torch.arange(len(block), device=block.device), wanted)
            loss -= probs[at].float().clamp(min=1e-37).log().sum()
            if variance:
                excess = log_z - log_z.mean()
                loss += variance / 2 * excess.square().sum()
                probs *= (1 + variance * excess).to(probs.dtype)[:, None]
            probs[at] -= 1  # now the gradient of the logits
            d_hidden.append(probs @ low_weight)
            d_weight = probs.T @ (block * scale)
            d_weights = d_weight if d_weights is None else d_weights.add_(d_weight)
        assert d_weights is not None
        ctx.gradients = (torch.cat(d_hidden) * scale, d_weights.to(weight.dtype))
        return loss * scale

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None  # sole ownership saves autograd a copy
        return *gradients, None, None, None, None


def activation_penalty(config: OutputConfig, hidden: Tensor, sizes: Tensor) -> Tensor | float:
    """On large and on fast-changing outputs (Merity et al., 2018), packed in steps of `sizes`."""
    if not (config.size_penalty or config.change_penalty):
        return 0.0
    later = torch.arange(int(sizes[0]), len(hidden))
    earlier = (later - sizes[:-1].repeat_interleave(sizes[1:])).to(hidden.device)
    change = hidden[int(sizes[0]) :] - hidden.index_select(0, earlier)
    size, change = (x.square().sum(dtype=torch.float32) for x in (hidden, change))
    return (config.size_penalty * size + config.change_penalty * change) / hidden.shape[1]


class Criterion:
    def __init__(self, config: OutputConfig, network: Network, counts: Tensor) -> None:
        """`counts` is how often each word is a target."""
        self.config, self.network = config, network
        by_output = torch.ones_like(network.weight[:, 0]).index_add(0, network.outputs, counts)
        self.unigram = (by_output / by_output.sum()).detach()
        self.proposal = functional.normalize(self.unigram**_NOISE_POWER, p=1, dim=0)

    def __call__(
        self, hidden: Tensor, words: Tensor, batch: Tensor, scale: float, progress: float
    ) -> Tensor:
        """`words` are this process's targets, and `batch` those of all.

        `progress` runs from 0 to 1 over the planned epochs.
        """
        config, network = self.config, self.network
        weight: Tensor = network.weight
        targets, offsets = network.outputs[words], None
        if config.loss == "nce":
            return self._nce(widened(hidden, weight), targets) * scale
        if config.loss == "sampled" and progress < 1 - config.full_share:
            chosen, offsets, places = self.sample(network.outputs[batch])
            targets = places[targets]
            weight, offsets = weight.index_select(0, chosen), offsets.to(hidden.dtype)
        hidden = widened(hidden, weight)
        return SoftmaxLoss.apply(hidden, weight, offsets, targets, scale, config.variance)

    def sample(self, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The batch's targets and some drawn words; -ln of each one's chance of being among
        them, which makes their sum an estimate of Z; and, by output, the place of each among them.
        """
        drawn = torch.multinomial(self.proposal, self.config.samples, replacement=True)
        present = torch.bincount(torch.cat([targets, drawn])) > 0
        chosen = present.nonzero()[:, 0]
        absent = len(targets) * torch.log1p(-self.unigram[chosen])
        absent += len(drawn) * torch.log1p(-self.proposal[chosen])
        spare = (0, -len(chosen) % _ROUND)
        offsets = functional.pad(-torch.log(-torch.expm1(absent)), spare, value=-1e4)
        return functional.pad(chosen, spare), offsets, present.cumsum(0) - 1

    def _nce(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Tell each target from unigram noise shared by the chunk, taking ln Z as ln(outputs)."""
        network, k = self.network, self.config.samples
        both = torch.cat([targets, torch.multinomial(self.unigram, k, replacement=True)])
        offsets = -torch.log(k * len(self.unigram) * self.unigram[both])
        own, noise = network.weight.index_select(0, both).split([len(targets), k])
        true = (hidden.float() * own).sum(1) + offsets[:-k]
        false = functional.linear(hidden, noise.to(hidden.dtype)).float() + offsets[-k:]
        return functional.softplus(-true).sum() + functional.softplus(false).sum()
