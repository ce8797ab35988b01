"""N-best lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of, owners
from lmkit.hyps.features import ACOUSTIC, WORDS, Scores, Weights, weighted
from lmkit.hyps.words import EPSILON, WordTable
from lmkit.text.sentences import Sentences
from lmkit.text.transcripts import Transcripts
from lmkit.text.vocabulary import WordIndex


@dataclass(frozen=True)
class NBest:
    """The lists of several utterances, each with at least one hypothesis."""

    utts: list[str]
    offsets: Ints  # utterance i has hypotheses offsets[i] .. offsets[i + 1]
    sentences: Sentences
    scores: Scores  # by hypothesis
    weights: Weights  # under which the first pass ranks them
    alignments: Ragged | None = None
    job: int = 1  # the archive of a Kaldi or ESPnet directory that they belong to

    @classmethod
    def grouped(
        cls,
        utts: Sequence[str],
        sentences: Sentences,
        scores: Scores,
        weights: Weights,
        alignments: Ragged | None = None,
    ) -> "NBest":
        """From hypotheses in any order, given the utterance of each."""
        index = WordIndex()
        owner = index.ids(utts)
        scores = scores | {WORDS: sentences.rows.lengths.astype(np.float64)}
        offsets = offsets_of(np.bincount(owner))
        lists = cls(list(index), offsets, sentences, scores, weights, alignments)
        return lists.take(np.argsort(owner, kind="stable"), offsets)

    def __len__(self) -> int:
        return len(self.sentences)

    def take(self, rows: Ints, offsets: Ints) -> "NBest":
        return replace(
            self,
            offsets=offsets,
            sentences=Sentences(self.sentences.words, self.sentences.rows.take(rows)),
            scores={name: values[rows] for name, values in self.scores.items()},
            alignments=self.alignments and self.alignments.take(rows),
        )

    def between(self, lo: int, hi: int) -> "NBest":
        """The lists of the utterances `lo .. hi`."""
        offsets = self.offsets[lo : hi + 1]
        some = self.take(np.arange(offsets[0], offsets[-1]), offsets - offsets[0])
        return replace(some, utts=self.utts[lo:hi])

    def ranks(self) -> Ints:
        """The place of each hypothesis in its list, from 0."""
        return np.arange(len(self)) - self.offsets[owners(self.offsets)]

    def totals(self) -> Floats:
        """The weighted sums, on the acoustic score's scale: for formats that have one score."""
        return weighted(self.scores, self.weights) / (self.weights.get(ACOUSTIC) or 1.0)

    def nbest(self, weights: Mapping[str, float], n: int, aligned: bool = False) -> "NBest":
        """The best `n` distinct word sequences of each list, best first. Ties keep their order."""
        utt = owners(self.offsets)
        order = np.lexsort((-weighted(self.scores, weights), utt))
        if n > 1:
            keys = zip(utt.tolist(), map(tuple, self.sentences.rows.take(order).tolist()))
            firsts: dict[object, int] = {}
            order = order[[i for i, key in enumerate(keys) if firsts.setdefault(key, i) == i]]
        starts = np.searchsorted(utt[order], np.arange(len(self.offsets)))
        rank = np.arange(len(order)) - starts[utt[order]]
        return self.take(order[rank < n], offsets_of(np.diff(starts).clip(max=n)))

    def pruned(self, weights: Mapping[str, float], beam: float) -> "NBest":
        """The hypotheses within `beam` of their list's best."""
        total, starts = weighted(self.scores, weights), self.offsets[:-1]
        rows = np.flatnonzero(
            total >= np.maximum.reduceat(total, starts)[owners(self.offsets)] - beam
        )
        return self.take(rows, np.searchsorted(rows, self.offsets))

    def firsts(self) -> Transcripts:
        """The first hypothesis of each list."""
        rows = self.sentences.rows.take(self.offsets[:-1])
        return dict(zip(self.utts, Sentences(self.sentences.words, rows).tolist()))


def in_table(sentences: Sentences, table: WordTable) -> Sentences:
    """The sentences in the table's ids, without any sentence marks."""
    rows = sentences.rows.mapped(table.add(sentences.words))
    return Sentences(table.words, rows.keeping(rows.values != EPSILON))


def of_ids(rows: Ragged, table: WordTable, where: str) -> Sentences:
    """Sentences from a file of the table's ids."""
    rows = Ragged(table.checked(rows.values, where), rows.offsets)
    return Sentences(table.words, rows.keeping(rows.values != EPSILON))
