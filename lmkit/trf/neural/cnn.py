"""The deep convolutional potential of Wang and Ou (ASRU 2017).

Each layer is computed once for each distinct window of its input, and not for each position. The
hypotheses of a list, and the trials of a sampler, have most of theirs in common. Row 0 of every
layer is the zero padding around sentences.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.arrays import Floats, Ints, Ragged, owners
from lmkit.neural.devices import rounded
from lmkit.trf.neural.config import PotentialConfig
from lmkit.trf.neural.windows import distinct_windows


class Convolutions(nn.Module):
    """Several widths side by side, each with a bias and a ReLU."""

    def __init__(self, inputs: int, channels: int, widths: range) -> None:
        super().__init__()
        self.widths, self.left = widths, (widths[-1] - 1) // 2
        self.weight = nn.Parameter(torch.empty(sum(widths) * channels, inputs))  # tap by tap
        self.bias = nn.Parameter(torch.zeros(len(widths) * channels))
        for width, taps in zip(widths, self.weight.data.split([w * channels for w in widths])):
            taps.normal_(std=(2 / (width * inputs)) ** 0.5)
        firsts = [self.left - (width - 1) // 2 for width in widths]
        # Where each tap looks in the widest window, and which tap begins each width.
        self.looks = np.concatenate([first + np.arange(w) for first, w in zip(firsts, widths)])
        self.begins = np.cumsum([0, *widths[:-1]])

    def forward(self, values: Tensor, ids: Ints) -> tuple[Tensor, Ints]:
        """From distinct rows and the row at each position, to the same for the output."""
        ids, windows = distinct_windows(ids, self.left, self.widths[-1])
        taps = len(self.looks)
        products = functional.linear(rounded(values), self.weight.to(values.dtype))
        picks = windows[:, self.looks] * taps + np.arange(taps, dtype=np.int32)
        bags = (np.arange(len(windows))[:, None] * taps + self.begins).astype(np.int32)
        out = functional.embedding_bag(
            _tensor(picks, values).flatten(),
            products.view(len(products) * taps, -1),
            _tensor(bags, values).flatten(),
            mode="sum",
        )
        out = out.view(len(windows), -1) + self.bias.to(values.dtype)
        out[0] = 0
        return out.relu_(), ids


class Cnn(nn.Module):
    group = 1 << 14  # tokens to score at a time on a CPU

    def __init__(self, config: PotentialConfig, words: int) -> None:
        super().__init__()
        size = config.hidden
        self.embedding = nn.Parameter(torch.randn(words + 1, config.embedding))  # last: both ends
        self.projection = nn.Linear(config.embedding, size)
        self.bank = Convolutions(size, size, range(1, config.widths + 1))
        inputs = [config.widths * size] + [size] * (config.stack - 1)
        self.stack = nn.ModuleList(Convolutions(n, size, range(3, 4)) for n in inputs)
        self.skips = nn.Parameter(torch.ones(config.stack, size))
        self.output = nn.Linear(size, 1)
        for parameter in self.output.parameters():  # the potential starts at zero
            nn.init.zeros_(parameter)

    def forward(self, rows: Ragged, dtype: torch.dtype) -> Tensor:
        like, end = self.embedding, len(self.embedding) - 1
        marks = np.tile([end, -1, end], len(rows) + 1)  # -1 will be the padding
        tokens = np.insert(rows.values, np.repeat(rows.offsets, 3), marks)[1:-1]
        ids, words = distinct_windows(tokens + 1, 0, 1)
        x = self.projection(like.index_select(0, _tensor(words[1:, 0] - 1, like))).relu()
        x, ids = self.bank(functional.pad(x, (0, 0, 1, 0)).to(dtype), ids)
        ids, pairs = distinct_windows(ids, 0, 2)
        x = torch.maximum(*(x.index_select(0, _tensor(side, like)) for side in pairs.T))

        inside, total, before = np.flatnonzero(ids), None, ids
        for layer, skip in zip(self.stack, self.skips.to(dtype)):
            x, ids = layer(x, before)
            if total is None:
                total = x * skip
            else:  # a window of this layer decides the one that is in its middle
                middles = np.zeros(len(x), np.int32)
                middles[ids] = before
                total = total.index_select(0, _tensor(middles, like)).addcmul_(x, skip)
            before = ids
        assert total is not None
        by_token = self.output(total.relu_().to(like.dtype))[:, 0][_tensor(ids[inside], like)]
        sentences = _tensor(owners(rows.offsets + 2 * np.arange(len(rows) + 1)), like)
        return like.new_zeros(len(rows)).index_add(0, sentences, by_token)

    def score(self, rows: Ragged, dtype: torch.dtype) -> Floats:
        return self(rows, dtype).double().cpu().numpy()


def _tensor(array: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array)).to(like.device)
