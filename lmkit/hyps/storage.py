"""Hypotheses saved exactly as they are in memory, to make room or to join those of shards."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from lmkit.arrays import Ragged
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.nbest import NBest
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import WordTable
from lmkit.outputs import ScratchFile
from lmkit.scorers import END
from lmkit.text.sentences import Sentences

HELD_BYTES = 100 << 20
_CLASSES = {kind.__name__: kind for kind in (Lattices, NBest, Ragged, Sentences, Timing)}
_LAYOUT = "layout"  # JSON, in which each value is a pair of its kind and its content


class Shelf(Sequence[Batch]):
    """Batches. Past the first few they wait in a temporary file, which has no name."""

    def __init__(self, table: WordTable, batches: Iterable[Batch] = ()) -> None:
        self.utts: list[str] = []
        self._table, self._items, self._bytes = table, list[Batch | tuple[Any, Any]](), 0
        for batch in batches:
            self.append(batch)

    @cached_property
    def _file(self) -> ScratchFile:
        return ScratchFile("hypotheses")

    def append(self, batch: Batch) -> None:
        arrays: dict[str, np.ndarray] = {}
        layout = _pack(batch, arrays, self._table)
        self.utts += batch.utts
        self._bytes += sum(array.nbytes for array in arrays.values())
        if self._bytes <= HELD_BYTES:
            self._items.append(batch)
        else:
            self._items.append((layout, {name: self._put(own) for name, own in arrays.items()}))

    def _put(self, array: np.ndarray) -> tuple[int, Any, Any]:
        return self._file.append(_bytes_of(array)), array.shape, array.dtype

    def _get(self, start: int, shape: Any, dtype: Any) -> np.ndarray:
        array = np.empty(shape, dtype)
        rest = _bytes_of(array)
        while size := os.preadv(self._file.fileno(), [rest], start):  # at most 2 GB at a time
            rest, start = rest[size:], start + size
        return array

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if not isinstance(item := self._items[index], tuple):
            return item
        layout, places = item
        return _unpack(layout, lambda name: self._get(*places[name]), self._table)


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def save(hyps: Hypotheses, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    layout = {"path": str(hyps.path.absolute()), "format": hyps.format, "jobs": hyps.jobs}
    layout |= {"words": hyps.table.words, "listed": hyps.table.listed}
    layout["batches"] = [_pack(batch, arrays, hyps.table) for batch in hyps.batches]
    arrays[_LAYOUT] = np.frombuffer(json.dumps(layout).encode(), np.uint8)
    path.write_bytes(safetensors.numpy.save(arrays))


def joined(paths: Sequence[Path]) -> Hypotheses:
    """The saved sets end to end, which must come from one input."""
    table = WordTable()
    batches = Shelf(table)
    for path in paths:
        try:
            with safe_open(path, "numpy") as file:
                layout = json.loads(file.get_tensor(_LAYOUT).tobytes())
                own = [_unpack(batch, file.get_tensor, table) for batch in layout["batches"]]
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Make it again.") from None
        words, listed = layout["words"], layout["listed"]  # each job numbered the rest as it went
        table.words += words[len(table.words) : listed]
        ids = np.concatenate([np.arange(listed), table.add(words[listed:]), [END]], dtype=np.int32)
        for batch in own:
            batches.append(_renumbered(batch, ids))
    origin, form = Path(layout["path"]), layout["format"]
    return Hypotheses(origin, form, batches, batches.utts, table, layout["jobs"])


def _pack(value: Any, arrays: dict[str, np.ndarray], table: WordTable) -> tuple[str, Any]:
    if value is table.words:
        return "words", None
    if isinstance(value, np.ndarray) and value.dtype != object:
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return "array", name
    if isinstance(value, np.ndarray | frozenset):
        return type(value).__name__, list(value)
    if isinstance(value, dict):
        return "dict", {name: _pack(item, arrays, table) for name, item in value.items()}
    if is_dataclass(value):
        content = {own.name: getattr(value, own.name) for own in fields(value) if own.compare}
        return type(value).__name__, _pack(content, arrays, table)[1]
    return "json", value


def _unpack(packed: Sequence[Any], array: Callable[[str], np.ndarray], table: WordTable) -> Any:
    match packed:
        case "words", _:
            return table.words
        case "array", name:
            return array(name)
        case "ndarray", strings:
            return np.array(strings, object)
        case "frozenset", strings:
            return frozenset(strings)
        case "json", value:
            return value
    kind, items = packed
    return (_CLASSES | {"dict": dict})[kind](
        **{name: _unpack(item, array, table) for name, item in items.items()}
    )


def _renumbered(batch: Batch, ids: np.ndarray) -> Batch:
    if isinstance(batch, Lattices):
        return replace(batch, word=ids[batch.word])
    rows = batch.sentences.rows.mapped(ids)
    return replace(batch, sentences=replace(batch.sentences, rows=rows))
