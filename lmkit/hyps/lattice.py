"""Word lattices, several to an object, in flat arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lmkit.arrays import Bools, Floats, Ints, Ragged, offsets_of, owners, row_sums
from lmkit.errors import InputError
from lmkit.hyps import search
from lmkit.hyps.features import MAX_SCORE, WORDS, Scores, Weights, weighted
from lmkit.hyps.nbest import NBest
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import EPSILON
from lmkit.scorers import END
from lmkit.text.sentences import Sentences

BATCH_ARCS = 50_000


@dataclass(frozen=True)
class Graph:
    """One lattice as a file lists it. A final weight is an arc to `FINAL`."""

    start: int  # -1 if there are no states
    src: Ints
    dst: Ints
    word: Ints
    scores: Scores
    timing: Timing

    def with_one_id_an_arc(self) -> "Graph":
        """As a plain Kaldi lattice has it: an arc's word and scores are on its first link."""
        return self._chained(Ragged(self.word, np.arange(len(self.word) + 1)), by_id=True)

    def with_words(self, words: Ragged) -> "Graph":
        """Given any number of words for each arc, and one id at most."""
        return self._chained(words, by_id=False)

    def _chained(self, words: Ragged, by_id: bool) -> "Graph":
        """Each arc as a chain, with a link for each of its ids, or else for each of its words."""
        ids = self.timing.transitions
        assert ids is not None
        chains = offsets_of(np.maximum((ids if by_id else words).lengths + (self.dst == FINAL), 1))
        arc = owners(chains)
        step = np.arange(len(arc)) - chains[arc]
        last = max(self.src.max(initial=0), self.dst.max(initial=0))
        inner = last + np.cumsum(step > 0)  # the new state that a link leaves
        src, dst = np.where(step > 0, inner, self.src[arc]), inner + 1
        dst[chains[1:] - 1] = self.dst
        word = np.zeros(len(arc), np.int32)
        word[step < words.lengths[arc]] = words.values
        order = np.argsort(src, kind="stable")
        linked = Ragged(ids.values, offsets_of((step < ids.lengths[arc]).view(np.int8))).take(order)
        scores = {name: (values[arc] * (step == 0))[order] for name, values in self.scores.items()}
        timing = Timing.of_transitions(linked)
        return Graph(self.start, src[order], dst[order], word[order], scores, timing)


@dataclass(frozen=True)
class Lattices:
    """Acyclic, topologically sorted, with every arc on a complete path; see `search`.

    The arcs into a lattice's final state, and no others, have the word `END`.
    """

    utts: list[str]
    words: Sequence[str]
    starts: Ints  # by lattice, and one more: its first state
    arcs: Ints  # by state, and one more: its first arc
    dst: Ints
    word: Ints
    scores: Scores  # by arc
    weights: Weights  # under which the first pass ranks paths
    origin: Ints  # by arc: its row in `timing`
    timing: Timing
    empty: frozenset[str] = frozenset()  # had no complete path, and hold one without words
    job: int = 1  # the archive of a Kaldi directory that they belong to

    @classmethod
    def of(
        cls, utt: str, graph: Graph, words: Sequence[str], weights: Weights, where: str
    ) -> "Lattices":
        src, dst = graph.src.astype(np.int64), graph.dst.astype(np.int64)
        size = max(graph.start, src.max(initial=0), dst.max(initial=0)) + 1
        kept, arcs, targets, acyclic = search.sort_graph(size, max(graph.start, 0), src, dst)
        if not acyclic:
            raise InputError(f"{where} has a cycle. Give lattices, not a decoding graph.")
        if graph.start < 0 or not len(kept):
            return replace(
                cls.of(utt, _no_words(graph), words, weights, where), empty=frozenset([utt])
            )
        word = np.where(graph.dst == FINAL, END, graph.word).astype(np.int32)[kept]
        scores = {name: values[kept] for name, values in graph.scores.items()}
        if not all(abs(values).max() <= MAX_SCORE for values in scores.values()):
            raise InputError(
                f"{where} has a score that is not a finite number within {MAX_SCORE:g} of 0. "
                "Make it again."
            )
        scores[WORDS] = (word > EPSILON).astype(np.float32)
        starts = np.array([0, len(arcs) - 1])
        return cls([utt], words, starts, arcs, targets, word, scores, weights, kept, graph.timing)

    @classmethod
    def of_lists(cls, lists: NBest) -> "Lattices":
        """A separate path for each hypothesis, with its scores and alignment on the last arc."""
        rows, parts = lists.sentences.rows, []
        for utt, (lo, hi) in zip(lists.utts, pairwise(lists.offsets)):
            own = rows.take(np.arange(lo, hi))
            ends = own.offsets[1:]
            word = np.insert(own.values, np.repeat(ends, 2), EPSILON)
            last = ends + 2 * np.arange(1, len(ends) + 1) - 1  # no word, then the final weight
            src = np.arange(len(word))
            dst = src + 1
            src[last[:-1] + 1], dst[last] = 0, FINAL
            scores: Scores = {name: np.zeros(len(word)) for name in lists.scores}
            for name, values in scores.items():
                values[last] = lists.scores[name][lo:hi]
            ids = lists.alignments.take(np.arange(lo, hi)) if lists.alignments else None
            lengths = np.zeros(len(word), np.int64)
            lengths[last] = ids.lengths if ids else 0
            ids = Ragged(ids.values if ids else word[:0], offsets_of(lengths))
            graph = Graph(0, src, dst, word, scores, Timing.of_transitions(ids))
            parts.append(cls.of(utt, graph, lists.sentences.words, lists.weights, utt))
        return replace(cls.join(parts), job=lists.job)

    @classmethod
    def join(cls, parts: Sequence["Lattices"]) -> "Lattices":
        def shifted(arrays: Iterable[Ints], sizes: list[int]) -> Ints:
            return np.concatenate([a + by for a, by in zip(arrays, offsets_of(sizes).tolist())])

        states = [len(part.arcs) - 1 for part in parts]
        return replace(
            parts[0],
            utts=[utt for part in parts for utt in part.utts],
            starts=offsets_of(np.concatenate([np.diff(part.starts) for part in parts])),
            arcs=offsets_of(np.concatenate([np.diff(part.arcs) for part in parts])),
            dst=shifted((part.dst for part in parts), states),
            word=np.concatenate([part.word for part in parts]),
            scores={key: np.concatenate([p.scores[key] for p in parts]) for key in parts[0].scores},
            origin=shifted((p.origin for p in parts), [len(p.timing.seconds) for p in parts]),
            timing=Timing.join([part.timing for part in parts]),
            empty=frozenset().union(*(part.empty for part in parts)),
        )

    def __len__(self) -> int:
        """The number of arcs."""
        return len(self.dst)

    def each(self) -> Iterator["Lattices"]:
        """The lattices one at a time."""
        for utt, (first, last) in zip(self.utts, pairwise(self.starts.tolist())):
            own = slice(self.arcs[first], self.arcs[last])
            arcs = self.arcs[first : last + 1] - own.start
            one = self.rewired(np.array([0, last - first]), arcs, self.dst[own] - first, own)
            yield replace(one, utts=[utt], empty=self.empty & {utt})

    def rewired(self, starts: Ints, arcs: Ints, dst: Ints, copied: Ints | slice) -> "Lattices":
        """Lattices of a new shape, whose arcs are copies of these."""
        return replace(
            self,
            starts=starts,
            arcs=arcs,
            dst=dst.astype(np.int32, copy=False),
            word=self.word[copied],
            scores={name: values[copied] for name, values in self.scores.items()},
            origin=self.origin[copied],
        )

    def forward(self, score: Floats) -> Floats:
        """The highest sum of arc scores on a path to each state."""
        return search.longest_from_start(self.arcs, self.dst, score.astype(np.float64), self.starts)

    def losses(self, score: Floats) -> Floats:
        """How far the best path through each arc falls short of its lattice's best."""
        regret = search.regrets(self.arcs, self.dst, score)
        return regret - self.forward(-regret)[owners(self.arcs)]

    def pruned(self, weights: Mapping[str, float], beam: float) -> "Lattices":
        """Only the arcs that are on a path within `beam` of the best."""
        return self.keeping(self.losses(weighted(self.scores, weights)) <= beam)

    def keeping(self, keep: Bools) -> "Lattices":
        """Only some arcs, which must make up complete paths."""
        kept = np.flatnonzero(keep)
        used = np.zeros(len(self.arcs), bool)
        used[self.starts] = used[self.dst[kept]] = True
        number = np.cumsum(used) - 1
        arcs = np.searchsorted(kept, self.arcs[used])
        return self.rewired(number[self.starts], arcs, number[self.dst[kept]], kept)

    def nbest(self, weights: Mapping[str, float], n: int, aligned: bool = False) -> NBest:
        """The `n` best distinct word sequences of each lattice, best first."""
        regret = search.regrets(self.arcs, self.dst, weighted(self.scores, weights))
        path, paths, lists = search.best_paths(
            self.starts, self.arcs, self.dst, self.word, regret, n
        )
        labels = Ragged(self.word[path], paths)
        sentences = Sentences(self.words, labels.without(np.flatnonzero(labels.values <= EPSILON)))
        scores = {name: row_sums(values[path], paths) for name, values in self.scores.items()}
        alignments = None
        if aligned:
            by_arc = self.timing.alignments(self.origin[path])
            alignments = Ragged(by_arc.values, by_arc.offsets[paths])
        return NBest(self.utts, lists, sentences, scores, self.weights, alignments, self.job)


def batched(lattices: Iterable[Lattices]) -> Iterator[Lattices]:
    """Join neighbours that share a job and weights into batches of about `BATCH_ARCS` arcs."""
    run: list[Lattices] = []
    size = 0
    for part in lattices:
        if run and (size > BATCH_ARCS or (part.job, part.weights) != (run[0].job, run[0].weights)):
            yield Lattices.join(run)
            run, size = [], 0
        run.append(part)
        size += len(part)
    if run:
        yield Lattices.join(run)


def _no_words(like: Graph) -> Graph:
    zero = np.zeros(1, np.int32)
    labels = {name: np.array([""], object) for name in like.timing.labels}
    transitions = None if like.timing.transitions is None else Ragged.of([[]])
    scores: Scores = {name: np.zeros(1, np.float32) for name in like.scores}
    return Graph(0, zero, zero + FINAL, zero, scores, Timing(np.zeros(1), transitions, labels))
