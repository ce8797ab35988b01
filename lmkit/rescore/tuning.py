"""Tuning all feature weights together, by minimum expected error.

The weights define a posterior over each utterance's hypotheses, and the objective is the number of
word errors expected under it. That is smooth where the 1-best error count is jagged, and a Gaussian
prior around the untuned weights keeps a few hundred utterances from being overfitted.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from lmkit.arrays import Floats, Ints, Ragged, offsets_of, owners
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch
from lmkit.hyps.features import ACOUSTIC, UNKS, WORDS, Weights
from lmkit.hyps.nbest import NBest
from lmkit.metrics.references import Comparable
from lmkit.threads import imap

LIST_SIZE = 50  # hypotheses drawn from each lattice in each round
ROUNDS = 6
_PRIOR_WIDTH = {WORDS: 2.0, UNKS: 2.0}  # in nats; 0.5 for any other score
_ACOUSTIC_SCALES = 2.0 ** np.arange(-5, 6)
_LM_SCALES = 2.0 ** np.linspace(-1, 1, 9)
_HOPELESS = 0.9  # errors a word, in the best of the lists


@dataclass(frozen=True)
class Pool:
    """Distinct hypotheses, sorted by utterance."""

    utt: Ints
    features: Floats  # [features, hypotheses]
    errors: Floats

    @classmethod
    def join(cls, pools: Sequence["Pool"]) -> "Pool":
        utt, errors = (np.concatenate(x) for x in zip(*((p.utt, p.errors) for p in pools)))
        features = np.concatenate([pool.features for pool in pools], axis=1)
        signature = np.sqrt(np.arange(2.0, len(features) + 2)) @ features + np.pi * errors
        order = np.lexsort((signature, utt))
        new = (np.diff(utt[order], prepend=-1) != 0) | (np.diff(signature[order], prepend=0) > 1e-7)
        return cls(utt[order[new]], features[:, order[new]], errors[order[new]])


class Tuner:
    """Draws hypotheses from scored batches, and fits weights on any subset of their utterances."""

    def __init__(self, batches: Sequence[Batch], references: Mapping[str, Sequence[str]]) -> None:
        self.batches = batches
        self.utts = [utt for batch in batches for utt in batch.utts]
        comparable = Comparable([references[utt] for utt in self.utts])
        self._references = np.array(_strings(Ragged.of(comparable.references)), object)
        first = batches[0]
        self._ids = comparable.ids(
            first.sentences.words if isinstance(first, NBest) else first.words
        )
        self._first_utts = offsets_of([len(batch.utts) for batch in batches])

    def tune(self, start: Weights, without: Collection[str] = ()) -> Weights:
        """Lattices give their best hypotheses under the current weights, until no better appear."""
        names, prior = list(start), np.array(list(start.values()))
        used = np.array([utt not in without for utt in self.utts])
        pool = self._draw(start, LIST_SIZE, used)
        self._check(pool, used)
        weights = fit(pool, names, prior)
        tried = [start, dict(zip(names, weights.tolist()))]
        if isinstance(self.batches[0], NBest):
            return tried[-1]
        for _ in range(ROUNDS):
            drawn = self._draw(tried[-1], LIST_SIZE, used)
            pool, known = Pool.join([pool, drawn]), len(pool.utt)
            weights = fit(pool, names, prior, weights)
            tried.append(dict(zip(names, weights.tolist())))
            if len(pool.utt) - known < 0.25 * len(drawn.utt):
                return tried[-1]
        return self.choose(tried, [without])[0]  # the lists of very long lattices never settle

    def by_lm_scale(self, weights: Weights) -> list[tuple[float, float]]:
        """The WER at LM scales around that of `weights`, among its best hypotheses."""
        if weights[ACOUSTIC] <= 0:
            return []
        pool = self._draw(weights, LIST_SIZE, np.ones(len(self.utts), bool))
        starts, words = (
            np.flatnonzero(np.diff(pool.utt, prepend=-1)),
            sum(map(len, self._references)),
        )
        curve = []
        for scale in (_LM_SCALES / weights[ACOUSTIC]).tolist():
            totals = np.array(list((weights | {ACOUSTIC: 1 / scale}).values())) @ pool.features
            errors = pool.errors[np.lexsort((-totals, pool.utt))[starts]].sum()
            curve.append((round(scale, 4), round(float(100 * errors / max(words, 1)), 3)))
        return curve

    def choose(
        self, candidates: Sequence[Weights], held_out: Sequence[Collection[str]]
    ) -> list[Weights]:
        """Without each set of utterances: the first candidate whose best paths err least."""
        everything = np.ones(len(self.utts), bool)
        pools = [self._draw(weights, 1, everything) for weights in candidates]
        self._check(Pool.join(pools), everything)
        errors = np.array([pool.errors for pool in pools])
        used = ([utt not in without for utt in self.utts] for without in held_out)
        return [candidates[errors[:, mask].sum(axis=1).argmin()] for mask in used]

    def _draw(self, weights: Weights, n: int, used: np.ndarray) -> Pool:
        def draw(job: tuple[Batch, int]) -> Pool:
            batch, first = job
            lists = batch if isinstance(batch, NBest) and n > 1 else batch.nbest(weights, n)
            utt, rows = first + owners(lists.offsets), lists.sentences.rows
            hypotheses = _strings(rows.mapped(self._ids))
            errors = cpdist(hypotheses, self._references[utt], scorer=Levenshtein.distance)
            features, keep = np.array([lists.scores[name] for name in weights]), used[utt]
            return Pool(utt[keep], features[:, keep], errors[keep].astype(np.float64))

        return Pool.join(list(imap(draw, zip(self.batches, self._first_utts))))

    def _check(self, pool: Pool, used: np.ndarray) -> None:
        words = sum(map(len, self._references[used]))
        least = np.minimum.reduceat(
            pool.errors, np.flatnonzero(np.diff(pool.utt, prepend=-1))
        ).sum()
        if least > _HOPELESS * words:
            raise InputError(
                f"Even the best hypotheses make {least:.0f} errors in {words} reference words. "
                "Check that the references, and any words.txt, belong to them."
            )


def fit(pool: Pool, names: list[str], prior: Floats, weights: Floats | None = None) -> Floats:
    """Minimise expected errors plus the prior's penalty, by Newton's method."""
    starts = np.flatnonzero(np.diff(pool.utt, prepend=-1))
    sizes = np.diff(starts, append=len(pool.utt))
    acoustic = np.array(names) == ACOUSTIC
    # The acoustic score has no natural unit, so it is all but free.
    width = np.where(acoustic, 30 * prior, [_PRIOR_WIDTH.get(name, 0.5) for name in names])
    width[width == 0] = 1.0

    def centred(values: Floats, posterior: Floats) -> Floats:
        means = np.add.reduceat(values * posterior, starts, axis=-1)
        return values - np.repeat(means, sizes, axis=-1)

    def risk(weights: Floats) -> tuple[float, Floats]:
        logits = weights @ pool.features
        posterior = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), sizes))
        posterior /= np.repeat(np.add.reduceat(posterior, starts), sizes)
        penalty = (((weights - prior) / width) ** 2).sum() / 2
        return (posterior * pool.errors).sum() + penalty, posterior

    if weights is None:
        grid = [np.where(acoustic, scale * prior, prior) for scale in _ACOUSTIC_SCALES]
        weights = min(grid, key=lambda candidate: risk(candidate)[0])
    unit = np.where(acoustic, np.abs(weights) + 1e-6, 1.0)  # makes the axes comparable
    loss, posterior = risk(weights)
    for _ in range(100):
        features = centred(pool.features, posterior)
        pull = features * (posterior * centred(pool.errors, posterior))
        gradient = unit * (pull.sum(axis=1) + (weights - prior) / width**2)
        hessian = np.outer(unit, unit) * (pull @ features.T + np.diag(width**-2))
        curvature, axes = np.linalg.eigh(hessian)  # not convex: go downhill along every axis
        step = -unit * (axes @ (axes.T @ gradient / np.abs(curvature).clip(1e-3)))
        for _ in range(20):
            trial = risk(weights + step)
            if trial[0] < loss:
                break
            step /= 2
        if loss - trial[0] < 1e-3:
            break
        weights, (loss, posterior) = weights + step, trial
    return weights


def folds(utts: Sequence[str], count: int) -> list[set[str]]:
    """Runs of the sorted ids, which keeps a speaker's utterances together where ids start so."""
    if len(utts) < 2:
        raise InputError("Cross-validation needs at least two utterances.")
    parts = np.array_split(np.array(sorted(utts), object), min(count, len(utts)))
    return [set(part) for part in parts]


def _strings(rows: Ragged) -> list[str]:
    """A character for each word, which is what fast edit distance wants."""
    text = rows.values.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [text[start:end] for start, end in pairwise(rows.offsets.tolist())]
