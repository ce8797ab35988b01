"""Random fields small enough to enumerate, and plain versions of what lmkit does fast."""

import re
from collections import Counter, defaultdict
from itertools import product

import numpy as np

from lmkit.arrays import Ragged
from lmkit.config import read_settings
from lmkit.trf.discrete.features import Features
from lmkit.trf.discrete.potential import LinearPotential
from lmkit.trf.lengths import Lengths

SETS = read_settings("trf_discrete", "paper", {})["sets"]
PATTERNS = [pattern for patterns in SETS.values() for pattern in patterns]


def every_sentence(words, longest):
    return [x for length in range(1, longest + 1) for x in product(range(words), repeat=length)]


def log_norms(sentences, phi):
    lengths = np.array(list(map(len, sentences)))
    return np.array([0] + [np.log(np.exp(phi[lengths == n]).sum()) for n in np.unique(lengths)])


def distribution(sentences, phi, by_length):
    weights = np.exp(phi + by_length[list(map(len, sentences))])
    return weights / weights.sum()


def random_lengths(rng, longest):
    prior = np.append(0, rng.uniform(0.3, 1, longest))
    return Lengths(prior / prior.sum())


def plain_counts(patterns, sentence, class_of):
    """How often each (pattern, symbols) occurs: every stretch against every spelling of it."""
    counts, n = Counter(), len(sentence)
    for pattern in patterns:
        gap = re.search(r"\.\{(\d),(\d)\}", pattern)
        sizes = range(int(gap[1]), int(gap[2]) + 1) if gap else [0]
        for size in sizes:
            text = re.sub(r"\.\{.*\}", "." * size, pattern.strip("^$"))
            for start in range(n - len(text) + 1):
                if (pattern[0] != "^" or start == 0) and (
                    pattern[-1] != "$" or start + len(text) == n
                ):
                    seen = ((k, w) for k, w in zip(text, sentence[start:]) if k != ".")
                    counts[pattern, tuple(w if k == "w" else class_of[w] for k, w in seen)] += 1
    return counts


def names(features):
    pairs = zip(features.patterns, features.instances)
    return [(pattern, tuple(row)) for pattern, rows in pairs for row in rows.tolist()]


def count_matrix(features, sentences):
    column = {name: i for i, name in enumerate(names(features))}
    matrix = np.zeros((len(sentences), len(features)))
    for row, sentence in zip(matrix, sentences):
        for name, count in plain_counts(features.patterns, sentence, features.class_of).items():
            if name in column:
                row[column[name]] = count
    return matrix


def discrete_field(words, longest, seed=0, patterns=PATTERNS):
    """A potential with two classes, in which some instances have no feature; and each exact phi."""
    rng, sentences = np.random.default_rng(seed), every_sentence(words, longest)
    seen = [sentences[i] for i in rng.integers(len(sentences), size=25)]
    class_of = (np.arange(words) % 3 == 1).astype(np.int32)
    features = Features.extract(dict.fromkeys(patterns, 1), Ragged.of(seen), class_of)
    weights = rng.normal(0, 0.5 / longest**0.5, len(features)).astype(np.float32)
    potential = LinearPotential(features, weights, np.log(rng.dirichlet([5] * words)))
    unigram = [potential.log_unigram[list(x)].sum() for x in sentences]
    return potential, sentences, count_matrix(features, sentences) @ weights + unigram


class Choices:
    """A source of random choices that goes through every possible run of a function."""

    def choose(self, probs):
        if self.depth == len(self.path):
            self.path.append(np.flatnonzero(probs).tolist())
        choice = self.path[self.depth][0]
        self.depth, self.prob = self.depth + 1, self.prob * probs[choice]
        return choice

    def outcomes(self, function):
        self.path, found = [], defaultdict(float)
        while True:
            self.depth, self.prob = 0, 1.0
            result = function()
            found[result] += self.prob
            while self.path and len(self.path[-1]) == 1:
                self.path.pop()
            if not self.path:
                return found
            self.path[-1].pop(0)


def flows(sentences, probs, move):
    """p(x) P(x, y) for a move from a sentence, which takes its choices from a `Choices`."""
    choices, found = Choices(), {}
    for x, p in zip(sentences, probs):
        outcomes = choices.outcomes(lambda x=x: move(x, choices))
        assert abs(sum(outcomes.values()) - 1) < 1e-12
        found |= {(x, y): p * q for y, q in outcomes.items()}
    assert sum(flow for (x, y), flow in found.items() if x != y) > 1e-4
    return found


def imbalance(flow):
    return max(abs(value - flow.get((y, x), 0)) for (x, y), value in flow.items())


def chi_square_z(samples, sentences, probs):
    """Pearson's statistic, in standard deviations above its mean."""
    counts, expected = Counter(samples), probs * len(samples)
    statistic = ((np.array([counts[x] for x in sentences]) - expected) ** 2 / expected).sum()
    return (statistic - len(probs) + 1) / np.sqrt(2 * len(probs) - 2)
