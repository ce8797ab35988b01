"""A network as a `Stepper`."""

import numpy as np
import torch

from lmkit.arrays import Floats, Ints
from lmkit.neural.cache import Cache, TreeCaches
from lmkit.neural.inference import Engine, Histories
from lmkit.scorers import StateTable
from lmkit.text.vocabulary import BOS, EOS


class NeuralStepper:
    """A state is a whole history. The network runs for one only when it is first extended."""

    start = 0

    def __init__(
        self, engine: Engine, ids: Ints, exact: bool, carries: bool, cache: Cache | None
    ) -> None:
        self.engine, self.ids, self.exact, self.carries = engine, ids, exact, carries
        self.table = StateTable([0, BOS])  # the row of the history before, and a word
        self.histories = Histories(engine)
        self.caches = cache and TreeCaches(cache, self.histories)
        self.log_norms = torch.zeros(1, device=engine.device)  # by row
        self.rows = np.zeros(1, np.int64)  # by state: its row, or 0 for none yet

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        rows, ids, engine = self._evaluate(states), self.ids[words], self.engine
        edges = map(engine.tensor, (rows, ids))
        scores = engine.log_probs(self.histories.outputs, self.log_norms, *edges)
        if self.caches:
            scores = self.caches.scores(scores, rows, ids)
        after = np.column_stack([rows, ids])
        after[ids == EOS, 0] *= self.carries
        after[ids == EOS, 1] = BOS
        return scores, self.table.states(after)

    def vectors(self, states: Ints) -> Floats:
        rows = self.engine.tensor(self._evaluate(states))
        return self.histories.outputs[rows].float().cpu().numpy()

    def _evaluate(self, states: Ints) -> Ints:
        if len(self.rows) < len(self.table.rows):
            self.rows = np.pad(self.rows, (0, len(self.table.rows) - len(self.rows)))
        if len(new := np.unique(states[self.rows[states] == 0])):
            parents, words = self.table.rows[new].T
            own, outputs = self.histories.extend(parents, words), self.histories.outputs
            self.log_norms.resize_(len(outputs))
            self.log_norms[own] = self.engine.log_norms(outputs[own], self.exact)
            self.rows[new] = np.arange(own.start, own.stop)
            if self.caches:
                self.caches.note(parents, words)
        return self.rows[states]
