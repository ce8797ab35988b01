"""A training text as blocks of a few million words, so that only one need be in memory."""

import numpy as np

from lmkit.arrays import Ints, Ragged
from lmkit.text.vocabulary import EOS
from lmkit.workspace import Workspace

_WORDS, _STRETCHES = 1 << 22, 256  # in a block


class Blocks:
    """Each is of stretches from all over the text, which are dealt out anew for every epoch."""

    def __init__(self, rows: Ragged, space: Workspace) -> None:
        self.rows, self.space = rows, space
        self.count = max(1, min(-(-len(rows.values) // _WORDS), len(rows)))
        stretches = 1 if self.count == 1 else min(self.count * _STRETCHES, len(rows))
        self.cuts = np.arange(stretches + 1) * len(rows) // stretches

    def __len__(self) -> int:
        return self.count

    def block(self, index: int, seed: int, epoch: int) -> Ragged:
        order = np.random.default_rng([seed, epoch, self.count]).permutation(len(self.cuts) - 1)
        rows = Ragged.join(
            [self.rows.run(*self.cuts[i : i + 2]) for i in order[index :: len(self)]]
        )
        self.space.release()
        return rows

    def counts(self, words: int) -> Ints:
        """How often each word, and the sentence end, occurs."""
        counts = self.space.counts(self.rows.values, words)
        counts[EOS] = len(self.rows)
        return counts
