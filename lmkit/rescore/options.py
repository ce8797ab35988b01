"""What a rescoring job is asked to do."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from lmkit.errors import InputError
from lmkit.files import PathLike, bare
from lmkit.hyps.features import RESERVED
from lmkit.hyps.formats import Source
from lmkit.hyps.parts import Shard
from lmkit.models import PRETRAINED, Model, model_digest
from lmkit.records import OutputDir, digest
from lmkit.rescore import results, shards
from lmkit.rescore.beam_search import Search
from lmkit.rescore.context import Places, read_places, segments_file
from lmkit.rescore.old_lm import OldLm
from lmkit.scorers import is_carried
from lmkit.text.transcripts import text_file


@dataclass(frozen=True)
class Options:
    """The options of `lmkit rescore`, which docs/rescoring.md explains."""

    hyps: PathLike
    out: PathLike
    lm: Model | Sequence[Model] = ()
    old_lm: Model | None = None
    words: PathLike | None = None
    tune: PathLike | None = None
    tune_ref: PathLike | None = None
    cross_validate: PathLike | None = None
    weights: PathLike | None = None
    lm_scale: float | None = None
    word_penalty: float | None = None
    beam: float | None = None
    nbest: int | None = None
    max_histories: int = Search.max_histories
    merge_ngram: int = Search.ngram
    merge_distance: float = Search.distance
    unk_words: int | None = None
    write_hyps: bool = False
    device: str | None = None
    grid: str | Sequence[float] | None = None
    shard: str | None = None
    mbr: bool | None = None
    context: str = "reset"
    segments: PathLike | Sequence[PathLike] = ()

    def __post_init__(self) -> None:
        fixed = self.lm_scale is not None or self.word_penalty is not None
        if sum(map(bool, (self.tune, self.cross_validate, self.weights, fixed))) > 1:
            raise InputError("Pass only one of --tune, --cross-validate, --weights and --lm-scale.")
        if bool(self.tune) != bool(self.tune_ref):
            raise InputError("--tune and --tune-ref go together: dev hypotheses and references.")
        if not self.carry and self.segments:
            raise InputError("--segments gives the order for --context carry. Pass that too.")
        if self.scales and not (self.tune or self.cross_validate):
            raise InputError(
                "--grid is for tuning. Pass --tune with --tune-ref, or --cross-validate."
            )
        if self.piece and not isinstance(self.hyps, str | os.PathLike):
            raise InputError("Shards read their hypotheses from files. Save these first.")
        if self.piece and (self.tune or self.cross_validate):
            raise InputError("A shard cannot tune. Tune in one job, and give the shards --weights.")

    @cached_property
    def scales(self) -> list[float]:
        """The LM scales of `grid`."""
        if self.grid is None:
            return []
        with suppress(ValueError):
            given = self.grid.split(",") if isinstance(self.grid, str) else self.grid
            if (scales := list(map(float, given))) and all(0 <= x < math.inf for x in scales):
                return scales
        raise InputError(f"--grid {self.grid}: expected every LM scale to try, as in 0.2,0.4,0.6.")

    @cached_property
    def piece(self) -> Shard | None:
        return None if self.shard is None else Shard.parse(self.shard)

    @property
    def tuned(self) -> bool:
        return bool(self.tune or self.cross_validate or self.weights)

    @property
    def carry(self) -> bool:
        return is_carried(self.context)

    @cached_property
    def places(self) -> Places | None:
        return read_places(_listed(self.segments)) if self.segments else None

    @property
    def search(self) -> Search:
        beam = Search.beam if self.beam is None else self.beam
        return Search(beam, self.max_histories, self.merge_ngram, self.merge_distance)

    @cached_property
    def lms(self) -> dict[str, Model]:
        """By feature name, which is that of the model's file or directory."""
        named: dict[str, Model] = {}
        for model in _listed(self.lm):
            path = Path(model).absolute() if isinstance(model, str | os.PathLike) else Path("model")
            name = stem = bare(path).name.removesuffix(".arpa").removeprefix(PRETRAINED)
            while name in named or name in RESERVED:
                name = f"{stem}_{len(named) + 1}" if name == stem else f"{name}_"
            named[name] = model
        return named

    @cached_property
    def old(self) -> OldLm | None:
        return OldLm.find(self.old_lm) if self.old_lm else None

    @cached_property
    def source(self) -> Source:
        return Source.find(self.hyps, self.words, fallback=self.old.words if self.old else None)

    @cached_property
    def dev(self) -> Source | None:
        return Source.find(self.tune, self.words, self.source.words) if self.tune else None

    def output(self) -> OutputDir:
        """Its source has every number among the options, and a hash of every input."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        source: dict[str, Any] = {k: v for k, v in values.items() if isinstance(v, int | float)}
        found = {"hyps": None if self.piece else self.source, "tune": self.dev, "old_lm": self.old}
        source |= {name: value.digest() for name, value in found.items() if value}
        source |= shards.describe(self.source, self.piece) if self.piece else {}
        source |= {"grid": self.scales} if self.scales else {}
        if self.carry:  # which makes a shard depend on the other shards' hypotheses
            segments = map(segments_file, _listed(self.segments))
            source["context"] = digest(*segments, salt=self.source.digest())
        texts = ("tune_ref", "cross_validate", "weights")
        source |= {name: digest(text_file(values[name])) for name in texts if values[name]}
        source["lms"] = {name: model_digest(model) for name, model in self.lms.items()}
        source["float32"] = bool(os.environ.get("LMKIT_FLOAT32"))
        inputs = [self.source.path, self.dev and self.dev.path, self.tune_ref, self.cross_validate]
        return OutputDir(self.out, shards.KIND if self.piece else results.KIND, source, inputs)


def _listed(given: Any) -> Sequence[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
