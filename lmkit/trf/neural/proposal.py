"""The auxiliary LSTM that proposes words: JSA's q, and the noise of dynamic NCE.

It is told how many words are left, so that it gives a distribution over the sentences of each
length, and they end as real ones do. An adaptive softmax keeps each draw cheap.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.arrays import Bools, Floats, Ints, Ragged
from lmkit.neural.devices import mixed_precision, product_dtype
from lmkit.neural.sampling import draw
from lmkit.trf.neural.packing import Packing

_COUNTDOWN = 8  # more words left than this are all alike
_HEAD, _GROWTH = 256, 3  # the softmax's first cluster, and how each next one grows


class Proposal(nn.Module):
    by_rank: Tensor  # the words, commonest first
    ranks: Tensor

    def __init__(self, hidden: int, log_unigram: Floats) -> None:
        super().__init__()
        words = len(log_unigram)
        self.words = nn.Embedding(words + 1, hidden)  # last: the start
        self.countdown = nn.Embedding(_COUNTDOWN + 1, hidden)
        self.lstm = nn.LSTM(hidden, hidden)
        for table in (self.words, self.countdown):
            nn.init.uniform_(table.weight, -0.1, 0.1)
        cuts = [cut for k in range(20) if (cut := _HEAD * _GROWTH**k) < 0.7 * words] or [words // 2]
        self.softmax = nn.AdaptiveLogSoftmaxWithLoss(hidden, words, cuts, 1.0, head_bias=True)
        order = np.argsort(-log_unigram, kind="stable")
        self.register_buffer("by_rank", torch.from_numpy(order))
        self.register_buffer("ranks", self.by_rank.argsort())

    @property
    def dtype(self) -> torch.dtype:
        return product_dtype(self.ranks.device, self.words.weight.numel())

    def _inputs(self, before: Ints, left: Ints) -> Tensor:
        """`before` is -1 at the start of a sentence."""
        words, counts = self._tensor(before % len(self.words.weight)), self._tensor(left)
        return self.words(words) + self.countdown(counts.clamp(max=_COUNTDOWN))

    def _tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.ranks.device, torch.int64)

    def _choose(self, hidden: Tensor, ranks: Tensor, uniforms: Tensor | None = None) -> Tensor:
        """ln P of each rank. Those below 0 are first drawn, in place, with two uniforms each."""
        softmax, drawn = self.softmax, ranks < 0
        cuts = torch.tensor(softmax.cutoffs, device=ranks.device)

        def level(layer: nn.Module, own: Tensor | slice, given: Tensor, k: int) -> Tensor:
            with mixed_precision(hidden, self.dtype):
                logits = layer(hidden[own])
            log_probs = functional.log_softmax(logits, 1, dtype=torch.float32)
            if uniforms is not None:
                given.copy_(torch.where(drawn[own], draw(log_probs.exp(), uniforms[own, k]), given))
            return log_probs.gather(1, given[:, None])[:, 0]

        cluster = torch.bucketize(ranks, cuts, right=True)
        heads = torch.where(cluster > 0, softmax.shortlist_size + cluster - 1, ranks)
        scores = level(softmax.head, slice(None), heads, 0)
        ranks = ranks if uniforms is None else ranks.copy_(torch.where(drawn, heads, ranks))
        for k, (layer, first) in enumerate(zip(softmax.tail, softmax.cutoffs)):
            own = (heads == softmax.shortlist_size + k).nonzero()[:, 0]
            within = ranks[own] - first
            scores = scores.index_add(0, own, level(layer, own, within, 1))
            if uniforms is not None:
                ranks[own] = within + first
        return scores

    def forward(self, rows: Ragged) -> Tensor:
        """ln q of each sentence, given its length."""
        packing = Packing.of(rows.offsets)
        before = np.where(packing.steps > 0, rows.values[packing.places - 1], -1)
        x = self._inputs(before, rows.lengths[packing.rows] - packing.steps)
        ranks = self.ranks[self._tensor(rows.values[packing.places])]
        return packing.sums(self._choose(packing.run(self.lstm, x, self.dtype), ranks))

    @torch.no_grad()
    def score(self, rows: Ragged) -> Floats:
        return self(rows).double().cpu().numpy()

    @torch.no_grad()
    def fill(
        self,
        x: Ints,
        lengths: Ints,
        starts: Ints,
        stops: Ints,
        drawn: Bools,
        context: int,
        rng: np.random.Generator,
    ) -> Floats:
        """ln g of the stretch `starts .. stops` of each padded sentence, given `context` words.

        In the rows that are `drawn`, the stretch is first replaced by a sample.
        """
        weight, scores = self.words.weight, np.zeros(len(x))
        with mixed_precision(weight, self.dtype) as low:
            state = weight.new_zeros(2, len(x), weight.shape[1], dtype=low)
            for step in range(-min(context, int(starts.max())), int((stops - starts).max())):
                rows = np.flatnonzero((starts + step >= 0) & (starts + step < stops))
                at, own = starts[rows] + step, self._tensor(rows)
                inputs = self._inputs(np.where(at > 0, x[rows, at - 1], -1), lengths[rows] - at)
                hidden, cell = torch.lstm_cell(
                    inputs.to(low), tuple(state[:, own]), *self.lstm.all_weights[0]
                )
                state[0, own], state[1, own] = hidden.to(low), cell.to(low)
                if step >= 0:
                    ranks = self.ranks[self._tensor(x[rows, at])]
                    ranks[self._tensor(np.flatnonzero(drawn[rows]))] = -1
                    uniforms = torch.from_numpy(rng.random((len(rows), 2), np.float32))
                    scores[rows] += (
                        self._choose(hidden, ranks, uniforms.to(own.device)).cpu().numpy()
                    )
                    x[rows, at] = self.by_rank[ranks].cpu().numpy()
        return scores

    def sample(self, lengths: Ints, rng: np.random.Generator) -> tuple[Ragged, Floats]:
        """Sentences of these lengths, and ln q of each."""
        x = np.zeros((len(lengths), lengths.max()), np.int32)
        scores = self.fill(x, lengths, 0 * lengths, lengths, lengths > 0, 0, rng)
        return Ragged.of_padded(x, lengths), scores
