"""Opening users' files: any compression, UTF-8 with or without a BOM, any line ending."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib
from xopen import xopen

from lmkit.errors import InputError

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

PathLike = str | os.PathLike[str]

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
MAX_LINE = 1 << 26  # characters
MAX_TEXT = (1 << 31) - 1  # bytes that are parsed in one piece: positions in them are int32
_BLOCK = 1 << 22
_DAMAGE: Any = (EOFError, OSError, LZMAError, ZstdError, zlib.error, isal_zlib.error)


def bare(path: PathLike) -> Path:
    """`path` without its compression suffix."""
    path = Path(path)
    return path.with_suffix("") if path.suffix in COMPRESSED else path


def suffix(path: PathLike) -> str:
    """The one that tells a file's format, in lower case."""
    return bare(Path(path).name.lower()).suffix


@contextmanager
def _reading(path: PathLike, mode: Any = "rt") -> Iterator[IO[Any]]:
    """Open a file, turning whatever goes wrong while it is read into an `InputError`."""
    try:
        with xopen(path, mode, threads=0, encoding="utf-8-sig", errors="surrogateescape") as stream:
            yield stream
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is cut off or damaged ({error}). Copy or make it again."
        ) from None


def read_bytes(path: PathLike, size: int = -1) -> bytes:
    """The decompressed content of a file, or its first `size` bytes."""
    with _reading(path, "rb") as stream:
        return stream.read(size)


def read_pieces(path: PathLike) -> Iterator[bytes]:
    """The decompressed content of a file, a few megabytes at a time."""
    with _reading(path, "rb") as stream:
        while piece := stream.read(_BLOCK):
            yield piece


def ends_mid_line(path: PathLike) -> bool:
    return b"".join(piece[-1:] for piece in read_pieces(path))[-1:] not in b"\r\n"


def read_blocks(path: PathLike) -> Iterator[tuple[int, bytes]]:
    """A text file as runs of whole lines, each with the number of its first line."""
    line = 1
    with _reading(path) as stream:
        while text := stream.read(_BLOCK):
            rest = stream.readline(MAX_LINE)
            try:
                block = (text + rest).encode()
            except UnicodeEncodeError as error:  # bytes that did not decode were kept aside
                line += (text + rest).count("\n", 0, error.start)
                raise InputError(
                    f"{path}:{line}: not UTF-8 text. "
                    "Convert it, for example with iconv -f ENCODING -t UTF-8."
                ) from None
            if (at := block.find(0)) >= 0:
                raise InputError(
                    f"{path}:{line + block.count(10, 0, at)}: a NUL byte, so this is binary data "
                    "or UTF-16. Give UTF-8 text."
                )
            if len(rest) == MAX_LINE:
                raise InputError(
                    f"{path}:{line + block.count(10, 0, -1)}: a line of over {MAX_LINE:,} "
                    "characters. Put one sentence or entry on each line."
                )
            yield line, block
            line += count_lines(block)


def count_lines(text: bytes | memoryview) -> int:
    """Its line ends, ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def read_text(path: PathLike) -> bytes:
    """A whole text file, as valid UTF-8 with plain line ends."""
    blocks, size = [], 0
    for _, block in read_blocks(path):
        blocks.append(block)
        check_size(size := size + len(block), path)
    return b"".join(blocks)


def check_size(size: int, where: object) -> None:
    if size >= MAX_TEXT:
        raise InputError(f"{where} has over {MAX_TEXT:,} bytes. Split or prune it.")


def read_lines(path: PathLike) -> Iterator[tuple[int, bytes]]:
    """Numbered non-blank lines, as valid UTF-8: `bytes.split` cuts at ASCII space only."""
    for first, block in read_blocks(path):
        for number, line in enumerate(block.split(b"\n"), first):
            if line and not line.isspace():
                yield number, line


def read_fields(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """Numbered non-blank lines, split into fields."""
    for number, line in read_lines(path):
        yield number, split_words(line)


def is_count(text: str) -> bool:
    """Whether it is a whole number that fits 64 bits."""
    return text.isdecimal() and len(text) < 19


def split_words(text: bytes) -> list[str]:
    """Split at ASCII white space. U+00A0 and U+3000 are parts of a word, as in Kaldi and KenLM."""
    return b" ".join(words).decode().split(" ") if (words := text.split()) else []
