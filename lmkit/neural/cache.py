"""A cache of the sentences before the one at hand (after Grave et al., 2017).

Each of their words w_i came after an output h_i. With h the output now, and
a_i = exp(sharpness cos(h, h_i) + offset):

    P(w) = (P_network(w) + the sum of a_i over w_i = w) / (1 + the sum of all a_i)
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor
from torch.nn import functional

from lmkit.arrays import Floats, Ints, Ragged, grown
from lmkit.neural.batches import Streams
from lmkit.neural.devices import rounded
from lmkit.neural.inference import Engine, Histories
from lmkit.text.vocabulary import BOS, EOS

_FIT_CHUNKS = 64
_PRIOR, _PRIOR_WIDTH = (9.0, -10.0), 3.0
_NONE = -1e4  # in place of a logit


class Matches(NamedTuple):
    """Of some words with the words in their caches. All but the first are [words, entries]."""

    log_probs: Tensor  # by the network
    cosines: Tensor
    present: Tensor
    same: Tensor

    def mixed(self, sharpness: Tensor | float, offset: Tensor | float) -> Tensor:
        logits = torch.where(self.present, sharpness * self.cosines.float() + offset, _NONE)
        own = torch.where(self.same, logits, _NONE).logsumexp(1)
        return self.log_probs.logaddexp(own) - functional.softplus(logits.logsumexp(1))


class Cache(Struct, frozen=True):
    size: int  # words and sentence ends
    sharpness: float
    offset: float

    @classmethod
    def fit(cls, engine: Engine, text: Ragged, size: int) -> "Cache":
        """To the start of a held-out text, under a weak prior."""
        parts = list(islice(_along(engine, text, size), _FIT_CHUNKS))
        prior = torch.tensor(_PRIOR, device=engine.device)
        values = prior.clone().requires_grad_()
        optimizer = torch.optim.LBFGS([values], max_iter=10, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            total = ((values - prior) / _PRIOR_WIDTH).square().sum() / 2
            total.backward()
            for part in parts:
                (own := -part.mixed(*values).sum()).backward()
                total = total.detach() + own.detach()
            return total

        optimizer.step(loss)
        return cls(size, *(round(value, 3) for value in values.tolist()))

    def scores(self, matches: Matches) -> Floats:
        return matches.mixed(self.sharpness, self.offset).cpu().numpy()

    def score_text(self, engine: Engine, text: Ragged) -> Floats:
        parts = list(map(self.scores, _along(engine, text, self.size)))
        return np.concatenate(parts, dtype=np.float64)


def _cosines(engine: Engine, now: Tensor, then: Tensor) -> Tensor:
    a, b = (rounded(functional.normalize(x.float()).to(engine.dtype)) for x in (now, then))
    return (a @ b.T)[: len(now), : len(then)]


def _along(engine: Engine, text: Ragged, size: int) -> Iterator[Matches]:
    """Those of a text read as one stream, a chunk at a time."""
    starts, stream, done = text.token_offsets, Streams.running(text), 0
    outputs = engine.embedding[:0]  # of the tokens just before `done`
    for hidden, _, scores, words in engine.read(stream, engine.network.start(1)):
        at, done = np.arange(done, done + len(words)), done + len(words)
        ends = starts[np.searchsorted(starts, at, "right") - 1]  # of each token's cache
        held = np.arange(max(0, ends[0] - size), done)
        outputs = torch.cat([outputs, hidden.to(outputs.dtype)])[-len(held) :]
        present = (held < ends[:, None]) & (held >= ends[:, None] - size)
        flags = (torch.from_numpy(x) for x in (present, words[:, None] == stream.targets[held]))
        log_probs, *rest = (x.to(engine.device) for x in (torch.from_numpy(scores), *flags))
        yield Matches(log_probs, _cosines(engine, hidden, outputs), *rest)


class TreeCaches:
    """The cache of each row of some `Histories`. An entry is the row that its word led to."""

    def __init__(self, cache: Cache, histories: Histories) -> None:
        self.cache, self.histories = cache, histories
        self.rows = np.zeros((1, 3), np.int64)  # the parent, the last word, and the cache
        self.entries, self.count = np.zeros((1, cache.size), np.int64), 1  # by cache; 0 for none

    def note(self, parents: Ints, words: Ints) -> None:
        """Of the rows that were last added."""
        first, opens = self.histories.latest.start, (words == BOS) & (parents > 0)
        caches = self.rows[parents, 2]
        self.rows = grown(self.rows, first, np.column_stack([parents, words, caches]))
        for row in first + np.flatnonzero(opens):
            sentence = [row]
            while self.rows[parent := self.rows[sentence[-1], 0], 1] != BOS:
                sentence.append(parent)
            entries = np.append(sentence, self.entries[self.rows[row, 2]])[: self.cache.size]
            self.entries = grown(self.entries, self.count, entries[None])
            self.rows[row, 2], self.count = self.count, self.count + 1

    def scores(self, log_probs: Floats, rows: Ints, words: Ints) -> Floats:
        caches, cache = np.unique(self.rows[rows, 2], return_inverse=True)
        entries = self.entries[caches]
        entries = entries[:, entries.any(0)]
        if not entries.size:
            return log_probs
        engine, outputs = self.histories.engine, self.histories.outputs
        (now, query), (then, key) = (np.unique(x, return_inverse=True) for x in (rows, entries))
        cosines = _cosines(engine, *(outputs[engine.tensor(x)] for x in (now, self.rows[then, 0])))
        cosines = cosines[engine.tensor(query)[:, None], engine.tensor(key[cache])]
        same = self.rows[entries, 1][cache] == np.where(words == EOS, BOS, words)[:, None]
        own, *flags = (
            torch.from_numpy(x).to(engine.device) for x in (log_probs, entries[cache] > 0, same)
        )
        return self.cache.scores(Matches(own, cosines, *flags))
