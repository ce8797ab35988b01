"""Array types, and rows of unequal length in flat arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


def offsets_of(lengths: Sequence[int] | Ints | Bools) -> Ints:
    """Where each row starts, then the total."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start .. start + length`, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def owners(offsets: Ints) -> Ints:
    """The row that each element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def row_sums(values: NDArray[Any], offsets: Ints) -> Floats:
    """The sum of each row in double precision, 0 for an empty one."""
    sums = np.zeros((len(offsets) - 1, *values.shape[1:]))
    filled = np.diff(offsets) > 0
    sums[filled] = np.add.reduceat(values, offsets[:-1][filled], dtype=np.float64)
    return sums


def grown(array: np.ndarray, used: int, rows: np.ndarray) -> np.ndarray:
    """The array with `rows` placed after its first `used`, in a larger one if need be."""
    if used + len(rows) > len(array):
        array = np.resize(array, (2 * (used + len(rows)), *array.shape[1:]))
    array[used : used + len(rows)] = rows
    return array


@dataclass(frozen=True)
class Ragged:
    """Rows of int32: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Ints
    offsets: Ints

    @classmethod
    def of(cls, rows: Sequence[Iterable[int]]) -> "Ragged":
        lists = [list(row) for row in rows]
        values = np.fromiter(chain.from_iterable(lists), np.int32)
        return cls(values, offsets_of([len(row) for row in lists]))

    @classmethod
    def of_padded(cls, table: Ints, lengths: Ints) -> "Ragged":
        values = table[np.arange(table.shape[1]) < lengths[:, None]]
        return cls(values.astype(np.int32, copy=False), offsets_of(lengths))

    @classmethod
    def join(cls, parts: Sequence["Ragged"]) -> "Ragged":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def tolist(self) -> list[list[int]]:
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]

    def take(self, rows: Ints) -> "Ragged":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return Ragged(self.values[ranges(starts, lengths)], offsets_of(lengths))

    def run(self, lo: int, hi: int) -> "Ragged":
        """Rows `lo .. hi`, which share their values with these."""
        offsets = self.offsets[lo : hi + 1]
        return Ragged(
            self.values[offsets[0] : offsets[-1]], offsets - offsets[0] if lo else offsets
        )

    def mapped(self, table: Ints) -> "Ragged":
        return Ragged(table.take(self.values), self.offsets)

    @property
    def token_offsets(self) -> Ints:
        """`offsets`, once each row has been `ended`."""
        return self.offsets + np.arange(len(self.offsets))

    def ended(self, end: Any) -> "Ragged":
        """With one more element after each row."""
        return Ragged(np.insert(self.values, self.offsets[1:], end), self.token_offsets)

    def reversed(self) -> "Ragged":
        """The last row first, and each from its end."""
        return Ragged(self.values[::-1].copy(), self.offsets[-1] - self.offsets[::-1])

    def keeping(self, keep: Bools) -> "Ragged":
        """The rows with only some of `values`."""
        return Ragged(self.values[keep], offsets_of(keep)[self.offsets])
