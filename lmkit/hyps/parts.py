"""Hypotheses on disk come in parts that can be read alone, and a shard takes some of them."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import is_count, read_bytes, read_fields, suffix
from lmkit.hyps.collection import Batch
from lmkit.hyps.openfst import MAGIC
from lmkit.hyps.storage import Shelf
from lmkit.hyps.words import WordTable
from lmkit.outputs import SCRATCH
from lmkit.records import RECORD


@dataclass(frozen=True)
class Part:
    """An archive, say."""

    files: list[Path]
    read: Callable[[WordTable], Iterable[Batch]]
    job: int = 1
    form: Callable[[], str] | None = None  # once it is read: which variant of its format it has


def text_start(path: Path) -> bytes:
    """Enough of a file to tell its format by; nothing for a directory or a binary archive."""
    start = read_bytes(path, 1 << 14) if path.is_file() else b""
    return b"" if MAGIC in start else start.removeprefix(codecs.BOM_UTF8).lstrip()


def files_under(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """At any depth, but for hidden files and what earlier runs have left."""
    others = {record.parent for record in directory.rglob(RECORD)} - {directory}
    others |= {path.parent for path in directory.rglob(f"{SCRATCH}*/**/*")}
    found = (file for file in directory.rglob("[!.]*") if suffix(file) in suffixes)
    return sorted(file for file in found if file.parent not in others)


def check_jobs(directory: Path, found: list[int], name: str) -> None:
    """A missing archive would silently lose utterances."""
    jobs = max(found)
    if (directory / "num_jobs").is_file():
        jobs = read_count(directory / "num_jobs")
        if max(found) > jobs:
            raise InputError(
                f"{directory} has {name.format(max(found))}, but num_jobs says {jobs}. "
                "Remove what is left of an earlier run, or correct num_jobs."
            )
    if missing := next((job for job in range(1, jobs + 1) if job not in found), None):
        raise InputError(f"{directory} lacks {name.format(missing)}. Run that job again.")


def read_count(path: Path) -> int:
    match [word for _, fields in read_fields(path) for word in fields]:
        case [count] if is_count(count):
            return int(count)
    raise InputError(f"{path}: expected one whole number.")


@dataclass(frozen=True)
class Shard:
    """A run of utterances. The shards from 1 to `count` give them all, in order."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"--shard {text}: expected I/N with I from 1 to N, such as 2/8.")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def of(self, parts: Sequence[Part]) -> list[Part]:
        """Whole parts, if there are enough to go round, and else a piece of one or two."""
        size, start, end = self.count, (self.number - 1) * len(parts), self.number * len(parts)
        if len(parts) >= size:
            return list(parts[start // size : end // size])
        return [
            self._piece(part, max(start - at, 0), min(end - at, size))
            for at, part in zip(range(0, end, size), parts)
            if start < at + size
        ]

    def _piece(self, part: Part, start: int, end: int) -> Part:
        """From `start / count` of the part's utterances to `end / count`."""

        def read(table: WordTable) -> Iterator[Batch]:
            batches = Shelf(table, part.read(table))
            lo, hi = (len(batches.utts) * own // self.count for own in (start, end))
            for batch in batches:
                if max(lo, 0) < min(hi, len(batch.utts)):
                    yield batch.between(max(lo, 0), min(hi, len(batch.utts)))
                lo, hi = lo - len(batch.utts), hi - len(batch.utts)

        return replace(part, read=read)
