"""Unfinished training in one safetensors file: the arrays and tensors, and JSON for all else."""

import json
import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from lmkit.outputs import remove_leftovers, scratch_in, write_lines
from lmkit.records import CURVE, OutputDir, read_record
from lmkit.threads import is_leader

INTERVAL = 60.0  # seconds between checkpoints

log = logging.getLogger(__name__)


class Checkpoints:
    """Those of the job that writes `out`. Another job never resumes from them."""

    def __init__(self, out: OutputDir) -> None:
        self.out = out
        self._started = self._saved = time.monotonic()

    @property
    def seconds(self) -> float:
        """Spent on the job, with the runs that this one resumes."""
        return time.monotonic() - self._started

    def count(self, seconds: float) -> None:
        """Take over the time of earlier work that brought the job to where it now is."""
        self._started = min(self._started, time.monotonic() - seconds)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved > INTERVAL

    def save(self, state: Any) -> None:
        """`state` is any nest of dicts and lists, with numbers, arrays and tensors in it."""
        if not is_leader():
            return
        arrays: dict[str, np.ndarray] = {}

        def encode(value: Any) -> Any:
            if hasattr(value, "detach") or isinstance(value, np.ndarray):
                kind = "array" if isinstance(value, np.ndarray) else "tensor"
                array = value if kind == "array" else value.detach().cpu().numpy()
                arrays[name := str(len(arrays))] = np.asarray(array, order="C")
                return {kind: name}
            if isinstance(value, dict):
                return {"items": [[key, encode(item)] for key, item in value.items()]}
            return list(map(encode, value)) if isinstance(value, list | tuple) else value

        fields = {"state": encode(state), "source": self.out.source, "seconds": self.seconds}
        metadata = {key: json.dumps(value) for key, value in fields.items()}
        path = self.out.checkpoint
        with scratch_in(path.parent) as scratch:
            (scratch / path.name).write_bytes(safetensors.numpy.save(arrays, metadata))
            (scratch / path.name).replace(path)
        self._saved = time.monotonic()

    def resume(self) -> Any:
        """The state last saved, or None."""
        path = self.out.checkpoint
        if not path.is_file():
            return None
        try:
            with safetensors.safe_open(path, "np") as file:
                fields = {key: json.loads(value) for key, value in file.metadata().items()}
                if self.out.has_source(fields["source"]):
                    if is_leader():
                        remove_leftovers(self.out.path)
                    self.count(fields.get("seconds", 0.0))
                    return _decode(fields["state"], file)
            log.warning("%s is for other settings or text; starting afresh", path)
        except safetensors.SafetensorError:
            log.warning("%s is damaged; starting afresh", path)
        return None

    def write_curve(self, points: Iterable[Mapping[str, float]]) -> None:
        """An earlier model in the directory keeps its own, until this one replaces it."""
        self.out.curve = list(points)
        if is_leader() and not read_record(self.out.path):
            write_lines(self.out.path / CURVE, map(json.dumps, self.out.curve))


def _decode(value: Any, file: Any) -> Any:
    match value:
        case {"array": name}:
            return file.get_tensor(name).copy()
        case {"tensor": name}:
            import torch

            return torch.tensor(file.get_tensor(name))
        case {"items": items}:
            return {key: _decode(item, file) for key, item in items}
        case list():
            return [_decode(item, file) for item in value]
    return value
