"""Sentences as PyTorch's packed sequences: a step at a time, with the longest first in each."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lmkit.arrays import Ints, owners
from lmkit.neural.devices import mixed_precision
from lmkit.neural.recurrences import run_gated


class Packing(NamedTuple):
    places: Ints  # of each packed token, among the sentences laid end to end
    rows: Ints  # its sentence
    steps: Ints  # its position there

    @classmethod
    def of(cls, offsets: Ints) -> "Packing":
        rows = owners(offsets)
        steps = np.arange(len(rows)) - offsets[rows]
        places = np.lexsort((-np.diff(offsets)[rows], steps))
        return cls(places, rows[places], steps[places])

    def run(self, lstm: nn.LSTM, x: Tensor, dtype: torch.dtype) -> Tensor:
        """An LSTM's outputs for packed inputs, from the zero state."""
        sizes = torch.from_numpy(np.bincount(self.steps))
        with mixed_precision(x, dtype) as low:
            state = x.new_zeros(2, int(sizes[0]), lstm.hidden_size, dtype=low)
            return run_gated(lstm, x.to(low), sizes, state)[0]

    def sums(self, by_token: Tensor) -> Tensor:
        rows = torch.from_numpy(self.rows).to(by_token.device)
        return by_token.new_zeros(int(self.rows.max()) + 1).index_add(0, rows, by_token)
