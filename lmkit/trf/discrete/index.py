"""Hashing windows of a sentence, and finding the features that belong to a hash.

A window's key is a linear hash of its pattern and its symbols. With one slot left open, it is the
key of a context, under which the inverted index lists every feature that could fill that slot.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmkit.arrays import Floats, Ints
from lmkit.compiled import inline, kernel
from lmkit.trf.discrete.patterns import FIRST_SLOT, HEAD, MAX_SLOTS, PATTERN, SLOTS, TAIL, WIDTH

Keys = NDArray[np.int64]

# Odd multipliers: one for each slot, then the pattern's, the open slot's and its filler's class's.
MULTIPLIERS = np.random.default_rng(0).integers(-(2**63), 2**63, MAX_SLOTS + 3) | 1
BY_PATTERN, BY_OPENING, BY_CLASS = MULTIPLIERS[MAX_SLOTS:].tolist()
_CHECK, _FILLER, _FEATURE = range(3)


class Index(NamedTuple):
    """Entries in buckets. A key's top bits choose a bucket, and its low 32 are checked there."""

    starts: Ints
    entries: Ints
    shift: int


def build(keys: Keys, fillers: Ints, features: Ints) -> Index:
    bits = max(1, len(keys).bit_length() - 1)
    starts, entries = np.zeros(2**bits + 2, np.int32), np.empty((len(keys), 3), np.int32)
    index = Index(starts, entries, 64 - bits)
    _fill(index, keys, fillers, features)
    return index


@inline
def _bucket(key: int, shift: int) -> int:
    return np.int64(np.uint64(key) >> np.uint64(shift))  # type: ignore[return-value]


@kernel
def _fill(index: Index, keys: Keys, fillers: Ints, features: Ints) -> None:
    starts, entries, shift = index
    for key in keys:
        starts[_bucket(key, shift) + 2] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for i, key in enumerate(keys):
        at = starts[_bucket(key, shift) + 1]
        starts[_bucket(key, shift) + 1] += 1
        entries[at, _CHECK], entries[at, _FILLER] = np.int32(key), fillers[i]
        entries[at, _FEATURE] = features[i]


@inline
def fits(windows: Ints, row: int, start: int, length: int) -> bool:
    room = length - start - windows[row, WIDTH]
    return (
        start >= 0
        and room >= 0
        and not (windows[row, HEAD] and start)
        and not (windows[row, TAIL] and room)
    )


@inline
def window_key(windows: Ints, row: int, x: Ints, start: int) -> int:
    key = (windows[row, PATTERN] + 1) * BY_PATTERN
    for slot in range(windows[row, SLOTS]):
        key += x[2 * start + windows[row, FIRST_SLOT + slot]] * MULTIPLIERS[slot]
    return key


@kernel
def _spans(index: Index, keys: Keys, offset: int) -> Ints:
    """Each key's bucket. Short loops of independent reads let the cache misses overlap."""
    starts, entries, shift = index
    spans = np.empty((len(keys), 3), np.int32)
    for i, key in enumerate(keys):
        bucket = _bucket(key + offset, shift)
        spans[i, 0], spans[i, 1] = starts[bucket], starts[bucket + 1]
    for i in range(len(keys) if len(entries) else 0):
        spans[i, 2] = entries[min(spans[i, 0], len(entries) - 1), _CHECK]  # only to fetch it
    return spans


@kernel
def fired(windows: Ints, index: Index, x: Ints, length: int, first_end: int) -> Ints:
    """The features, with repeats, of the windows that end at `first_end` or later."""
    keys, count = np.empty(len(windows) * (length - first_end), np.int64), 0
    for row in range(len(windows)):
        width = windows[row, WIDTH]
        for start in range(max(0, first_end + 1 - width), length + 1 - width):
            if fits(windows, row, start, length):
                keys[count] = window_key(windows, row, x, start)
                count += 1
    spans, entries = _spans(index, keys[:count], 0), index.entries
    features, count = np.empty(len(keys), np.int32), 0
    for i in range(len(spans)):
        for at in range(spans[i, 0], spans[i, 1]):
            if entries[at, _CHECK] == np.int32(keys[i]):
                features[count] = entries[at, _FEATURE]
                count += 1
                break
    return features[:count]


@kernel
def total(weights: Floats, features: Ints) -> float:
    value = 0.0
    for feature in features:
        value += weights[feature]
    return value


@kernel
def by_filler(index: Index, weights: Floats, keys: Keys, offset: int, size: int) -> Floats:
    """For each filler of an open slot, the sum of its weights in the contexts `keys + offset`."""
    spans, entries, sums = _spans(index, keys, offset), index.entries, np.zeros(size)
    for i in range(len(keys)):
        check = np.int32(keys[i] + offset)
        for at in range(np.uint32(spans[i, 0]), np.uint32(spans[i, 1])):
            filler = np.uint32(entries[at, _FILLER])
            if entries[at, _CHECK] == check and filler < size:
                sums[filler] += weights[np.uint32(entries[at, _FEATURE])]
    return sums
