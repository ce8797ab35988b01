"""Writing numbers from compiled loops. Each function adds the byte `then`, and returns the end."""

import math

import numpy as np

from lmkit.arrays import Bytes
from lmkit.compiled import inline, kernel

_DIGITS = 8  # significant ones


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


@kernel
def put_real(out: Bytes, at: int, value: float, then: int) -> int:
    """A finite number, in at most 16 bytes."""
    size = abs(np.float64(value))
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
