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


class ClusteredSoftmax(nn.AdaptiveLogSoftmaxWithLoss):
    """Over words by rank. The head has the commonest, and an entry for each cluster of the rest."""

    def __init__(self, hidden: int, words: int) -> None:
        cuts = [cut for k in range(20) if (cut := _HEAD * _GROWTH**k) < 0.7 * words]
        super().__init__(hidden, words, cuts or [words // 2], div_value=1.0, head_bias=True)

    def choose(
        self, hidden: Tensor, ranks: Tensor, dtype: torch.dtype, uniforms: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The ranks, and ln P of each. Those below 0 are drawn, with two `uniforms` each."""

        def level(layer: nn.Module, rows: Tensor, given: Tensor, k: int) -> tuple[Tensor, Tensor]:
            with mixed_precision(hidden, dtype):
                logits = layer(hidden.index_select(0, rows))
            log_probs = functional.log_softmax(logits, 1, dtype=torch.float32)
            if uniforms is not None:
                given = torch.where(given < 0, draw(log_probs.exp(), uniforms[rows, k]), given)
            return given, log_probs.gather(1, given[:, None])[:, 0]

        cluster = torch.bucketize(ranks, ranks.new_tensor(self.cutoffs), right=True)
        entries = torch.where(cluster > 0, self.shortlist_size + cluster - 1, ranks)
        entries, scores = level(self.head, torch.arange(len(ranks)).to(ranks), entries, 0)
        chosen = entries.clone()
        for k, (layer, first) in enumerate(zip(self.tail, self.cutoffs)):
            rows = (entries == self.shortlist_size + k).nonzero()[:, 0]
            within, own = level(layer, rows, ranks[rows] - first, 1)
            chosen[rows], scores = first + within, scores.index_add(0, rows, own)
        return chosen, scores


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
        self.softmax = ClusteredSoftmax(hidden, words)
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

    def forward(self, rows: Ragged) -> Tensor:
        """ln q of each sentence, given its length."""
        packing = Packing.of(rows.offsets)
        before = np.where(packing.steps > 0, rows.values[packing.places - 1], -1)
        x = self._inputs(before, rows.lengths[packing.rows] - packing.steps)
        ranks = self.ranks[self._tensor(rows.values[packing.places])]
        hidden = packing.run(self.lstm, x, self.dtype)
        return packing.sums(self.softmax.choose(hidden, ranks, self.dtype)[1])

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
        weights, scores = self.lstm.all_weights[0], np.zeros(len(x))
        with mixed_precision(weights[0], self.dtype) as low:
            state = weights[0].new_zeros(2, len(x), self.lstm.hidden_size, dtype=low)
            for step in range(-min(context, int(starts.max())), int((stops - starts).max())):
                rows = np.flatnonzero((starts + step >= 0) & (starts + step < stops))
                at, own = starts[rows] + step, self._tensor(rows)
                inputs = self._inputs(np.where(at > 0, x[rows, at - 1], -1), lengths[rows] - at)
                hidden, cell = torch.lstm_cell(inputs.to(low), tuple(state[:, own]), *weights)
                state[0, own], state[1, own] = hidden.to(low), cell.to(low)
                if step < 0:
                    continue
                ranks = self.ranks[self._tensor(x[rows, at])]
                ranks[self._tensor(np.flatnonzero(drawn[rows]))] = -1
                uniforms = torch.from_numpy(rng.random((len(rows), 2), np.float32)).to(own.device)
                ranks, log_probs = self.softmax.choose(hidden, ranks, self.dtype, uniforms)
                x[rows, at] = self.by_rank[ranks].cpu().numpy()
                scores[rows] += log_probs.cpu().numpy()
        return scores

    def sample(self, lengths: Ints, rng: np.random.Generator) -> tuple[Ragged, Floats]:
        """Sentences of these lengths, and ln q of each."""
        x = np.zeros((len(lengths), lengths.max()), np.int32)
        scores = self.fill(x, lengths, 0 * lengths, lengths, lengths > 0, 0, rng)
        return Ragged.of_padded(x, lengths), scores
