"""Cutting large text into fields, words and numbers without a Python object for each.

A span is a `(start, end)` row of positions in a block of UTF-8 bytes.
"""

from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Bytes, Floats, Ints
from lmkit.compiled import inline, kernel

_POWERS = 10.0 ** np.arange(309)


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


def intern(data: Bytes, spans: Ints) -> tuple[Ints, list[str]]:
    """The distinct strings in order of appearance, and the index among them of each span."""
    ids, joined = _intern(data, spans)
    return ids, joined.tobytes().decode().split("\n")[:-1]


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


@inline
def _key(data: Bytes, start: int, end: int) -> np.uint64:
    """The length and up to seven bytes themselves; a hash, with the top bit set, of more."""
    key = np.uint64(end - start)
    if end - start < 8:
        for i in range(start, end):
            key = (key << np.uint64(8)) | data[np.uint64(i)]
        return key
    for i in range(start, end):
        key = (key ^ data[np.uint64(i)]) * np.uint64(0x100000001B3)
    return key | np.uint64(1 << 63)


@inline
def _slot(key: np.uint64, bits: int) -> int:
    return int(np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits)))


@inline
def _equal(data: Bytes, start: int, end: int, other: int, other_end: int) -> bool:
    same = end - start == other_end - other
    for i in range(min(end - start, other_end - other)):
        same &= data[start + i] == data[other + i]
    return same


@kernel
def _intern(data: Bytes, spans: Ints) -> tuple[Ints, Bytes]:
    ids, firsts = np.empty(len(spans), np.int32), np.empty(len(spans), np.int32)
    keys = np.empty(len(spans), np.uint64)
    done, count, size, bits = 0, 0, 0, 8
    while done < len(spans):  # each round has a table eight times the size of the last
        bits += 3
        table, mask = np.full(1 << bits, -1, np.int32), (1 << bits) - 1
        for known in range(count):
            slot = _slot(keys[known], bits)
            while table[slot] >= 0:
                slot = (slot + 1) & mask
            table[slot] = known
        while done < len(spans) and 3 * count < mask:
            start, end = spans[done, 0], spans[done, 1]
            key = _key(data, start, end)
            slot = _slot(key, bits)
            while table[slot] >= 0:
                if keys[table[slot]] == key:
                    if end - start < 8:
                        break
                    first = firsts[table[slot]]
                    if _equal(data, start, end, spans[first, 0], spans[first, 1]):
                        break
                slot = (slot + 1) & mask
            if table[slot] < 0:
                table[slot], keys[count], firsts[count] = count, key, done
                count += 1
                size += end - start + 1
            ids[done] = table[slot]
            done += 1
    joined, at = np.full(size, 10, np.uint8), 0
    for first in firsts[:count]:
        for i in range(spans[first, 0], spans[first, 1]):
            joined[at] = data[i]
            at += 1
        at += 1
    return ids, joined


@kernel
def numbers(data: Bytes, spans: Ints) -> Floats:
    """The decimal number in each span; NaN where it holds something else."""
    values = np.empty(len(spans))
    for i in range(len(spans)):
        values[i] = _number(data, spans[i, 0], spans[i, 1])
    return values


@inline
def _number(data: Bytes, at: int, end: int) -> float:
    sign = -1.0 if at < end and data[at] == ord("-") else 1.0
    at += at < end and (data[at] == ord("-") or data[at] == ord("+"))
    value, digits, point = 0.0, 0, -1
    while at < end:
        if ord("0") <= data[at] <= ord("9"):
            value = 10 * value + (data[at] - ord("0"))
            digits += 1
        elif data[at] == ord(".") and point < 0:
            point = digits
        else:
            break
        at += 1
    exponent = point - digits if point >= 0 else 0
    if digits == 0:
        infinite = end - at in (3, 8) and data[at] | 32 == ord("i") and data[at + 2] | 32 == 102
        value, at = np.inf if infinite else np.nan, end
    elif at + 1 < end and data[at] | 32 == ord("e"):
        negative, power = data[at + 1] == ord("-"), 0
        at += 2 if at + 2 < end and (negative or data[at + 1] == ord("+")) else 1
        while at < end and ord("0") <= data[at] <= ord("9") and power < 1000:
            power = 10 * power + (data[at] - ord("0"))
            at += 1
        exponent += -power if negative else power
    scale = _POWERS[min(abs(exponent), 308)]
    return np.nan if at < end else sign * (value / scale if exponent < 0 else value * scale)
