"""Writing files so that a failed or killed run never leaves half of one."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from xopen import xopen

from lmkit.errors import NO_ROOM, InputError
from lmkit.files import PathLike, bare

SCRATCH = ".partial-"


def is_stream(path: Path) -> bool:
    """Whether it is standard output or a pipe, where there is nothing to replace."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary stream, compressed by suffix, that becomes `path` once it is complete."""
    path = Path(path)
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    with scratch_in(path.resolve().parent) as scratch:
        level = None if bare(path) == path else 1
        with xopen(scratch / path.name, "wb", compresslevel=level, threads=0) as stream:
            yield stream
        (scratch / path.name).replace(path.resolve())


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    with writing(path) as stream:
        _put_lines(stream, lines)


def _put_lines(stream: IO[bytes], lines: Iterable[str]) -> None:
    rest = iter(lines)
    while some := list(islice(rest, 10_000)):
        stream.write("\n".join([*some, ""]).encode(errors="surrogateescape"))


def append_lines(path: Path, lines: Iterable[str]) -> None:
    """To a file in a scratch directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        _put_lines(stream, lines)


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=parent) as scratch:
            yield Path(scratch)
    except OSError as error:
        if error.errno in NO_ROOM:
            error.filename = str(parent)
        raise


@contextmanager
def with_companions(path: Path) -> Iterator[Path]:
    """Yields where to write a file and others beside it, which move into place once all are whole.

    The file itself is absent for that moment, so it never goes with another's companions.
    """
    if is_stream(path) or path.is_symlink():
        yield path
        return
    with scratch_in(path.parent) as scratch:
        yield scratch / path.name
        for companion in set(scratch.iterdir()) - {scratch / path.name}:
            path.unlink(missing_ok=True)
            companion.replace(path.with_name(companion.name))
        (scratch / path.name).replace(path)


def published(path: Path) -> Path:
    """Where a file that is being written will be."""
    return Path(*(part for part in path.absolute().parts if not part.startswith(SCRATCH)))


class ScratchFile:
    """A file in `TMPDIR` that has no name, and so vanishes however the process ends."""

    def __init__(self, content: str) -> None:
        self._content, self._file = content, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.fileno = self._file.fileno
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes | memoryview) -> int:
        """Returns where it starts."""
        start, rest = self._file.tell(), memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: no room for {self._content} ({error.strerror}). "
                "Free some space, or set TMPDIR to another disk."
            ) from None
        return start


def remove_leftovers(directory: Path) -> None:
    """The scratch directories of a run that was killed. The caller has the directory's lock."""
    for scratch in directory.glob(f"{SCRATCH}*"):
        shutil.rmtree(scratch)
