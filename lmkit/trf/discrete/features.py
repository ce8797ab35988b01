"""The features of a discrete field: the instances of each pattern that the training text has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of, owners
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.threads import imap, over_range
from lmkit.trf.discrete.index import (
    BY_CLASS,
    BY_OPENING,
    BY_PATTERN,
    MULTIPLIERS,
    Index,
    Keys,
    build,
    fired,
    total,
)
from lmkit.trf.discrete.patterns import FIRST_SLOT, HEAD, PATTERN, SLOTS, TAIL, WIDTH, windows

MAX_FEATURES = 200_000_000


@dataclass(frozen=True)
class Features:
    patterns: Sequence[str]
    instances: Sequence[Ints]  # by pattern: [features, slots] of words and classes
    class_of: Ints

    @classmethod
    def extract(cls, cutoffs: Mapping[str, int], rows: Ragged, class_of: Ints) -> "Features":
        """The instances of each pattern that occur at least as often as its cut-off."""
        blank = cls(list(cutoffs), [], class_of)
        x, sentence = blank.with_classes(rows.values), owners(rows.offsets)
        position = np.arange(len(sentence)) - rows.offsets[sentence]
        ahead = rows.lengths[sentence] - position

        def instances(number: int) -> Ints:
            found = []
            for row in blank.windows[blank.windows[:, PATTERN] == number]:
                fits = ahead == row[WIDTH] if row[TAIL] else ahead >= row[WIDTH]
                starts = np.flatnonzero(fits & (position == 0) if row[HEAD] else fits)
                found.append(x[2 * starts[:, None] + row[FIRST_SLOT:][: row[SLOTS]]])
            symbols = np.concatenate(found)
            keys = _keys(number, symbols)
            _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
            kept = symbols[firsts[counts >= cutoffs[blank.patterns[number]]]]
            return kept[np.lexsort(kept.T[::-1])]  # so that rivals' weights lie together

        features = cls(blank.patterns, list(imap(instances, range(len(cutoffs)))), class_of)
        if len(features) > MAX_FEATURES:
            raise InputError(f"There are over {MAX_FEATURES:,} features. Raise the cutoffs.")
        return features

    def __len__(self) -> int:
        return sum(map(len, self.instances))

    @cached_property
    def windows(self) -> Ints:
        return windows(self.patterns)

    @cached_property
    def members(self) -> Ragged:
        """The words of each class."""
        order = np.argsort(self.class_of, kind="stable").astype(np.int32)
        return Ragged(order, offsets_of(np.bincount(self.class_of)))

    @cached_property
    def places(self) -> Ints:
        """Each word's place in its class."""
        ranks = np.argsort(self.members.values)
        return (ranks - self.members.offsets[self.class_of]).astype(np.int32)

    def _each(self) -> Iterator[tuple[int, Ints, Keys, Ints]]:
        firsts = offsets_of([len(symbols) for symbols in self.instances])
        for number, symbols in enumerate(self.instances):
            ids = np.arange(firsts[number], firsts[number + 1], dtype=np.int32)
            yield number, symbols, _keys(number, symbols), ids

    @cached_property
    def lookup(self) -> Index:
        """Each feature under its own key."""
        keys, ids = (np.concatenate(part) for part in list(zip(*self._each()))[2:])
        return build(keys, ids, ids)

    @cached_property
    def inverted(self) -> Index:
        """Each feature under the context of each of its slots.

        Words are listed apart by class, and go by their place in it.
        """
        parts = []
        for number, symbols, keys, ids in self._each():
            row = self.windows[self.windows[:, PATTERN] == number][0]
            for slot, filler in enumerate(symbols.T):
                context = keys - filler * MULTIPLIERS[slot] + np.array([slot + 1]) * BY_OPENING
                if row[FIRST_SLOT + slot] % 2 == 0:
                    context += self.class_of[filler] * np.int64(BY_CLASS)
                    filler = self.places[filler]
                parts.append((context, filler, ids))
        return build(*map(np.concatenate, zip(*parts)))

    def with_classes(self, words: Ints) -> Ints:
        """Each word followed by its class."""
        pairs = np.stack([words, self.class_of[words]], axis=-1, dtype=np.int32)
        return pairs.reshape(*words.shape[:-1], -1)

    def fired(self, rows: Ragged) -> Ragged:
        """The features that each sentence fires, with repeats."""
        x = self.with_classes(rows.values)
        return Ragged(*_fired_by_rows(self.windows, self.lookup, x, rows.offsets))

    def sums(self, rows: Ragged, weights: Floats) -> Floats:
        """The total weight of the features that each sentence fires."""
        x, sums = self.with_classes(rows.values), np.empty(len(rows))
        over_range(
            _sum_rows, 0, len(rows), self.windows, self.lookup, weights, x, rows.offsets, sums
        )
        return sums


def _keys(number: int, symbols: Ints) -> Keys:
    return symbols @ MULTIPLIERS[: symbols.shape[1]] + np.array([number + 1]) * BY_PATTERN


@kernel
def _fired_by_rows(windows: Ints, lookup: Index, x: Ints, offsets: Ints) -> tuple[Ints, Ints]:
    features, ends = np.empty(len(windows) * offsets[-1], np.int32), np.zeros_like(offsets)
    for i in range(len(offsets) - 1):
        own = fired(windows, lookup, x[2 * offsets[i] :], offsets[i + 1] - offsets[i], 0)
        ends[i + 1] = ends[i] + len(own)
        for k, feature in enumerate(own):
            features[ends[i] + k] = feature
    return features[: ends[-1]], ends


@kernel
def _sum_rows(
    lo: int,
    hi: int,
    windows: Ints,
    lookup: Index,
    weights: Floats,
    x: Ints,
    offsets: Ints,
    sums: Floats,
) -> None:
    for i in range(lo, hi):
        own = fired(windows, lookup, x[2 * offsets[i] :], offsets[i + 1] - offsets[i], 0)
        sums[i] = total(weights, own)
