"""The moves of a discrete field's Markov chain: a local jump, and a class-then-word Gibbs sweep.

`x` is a sentence's words and classes in turn, with room for the longest sentence. Every random
choice is made by `pick`.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lmkit.arrays import Floats, Ints
from lmkit.compiled import kernel
from lmkit.trf.discrete.index import (
    BY_CLASS,
    BY_OPENING,
    MULTIPLIERS,
    Index,
    Keys,
    by_filler,
    fired,
    fits,
    total,
    window_key,
)
from lmkit.trf.discrete.patterns import FIRST_SLOT, MAX_SLOTS, SLOTS


class Target(NamedTuple):
    """ln p(x) = log_lengths[l] + the unigram's ln P(x) + beta * the weights that x fires."""

    windows: Ints
    lookup: Index
    inverted: Index
    weights: Floats
    beta: float
    log_lengths: Floats
    log_classes: Floats  # the unigram's ln P(class)
    log_members: Floats  # and its ln P(word | class), in the order of `members`
    members: Ints  # the words, class by class
    class_starts: Ints
    places: Ints


@kernel
def pick(rng: Generator, probs: Floats) -> int:
    left = rng.random()
    for i, prob in enumerate(probs):
        left -= prob
        if left < 0:
            return i
    return int(probs.argmax())


@kernel
def _odds(log_ratio: float) -> Floats:
    """The chances of refusing and of accepting a Metropolis-Hastings proposal."""
    accept = np.exp(min(0.0, log_ratio))
    return np.array([1 - accept, accept])


@kernel
def _softmax(sums: Floats, beta: float, log_base: Floats) -> tuple[Floats, float]:
    """In place. Also returns ln of the normaliser."""
    top, mass = -np.inf, 0.0
    for i in range(len(sums)):
        sums[i] = beta * sums[i] + log_base[i]
        top = max(top, sums[i])
    for i in range(len(sums)):
        sums[i] = np.exp(sums[i] - top)
        mass += sums[i]
    for i in range(len(sums)):
        sums[i] *= 1 / mass
    return sums, top + np.log(mass)


@kernel
def class_probs(target: Target, x: Ints, length: int, i: int) -> tuple[Floats, Keys]:
    """Q(c) at position `i`, from the features that see only its class; and its word's contexts."""
    windows = target.windows
    keys, counts = np.empty((2, len(windows) * MAX_SLOTS), np.int64), np.zeros(2, np.int64)
    for row in range(len(windows)):
        for slot in range(windows[row, SLOTS]):
            offset = windows[row, FIRST_SLOT + slot]
            start, kind = i - (offset >> 1), offset & 1
            if fits(windows, row, start, length):
                key = window_key(windows, row, x, start) - x[2 * i + kind] * MULTIPLIERS[slot]
                keys[kind, counts[kind]] = key + (slot + 1) * BY_OPENING
                counts[kind] += 1
    size = len(target.log_classes)
    sums = by_filler(target.inverted, target.weights, keys[1, : counts[1]], 0, size)
    return _softmax(sums, target.beta, target.log_classes)[0], keys[0, : counts[0]]


@kernel
def word_probs(target: Target, contexts: Keys, c: int) -> tuple[Floats, float]:
    """G(w | c) for the words of a class, and ln R(c), their total weight."""
    lo, hi = target.class_starts[c], target.class_starts[c + 1]
    sums = by_filler(target.inverted, target.weights, contexts, c * BY_CLASS, hi - lo)
    return _softmax(sums, target.beta, target.log_members[lo:hi])


@kernel
def redraw(target: Target, x: Ints, length: int, i: int, rng: Generator) -> None:
    """Propose a class for position `i`. Accepted or not, draw a word from the class that holds."""
    classes, contexts = class_probs(target, x, length, i)
    c, rival = np.int64(x[2 * i + 1]), pick(rng, classes)
    words, log_mass = word_probs(target, contexts, int(c))
    if rival != c:
        rival_words, rival_mass = word_probs(target, contexts, rival)
        if pick(rng, _odds(rival_mass - log_mass)):
            c, words = np.int64(rival), rival_words
    x[2 * i], x[2 * i + 1] = target.members[target.class_starts[c] + pick(rng, words)], c


@kernel
def jump(target: Target, x: Ints, length: int, rng: Generator) -> int:
    """Propose to add a last word or to drop it. Returns the new length."""
    longest = len(target.log_lengths) - 1
    if longest == 1:
        return length
    grow = length == 1 or (length < longest and pick(rng, np.array([0.5, 0.5])) == 1)
    short = length if grow else length - 1
    classes, contexts = class_probs(target, x, short + 1, short)
    c = pick(rng, classes) if grow else int(x[2 * short + 1])
    words, _ = word_probs(target, contexts, c)
    place = pick(rng, words) if grow else int(target.places[x[2 * short]])
    member = target.class_starts[c] + place
    x[2 * short], x[2 * short + 1] = target.members[member], c

    # Of the longer sentence against the shorter. Only windows at their ends differ.
    windows, lookup, weights = target.windows, target.lookup, target.weights
    log_ratio = total(weights, fired(windows, lookup, x, short + 1, short - 1))
    log_ratio -= total(weights, fired(windows, lookup, x, short, short - 1))
    log_ratio = target.beta * log_ratio + target.log_classes[c] + target.log_members[member]
    log_ratio += target.log_lengths[short + 1] - target.log_lengths[short]
    log_ratio += np.log(2) * (int(short + 1 == longest) - int(short == 1))  # Gamma
    log_ratio -= np.log(classes[c] * words[place])
    accepted = pick(rng, _odds(log_ratio if grow else -log_ratio)) == 1
    return short + 1 if accepted == grow else short


@kernel
def walk(
    target: Target, x: Ints, length: int, steps: int, jumps: bool, rng: Generator
) -> tuple[Ints, Ints]:
    """Move a chain on. Returns its sentence after each step, as the parts of a `Ragged`."""
    words, ends = np.empty(steps * len(x) // 2, np.int32), np.zeros(steps + 1, np.int64)
    for step in range(steps):
        if jumps:
            length = jump(target, x, length, rng)
        for i in range(length):
            redraw(target, x, length, i, rng)
            words[ends[step] + i] = x[2 * i]
        ends[step + 1] = ends[step] + length
    return words[: ends[-1]], ends
