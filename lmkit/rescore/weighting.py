"""Feature weights: the untuned ones, their file, and folding them into hypotheses for writing."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from lmkit.config import read_yaml
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps.collection import Batch
from lmkit.hyps.features import (
    ACOUSTIC,
    GRAPH,
    LM,
    RESERVED,
    TOTAL,
    UNKS,
    WORDS,
    Weights,
    standard_weights,
    weighted,
)
from lmkit.outputs import write_lines

FILE = "weights.yaml"


@dataclass(frozen=True)
class Weighting:
    """Weights on the scale of Kaldi's graph cost, so that `1 / acoustic` is the LM scale."""

    weights: Weights
    tuned_on: str  # in words, for the results table

    @property
    def lm_scale(self) -> float | None:
        acoustic = self.weights.get(ACOUSTIC, 0.0)
        return round(1 / acoustic, 6) if acoustic > 0 else None

    @classmethod
    def read(cls, path: PathLike) -> "Weighting":
        content = read_yaml(path)
        weights = content.get("weights", content)
        try:
            weights = {str(name): float(value) for name, value in weights.items()}
            if all(map(math.isfinite, weights.values())):
                return cls(weights, str(content.get("tuned_on", f"given in {Path(path).name}")))
        except (AttributeError, OverflowError, TypeError, ValueError):
            pass
        raise InputError(f"{path}: expected 'weights:', with a number for each feature under it.")

    def for_features(
        self, features: Collection[str], models: list[str], path: object
    ) -> "Weighting":
        """Checked against the features at hand. A lone model may have been renamed."""
        weights, spare = dict(self.weights), [name for name in self.weights if name not in features]
        if len(models) == len(spare) == 1 and models[0] not in weights and spare[0] not in RESERVED:
            weights[models[0]] = weights.pop(spare[0])
        needed = set() if TOTAL in weights else set(features) - {WORDS, UNKS, TOTAL}
        if not needed <= weights.keys() <= set(features):
            raise InputError(
                f"{path} weights {', '.join(self.weights)}, but the features here are "
                f"{', '.join(features)}. Pass the --lm and --old-lm that it was tuned with."
            )
        return replace(self, weights=weights)

    def write(self, directory: Path, **facts: Any) -> None:
        content = {"weights": self.weights, "lm_scale": self.lm_scale, "tuned_on": self.tuned_on}
        text = yaml.safe_dump(content | facts, sort_keys=False, allow_unicode=True)
        write_lines(directory / FILE, text.splitlines())


def lm_in_graph(features: Collection[str]) -> bool:
    return GRAPH in features and LM not in features


def untuned(
    batch: Batch, models: list[str], penalty: float | None = None, tuning: bool = False
) -> Weights:
    """The first pass's weights, with new LMs in place of the old."""
    if TOTAL not in batch.weights:
        weights = standard_weights(batch.scores, 1.0) | batch.weights
    else:  # it serves only to give the first pass
        weights = standard_weights(batch.scores, 1.0) if models or tuning else dict(batch.weights)
    if penalty is not None:
        weights[WORDS] = 0.0 - penalty
    if models:
        sharing = [*models, GRAPH] if lm_in_graph(batch.scores) else models
        weights |= dict.fromkeys({LM} & weights.keys(), 0.0)
        weights |= dict.fromkeys(sharing, 1 / len(sharing)) | {UNKS: 0.0}
    return weights


def at_lm_scale(batch: Batch, models: list[str], scale: float) -> Weights:
    """As `untuned` under `--lm-scale`, multiplied through so that the acoustic weight is 1."""
    unit = untuned(replace(batch, weights=standard_weights(batch.scores, 1.0)), models)
    return {name: scale * weight for name, weight in unit.items()} | {ACOUSTIC: 1.0}


def normalized(weights: Weights, models: list[str]) -> Weights:
    """The same ranking, with LM weights that sum to about 1 and a whole LM scale, as Kaldi has."""
    lms = sum(weights.get(name, 0.0) for name in (*models, GRAPH if lm_in_graph(weights) else LM))
    if weights[ACOUSTIC] <= 0:
        return weights
    scale = max(1, round(lms / weights[ACOUSTIC]))
    scaled = {name: w / (scale * weights[ACOUSTIC]) for name, w in weights.items()}
    return {name: float(f"{w:.6g}") for name, w in scaled.items()} | {ACOUSTIC: 1 / scale}


def folded(batch: Batch, weights: Mapping[str, float], models: list[str]) -> Batch:
    """With the LMs summed into one score, so that any format can hold them and rank as we do."""
    if TOTAL in weights:
        return batch
    lms = {name: weights.get(name, 0.0) for name in (*models, LM, UNKS) if name in batch.scores}
    rest = {name: w for name, w in weights.items() if name not in (*lms, ACOUSTIC, WORDS)}
    scores = {name: batch.scores[name] for name in (ACOUSTIC, WORDS)}
    scores |= {name: weighted(batch.scores, w) for name, w in ((GRAPH, rest), (LM, lms)) if w}
    kept = {name: weights.get(name, 0.0) for name in (ACOUSTIC, WORDS)}
    return replace(batch, scores=scores, weights=dict.fromkeys(scores, 1.0) | kept)
