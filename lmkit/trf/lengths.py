"""The prior over sentence lengths, and what is done with a number for each length.

Arrays here are indexed by length, from 0 to the longest, m.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmkit.arrays import Floats, Ints

FLOOR = 1e-5  # about the prior of a length that was never seen


@dataclass(frozen=True)
class Lengths:
    prior: Floats  # pi, which scores

    @classmethod
    def count(cls, lengths: Ints) -> "Lengths":
        shares = np.bincount(lengths) / len(lengths) + FLOOR
        return cls(shares / shares.sum())

    @property
    def longest(self) -> int:
        return len(self.prior) - 1

    @cached_property
    def training(self) -> Floats:
        """pi0, which samples. It never rises with length.

        That ties every zeta firmly to zeta_1, and leaves no gap that a chain cannot cross.
        """
        flat = np.append(0.0, np.maximum.accumulate(self.prior[:0:-1])[::-1])
        return flat / flat.sum()

    def weights(self, sampled: Ints) -> Floats:
        """What samples drawn under pi0 count for in a mean under pi."""
        return self.prior[sampled] / self.training[sampled] / len(sampled)

    def log_target(self, zeta: Floats) -> Floats:
        """What each length adds to the potential in the distribution that is sampled."""
        return np.append(-np.inf, np.log(self.training[1:]) - zeta[1:])

    def log_prior(self, lengths: Ints) -> Floats:
        return np.log(np.append(self.prior, FLOOR))[lengths.clip(max=self.longest + 1)]

    def adapted(
        self, zeta: Floats, sampled: Ints, gain: float, most: float | None = None
    ) -> Floats:
        """Zeta after a step of stochastic approximation: it rises where samples are too many.

        No entry rises by more than `most`, or by default m times its share of the samples.
        """
        shares = np.bincount(sampled, minlength=len(zeta))[1:] / len(sampled)
        steps = np.minimum(gain * shares / self.training[1:], most or self.longest * shares)
        return np.append(0.0, zeta[1:] + steps - zeta[1] - steps[0])

    def extended(self, values: Floats, lengths: Ints) -> Floats:
        """The value at each length. Past the longest, it rises as it does at the common lengths.

        Length 1 has a say in that only if it must, since its value is found another way.
        """
        first, known = int(np.clip(self.longest - 1, 0, 2)), lengths.clip(max=self.longest)
        sizes = np.arange(first, len(values))
        slope = np.polyfit(sizes, values[sizes], 1, w=np.sqrt(self.prior[sizes]))[0]
        return values[known] + max(slope, 0.0) * (lengths - known)
