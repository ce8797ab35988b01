"""Working on large arrays under a memory cap.

An array lives in memory if it fits, and otherwise in a mapped file with no name, which vanishes
however the process ends. Either way it is a plain NumPy array, so one algorithm serves both. The
pages of a file count as memory only from when they are touched until they are released, so the
algorithm must keep to one rule: touch arrays only within `pieces`, in at most two nested loops.
Where it needs an array at random places, it makes one pass for each piece of that array.
"""

import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lmkit.arrays import Ints, Ragged
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.memory import MB, parse_memory
from lmkit.threads import cores, imap, over_range

T = TypeVar("T")
R = TypeVar("R")
Array = NDArray[Any]

DEFAULT_CAP = "50%"
_PROGRAM = 260 * MB  # Python, the compiler, and what the allocator and the pager round up
_THREAD = 60 * MB  # a block of text while it is cut into words
_LEAST = 16 * MB  # of the allowance
_PIECE = 0.4  # of what the arrays in memory leave of it


class Workspace:
    """With no arguments it has no cap, and all work is one piece in memory."""

    def __init__(self, cap: int = 1 << 62, directory: PathLike = ".", strict: bool = False) -> None:
        """Unless it is `strict`, the cap gives way to a job that cannot be done under it."""
        self.cap, self.directory, self.strict = cap, Path(directory), strict
        self.threads = max(1, min(cores(), cap // (8 * _THREAD)))  # for work with large buffers
        self._fixed, self._least = 0, _LEAST
        self._held: dict[int, int] = {}  # the bytes of each array in memory, by its id
        self._mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self.set_aside(_PROGRAM + self.threads * _THREAD, "any job")

    @classmethod
    def of(
        cls, memory: int | str | None, directory: PathLike, default: str | None = None
    ) -> "Workspace":
        """Under the user's cap, or else the default."""
        strict = memory is not None
        return cls(
            parse_memory((default or DEFAULT_CAP) if memory is None else memory), directory, strict
        )

    @property
    def allowance(self) -> int:
        """The bytes for arrays and pieces."""
        return max(self.cap - self._fixed, self._least)

    @property
    def held(self) -> int:
        return sum(self._held.values())

    @property
    def spilled(self) -> bool:
        return bool(self._mapped)

    def set_aside(self, size: int, purpose: str) -> None:
        """Count memory that is used outside the workspace from now on."""
        self._fixed += size
        self.require(0, purpose)

    def require(self, allowance: int, purpose: str) -> None:
        self._least = max(self._least, allowance)
        needed = self._fixed + max(self._least, self.held + self._least // 2)
        if self.strict and needed > self.cap:
            raise InputError(
                f"--memory {self.cap / MB:.4g}M is too little: {needed // MB + 1}M is the least "
                f"for {purpose}. Try {2 * needed / (1 << 30) + 0.05:.1f}G."
            )

    def empty(self, size: int, dtype: DTypeLike) -> Array:
        return Growing(self, dtype, size).resize(size)

    def release(self) -> None:
        """Give back the memory of the arrays on disk. Their content stays."""
        for mapping in self._mapped:
            mapping.madvise(mmap.MADV_DONTNEED)

    def step(self, width: int) -> int:
        """The length of a piece whose elements each take `width` bytes, temporaries included."""
        free = max(self.allowance - self.held, self._least // 2)
        return max(1, int(_PIECE * free) // width)

    def pieces(
        self, start: int, stop: int, width: int, offsets: Ints | None = None
    ) -> Iterator[tuple[int, int]]:
        """Cut up a range. With `offsets` it is one of rows, whose elements count as well."""
        lo, step = int(start), self.step(width)
        while lo < stop:
            hi = min(lo + step, int(stop))
            while (
                offsets is not None and hi > lo + 1 and offsets[hi] - offsets[lo] > step - hi + lo
            ):
                hi = lo + (hi - lo) * 2 // 3
            yield lo, hi
            self.release()
            lo = hi

    def over_range(
        self, function: Callable[..., R], start: int, stop: int, width: int, *args: Any
    ) -> list[R]:
        """`threads.over_range`, a piece at a time."""
        pieces = self.pieces(start, stop, width)
        return [result for piece in pieces for result in over_range(function, *piece, *args)]

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Side by side, unless each call needs the allowance for its pieces."""
        return list(map(function, items) if self.spilled else imap(function, items))

    def take(self, table: Array, indices: Ints, out: Array, first: int = 0) -> None:
        """`out[:] = table[indices - first]`, for those indices that fall in the table."""
        for lo, hi in self.pieces(0, len(indices), indices.strides[0] + out.itemsize):
            for start, stop in self.pieces(0, len(table), table.itemsize):
                over_range(_take, lo, hi, table[start:stop], first + start, indices, out)

    def counts(self, values: Ints, limit: int) -> Ints:
        """How often each number below `limit` occurs."""
        counts = np.zeros(limit, np.int64)
        for lo, hi in self.pieces(0, len(values), 12):
            np.add.at(counts, values[lo:hi], 1)
        return counts

    def split(self, rows: Ragged, width: int) -> Iterator[Ragged]:
        return (rows.run(*piece) for piece in self.pieces(0, len(rows), width, rows.offsets))

    def join(self, parts: Iterable[Ragged]) -> Ragged:
        values, offsets = Growing(self, np.int32), Growing(self, np.int64)
        offsets.append(np.zeros(1, np.int64))
        for part in parts:
            offsets.append(part.offsets[1:] + len(values.array))
            values.append(part.values)
        return Ragged(values.array, offsets.array)

    def save(self, path: Path, array: Array) -> None:
        """`np.save`, a piece at a time."""
        with path.open("wb") as stream:
            header = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(stream, header)
            for lo, hi in self.pieces(0, len(array), array.itemsize):
                stream.write(array[lo:hi].data)

    def _fits(self, buffer: Array, size: int) -> bool:
        """Half of the allowance is kept for pieces, and no one array may crowd out the rest."""
        others = self.held - self._held.get(id(buffer), 0)
        return size <= self.allowance // 8 and others + size <= self.allowance // 2

    def _hold(self, buffer: Array, size: int) -> None:
        if id(buffer) not in self._held:
            weakref.finalize(buffer, self._held.pop, id(buffer))
        self._held[id(buffer)] = size

    def _file(self) -> IO[bytes]:
        path = self.directory.absolute()
        return tempfile.TemporaryFile(dir=next(filter(Path.is_dir, (path, *path.parents))))

    def _map(self, file: IO[bytes], size: int) -> mmap.mmap:
        try:
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a crash, and not an error
                os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)
        except OSError as error:
            raise InputError(
                f"{self.directory}: no room for scratch files ({error.strerror}). "
                "Free some space, choose another disk for --out, or raise --memory."
            ) from None
        mapping = mmap.mmap(file.fileno(), size)
        self._mapped.add(mapping)
        return mapping


class Growing:
    """An `array` that moves to disk when it outgrows memory."""

    def __init__(self, space: Workspace, dtype: DTypeLike, room: int = 0) -> None:
        """Growing up to `room` elements copies nothing. Room that is not used takes no memory."""
        self._space = space
        self._buffer = np.empty(min(room, space.allowance // 8), dtype)
        self._file: IO[bytes] | None = None
        self.array = self._buffer[:0]

    def resize(self, size: int) -> Array:
        """Lengthen the array, keeping its content. Earlier views of it must not be used again."""
        space, old, nbytes = self._space, self.array, size * self.array.itemsize
        if size == len(old):
            return old
        if self._file:
            self._buffer, old = np.frombuffer(space._map(self._file, nbytes), old.dtype), old[:0]
        elif not space._fits(self._buffer, nbytes):
            self._file = space._file()
            weakref.finalize(self, self._file.close)
            self._buffer = np.frombuffer(space._map(self._file, nbytes), old.dtype)
        else:
            if size > len(self._buffer):
                self._buffer = np.empty(4 * size, old.dtype)
            else:
                old = old[:0]
            space._hold(self._buffer, nbytes)
        self.array = self._buffer[:size]
        self._write(0, old)
        return self.array

    def append(self, values: Array) -> None:
        at = len(self.array)
        self.resize(at + len(values))
        self._write(at, values)

    def _write(self, at: int, values: Array) -> None:
        for lo, hi in self._space.pieces(0, len(values), 4 * values.itemsize):
            self.array[at + lo : at + hi] = values[lo:hi]


@kernel
def _take(lo: int, hi: int, table: Array, first: int, indices: Ints, out: Array) -> None:
    for i in range(lo, hi):  # without branches, which indices at random would mispredict
        at = np.uint64(indices[np.uint64(i)] - first)
        inside = at < np.uint64(len(table))
        found, kept = table[at * np.uint64(inside)], out[np.uint64(i)]
        out[np.uint64(i)] = found if inside else kept
