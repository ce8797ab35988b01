"""Numbers in text, for compiled loops. Each writer adds the byte `then`, and returns the end."""

import math

import numpy as np

from lmkit.arrays import Bytes, Floats, Ints
from lmkit.compiled import inline, kernel

_DIGITS = 8  # significant ones
_LARGEST = float(np.finfo(np.float32).max)
_POWERS = 10.0 ** np.arange(309)


@kernel
def numbers(data: Bytes, spans: Ints) -> Floats:
    """The decimal number in each span; NaN where it holds something else."""
    values = np.empty(len(spans))
    for i in range(len(spans)):
        values[i] = number(data, spans[i, 0], spans[i, 1])
    return values


@inline
def number(data: Bytes, at: int, end: int) -> float:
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


@inline
def put_whole(out: Bytes, at: int, value: int, then: int) -> int:
    out[at] = ord("-")
    rest = np.uint32(abs(value))
    end, limit = at + (value < 0) + 1, 10
    while rest >= limit:
        end, limit = end + 1, 10 * limit
    for i in range(end - 1, at + (value < 0) - 1, -1):
        out[np.uint64(i)] = ord("0") + rest % np.uint32(10)
        rest = np.uint32(rest // np.uint32(10))
    out[end] = then
    return end + 1


@inline
def put_real(out: Bytes, at: int, value: float, then: int) -> int:
    """In at most 16 bytes. What is too large for single precision becomes its largest."""
    size = min(abs(np.float64(value)), _LARGEST)
    if size == 0:
        return put_whole(out, at, 0, then)
    out[at] = ord("-")
    at += value < 0
    power = math.floor(math.log10(size))
    digits = round(size * 10.0 ** (_DIGITS - 1 - power))
    plain = -2 <= power < _DIGITS
    places = _DIGITS - 1 - power * plain  # after the point
    while places and digits % 10 == 0:
        digits, places = digits // 10, places - 1
    at = put_whole(out, at, digits // 10**places, ord("."))
    if places:  # a leading 1 keeps the zeros, and the point then takes its place
        point, at = at - 1, put_whole(out, at - 1, 10**places + digits % 10**places, 0)
        out[point] = ord(".")
    out[at - 1] = then if plain else ord("e")
    return at if plain else put_whole(out, at, power, then)


@kernel
def whole_lines(values: Ints, offsets: Ints) -> Bytes:
    """A line for each row, with a space before each number."""
    out, at = np.empty(12 * len(values) + len(offsets), np.uint8), 0
    for row in range(len(offsets) - 1):
        out[at] = ord(" ")
        at += 1
        for i in range(offsets[row], offsets[row + 1]):
            at = put_whole(out, at, values[i], ord(" "))
        out[at - 1] = ord("\n")
    return out[:at]
