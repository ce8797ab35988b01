"""Numbering the words of large text, given their spans, without a Python object for each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Bytes, Ints, offsets_of
from lmkit.compiled import inline, kernel


class Lexicon(NamedTuple):
    """A fixed set of words, in a hash table."""

    letters: Bytes
    spans: Ints  # by word, as are the next two
    keys: Ints
    ids: Ints  # and last, for any other word, -1
    table: Ints  # of words, and -1

    @classmethod
    def of(cls, ids: Mapping[str, int]) -> "Lexicon":
        spellings = [word.encode() for word in ids]
        letters = np.frombuffer(b"".join(spellings), np.uint8)
        offsets = offsets_of(list(map(len, spellings))).astype(np.int32)
        spans = np.column_stack([offsets[:-1], offsets[1:]])
        keys = _keys(letters, spans)
        table = _table(keys, 4 << len(keys).bit_length())
        return cls(letters, spans, keys, np.array([*ids.values(), -1], np.int32), table)

    def find(self, data: Bytes, spans: Ints) -> Ints:
        """The id of each span's word, or -1."""
        return _find(data, spans, _keys(data, spans), *self)


def intern(data: Bytes, spans: Ints) -> tuple[Ints, list[str]]:
    """The distinct strings in order of appearance, and the index among them of each span."""
    ids, joined = _intern(data, spans, _keys(data, spans))
    return ids, joined.tobytes().decode().split("\n")[:-1]


@inline
def _eight(data: Bytes, at: int) -> np.uint64:
    """The eight bytes from `at`, which are compiled to one load, or as many as there are."""
    value = np.uint64(0)
    if at + 8 <= len(data):
        for i in range(8):
            value |= np.uint64(data[np.uint64(at + i)]) << np.uint64(8 * i)
    else:
        for i in range(len(data) - at):
            value |= np.uint64(data[at + i]) << np.uint64(8 * i)
    return value


@inline
def _spread(key: np.uint64) -> np.uint64:
    key *= np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(32))


@kernel
def _keys(data: Bytes, spans: Ints) -> Ints:
    """Up to seven bytes themselves, and their number; of more, a hash with the top bit set."""
    keys = np.empty(len(spans), np.uint64)
    for i in range(len(spans)):
        start, end = spans[i, 0], spans[i, 1]
        key = np.uint64(end - start)
        if end - start < 8:
            own = (np.uint64(1) << (np.uint64(8) * key)) - np.uint64(1)
            keys[i] = (key << np.uint64(56)) | (_eight(data, start) & own)
        else:
            for at in range(start, end, 8):
                key = _spread(key ^ _eight(data, min(at, end - 8)))
            keys[i] = key | np.uint64(1 << 63)
    return keys


@inline
def _home(key: np.uint64, size: int) -> int:
    """Where the search for a key starts, in a table whose size is a power of two."""
    return int(np.int64(_spread(_spread(key)) & np.uint64(size - 1)))


@inline
def _equal(data: Bytes, start: int, end: int, other: Bytes, begin: int, stop: int) -> bool:
    """For two strings with one key."""
    same = end - start == stop - begin
    for i in range(0, end - start if same else 0, 8):
        at = min(i, end - start - 8)
        same &= _eight(data, start + at) == _eight(other, begin + at)
    return same


@kernel
def _table(keys: Ints, size: int) -> Ints:
    table = np.full(size, -1, np.int32)
    for word in range(len(keys)):
        slot = _home(keys[word], size)
        while table[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        table[slot] = word
    return table


@inline
def _slot(
    data: Bytes, start: int, end: int, key: np.uint64,
    letters: Bytes, spans: Ints, keys: Ints, table: Ints,
) -> int:  # fmt: skip
    """The one that has the word `data[start:end]`, or else the empty one where it belongs."""
    slot = _home(key, len(table))
    while table[np.uint64(slot)] >= 0:
        word = np.uint64(table[np.uint64(slot)])
        if keys[word] == key and (
            end - start < 8 or _equal(data, start, end, letters, spans[word, 0], spans[word, 1])
        ):
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _find(
    data: Bytes, wanted: Ints, their_keys: Ints,
    letters: Bytes, spans: Ints, keys: Ints, ids: Ints, table: Ints,
) -> Ints:  # fmt: skip
    found = np.empty(len(wanted), np.int32)
    for i in range(len(wanted)):
        slot = _slot(data, wanted[i, 0], wanted[i, 1], their_keys[i], letters, spans, keys, table)
        found[i] = ids[table[slot]]
    return found


@kernel
def _intern(data: Bytes, spans: Ints, keys: Ints) -> tuple[Ints, Bytes]:
    """The keys of the distinct strings take the first places in `keys`."""
    ids, firsts = np.empty(len(spans), np.int32), np.empty_like(spans)
    done, count, size, slots = 0, 0, 0, 1 << 8
    while done < len(spans):
        slots *= 8
        table = _table(keys[:count], slots)
        while done < len(spans) and 3 * count < slots:
            start, end = spans[done, 0], spans[done, 1]
            slot = _slot(data, start, end, keys[done], data, firsts, keys, table)
            if table[slot] < 0:
                table[slot], keys[count] = count, keys[done]
                firsts[count, 0], firsts[count, 1] = start, end
                count += 1
                size += end - start + 1
            ids[done] = table[slot]
            done += 1
    joined, at = np.full(size, 10, np.uint8), 0
    for word in range(count):
        for i in range(firsts[word, 0], firsts[word, 1]):
            joined[at] = data[i]
            at += 1
        at += 1
    return ids, joined
