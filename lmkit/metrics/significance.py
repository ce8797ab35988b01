"""How far an error rate can be trusted.

The bootstrap over utterances follows Bisani and Ney (2004); matched pairs, Gillick and Cox (1989).
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.metrics.alignment import Alignment

SAMPLES = 10_000
_CELLS = 1 << 20  # random numbers held at a time
_WORDS = re.compile("I*[^I]|I+")  # a reference word's operation, after the insertions before it


@dataclass(frozen=True)
class Comparison:
    """This system's error rate less the other's, in percentage points."""

    difference: float
    interval: tuple[float, float]  # 95%
    p_value: float  # two-sided


@dataclass(frozen=True)
class MatchedPairs:
    segments: int
    z: float  # positive if this system has more errors
    p_value: float  # two-sided


def interval(errors: Ints, words: Ints) -> tuple[float, float]:
    """The 95% interval of the rate in percent, given each utterance's errors and length."""
    totals = _resampled_sums(np.column_stack([errors, words]))
    low, high = np.percentile(100 * totals[:, 0] / totals[:, 1].clip(1), [2.5, 97.5])
    return float(low), float(high)


def compare(errors: Ints, other: Ints, words: Ints, other_words: Ints | None = None) -> Comparison:
    """A paired test: how often would swapping the systems' outputs at random differ as much?"""
    differences = errors - other
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    positive = np.random.default_rng(0).binomial(counts, 0.5, (SAMPLES, len(counts)))
    as_far = np.abs((2 * positive - counts) @ sizes) >= abs(differences.sum())
    # With alternatives, the length of the reference depends a little on the system.
    length = max(1, (words if other_words is None else other_words).sum())
    shift = float(100 * other.sum() * (1 / words.sum() - 1 / length))
    low, high = interval(differences, words)
    return Comparison(
        float(100 * differences.sum() / words.sum()) + shift,
        (low + shift, high + shift),
        float(as_far.sum() + 1) / (SAMPLES + 1),
    )


def matched_pairs(ours: Sequence[Alignment], theirs: Sequence[Alignment]) -> MatchedPairs:
    """NIST's sentence-segment test (MAPSSWE), as `sc_stats -t mapsswe` computes it."""
    differences = np.array([d for a, b in zip(ours, theirs) for d in _segments(a.ops, b.ops)])
    count = len(differences)
    spread = differences.std(ddof=1) if count > 1 else 0
    z = float(differences.mean() * math.sqrt(count) / spread) if spread else 0.0
    return MatchedPairs(count, z, math.erfc(abs(z) / math.sqrt(2)))


def _segments(ours: str, theirs: str) -> Iterator[int]:
    """The difference in errors over each stretch that two words right in both systems close."""
    own = other = right = 0
    for a, b in zip_longest(_WORDS.findall(ours), _WORDS.findall(theirs), fillvalue=""):
        own, other = own + len(a.rstrip("C")), other + len(b.rstrip("C"))
        right = right + 1 if a == b == "C" else int(a.endswith("C") and b.endswith("C"))
        if right == 2 and own + other:
            yield own - other
            own = other = 0
    if own + other:
        yield own - other


def _resampled_sums(rows: Ints) -> Floats:
    """Like rows are drawn together, so the cost hardly grows with the number of utterances."""
    kinds, counts = np.unique(rows, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    blocks = np.array_split(np.arange(SAMPLES), 1 + SAMPLES * len(kinds) // _CELLS)
    draws = (rng.multinomial(len(rows), counts / len(rows), len(block)) for block in blocks)
    return np.concatenate([draw @ kinds for draw in draws]).astype(np.float64)
