"""Cutting large text into fields without a Python object for each.

A span is a `(start, end)` row of positions in a block of UTF-8 bytes.
"""

from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Bytes, Ints
from lmkit.compiled import inline, kernel


@dataclass(frozen=True)
class Fields:
    """The white-space-separated fields of the non-blank lines of a block."""

    data: Bytes
    spans: Ints
    offsets: Ints  # line i has spans[offsets[i]:offsets[i + 1]]
    numbers: Ints  # of those lines, in the file

    @classmethod
    def of(cls, block: bytes, first_line: int = 1) -> "Fields":
        data = np.frombuffer(block, np.uint8)
        edges, offsets = np.empty(len(data) + 2, np.int32), np.empty(len(data) + 2, np.int32)
        fields, lines = _split(data, edges, offsets)
        filled = np.flatnonzero(np.diff(offsets[: lines + 1]))
        spans = edges[: 2 * fields].reshape(-1, 2)
        return cls(data, spans, np.append(offsets[filled], fields), filled + first_line)

    def at(self, fields: Ints) -> Ints:
        """The spans of some fields."""
        return self.spans.take(fields.ravel(), axis=0)

    def line(self, index: int) -> str:
        start, end = self.spans[self.offsets[index], 0], self.spans[self.offsets[index + 1] - 1, 1]
        return self.data[start:end].tobytes().decode(errors="replace")


@inline
def find_byte(data: Bytes, at: int, end: int, byte: int) -> int:
    """Where it first is in a span, or else the span's end."""
    while at < end and data[np.uint64(at)] != byte:
        at += 1
    return at


@kernel
def _split(data: Bytes, edges: Ints, offsets: Ints) -> tuple[int, int]:
    # Written without branches, which word boundaries would mispredict.
    count, lines, was_space = 0, 1, True
    offsets[0] = 0
    for i in range(len(data)):
        byte = data[i]
        space = (byte == 32) | ((byte >= 9) & (byte <= 13))
        edges[np.uint64(count)] = i
        count += space != was_space
        was_space = space
        offsets[np.uint64(lines)] = count >> 1
        lines += byte == 10
    edges[count] = len(data)
    offsets[lines] = (count + 1) >> 1
    return (count + 1) >> 1, lines
