"""A network's tensors in a model directory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from lmkit.records import digest

_FILE = "weights.safetensors"


def save_weights(directory: Path, tensors: Mapping[str, Tensor]) -> str:
    """Returns the file's hash."""
    copies = {name: value.cpu().clone() for name, value in tensors.items()}
    (directory / _FILE).write_bytes(safetensors.torch.save(copies))
    return digest(directory / _FILE)


@contextmanager
def load_weights(directory: Path) -> Iterator[dict[str, Tensor]]:
    """For a block that builds a network from them. Tensors that do not fit it are a ValueError."""
    try:
        with torch.random.fork_rng(devices=[]):
            yield safetensors.torch.load_file(directory / _FILE)
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise ValueError(str(error).splitlines()[0]) from None
