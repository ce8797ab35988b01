"""How far an error rate can be trusted: the bootstrap over utterances (Bisani and Ney, 2004)."""

from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Floats, Ints

SAMPLES = 10_000
_CELLS = 1 << 20  # random numbers held at a time


@dataclass(frozen=True)
class Comparison:
    """This system's error rate less the other's, in percentage points."""

    difference: float
    interval: tuple[float, float]  # 95%
    p_value: float  # two-sided


def interval(errors: Ints, words: Ints) -> tuple[float, float]:
    """The 95% interval of the rate in percent, given each utterance's errors and length."""
    totals = _resampled_sums(np.column_stack([errors, words]))
    low, high = np.percentile(100 * totals[:, 0] / totals[:, 1].clip(1), [2.5, 97.5])
    return float(low), float(high)


def compare(errors: Ints, other: Ints, words: Ints) -> Comparison:
    """A paired test: how often would swapping the systems' outputs at random differ as much?"""
    differences = errors - other
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    positive = np.random.default_rng(0).binomial(counts, 0.5, (SAMPLES, len(counts)))
    as_far = np.abs((2 * positive - counts) @ sizes) >= abs(differences.sum())
    difference = float(100 * differences.sum() / words.sum())
    return Comparison(
        difference, interval(differences, words), float(as_far.sum() + 1) / (SAMPLES + 1)
    )


def _resampled_sums(rows: Ints) -> Floats:
    """Like rows are drawn together, so the cost hardly grows with the number of utterances."""
    kinds, counts = np.unique(rows, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    blocks = np.array_split(np.arange(SAMPLES), 1 + SAMPLES * len(kinds) // _CELLS)
    draws = (rng.multinomial(len(rows), counts / len(rows), len(block)) for block in blocks)
    return np.concatenate([draw @ kinds for draw in draws]).astype(np.float64)
