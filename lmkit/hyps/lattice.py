"""Word lattices, several to an object, in flat arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any, TypeVar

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

T = TypeVar("T")

BATCH_ARCS = 50_000


@dataclass(frozen=True)
class Graphs:
    """Lattices as a file lists them, each with its own numbers for states.

    A final weight is an arc to `FINAL`, and an impossible arc comes from `NOWHERE`.
    """

    start: Ints  # by lattice; -1 if it has no states
    offsets: Ints  # by lattice, and one more: its first arc
    src: Ints
    dst: Ints
    word: Ints
    scores: Scores
    timing: Timing

    @classmethod
    def one(cls, start: int, src: Ints, *rest: Any) -> "Graphs":
        return cls(np.array([start]), np.array([0, len(src)]), src, *rest)

    def states(self) -> tuple[int, Ints, Ints, Ints]:
        """A bound on their numbers, then `start`, `src` and `dst`, without any wide gaps."""
        states = np.concatenate([[FINAL], self.start, self.src, self.dst], dtype=np.int32)
        if states.max() > len(states):
            states = np.unique(states, return_inverse=True)[1].astype(np.int32) - 1
        start, src, dst = np.split(states[1:], np.cumsum([len(self.start), len(self.src)]))
        return int(states.max()) + 1, start, src, dst

    def with_blank_end(self) -> "Graphs":
        """With one more arc, of no lattice: a final weight of nothing."""
        return replace(
            self,
            dst=np.append(self.dst, FINAL),
            word=np.pad(self.word, (0, 1)),
            scores={name: np.pad(values, (0, 1)) for name, values in self.scores.items()},
            timing=Timing.join([self.timing, self.timing.blank()]),
        )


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
        cls, utts: list[str], graphs: Graphs, words: Sequence[str], weights: Weights, where: str
    ) -> "Lattices":
        """`where` is their file, for messages."""
        size, start, src, dst = graphs.states()
        kept, starts, arcs, dst, cyclic = search.sort_graphs(size, start, graphs.offsets, src, dst)
        if cyclic >= 0:
            raise InputError(
                f"{named(where, utts[cyclic])} has a cycle. Give lattices, not a decoding graph."
            )
        firsts = arcs[starts[:-1]]
        if empty := frozenset(compress(utts, kept[firsts] == len(src))):
            graphs = graphs.with_blank_end()
        word = np.where(graphs.dst == FINAL, END, graphs.word).astype(np.int32).take(kept)
        scores = {name: values.take(kept) for name, values in graphs.scores.items()}
        for values in scores.values():
            if not (good := abs(values) <= MAX_SCORE).all():
                utt = utts[np.searchsorted(firsts, good.argmin(), "right") - 1]
                raise InputError(
                    f"{named(where, utt)} has a score that is not a finite number within "
                    f"{MAX_SCORE:g} of 0. Make it again."
                )
        scores[WORDS] = (word > EPSILON).astype(np.float32)
        return cls(
            utts, words, starts, arcs, dst, word, scores, weights, kept, graphs.timing, empty
        )

    @classmethod
    def of_lists(cls, lists: NBest) -> "Lattices":
        """A separate path for each hypothesis, with its scores and alignment on the last arc."""
        rows = lists.sentences.rows
        word = np.insert(rows.values, np.repeat(rows.offsets[1:], 2), EPSILON)
        paths = rows.offsets + 2 * np.arange(len(rows) + 1)  # no word, then the final weight
        src, last = np.arange(1, len(word) + 1), paths[1:] - 1
        dst = src + 1
        src[paths[:-1]], dst[last] = 0, FINAL
        scores: Scores = {name: np.zeros(len(word)) for name in lists.scores}
        for name, values in scores.items():
            values[last] = lists.scores[name]
        ids, lengths = lists.alignments, np.zeros(len(word), np.int64)
        lengths[last] = ids.lengths if ids else 0
        timing = Timing.of_transitions(Ragged(ids.values if ids else word[:0], offsets_of(lengths)))
        start = np.zeros(len(lists.utts), np.int32)
        graphs = Graphs(start, paths[lists.offsets], src, dst, word, scores, timing)
        lattices = cls.of(lists.utts, graphs, lists.sentences.words, lists.weights, "The lists")
        return replace(lattices, job=lists.job)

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

    def between(self, lo: int, hi: int) -> "Lattices":
        """Those of the utterances `lo .. hi`."""
        first, end = self.starts[[lo, hi]].tolist()
        own, utts = slice(self.arcs[first], self.arcs[end]), self.utts[lo:hi]
        starts, arcs = self.starts[lo : hi + 1] - first, self.arcs[first : end + 1] - own.start
        some = self.rewired(starts, arcs, self.dst[own] - first, own)
        return replace(some, utts=utts, empty=self.empty.intersection(utts))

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
        sentences = Sentences(self.words, labels.keeping(labels.values > EPSILON))
        scores = {name: row_sums(values[path], paths) for name, values in self.scores.items()}
        alignments = None
        if aligned:
            by_arc = self.timing.alignments(self.origin[path])
            alignments = Ragged(by_arc.values, by_arc.offsets[paths])
        return NBest(self.utts, lists, sentences, scores, self.weights, alignments, self.job)


def named(where: object, utt: str) -> str:
    return f"{where}: lattice '{utt[:80]}'"


def runs(
    items: Iterable[T], arcs: Callable[[T], int], kind: Callable[[T], object] = lambda _: None
) -> Iterator[list[T]]:
    """Neighbours of one kind, as many as fit in `BATCH_ARCS` arcs."""
    for _, alike in groupby(items, kind):
        run, size = list[T](), 0
        for item in alike:
            if run and size + arcs(item) > BATCH_ARCS:
                yield run
                run, size = [], 0
            run.append(item)
            size += arcs(item)
        yield run


def batched(lattices: Iterable[Lattices]) -> Iterator[Lattices]:
    """Join neighbours that share a job and weights into batches."""
    for run in runs(lattices, len, lambda part: (part.job, part.weights)):
        yield Lattices.join(run) if run[1:] else run[0]
