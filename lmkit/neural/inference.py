"""Running a trained network a word at a time, for many histories at once."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Floats, Ints, Ragged
from lmkit.neural.batches import Streams
from lmkit.neural.devices import block_rows, one_core_if_worker, product_dtype, rounded
from lmkit.neural.losses import softmax_block, widened
from lmkit.neural.network import Network
from lmkit.neural.prefixes import by_prefix
from lmkit.text.vocabulary import BOS, EOS

_STEP_ROWS = 1024


class Streamed(NamedTuple):
    scores: Floats  # by token, in the chunks' order, as are the next two
    words: Ints
    log_norms: Tensor
    ends: Tensor  # the state at the end of each stream


class Engine:
    """A frozen copy of a network in the precision that the processor is fastest in."""

    def __init__(self, network: Network) -> None:
        self.network, self.device = network, network.weight.device
        self.dtype = product_dtype(self.device, network.weight.numel())
        cell_dtype = self.dtype if self.device.type == "cpu" else torch.float32
        self.cells = copy.deepcopy(network.cells).to(cell_dtype).eval()
        words = torch.arange(len(network.outputs), device=self.device)
        self.embedding = network.embed(words).detach().to(cell_dtype).contiguous()
        self.initial = network.initial.to(cell_dtype)
        self.weight = network.weight.detach().to(self.dtype)
        self.top = network.config.layers - 1  # the part of a state that is the output

    def tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device, torch.int64)

    @torch.no_grad()
    def step(self, states: Tensor, parents: Tensor, words: Tensor) -> Tensor:
        """The state after each word, from those of `states` that `parents` picks."""
        one_core_if_worker()
        out = states.new_empty(len(states), len(words), states.shape[2])
        for lo in range(0, len(words), _STEP_ROWS):
            own = slice(lo, lo + _STEP_ROWS)
            x = self.embedding.index_select(0, rounded(words[own]))
            before = states.index_select(1, rounded(parents[own]))
            out[:, own] = self.cells(x, torch.tensor([len(x)]), before)[1][:, : len(words[own])]
        return out

    @torch.no_grad()
    def log_norms(self, hidden: Tensor, exact: bool = True) -> Tensor:
        """ln Z for each row of outputs or, unless `exact`, its mean in place of it."""
        if not exact:
            return self.network.log_norm.expand(len(hidden))
        blocks = widened(hidden.to(self.dtype), self.weight).split(
            block_rows(self.device, len(self.weight))
        )
        return torch.cat([softmax_block(rounded(b), self.weight)[1][: len(b)] for b in blocks])

    @torch.no_grad()
    def log_probs(self, hidden: Tensor, log_norms: Tensor, rows: Tensor, words: Tensor) -> Floats:
        """ln P of each word, after the history that `rows` picks for it."""
        weight, outputs = self.network.weight, self.network.outputs[words]
        logits = [
            torch.linalg.vecdot(
                widened(hidden.index_select(0, r).float(), weight), weight.index_select(0, o)
            )
            for r, o in zip(rows.split(_STEP_ROWS), outputs.split(_STEP_ROWS))
        ]
        return (torch.cat(logits) - log_norms[rows] + self.network.log_shares[words]).cpu().numpy()

    def score_prefixes(self, rows: Ragged, exact: bool) -> Floats:
        """Token scores of separate sentences. Each distinct prefix is run only once."""
        states = self.initial

        def read(parents: Ints, words: Ints) -> None:
            nonlocal states
            states = self.step(states, self.tensor(parents), self.tensor(words))

        def score(parents: Ints, words: Ints) -> Floats:
            hidden, edges = states[self.top], map(self.tensor, (parents, words))
            return self.log_probs(hidden, self.log_norms(hidden, exact), *edges)

        return by_prefix(rows, BOS, EOS, read, score)

    @torch.no_grad()
    def score_streams(self, streams: Streams) -> Streamed:
        self.network.eval()
        state, scores, norms, words = self.network.start(len(streams.starts)), [], [], []
        for index in range(len(streams)):
            chunk = streams.chunk(index, self.device)
            hidden = self.network(chunk, state, self.dtype)
            norms.append(self.log_norms(hidden))
            rows = torch.arange(len(hidden), device=self.device)
            scores.append(self.log_probs(hidden, norms[-1], rows, chunk.targets))
            words.append(chunk.targets.cpu().numpy())
        return Streamed(
            np.concatenate(scores, dtype=np.float64), np.concatenate(words), torch.cat(norms), state
        )
