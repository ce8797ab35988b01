"""Hypotheses saved exactly as they are in memory, so that those of several jobs can be joined."""

import json
from collections.abc import Sequence
from dataclasses import is_dataclass, replace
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
from lmkit.scorers import END
from lmkit.text.sentences import Sentences

_CLASSES = {kind.__name__: kind for kind in (Lattices, NBest, Ragged, Sentences, Timing)}
_LAYOUT = "layout"  # JSON, in which each value is a pair of its kind and its content


def save(hyps: Hypotheses, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any) -> tuple[str, Any]:
        if value is hyps.table.words:
            return "words", None
        if isinstance(value, np.ndarray) and value.dtype != object:
            arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
            return "array", name
        if isinstance(value, np.ndarray | frozenset):
            return type(value).__name__, list(value)
        if is_dataclass(value) or isinstance(value, dict):
            items = value if isinstance(value, dict) else vars(value)
            return type(value).__name__, {name: pack(item) for name, item in items.items()}
        return "json", value

    layout = {"path": str(hyps.path.absolute()), "format": hyps.format, "jobs": hyps.jobs}
    layout |= {"words": hyps.table.words, "listed": hyps.table.listed}
    layout["batches"] = [pack(batch) for batch in hyps.batches]
    arrays[_LAYOUT] = np.frombuffer(json.dumps(layout).encode(), np.uint8)
    path.write_bytes(safetensors.numpy.save(arrays))


def joined(paths: Sequence[Path]) -> Hypotheses:
    """The saved sets end to end, which must come from one input."""
    table, batches = WordTable(), []
    for path in paths:
        try:
            with safe_open(path, "numpy") as file:
                layout = json.loads(file.get_tensor(_LAYOUT).tobytes())
                own = [_unpack(batch, file, table) for batch in layout["batches"]]
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Make it again.") from None
        words, listed = layout["words"], layout["listed"]  # each job numbered the rest as it went
        table.words += words[len(table.words) : listed]
        ids = np.concatenate([np.arange(listed), table.add(words[listed:]), [END]], dtype=np.int32)
        batches += [_renumbered(batch, ids) for batch in own]
    return Hypotheses(Path(layout["path"]), layout["format"], batches, table, layout["jobs"])


def _unpack(packed: list[Any], file: Any, table: WordTable) -> Any:
    match packed:
        case "words", _:
            return table.words
        case "array", name:
            return file.get_tensor(name)
        case "ndarray", strings:
            return np.array(strings, object)
        case "frozenset", strings:
            return frozenset(strings)
        case "json", value:
            return value
    kind, items = packed
    return (_CLASSES | {"dict": dict})[kind](
        **{name: _unpack(item, file, table) for name, item in items.items()}
    )


def _renumbered(batch: Batch, ids: np.ndarray) -> Batch:
    if isinstance(batch, Lattices):
        return replace(batch, word=ids[batch.word])
    rows = replace(batch.sentences.rows, values=ids[batch.sentences.rows.values])
    return replace(batch, sentences=replace(batch.sentences, rows=rows))
