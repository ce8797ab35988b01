"""What the rest of lmkit asks of a model. Scores are natural logs; higher is better."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, grown
from lmkit.errors import InputError
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import Vocabulary

END = -1  # in place of a word index: the sentence end

Context = tuple[tuple[str, ...], ...]  # the sentences before one


class SentenceScorer(Protocol):
    """Every model: enough for n-best lists."""

    vocab: Vocabulary

    def score(self, sentences: Sentences) -> Floats:
        """One score a sentence, its end included."""

    def save(self, directory: Path) -> dict[str, Any]:
        """Write the model's files. Returns what its family's `load` needs, with `family`."""


@runtime_checkable
class GlobalScorer(SentenceScorer, Protocol):
    """Models whose scores rest on estimated normalisers."""

    @property
    def estimator(self) -> str:
        """In words."""


@runtime_checkable
class ContextScorer(SentenceScorer, Protocol):
    """Models of whole sentences that can read what came before."""

    def score_after(self, sentences: Sentences, contexts: Sequence[Context]) -> Floats:
        """As `score`, with a context for each sentence."""


class Stepper(Protocol):
    """Scores many histories word by word. A state is an int64; equal ones have the same future."""

    @property
    def start(self) -> int | Ints:
        """The state at the beginning of a sentence, or that for each of those at hand."""

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        """The score of each word (or `END`) in its state, and the state after it.

        If the model `carries`, the next sentence can go on from the state after `END`.
        """

    def vectors(self, states: Ints) -> Floats:
        """[states, any size]: near for states that predict alike. Empty for a discrete model."""
        return np.zeros((len(states), 0))


@runtime_checkable
class StepScorer(SentenceScorer, Protocol):
    """Left-to-right models: enough for lattices, perplexity and interpolation."""

    @property
    def finite(self) -> bool:
        """Whether it looks back only a few words, so that lattices can be rescored exactly."""
        return True

    @property
    def carries(self) -> bool:
        """Whether it has learned to use the sentences before the one at hand."""
        return False

    def score_tokens(self, sentences: Sentences, carry: bool = False) -> Floats:
        """The score of each word and sentence end, in order.

        With `carry`, a model that has a memory keeps it from one sentence to the next.
        """

    def stepper(self, words: Sequence[str]) -> Stepper:
        """A stepper that takes indices into `words`. It is used by one thread."""

    def score(self, sentences: Sentences) -> Floats:
        return sentences.per_sentence(self.score_tokens(sentences))


def is_carried(context: str) -> bool:
    if context not in ("reset", "carry"):
        raise InputError(f"The context is 'reset' or 'carry', not '{context}'.")
    return context == "carry"


def walk(stepper: Stepper, rows: Ragged, starts: Ints | int) -> tuple[Floats, Ints]:
    """The total score of each row of words, and the state after it."""
    totals, states = np.zeros(len(rows)), np.full(len(rows), starts, np.int64)
    lengths = rows.lengths
    for position in range(lengths.max(initial=0)):
        going = np.flatnonzero(lengths > position)
        words = rows.values[rows.offsets[going] + position]
        scores, states[going] = stepper.advance(states[going], words)
        totals[going] += scores
    return totals, states


class StateTable:
    """Numbers the distinct rows of int64 that make up the states of a compound stepper."""

    def __init__(self, first: Sequence[int | Ints]) -> None:
        self.rows = np.array([first], np.int64)  # state 0
        self._states = {self.rows.tobytes(): 0}

    def states(self, rows: Ints) -> Ints:
        known = len(self._states)
        keys = np.ascontiguousarray(rows, np.int64).view(f"V{8 * rows.shape[1]}").ravel().tolist()
        add = self._states.setdefault
        states = np.array([add(key, len(self._states)) for key in keys], np.int64)
        distinct, firsts = np.unique(states, return_index=True)
        self.rows = grown(self.rows, known, rows[firsts[distinct >= known]])
        return states
