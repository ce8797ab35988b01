"""Estimating a random field's normalisers afresh, by annealed importance sampling (AIS)."""

import logging
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from lmkit import models
from lmkit.arrays import Floats, Ints
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.locks import locks_out
from lmkit.progress import progress
from lmkit.records import OutputDir
from lmkit.trf.model import Potential, RandomField, log_sum

log = logging.getLogger(__name__)


def log_weights(potential: Potential, lengths: Ints, steps: int, seed: int) -> Floats:
    """For a chain of each length given: ln of an unbiased estimate of its Z."""
    curve = 1 / (1 + np.exp(-4 * np.linspace(-1, 1, steps + 1)))
    betas = (curve - curve[0]) / (curve[-1] - curve[0])
    chains, total = potential.annealer(lengths, seed), np.zeros(len(lengths))
    with progress("Annealing", steps, "steps") as advance:
        for before, beta in pairwise(betas.tolist()):
            total += (beta - before) * chains.gaps()
            chains.move(beta)
            advance(1)
    return total


@locks_out
def normalize(
    model: models.Model,
    out: PathLike,
    *,
    steps: int = 1000,
    chains: int = 10,
    seed: int = 1,
    device: str | None = None,
) -> models.SentenceScorer:
    """A copy of a random field, with normalisers from AIS at lengths 2, 4, 8... and the longest.

    Those between are interpolated, which also keeps them smooth.
    """
    source = {"model": models.model_digest(model), "steps": steps, "chains": chains, "seed": seed}
    output = OutputDir(out, models.KIND, source, [model])
    if output.up_to_date():
        return models.load(out, device)

    def renewed(field: Any) -> models.SentenceScorer:
        if hasattr(field, "inner"):  # it reads backwards, or in subwords
            (outer := copy(field)).inner = renewed(field.inner)
            return outer
        if not isinstance(field, RandomField):
            raise InputError(f"{model} is not a random field. Give one.")
        return _annealed(field, steps, chains, seed)

    result = renewed(models.load(model, device))
    models.store(result, output)
    log.info("Wrote %s: %s", out, result)
    return result


def _annealed(field: RandomField, steps: int, chains: int, seed: int) -> RandomField:
    longest = field.lengths.longest
    knots = np.unique((2 ** np.arange(1, longest.bit_length() + 1)).clip(max=longest))
    weights = log_weights(field.potential, np.repeat(knots, chains), steps, seed)
    found = log_sum(weights.reshape(-1, chains)) - np.log(chains)
    estimates = np.interp(np.arange(longest + 1), knots, found)
    parts = field.vocab, field.potential, field.lengths
    return RandomField.anchored(*parts, estimates, f"AIS with {steps:,} steps", relative=False)
