"""The settings of the `trf-discrete` family. docs/trf.md explains each."""

from typing import Annotated

from msgspec import Meta, field

from lmkit.config import AboveZero, Count, Positive, unknown
from lmkit.trf.discrete.patterns import windows
from lmkit.trf.training import FieldConfig


class Config(FieldConfig, kw_only=True):
    sets: dict[str, list[str]]  # named lists of patterns
    features: Annotated[list[str], Meta(min_length=1)]  # the sets to use
    cutoffs: dict[str, Positive] = field(default_factory=dict)  # by set or pattern: the least count
    classes: Annotated[int, Meta(ge=1, le=2000)] = 200
    iterations: Positive = 20_000
    chains: Positive = 10
    steps: Positive = 10  # of each chain in an iteration; each gives a sample
    rate: AboveZero = 1 / 3001
    hold: Count = 2000  # iterations before the rates fall as 1/t
    l2: AboveZero = 4e-5

    def __post_init__(self) -> None:
        for name in self.features:
            if name not in self.sets:
                raise ValueError(unknown("feature set", name, list(self.sets)).rstrip("."))
        known = [*self.sets, *(pattern for patterns in self.sets.values() for pattern in patterns)]
        for name in self.cutoffs.keys() - set(known):
            raise ValueError(unknown("set or pattern in cutoffs", name, known).rstrip("."))
        if not len(windows(list(self.patterns()))):
            raise ValueError("the sets named in features hold no patterns")

    def patterns(self) -> dict[str, int]:
        """With the cut-off of each. A name in `cutoffs` that is a set's means the set."""
        alone = {name: count for name, count in self.cutoffs.items() if name not in self.sets}
        return {
            pattern: alone.get(pattern, self.cutoffs.get(name, 1))
            for name in self.features
            for pattern in self.sets[name]
        }
