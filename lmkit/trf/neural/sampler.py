"""Trans-dimensional mixture sampling: multiple-trial jumps and block moves, for all chains at once.

A trial's weight is its probability under the target over that under the proposal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Bools, Floats, Ints, Ragged
from lmkit.trf.model import log_sum
from lmkit.trf.neural.config import JsaConfig
from lmkit.trf.neural.proposal import Proposal


def pick(rng: np.random.Generator, log_weights: Floats) -> Ints:
    """A column of each row, in proportion to its weight. It makes every choice here."""
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)


@dataclass
class Chains:
    x: Ints  # padded to the longest length
    lengths: Ints
    proposal: Proposal
    config: JsaConfig
    rng: np.random.Generator

    @classmethod
    def start(
        cls, lengths: Ints, longest: int, proposal: Proposal, config: JsaConfig, seed: int
    ) -> "Chains":
        """As samples of the proposal."""
        x, rng = np.zeros((len(lengths), longest), np.int32), np.random.default_rng(seed)
        proposal.fill(x, lengths, 0 * lengths, lengths, lengths > 0, 0, rng)
        return cls(x, lengths.copy(), proposal, config, rng)

    @property
    def rows(self) -> Ragged:
        return Ragged.of_padded(self.x, self.lengths)

    def jump(self, phi: Callable[[Ragged], Floats], log_lengths: Floats) -> Bools:
        """Propose a new length for each chain, with a new ending if it grows. True if accepted."""
        every, trials = np.arange(len(self.x)), self.config.trials
        sizes = np.arange(len(log_lengths))
        distance = abs(sizes[:, None] - sizes)
        legal = (distance > 0) & (distance <= self.config.jump) & (sizes > 0)
        if not legal[1].any():
            return np.zeros(len(every), bool)
        old = self.lengths
        new = pick(self.rng, np.where(legal[old], 0.0, -np.inf))
        grow, short, long = new > old, np.minimum(old, new), np.maximum(old, new)

        # A chain that would shrink has its own ending as its first trial.
        drawn = grow[:, None] | (np.arange(trials) > 0)
        x, log_g = self._trials(every, long, short, long, drawn)
        both = Ragged.join([_rows(x, long), Ragged.of_padded(self.x, short)])
        longer, shorter = np.split(phi(both), [log_g.size])
        log_weights = longer.reshape(log_g.shape) - log_g
        log_ratio = log_sum(log_weights) - np.log(trials) - shorter  # of the longer to the shorter
        log_ratio += log_lengths[long] - log_lengths[short]
        log_ratio += np.log(legal[short].sum(1) / legal[long].sum(1))  # Gamma
        chosen = x[every, pick(self.rng, log_weights)]
        accepted = self._accept(np.where(grow, log_ratio, -log_ratio))
        self.x[accepted & grow] = chosen[accepted & grow]
        self.lengths = np.where(accepted, new, old)
        return accepted

    def redraw(self, phi: Callable[[Ragged], Floats], start: int) -> Bools:
        """Propose new words for one block of each chain that has it. True if accepted."""
        chains, trials = np.flatnonzero(self.lengths > start), self.config.trials
        lengths, every = self.lengths[chains], np.arange(len(chains))
        stops = np.minimum(lengths, start + self.config.block)
        drawn = np.tile(np.arange(trials + 1) < trials, (len(chains), 1))  # last: as it stands
        x, log_g = self._trials(chains, lengths, np.full_like(stops, start), stops, drawn)
        log_weights = phi(_rows(x, lengths)).reshape(log_g.shape) - log_g
        chosen, forth = pick(self.rng, log_weights[:, :-1]), log_sum(log_weights[:, :-1])
        log_weights[every, chosen] = -np.inf
        accepted = self._accept(forth - log_sum(log_weights))
        self.x[chains[accepted]] = x[every, chosen][accepted]
        return accepted

    def sweep(self, phi: Callable[[Ragged], Floats]) -> Bools:
        starts = range(0, self.lengths.max(), self.config.block)
        return np.concatenate([self.redraw(phi, start) for start in starts])

    def _trials(
        self, chains: Ints, lengths: Ints, starts: Ints, stops: Ints, drawn: Bools
    ) -> tuple[Ints, Floats]:
        """[chains, trials, words] and ln g of each trial's stretch."""
        each = (np.repeat(a, drawn.shape[1], 0) for a in (self.x[chains], lengths, starts, stops))
        x, lengths, starts, stops = each
        context = self.config.context
        log_g = self.proposal.fill(x, lengths, starts, stops, drawn.ravel(), context, self.rng)
        return x.reshape(*drawn.shape, -1), log_g.reshape(drawn.shape)

    def _accept(self, log_ratio: Floats) -> Bools:
        log_accept = np.minimum(0.0, log_ratio)
        with np.errstate(divide="ignore"):
            return pick(self.rng, np.column_stack([np.log(-np.expm1(log_accept)), log_accept])) == 1


def _rows(trials: Ints, lengths: Ints) -> Ragged:
    return Ragged.of_padded(
        trials.reshape(-1, trials.shape[2]), np.repeat(lengths, trials.shape[1])
    )
