"""An output directory's record, `lmkit.json`: what made it, and which files are its own.

That lets a command skip finished work, and replace its own files without touching anyone else's.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lmkit import __version__
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.locks import locked
from lmkit.outputs import remove_leftovers, scratch_in, write_lines

FORMAT = 1
RECORD = "lmkit.json"
# These hold times. They are outside the record, so that equal results have equal records.
COST, CURVE = "cost.json", "curve.jsonl"

log = logging.getLogger(__name__)


def digest(*paths: PathLike, salt: str = "") -> str:
    """A SHA-256 over the content of files. A directory stands for its record."""
    total = hashlib.sha256(os.fsencode(salt))
    for path in map(Path, paths):
        if path.is_dir():
            path /= RECORD
        if path.is_file():
            with path.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
        else:  # a pipe can be read only once, and never counts as unchanged
            total.update(os.urandom(16))
    return total.hexdigest()


def read_record(directory: PathLike) -> dict[str, Any]:
    """The record of an output directory; empty where there is none."""
    path = Path(directory, RECORD)
    if not path.is_file():
        return {}
    try:
        record = dict(json.loads(path.read_bytes()))
        if record.get("format", FORMAT) > FORMAT:
            raise InputError(f"{directory} was written by a newer lmkit. Upgrade to read it.")
        if not all(isinstance(name, str) for name in record["files"]):
            raise TypeError("its files have no names")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Remove the directory, and make it again."
        ) from None
    return record


def check_finished(directory: Path) -> None:
    """Refuse a result that has only some of its files in place. Other directories pass."""
    if (record := read_record(directory)) and "source" not in record:
        raise InputError(f"{directory} is unfinished. Run the command that makes it again.")


class OutputDir:
    """A directory that holds the result of `source`: a job's settings and input hashes.

    It replaces an earlier result only of the same `kind`, and never one of its own `inputs`.
    """

    def __init__(
        self,
        path: PathLike,
        kind: str,
        source: Mapping[str, Any],
        inputs: Iterable[object] = (),
        complete: Callable[[Any], Any] = lambda source: source,
    ) -> None:
        """`complete` adds to a stored source the defaults of any settings that it lacks."""
        self.path, self.kind, self._complete = Path(path), kind, complete
        self.source = json.loads(json.dumps({"lmkit": __version__, **source}))
        self.checkpoint = self.path / "checkpoint.safetensors"  # of unfinished training
        self.facts: dict[str, Any] = {}  # whatever else the record should say
        self.cost: dict[str, float] = {}  # for the file `COST`
        self.curve: list[Mapping[str, float]] = []  # for the file `CURVE`
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{path} is a file. Name a directory for the output.")
        record = read_record(path)
        if record.get("kind", kind) != kind:
            raise InputError(f"{path} holds {record['kind']}. Name another directory for {kind}.")
        home = self.path.resolve()
        for used in (Path(x).resolve() for x in inputs if isinstance(x, str | os.PathLike)):
            if used == home or any(used.is_relative_to(home / n) for n in record.get("files", [])):
                raise InputError(f"{path} holds an input. Name another directory for the output.")

    def has_source(self, stored: Any) -> bool:
        return bool(stored) and json.loads(json.dumps(self._complete(stored))) == self.source

    def up_to_date(self) -> bool:
        record = read_record(self.path)
        same = self.has_source(record.get("source"))
        fresh = same and record.get("bytes") == _size(self.path, record["files"])
        if fresh:
            log.info("%s is up to date", self.path)
        return fresh

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A scratch directory whose content moves into place if the block succeeds."""
        with locked(self.path):
            remove_leftovers(self.path)
            with scratch_in(self.path) as scratch:
                yield scratch
                self._publish(scratch)

    def _publish(self, scratch: Path) -> None:
        names = sorted(path.name for path in scratch.iterdir())
        present = {path.name for path in self.path.iterdir()}
        ours = present.intersection(read_record(self.path).get("files", []))
        if theirs := sorted(present.intersection(names) - ours):
            raise InputError(
                f"{self.path / theirs[0]} exists and lmkit did not write it. "
                "Choose another output directory, or remove it."
            )
        # All is written before anything is replaced, so that a full disk spares the old result.
        facts = {**self.facts, "source": self.source, "files": names}
        self._record(scratch, facts | {"bytes": _size(scratch, names)})
        notes: dict[str, list[Any]] = {COST: [self.cost] if self.cost else [], CURVE: self.curve}
        for name in filter(notes.get, notes):
            write_lines(scratch / name, map(json.dumps, notes[name]))
        old = Path(tempfile.mkdtemp(dir=scratch))
        self._record(self.path, {"files": sorted(ours.union(names))})  # with no source: unfinished
        for name in ours | (present & {CURVE}):
            (self.path / name).replace(old / name)
        for name in (*names, *filter(notes.get, notes), RECORD):
            (scratch / name).replace(self.path / name)

    def _record(self, directory: Path, fields: Mapping[str, Any]) -> None:
        record = {"format": FORMAT, "kind": self.kind, **fields}
        write_lines(directory / RECORD, [json.dumps(record, indent=2)])


def _size(directory: Path, names: Iterable[str]) -> int:
    tops = [directory / name for name in names]
    paths = [path for top in tops for path in (top.rglob("*") if top.is_dir() else [top])]
    return sum(path.stat().st_size for path in paths if path.is_file())
