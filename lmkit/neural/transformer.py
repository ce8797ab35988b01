"""A causal Transformer. A word attends to itself and a window of the words before it.

Attention knows only how far apart two words are, so keys and values can be kept and reused: along
a stream from chunk to chunk (Dai et al., 2019), and by all the histories that share a prefix.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.neural.batches import FRESH, Chunk
from lmkit.neural.cells import Cells
from lmkit.neural.config import NetworkConfig
from lmkit.neural.dropouts import Drop

_HIDDEN = -1e4  # the bias of a word that may not be seen
_BIAS_SCALE = 8.0  # so that biases learn as fast as the products that they are added to
_SCALE = 0.25  # of normalised vectors; about an LSTM's, so that one rate suits every matrix
_PADDING, _NOBODY = -1, -2  # in place of a sequence


def normalized(x: Tensor) -> Tensor:
    return _SCALE * functional.layer_norm(x, x.shape[-1:])


class Layer(nn.Module):
    slopes: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        size, self.heads = config.hidden, config.heads
        self.project, self.gather = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.widen, self.narrow = nn.Linear(size, 4 * size), nn.Linear(4 * size, size)
        self.by_distance = nn.Parameter(torch.empty(self.heads, config.window + 1))
        slopes = torch.logspace(0, -6, self.heads, base=2)  # as in ALiBi (Press et al., 2022)
        self.register_buffer("slopes", slopes[:, None] * torch.arange(config.window + 1))

    def ask(self, x: Tensor) -> Tensor:
        """Queries, keys and values, side by side."""
        return self.project(normalized(x))

    def split(self, x: Tensor) -> Tensor:
        """[rows, words, hidden] as [rows, heads, words, a head's share]."""
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, distances: Tensor, seen: Tensor
    ) -> Tensor:
        """`distances` is [queries, keys], and `seen` is that for each row."""
        queries, keys, values = map(self.split, (queries, keys, values))
        bias = (_BIAS_SCALE * self.by_distance - self.slopes)[:, distances].to(queries.dtype)
        scores = (queries * queries.shape[3] ** -0.5) @ keys.mT + bias
        weights = scores.masked_fill_(~seen[:, None], _HIDDEN).softmax(3)
        return (weights @ values).transpose(1, 2).flatten(2)

    def finish(self, x: Tensor, attended: Tensor, drop: Drop) -> Tensor:
        x = x + drop(self.gather(attended))
        return x + drop(self.narrow(self.widen(normalized(x)).relu_()))


class Transformer(Cells):
    """A record is the output, then each layer's key and value.

    A stream's state is [layers, streams, window, key and value], with zeros for no word.
    """

    top = 0

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.parts, self.reach = 1 + 2 * config.layers, config.window
        self.layers: Any = nn.ModuleList(Layer(config) for _ in range(config.layers))

    def start(self, initial: Tensor, streams: int) -> Tensor:
        return initial.new_zeros(len(self.layers), streams, self.reach, 2 * initial.shape[2])

    def forward(
        self, x: Tensor, chunk: Chunk, state: Tensor, initial: Tensor, drop: Drop
    ) -> tuple[Tensor, Tensor]:
        memories, slots = state[:, chunk.streams].to(x.dtype), chunk.slots
        shape = len(chunk.streams), int(slots.max()) // len(chunk.streams) + 1

        def by_stream(tokens: Tensor, padding: int = 0) -> Tensor:
            grid = tokens.new_full((shape[0] * shape[1], *tokens.shape[1:]), padding)
            return grid.index_copy(0, slots, tokens).unflatten(0, shape[::-1]).transpose(0, 1)

        # A word sees only its own sequence. The memory belongs to the stream's first, unless FRESH.
        own = by_stream(chunk.sequences, _PADDING)
        remembered = memories[0].any(2) & (chunk.sources[own[:, :1]] != FRESH)
        owners = torch.cat([torch.where(remembered, own[:, :1], _NOBODY), own], 1)
        places = torch.arange(owners.shape[1], device=x.device)
        distances = places[self.reach :, None] - places
        within = distances.clamp(0, self.reach)
        seen = (own[:, :, None] == owners[:, None]) & (distances == within)

        x, kept = normalized(x), []
        for layer, memory in zip(self.layers, memories):
            queries, fresh = by_stream(layer.ask(x)).tensor_split([x.shape[1]], 2)
            pairs = torch.cat([memory, fresh], 1)
            attended = layer.attend(queries, *pairs.chunk(2, 2), within, seen)
            x = layer.finish(x, attended.transpose(0, 1).flatten(0, 1).index_select(0, slots), drop)
            kept.append(pairs.detach()[:, -self.reach :])
        current = owners[:, -self.reach :] == chunk.lasts[:, None]
        return normalized(x), torch.stack(kept) * current[:, :, None]

    def step(self, x: Tensor, records: Tensor, paths: Tensor) -> Tensor:
        paths = paths[:, : int(paths.any(0).sum())]  # record 0 is of no word
        seen = functional.pad(paths > 0, (1, 0), value=True)[:, None]
        distances = torch.arange(seen.shape[2], device=x.device)[None]
        x, parts = normalized(x), []
        for layer, earlier in zip(self.layers, records[1:].split(2)):
            queries, *fresh = layer.ask(x).chunk(3, 1)
            keys, values = (
                torch.cat([own[:, None], functional.embedding(paths, past)], 1)
                for own, past in zip(fresh, earlier)
            )
            attended = layer.attend(queries[:, None], keys, values, distances, seen)
            x = layer.finish(x, attended[:, 0], nn.Identity())
            parts += fresh
        return torch.stack([normalized(x), *parts])
