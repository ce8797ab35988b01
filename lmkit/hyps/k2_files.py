"""What `torch.save(fsa.as_dict())` writes, read and written without k2.

Stand-ins take the place of k2's classes, and nothing else is unpickled but tensors and plain data.
"""

import io
import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.outputs import writing


class RaggedTensor:
    """Its state is `(row_splits, "row_ids1", values)`."""

    def __init__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def __getstate__(self) -> tuple[Any, ...]:
        return self.state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class SymbolTable:
    """Unpickling gives it the attributes of k2's."""


_STAND_INS = {RaggedTensor: "_k2.ragged", SymbolTable: "k2.symbol_table"}  # and k2's modules


def load(path: Path) -> Any:
    data = io.BytesIO(read_bytes(path))
    allowed: Any = [(kind, f"{module}.{kind.__name__}") for kind, module in _STAND_INS.items()]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(data, map_location="cpu", weights_only=True)
    except Exception:  # torch has no one error for a damaged file
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain data, which lmkit does not "
            "unpickle. Save lattices with torch.save(fsa.as_dict(), path)."
        ) from None


class _Pickler(pickle._Pickler):
    """Calls a stand-in by k2's name for it, which the usual pickler would try to import."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if obj in _STAND_INS:
            name = f"{_STAND_INS[obj]}\n{obj.__name__}\n"
            self.write(pickle.GLOBAL + name.encode())  # type: ignore[attr-defined]
        else:
            super().save_global(obj, name)  # type: ignore[misc]


def save(content: dict[str, Any], path: Path) -> None:
    with writing(path) as stream:
        torch.save(content, stream, SimpleNamespace(__name__="pickle", Pickler=_Pickler))
