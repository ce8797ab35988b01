"""A back-off n-gram model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.ngram import trie as queries
from lmkit.ngram.text_scores import score_text
from lmkit.ngram.trie import ROOT, Trie
from lmkit.scorers import Stepper, StepScorer
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import BOS, EOS, Vocabulary
from lmkit.threads import over_range
from lmkit.workspace import Workspace


class NgramModel(StepScorer):
    def __init__(self, vocab: Vocabulary, trie: Trie, space: Workspace | None = None) -> None:
        """If the trie is in a `space`, saving it and scoring text keep to that one's cap."""
        self.vocab = vocab
        self.trie = trie
        self.space = space or Workspace()

    @property
    def order(self) -> int:
        return len(self.trie.levels) - 1

    @property
    def counts(self) -> list[int]:
        """The number of n-grams of each order."""
        counts = np.diff(self.trie.levels).tolist()
        counts[0] -= self.vocab.closed
        return counts

    @property
    def parameters(self) -> int:
        return sum(self.counts)

    def __repr__(self) -> str:
        return f"{self.order}-gram with {' + '.join(f'{n:,}' for n in self.counts)} n-grams"

    def score_tokens(self, sentences: Sentences, carry: bool = False) -> Floats:
        return score_text(self.trie, sentences.rows, self.vocab.encode(sentences.words), self.space)

    def stepper(self, words: Sequence[str]) -> "NgramStepper":
        return NgramStepper(self, np.append(self.vocab.encode(words), np.int32(EOS)))

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        """`Stepper.advance` in the model's own word ids."""
        scores, after = np.empty(len(words)), np.empty(len(words), np.int64)
        states, words = (
            np.ascontiguousarray(states, np.int64),
            np.ascontiguousarray(words, np.int32),
        )
        over_range(queries.advance, 0, len(words), self.trie, states, words, scores, after)
        return scores, after

    def save(self, directory: Path) -> dict[str, Any]:
        self.vocab.save(directory)
        arrays = self.trie._asdict()
        self.space.each(lambda n: self.space.save(directory / f"{n}.npy", arrays[n]), arrays)
        return {"family": "ngram", "counts": self.counts, "closed": self.vocab.closed}

    @classmethod
    def load(cls, directory: Path, facts: Mapping[str, Any]) -> "NgramModel":
        # Mapped copy-on-write, so that numba sees the array type that training gives it.
        arrays = [np.load(directory / f"{name}.npy", mmap_mode="c") for name in Trie._fields]
        trie = Trie(*map(np.asarray, arrays))
        vocab = Vocabulary.load(directory, facts["closed"])
        nodes, contexts = trie.levels[-1], trie.levels[-2]
        sizes = [len(vocab), *map(len, trie[1:])]
        if sizes != [trie.levels[1], nodes, nodes, nodes, contexts, contexts + 1]:
            raise ValueError("its files do not belong together")
        if not queries.is_sound(trie):
            raise ValueError("its arrays are not a trie")
        return cls(vocab, trie)


@dataclass(frozen=True)
class NgramStepper(Stepper):
    model: NgramModel
    ids: Ints  # the model's id for each of the caller's words, then for END

    @property
    def start(self) -> int:
        return BOS if self.model.order > 1 else ROOT

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        return self.model.advance(states, self.ids[words])
