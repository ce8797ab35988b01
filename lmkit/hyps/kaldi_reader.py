"""Reading Kaldi lattices: archives, scp files and decode directories."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from lmkit.errors import InputError
from lmkit.files import (
    check_size,
    is_count,
    read_bytes,
    read_fields,
    read_lines,
    read_pieces,
    suffix,
)
from lmkit.hyps import kaldi_binary, kaldi_text
from lmkit.hyps.collection import Batch
from lmkit.hyps.features import KALDI_LM_SCALE, standard_weights
from lmkit.hyps.lattice import Graph, Lattices
from lmkit.hyps.openfst import MAGIC
from lmkit.hyps.parts import Part
from lmkit.hyps.timing import FRAME
from lmkit.hyps.words import MAX_ID, WordTable
from lmkit.text.spans import Fields

_Entry = tuple[str, Path, int]  # key, archive and offset
_KEY = re.compile(rb"\s*(\S+) ?")
_END_OF_KEY = re.compile(rb"[ \t\r]*(?=\n)")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")


def directory_parts(path: Path) -> list[Part]:
    """The `lat.N.gz` of a decode directory."""
    found = ((re.fullmatch(r"lat\.(\d+)(\.gz)?", p.name), p) for p in sorted(path.glob("lat.*")))
    if not (jobs := {int(match[1]): file for match, file in found if match}):
        return []
    check_jobs(path, list(jobs), "lat.{}.gz")
    factor = factor_file(path)
    reader = _Reader(FRAME * (_read_count(factor) if factor.is_file() else 1))
    return [Part([jobs[job]], partial(reader.archive, jobs[job]), job) for job in sorted(jobs)]


def factor_file(directory: Path) -> Path:
    return directory.absolute().parent / "frame_subsampling_factor"


def archive_parts(path: Path) -> list[Part]:
    """Any file at all: one that is not an archive is reported when it is read."""
    reader = _Reader()
    return [Part([path], partial(reader.archive, path), form=reader.form)] if path.is_file() else []


def scp_parts(path: Path, whatever_its_name: bool = False) -> list[Part]:
    """A part for each archive, unless the entries go back and forth between them."""
    if not path.is_file() or not (whatever_its_name or suffix(path) == ".scp"):
        return []
    entries, reader = list(_scp_entries(path)), _Reader()
    runs = [list(run) for _, run in groupby(entries, key=lambda entry: entry[1])]
    if not runs or len(runs) > len({archive for _, archive, _ in entries}):
        runs = [entries]
    return [
        Part([path, *dict.fromkeys(e[1] for e in run)], partial(reader.scp, run), form=reader.form)
        for run in runs
    ]


def check_jobs(directory: Path, found: list[int], name: str) -> None:
    """A missing archive would silently lose utterances."""
    jobs = max(found)
    if (directory / "num_jobs").is_file():
        jobs = _read_count(directory / "num_jobs")
        if max(found) > jobs:
            raise InputError(
                f"{directory} has {name.format(max(found))}, but num_jobs says {jobs}. "
                "Remove what is left of an earlier run, or correct num_jobs."
            )
    if missing := next((job for job in range(1, jobs + 1) if job not in found), None):
        raise InputError(f"{directory} lacks {name.format(missing)}. Run that job again.")


def _scp_entries(path: Path) -> Iterator[_Entry]:
    """A relative path may also start from the scp file's directory."""

    @lru_cache(None)
    def find(text: str) -> Path | None:
        name = os.fsdecode(text.encode())  # the same bytes in any locale
        return next(filter(os.path.isfile, (Path(name), path.parent / name)), None)

    for number, line in read_lines(path):
        entry = re.fullmatch(r"\s*(\S+)\s+(.*?[^|\s])(?::(\d{1,18}))?\s*", line.decode())
        if not entry:
            raise InputError(
                f"{path}:{number}: expected 'key archive:offset'. lmkit runs no commands: "
                "write their output to a file with lattice-copy."
            )
        if not (archive := find(entry[2])):
            raise InputError(f"{path}:{number}: '{entry[2][:200]}' is not a file. Check the path.")
        yield entry[1], archive, int(entry[3] or 0)


class _Reader:
    """Notes which of Kaldi's forms it has met, so that the same can be written."""

    table: WordTable

    def __init__(self, frame: float = FRAME) -> None:
        self.binary = self.compact = True
        self.frame = frame
        self._spelled = False  # an archive has shown words in place of ids
        self._line, self._counted = 1, 0  # the line number at a position in the current archive

    def form(self) -> str:
        return f"kaldi-{'' if self.compact else 'plain-'}{'ark' if self.binary else 'text'}"

    def archive(self, path: Path, table: WordTable) -> Iterator[Batch]:
        """Only a stretch is in memory. A record that fails is tried again in a longer one."""
        self.table, self._line, self._counted = table, 1, 0
        pieces = read_pieces(path)
        data, at = next(pieces, b"").removeprefix(codecs.BOM_UTF8), 0
        while True:
            failure = None
            try:
                while key := _KEY.match(data, at):
                    lattice, at = self._record(key[1], data, key.end(), path)
                    yield lattice
            except InputError as error:
                failure = error.with_traceback(None)  # whose frames would keep the stretch alive
            more = list(islice(pieces, 1 + (len(data) - at >> 22)))
            if failure and not more:
                raise failure
            if not more:
                return
            self._line += data.count(10, self._counted, at) - data.count(10, at, self._counted)
            data, at, self._counted = b"".join([data[at:], *more]), 0, 0

    def scp(self, entries: list[_Entry], table: WordTable) -> Iterator[Batch]:
        self.table, content = table, lru_cache(None)(read_bytes)
        for key, archive, offset in entries:
            self._line, self._counted = 1, offset  # lines count from the record's start
            yield self._record(key.encode(), content(archive), offset, archive)[0]

    def _record(self, key: bytes, data: bytes, at: int, path: Path) -> tuple[Lattices, int]:
        where = f"{path}: lattice '{key[:80].decode(errors='replace')}'"
        try:
            self.binary = data.startswith(MAGIC[:1], at)
            read = self._binary if self.binary else self._text
            graph, compact, at = read(data, at, path, where)
            utt = key.decode()
        except UnicodeDecodeError:
            raise InputError(f"{where} is not UTF-8 text. Convert it with iconv.") from None
        self.compact &= compact
        weights = standard_weights(graph.scores, KALDI_LM_SCALE)
        return Lattices.of(utt, graph, self.table.words, weights, where), at

    def _binary(self, data: bytes, at: int, path: Path, where: str) -> tuple[Graph, bool, int]:
        graph, compact, at = kaldi_binary.parse(data, at, self.frame, where)
        return replace(graph, word=self.table.checked(graph.word, where)), compact, at

    def _text(self, data: bytes, at: int, path: Path, where: str) -> tuple[Graph, bool, int]:
        self._line, self._counted = self._line + data.count(10, self._counted, at), at
        start = _END_OF_KEY.match(data, at)
        if not start and at < len(data):
            raise InputError(
                f"{path}:{self._line}: expected an utterance id with no spaces, alone on its line, "
                "as a Kaldi lattice begins. docs/formats.md lists the formats that lmkit reads."
            )
        end = _BLANK_LINE.search(data, at)
        if not end:
            raise InputError(
                f"{where} is cut off: no empty line ends it. "
                "Copy the archive again or, if it is whole, add that line."
            )
        check_size(end.start() - at, where)
        fields = Fields.of(data[at : end.start()], self._line)
        graph, compact, labels = kaldi_text.parse(fields, self.frame, path)
        self._spelled |= not all(map(str.isdecimal, labels))
        if self._spelled:
            ids = self.table.add(labels)
        else:
            numbers = np.array([min(int(label[:12]), MAX_ID + 1) for label in labels], np.int32)
            ids = self.table.checked(numbers, where)
        return replace(graph, word=np.append(ids, 0)[graph.word]), compact, end.end()


def _read_count(path: Path) -> int:
    match [word for _, fields in read_fields(path) for word in fields]:
        case [count] if is_count(count):
            return int(count)
    raise InputError(f"{path}: expected one whole number.")
