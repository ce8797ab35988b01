"""Drawing arcs out into chains, for formats whose arcs hold less than others' do."""

from dataclasses import replace

import numpy as np

from lmkit.arrays import Ints, Ragged, offsets_of, owners, ranges
from lmkit.compiled import kernel
from lmkit.hyps.features import WORDS, Scores
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import EPSILON
from lmkit.scorers import END


def with_words(lattices: Lattices, words: Ragged) -> Lattices:
    """Given any number of words for each arc."""
    return _chained(lattices, np.maximum(words.lengths + (lattices.word == END), 1), words)


def with_one_id_an_arc(lattices: Lattices) -> Lattices:
    """As in k2 and in a plain Kaldi lattice. The arcs that end a lattice get none."""
    ids = lattices.timing.alignments(lattices.origin)
    return _chained(lattices, np.maximum(ids.lengths + (lattices.word == END), 1), spread=ids)


def with_one_end_a_state(lattices: Lattices) -> Lattices:
    """Kaldi has one final weight for a state, where k2 may have several arcs to the final state."""
    ends = np.flatnonzero(lattices.word == END)
    links = np.ones(len(lattices), np.int64)
    links[ends[1:]] += np.diff(owners(lattices.arcs)[ends]) == 0
    return _chained(lattices, links) if links.max() > 1 else lattices


def _chained(
    lattices: Lattices, links: Ints, words: Ragged | None = None, spread: Ragged | None = None
) -> Lattices:
    """Each arc as so many links. What it holds is on the first, but `words` and `spread`, its ids,
    go one to a link.
    """
    chains = offsets_of(links)
    firsts, size = chains[:-1], chains[-1]
    word, frames = np.zeros((2, size), np.int32)
    if words is None:
        word[firsts] = lattices.word.clip(EPSILON)
    else:
        word[ranges(firsts, words.lengths)] = words.values
    word[chains[1:][lattices.word == END] - 1] = END
    if (ids := spread) is None:
        ids = lattices.timing.alignments(lattices.origin)
        frames[firsts] = ids.lengths
    else:
        frames[ranges(firsts, ids.lengths)] = 1
    scores: Scores = {name: np.zeros(size, own.dtype) for name, own in lattices.scores.items()}
    for name, values in scores.items():
        values[firsts] = lattices.scores[name]
    scores[WORDS] = (word > EPSILON).astype(np.float32)
    timing = Timing.of_transitions(Ragged(ids.values, offsets_of(frames)))
    origin = np.arange(size, dtype=np.int32)
    number = np.arange(len(lattices.arcs)) + chains[lattices.arcs] - lattices.arcs
    shape = _link(lattices.arcs, number[lattices.dst], chains, number)
    linked = replace(lattices, word=word, scores=scores, origin=origin, timing=timing)
    return linked.rewired(number[lattices.starts], *shape)


@kernel
def _link(arcs: Ints, dst: Ints, chains: Ints, number: Ints) -> tuple[Ints, Ints, Ints]:
    """The new `arcs` and `dst`, and which link each arc is.

    The states inside chains come just after the one that the chains leave, which has that `number`.
    """
    firsts = np.full(number[-1] + 1, chains[-1], np.int64)
    targets, links = np.empty(chains[-1], np.int32), np.empty(chains[-1], np.int64)
    for state in range(len(arcs) - 1):
        lo, hi, inner = arcs[state], arcs[state + 1], number[state]
        firsts[inner], spare = chains[lo], chains[lo] + hi - lo
        for arc in range(lo, hi):
            at = chains[lo] + arc - lo
            for link in range(chains[arc], chains[arc + 1] - 1):
                inner += 1
                targets[at], links[at], firsts[inner] = inner, link, spare
                at, spare = spare, spare + 1
            targets[at], links[at] = dst[arc], chains[arc + 1] - 1
    return firsts, targets, links
