"""Dropout, drawn cheaply."""

from collections.abc import Callable

import torch
from torch import Tensor

Drop = Callable[[Tensor], Tensor]


def dropout(x: Tensor, share: float) -> Tensor:
    """As PyTorch's, to a share of 1/65,536. Four draws from each random number are much faster."""
    if not share:
        return x
    bits = x.new_empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= int(65_536 * share) - 32_768
    return x * kept.to(x.dtype).mul_(1 / (1 - share))


def shared_dropout(x: Tensor, share: float, groups: Tensor, columns: int) -> Tensor:
    """The rows of a group get one mask. With one column, a row is dropped whole."""
    if not share:
        return x
    return x * dropout(x.new_ones(int(groups.max()) + 1, columns), share).index_select(0, groups)
