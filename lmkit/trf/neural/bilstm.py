"""The bidirectional potential of Wang and Ou (SLT 2018).

One LSTM reads each way. Each scores the word that it is about to read by a product with its
embedding, as a tied language model would, but with no softmax.
"""

import numpy as np
import torch
from torch import Tensor, nn

from lmkit.arrays import Floats, Ints, Ragged, row_sums
from lmkit.neural.devices import rounded
from lmkit.neural.dropouts import dropout
from lmkit.neural.prefixes import by_prefix
from lmkit.trf.neural.config import PotentialConfig
from lmkit.trf.neural.packing import Packing


class BiLstm(nn.Module):
    group = 1 << 16  # tokens to score at a time on a CPU

    def __init__(self, config: PotentialConfig, words: int) -> None:
        super().__init__()
        size, self.dropout = config.hidden, config.dropout
        self.embedding = nn.Parameter(torch.randn(words + 1, size))  # last: both ends
        self.forwards, self.backwards = self.directions = nn.LSTM(size, size), nn.LSTM(size, size)
        self.gains = nn.Parameter(torch.zeros(2, size))  # the potential starts at zero

    def forward(self, rows: Ragged, dtype: torch.dtype) -> Tensor:
        tokens = np.insert(rows.values, rows.offsets, len(self.embedding) - 1)
        starts = rows.token_offsets
        packing, share = Packing.of(starts), self.dropout * self.training
        forwards, backwards = packing.places, starts[packing.rows + 1] - packing.steps
        reads = np.stack([forwards, forwards + 1, backwards, backwards - 1])
        words, at = np.unique(tokens, return_inverse=True)
        device = self.embedding.device
        vectors = self.embedding.index_select(0, torch.from_numpy(words).to(device))
        by_token = []
        for lstm, gain, own in zip(self.directions, self.gains, np.split(at[reads], 2)):
            x, following = (vectors.index_select(0, i) for i in torch.from_numpy(own).to(device))
            hidden = dropout(packing.run(lstm, dropout(x, share), dtype), share)
            by_token.append((hidden * following) @ gain)
        return packing.sums(by_token[0] + by_token[1])

    def score(self, rows: Ragged, dtype: torch.dtype) -> Floats:
        """As `forward`, but running each distinct prefix and suffix only once."""
        ends = rows.token_offsets
        return row_sums(
            self._read(0, rows, dtype) + self._read(1, rows.reversed(), dtype)[::-1], ends
        )

    def _read(self, direction: int, rows: Ragged, dtype: torch.dtype) -> Floats:
        table, gain = self.embedding, self.gains[direction]
        weights = [weight.to(dtype) for weight in self.directions[direction].all_weights[0]]
        state = (table.new_zeros(1, table.shape[1], dtype=dtype),) * 2

        def take(matrix: Tensor, rows: Ints) -> Tensor:
            return matrix.index_select(0, rounded(torch.from_numpy(rows).to(table.device)))

        def read(parents: Ints, words: Ints) -> None:
            nonlocal state
            before = [take(part, parents) for part in state]
            state = torch.lstm_cell(take(table, words).to(dtype), before, *weights)

        def score(parents: Ints, words: Ints) -> Floats:
            return ((take(state[0], parents) * take(table, words)) @ gain).cpu().numpy()

        return by_prefix(rows, len(table) - 1, len(table) - 1, read, score)
