"""Reading Kaldi lattices: archives, scp files and decode directories."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from lmkit.errors import InputError
from lmkit.files import read_lines, suffix
from lmkit.hyps import kaldi_binary, kaldi_text
from lmkit.hyps.collection import Batch
from lmkit.hyps.features import KALDI_LM_SCALE, standard_weights
from lmkit.hyps.kaldi_archive import Archive, not_utf8
from lmkit.hyps.kaldi_records import TEXT, Record
from lmkit.hyps.lattice import Graphs, Lattices, named, runs
from lmkit.hyps.parts import Part, check_jobs, read_count
from lmkit.hyps.timing import FRAME
from lmkit.hyps.words import MAX_ID, WordTable
from lmkit.threads import imap

_Entry = tuple[str, Path, int]  # key, archive and offset
_Parsed = tuple[list[Record], Graphs, bool, list[str] | None]  # compact or not, and any labels


def directory_parts(path: Path) -> list[Part]:
    """The `lat.N.gz` of a decode directory."""
    found = ((re.fullmatch(r"lat\.(\d+)(\.gz)?", p.name), p) for p in sorted(path.glob("lat.*")))
    if not (jobs := {int(match[1]): file for match, file in found if match}):
        return []
    check_jobs(path, list(jobs), "lat.{}.gz")
    factor = factor_file(path)
    reader = _Reader(FRAME * (read_count(factor) if factor.is_file() else 1))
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
    parts = [list(run) for _, run in groupby(entries, key=lambda entry: entry[1])]
    if not parts or len(parts) > len({archive for _, archive, _ in entries}):
        parts = [entries]
    return [
        Part([path, *dict.fromkeys(e[1] for e in run)], partial(reader.scp, run), form=reader.form)
        for run in parts
    ]


def _scp_entries(path: Path) -> Iterator[_Entry]:
    """A relative path may also start from the scp file's directory."""

    @cache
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

    def __init__(self, frame: float = FRAME) -> None:
        self.binary = self.compact = True
        self.frame = frame
        self._spelled = False  # an archive has shown words in place of ids

    def form(self) -> str:
        return f"kaldi-{'' if self.compact else 'plain-'}{'ark' if self.binary else 'text'}"

    def archive(self, path: Path, table: WordTable) -> Iterator[Batch]:
        return self._lattices(Archive(path), table)

    def scp(self, entries: list[_Entry], table: WordTable) -> Iterator[Batch]:
        opened = cache(Archive)
        return self._lattices((opened(path).at(at, utt) for utt, path, at in entries), table)

    def _lattices(self, records: Iterable[Record], table: WordTable) -> Iterator[Batch]:
        def in_table(parsed: _Parsed) -> tuple[list[Record], Graphs]:
            run, graphs, compact, labels = parsed
            self.binary, self.compact = labels is None, self.compact and compact
            word = graphs.word
            if labels is not None:
                self._spelled |= not all(map(str.isdecimal, labels))
                if self._spelled:
                    return run, replace(graphs, word=np.append(table.add(labels), 0)[word])
                numbers = [min(int(label[:12]), MAX_ID + 1) for label in labels]
                word = np.array([*numbers, 0], np.int32)[word]
            try:
                return run, replace(graphs, word=table.checked(word, str(run[0].path)))
            except InputError:  # say which lattice
                for record, own in zip(run, np.split(word, graphs.offsets[1:])):
                    table.checked(own, named(record.path, record.utt))
                raise

        def sort(job: tuple[list[Record], Graphs]) -> Lattices:
            run, graphs = job
            utts, weights = [r.utt for r in run], standard_weights(graphs.scores, KALDI_LM_SCALE)
            return Lattices.of(utts, graphs, table.words, weights, str(run[0].path))

        batches = runs(records, attrgetter("arcs"), attrgetter("kind", "path"))
        return imap(sort, map(in_table, imap(self._parse, batches)))  # words are added in order

    def _parse(self, run: list[Record]) -> _Parsed:
        if run[0].kind != TEXT:
            return run, *kaldi_binary.parse(run, self.frame), None
        try:
            return run, *kaldi_text.parse(run, self.frame)
        except UnicodeDecodeError as error:
            word = error.object[error.start :].partition(b"\n")[0]
            raise not_utf8(next(own for own in run if word in own.content.tobytes())) from None
