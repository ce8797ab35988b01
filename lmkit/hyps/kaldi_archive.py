"""Finding the records of a Kaldi archive, with only a stretch of it in memory."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from itertools import count
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import check_size, read_bytes, read_pieces
from lmkit.hyps import kaldi_binary, kaldi_text
from lmkit.hyps.kaldi_records import TEXT, Record, Unfinished
from lmkit.hyps.lattice import named
from lmkit.hyps.openfst import MAGIC
from lmkit.outputs import ScratchFile

_KEY = re.compile(rb"\s*(\S*) ?")
_JUMP = 1 << 17  # bytes that are read at a time by offset


class Archive:
    def __init__(self, path: Path) -> None:
        self.path, self._pieces = path, read_pieces(path)
        self._data, self._base, self._at = b"", 0, 0  # the stretch, its offset, and a place in it

    def __iter__(self) -> Iterator[Record]:
        line = 1
        self._extend()
        self._at = len(codecs.BOM_UTF8) * self._data.startswith(codecs.BOM_UTF8)
        while True:
            key = _KEY.match(self._data, self._at)
            assert key
            if key.end() == len(self._data) and self._extend():
                continue
            if not key[1]:
                return
            self._at, line = key.end(), line + key[0].count(b"\n")
            record = self._record(key[1], line)
            line += record.arcs * (record.kind == TEXT)
            yield record

    def at(self, offset: int, utt: str) -> Record:
        """Lines count from the record's start."""
        if not 0 < offset - self._base < len(self._data):
            self._data, self._base, self._pieces = b"", offset, self._pieces_from(offset)
        self._at = offset - self._base
        record = self._record(utt.encode(), 1)
        return record._replace(content=memoryview(record.content.tobytes()))  # frees the stretch

    def _pieces_from(self, offset: int) -> Iterator[bytes]:
        """No archive stays open, since an index may go back and forth among thousands."""
        for at in count(offset, _JUMP):
            with nullcontext(self._unpacked) if self._unpacked else self.path.open("rb") as file:
                piece = os.pread(file.fileno(), _JUMP, at)
            yield piece

    @cached_property
    def _unpacked(self) -> ScratchFile | None:
        """A copy to jump about in, if the archive is compressed."""
        start = read_bytes(self.path, 16)
        with self.path.open("rb") as file:
            if file.read(16) == start:
                return None
        copy = ScratchFile("an unpacked archive")
        for piece in read_pieces(self.path):
            copy.append(piece)
        return copy

    def _record(self, key: bytes, line: int) -> Record:
        utt = key.decode(errors="replace")
        while True:
            try:
                if self._data.startswith(MAGIC[:1], self._at):
                    record, self._at = kaldi_binary.scan(self._data, self._at, self.path, utt)
                else:
                    record, self._at = kaldi_text.scan(self._data, self._at, self.path, utt, line)
            except Unfinished as error:
                if not self._extend():
                    raise InputError(error) from None
            else:
                if utt.encode() != key:
                    raise not_utf8(record)
                return record

    def _extend(self) -> bool:
        """Drop what has been read, and about double the rest. False at the end of the file."""
        rest = memoryview(self._data)[self._at :]
        check_size(len(rest), f"{self.path}: one lattice")
        pieces: list[bytes | memoryview] = [rest]
        size = 0
        while size <= len(rest) and (piece := next(self._pieces, b"")):
            pieces.append(piece)
            size += len(piece)
        if size:
            self._data, self._base, self._at = b"".join(pieces), self._base + self._at, 0
        return size > 0


def not_utf8(record: Record) -> InputError:
    return InputError(f"{named(record.path, record.utt)} is not UTF-8 text. Convert it with iconv.")
