"""Nested training state in one safetensors file: the tensors, and JSON for all else."""

import json
import logging
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from lmkit.outputs import scratch_in

log = logging.getLogger(__name__)


def save_checkpoint(path: Path, state: Any, source: Any) -> None:
    """`source` says what is being trained, so that another job never resumes from this."""
    tensors: dict[str, Tensor] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().cpu().contiguous()
            return {"tensor": name}
        if isinstance(value, dict):
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        return list(map(encode, value)) if isinstance(value, list | tuple) else value

    metadata = {"state": json.dumps(encode(state)), "source": json.dumps(source)}
    with scratch_in(path.parent) as scratch:
        (scratch / path.name).write_bytes(safetensors.torch.save(tensors, metadata))
        (scratch / path.name).replace(path)


def load_checkpoint(path: Path, source: Any) -> Any:
    """The state, or None if there is none for this job."""
    if not path.is_file():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:

            def decode(value: Any) -> Any:
                if isinstance(value, dict) and "tensor" in value:
                    return file.get_tensor(value["tensor"]).clone()
                if isinstance(value, dict):
                    return {key: decode(item) for key, item in value["items"]}
                return list(map(decode, value)) if isinstance(value, list) else value

            if json.loads(file.metadata()["source"]) == source:
                return decode(json.loads(file.metadata()["state"]))
        log.warning("%s is for other settings or text; starting afresh", path)
    except safetensors.SafetensorError:
        log.warning("%s is damaged; starting afresh", path)
    return None
