"""Bunch mode: sentences spliced into parallel streams, and cut into chunks of a few steps.

A chunk is handed over as packed sequences. Each stretch of a stream between state resets is a
sequence of its own, so networks need know nothing of resets or padding.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Ints, Ragged, offsets_of, owners, ranges
from lmkit.text.vocabulary import BOS, EOS

FRESH = -1  # in place of a stream: start from the network's initial state
_RUNNING_STEPS = 512


@dataclass(frozen=True)
class Chunk:
    inputs: Tensor  # word ids, a step at a time, with the longest sequences first in each step
    targets: Tensor
    sequences: Tensor  # by token
    slots: Tensor  # by token: its place in a table of [steps, the streams below]
    sources: Tensor  # by sequence: the stream whose state it starts from, or FRESH
    streams: Tensor  # the streams that have words in this chunk
    lasts: Tensor  # and the last sequence of each
    sizes: Tensor  # sequences alive at each step; on the CPU, as PyTorch wants


class Streams:
    """Runs of whole sentences, all about as long, in the order given."""

    def __init__(self, rows: Ragged, streams: int, steps: int, reset: bool) -> None:
        self.steps, self.reset = steps, reset
        starts = rows.token_offsets
        self.tokens = int(starts[-1])
        cuts = np.unique(starts[np.searchsorted(starts, np.linspace(0, self.tokens, streams + 1))])
        self.starts, self.lengths = cuts[:-1], np.diff(cuts)
        self.chunk_size = min(len(self.starts) * steps, self.tokens)  # the most tokens in one
        # A sentence end is followed by <s>, which takes its place as the next input.
        self.targets = rows.ended(EOS).values

    @classmethod
    def running(cls, rows: Ragged) -> "Streams":
        """A text as one stream, to be scored with its state carried."""
        return cls(rows, 1, _RUNNING_STEPS, reset=False)

    def __len__(self) -> int:
        """The number of chunks."""
        return -(-int(self.lengths.max()) // self.steps)

    def chunk(self, index: int, device: torch.device, only: Ints | slice = slice(None)) -> Chunk:
        """`only` picks among the streams that have words in it."""
        widths = (self.lengths - index * self.steps).clip(0, self.steps)
        streams = np.flatnonzero(widths)[only]
        at = ranges(self.starts[streams] + index * self.steps, widths[streams])
        inputs = np.where(self.targets[at - 1] == EOS, BOS, self.targets[at - 1])
        bounds = offsets_of(widths[streams])
        fresh = (inputs == BOS) & self.reset
        opens = fresh.copy()
        opens[bounds[:-1]] = True
        firsts, sequence = np.flatnonzero(opens), np.cumsum(opens) - 1
        order = np.argsort(-np.diff(firsts, append=len(at)), kind="stable")
        rank, step = np.argsort(order), np.arange(len(at)) - firsts[sequence]
        packed = np.lexsort((rank[sequence], step))
        sources = np.where(fresh, FRESH, np.repeat(streams, widths[streams]))[firsts[order]]
        stream = owners(bounds)
        slots = (np.arange(len(at)) - bounds[stream]) * len(streams) + stream
        by_token = (own[packed] for own in (inputs, self.targets[at], rank[sequence], slots))
        arrays = (*by_token, sources, streams, rank[sequence[bounds[1:] - 1]])
        tensors = [torch.from_numpy(array.astype(np.int64)).to(device) for array in arrays]
        return Chunk(*[*tensors, torch.from_numpy(np.bincount(step))])
