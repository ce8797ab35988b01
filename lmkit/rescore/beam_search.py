"""Composing lattices with a model whose histories never coincide, such as an RNN.

Of the histories that reach a lattice state, similar ones are merged into the best of them (Liu et
al., 2016), and those outside a beam or past a count are dropped. So a lattice grows by a bounded
factor however dense it is. Every path that is left has a score; unless it was merged, an exact one.
"""

from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Bools, Floats, Ints, grown
from lmkit.compiled import kernel
from lmkit.hyps.features import WORDS, Weights, weighted
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.search import regrets
from lmkit.rescore.expansion import Arrivals, Copies, expand
from lmkit.scorers import Stepper

# Unmerged, the rivals of long ago would crowd out those of the moment. So once a path may have more
# words than any sentence, as in the lattice of a whole recording, `ngram` is this by default.
LONG_WORDS, LONG_NGRAM = 200, 8


@dataclass(frozen=True)
class Search:
    beam: float = 6.0  # in graph cost
    max_histories: int = 100  # at one lattice state
    ngram: int = 0  # merge histories whose last ngram - 1 words agree; 0 for none
    distance: float = 0.0  # merge those with one last word and a lower mean squared difference


def search(
    lattices: Lattices,
    stepper: Stepper,
    settings: Search,
    ahead: Weights,
    behind: Weights,
    own: float,
) -> tuple[Lattices, Floats]:
    """As `expand`. A history is judged by its score so far, which is the features under `behind`
    plus `own` times the model's, and by how far its state is from the best path under `ahead`.
    """
    lattices = lattices.pruned(ahead, settings.beam)
    merge = _Merger(lattices, stepper, settings, ahead, weighted(lattices.scores, behind), own)
    lattices, scores = expand(lattices, stepper, merge)
    dropped = np.isnan(scores).astype(np.float64)
    keep = lattices.losses(-dropped) == 0
    return lattices.keeping(keep), scores[keep]


class _Merger:
    def __init__(
        self,
        lattices: Lattices,
        stepper: Stepper,
        settings: Search,
        ahead: Weights,
        known: Floats,
        own: float,
    ) -> None:
        self.lattices, self.stepper, self.settings = lattices, stepper, settings
        self.known, self.own = known, own
        regret = regrets(lattices.arcs, lattices.dst, weighted(lattices.scores, ahead))
        self.slack = settings.beam + lattices.forward(-regret)  # by state: the beam that is left
        long = lattices.forward(lattices.scores[WORDS]) > LONG_WORDS
        self.ngram = np.where(long, settings.ngram or LONG_NGRAM, settings.ngram)  # by state
        self.total: Floats = np.zeros(len(lattices.utts))  # by copy, as are the last words
        self.recent: Ints = np.zeros((len(lattices.utts), max(self.ngram.max() - 1, 1)), np.int32)

    def __call__(self, arrivals: Arrivals) -> Copies:
        settings, arc = self.settings, arrivals.arc
        state, word = arrivals.state, self.lattices.word[arc]
        total = self.total[arrivals.origin] + self.known[arc] + self.own * arrivals.score
        recent = self.recent[arrivals.origin]
        recent[word != 0] = np.column_stack([word, recent[:, :-1]])[word != 0]
        vectors = np.zeros((len(arc), 0), np.float32)
        if settings.distance:
            vectors = self.stepper.vectors(arrivals.history).astype(np.float32)
        order = np.lexsort((-total, state))
        bounds = np.flatnonzero(np.diff(state[order], prepend=-1, append=-1))
        leaders, target, dropped = _cluster(
            order, bounds, total, self.slack[state], arrivals.history, recent, vectors,
            self.ngram[state], settings.distance * vectors.shape[1], settings.max_histories,
        )  # fmt: skip
        arrivals.score[dropped] = np.nan
        self.total = grown(self.total, arrivals.first_copy, total[leaders])
        self.recent = grown(self.recent, arrivals.first_copy, recent[leaders])
        return Copies(state[leaders], arrivals.history[leaders], target)


@kernel
def _cluster(
    order: Ints,
    bounds: Ints,
    total: Floats,
    slack: Floats,
    history: Ints,
    recent: Ints,
    vectors: Floats,
    ngram: Ints,
    squared: float,
    most: int,
) -> tuple[Ints, Ints, Bools]:
    """Go through each state's arrivals, best first. Returns those that start a copy of the state,
    the copy that each joins, and which are dropped.
    """
    leaders, target = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    dropped, count = np.zeros(len(order), np.bool_), 0
    for group in range(len(bounds) - 1):
        first, best = count, total[order[bounds[group]]]
        for i in order[bounds[group] : bounds[group + 1]]:
            found = -1
            for copy in range(first, count):
                leader, same, gap = leaders[copy], ngram[i] > 0, 0.0
                for k in range(ngram[i] - 1):
                    same &= recent[i, k] == recent[leader, k]
                if squared > 0 and recent[i, 0] == recent[leader, 0]:
                    for k in range(vectors.shape[1]):
                        gap += (vectors[i, k] - vectors[leader, k]) ** 2
                    same |= gap < squared
                if history[i] == history[leader] or (same and found < 0):
                    found = copy
            if (
                found < 0
                and count > first
                and (count - first >= most or best - total[i] > slack[i])
            ):
                found, dropped[i] = first, True
            elif found < 0:
                found, leaders[count], count = count, i, count + 1
            target[i] = found
    return leaders[:count], target, dropped
