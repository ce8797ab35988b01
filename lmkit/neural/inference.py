"""Running a trained network a word at a time, for many histories at once."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Floats, Ints, Ragged, grown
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

    def tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device, torch.int64)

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
        histories = Histories(self, forget=True)

        def read(parents: Ints, words: Ints) -> None:
            histories.extend(histories.latest.start + parents, words)

        def score(parents: Ints, words: Ints) -> Floats:
            hidden, edges = histories.outputs[histories.latest], map(self.tensor, (parents, words))
            return self.log_probs(hidden, self.log_norms(hidden, exact), *edges)

        return by_prefix(rows, BOS, EOS, read, score)

    @torch.no_grad()
    def read(
        self, streams: Streams, state: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Floats, Ints]]:
        """For each chunk: the outputs, their ln Z, the scores and the words. Moves `state` on."""
        self.network.eval()
        for index in range(len(streams)):
            chunk = streams.chunk(index, self.device)
            hidden = self.network(chunk, state, self.dtype)
            norms, rows = self.log_norms(hidden), torch.arange(len(hidden), device=self.device)
            scores = self.log_probs(hidden, norms, rows, chunk.targets)
            yield hidden, norms, scores, chunk.targets.cpu().numpy()

    def score_streams(self, streams: Streams) -> Streamed:
        state = self.network.start(len(streams.starts))
        norms, scores, words = zip(*(part[1:] for part in self.read(streams, state)))
        return Streamed(
            np.concatenate(scores, dtype=np.float64), np.concatenate(words), torch.cat(norms), state
        )


class Histories:
    """A tree of word histories, with the cells' record of each. Row 0 is the empty one."""

    def __init__(self, engine: Engine, forget: bool = False) -> None:
        """With `forget`, only the `latest` will be extended, so the others may be dropped."""
        self.engine, self.forget = engine, forget and engine.cells.reach == 1
        self.records, self.latest = engine.initial.clone(), slice(0, 1)
        self.paths = np.zeros((1, engine.cells.reach), np.int64)  # a row, and those before it

    @property
    def outputs(self) -> Tensor:
        return self.records[self.engine.cells.top]

    @torch.no_grad()
    def extend(self, parents: Ints, words: Ints) -> slice:
        """Add each word after the history in its row of `parents`. Returns the new rows."""
        one_core_if_worker()
        engine, old, used = self.engine, self.records, 0 if self.forget else self.latest.stop
        self.latest = slice(used, used + len(words))
        if self.forget or self.latest.stop > old.shape[1]:
            self.records = old.new_empty(len(old), 2 * used + len(words), old.shape[2])
            self.records[:, :used] = old[:, :used]
        paths, new = self.paths[parents], self.records[:, self.latest]
        for lo in range(0, len(words), _STEP_ROWS):
            own = slice(lo, lo + _STEP_ROWS)
            x = engine.embedding.index_select(0, rounded(engine.tensor(words[own])))
            records = engine.cells.step(x, old, rounded(engine.tensor(paths[own])))
            new[:, own] = records[:, : len(words[own])]
        rows = np.arange(used, self.latest.stop)
        self.paths = grown(self.paths, used, np.column_stack([rows, paths[:, :-1]]))
        return self.latest
