"""Telling hypothesis formats apart, and converting between them."""

import logging
import re
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lmkit.config import unknown
from lmkit.errors import InputError, examples
from lmkit.files import PathLike, bare, read_bytes
from lmkit.hyps import espnet, kaldi_nbest, kaldi_reader, kaldi_writer, slf_reader, slf_writer, tsv
from lmkit.hyps.collection import KIND, Batch, Hypotheses
from lmkit.hyps.kaldi_reader import KaldiReader
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.openfst import MAGIC
from lmkit.hyps.words import WordTable, find_words_file
from lmkit.outputs import OutputDir, digest
from lmkit.text.transcripts import check_unique, write_transcripts
from lmkit.threads import imap

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    write: Callable[[Hypotheses, Path], None]
    lattices: bool
    file_name: str | None = None  # where a result directory keeps it; None if it is a directory


def _archive(binary: bool, compact: bool) -> Format:
    write = partial(kaldi_writer.write_archive, binary=binary, compact=compact)
    return Format(write, True, "lat.ark" if binary else "lat.txt")


FORMATS = {
    "kaldi": Format(kaldi_writer.write_directory, True),
    "kaldi-ark": _archive(binary=True, compact=True),
    "kaldi-text": _archive(binary=False, compact=True),
    "kaldi-plain-ark": _archive(binary=True, compact=False),
    "kaldi-plain-text": _archive(binary=False, compact=False),
    "kaldi-scp": Format(kaldi_writer.write_scp, True, "lat.scp"),
    "slf": Format(slf_writer.write, True),
    "kaldi-nbest": Format(kaldi_nbest.write, False),
    "espnet": Format(espnet.write, False),
    "tsv": Format(tsv.write, False, "nbest.tsv"),
    "text": Format(lambda hyps, path: write_transcripts(path, hyps.best()), False, "text"),
}

_JOBS: dict[str, Callable[[Path], Sized]] = {
    "kaldi": kaldi_reader.archives,
    "kaldi-nbest": kaldi_nbest.archives,
    "espnet": espnet.rank_directories,
}


@dataclass(frozen=True)
class Source:
    """Hypotheses on disk, recognised but not yet read."""

    path: Path
    format: str
    files: list[Path]
    words: Path | None

    @classmethod
    def find(
        cls, hyps: PathLike, words: PathLike | None = None, fallback: Path | None = None
    ) -> "Source":
        """Kaldi's word ids are spelt by `words`, a `words.txt` nearby, or else `fallback`."""
        specifier = re.fullmatch(r"(?:(ark|scp)[a-z,]*:)?(.*)", str(hyps), re.DOTALL)
        assert specifier
        path = Path(specifier[2])
        if not path.exists():
            piped = " lmkit runs no commands: give the file itself." * path.name.endswith("|")
            raise InputError(f"{path}: no such file or directory.{piped}")
        name, files = _in_directory(path) if path.is_dir() else _in_file(path, specifier[1])
        nearby = (
            (find_words_file(path) or fallback) if name.startswith("kaldi") and not words else None
        )
        return cls(path, name, files, Path(words) if words else nearby)

    def digest(self) -> str:
        """Of the content and, since they can be ids or job numbers, the names of the files."""
        names = [file.name for file in self.files]
        extras = [file for file in (self.words, self.path / "num_jobs") if file and file.exists()]
        return digest(*self.files, *extras, salt="/".join(names))

    def read(self, need_words: bool = True) -> Hypotheses:
        table = WordTable.read(self.words) if self.words else WordTable()
        kaldi = KaldiReader(table)
        readers: dict[str, Callable[[Path], Iterator[Batch]]] = {
            "kaldi": kaldi.directory,
            "kaldi-ark": kaldi.archive,
            "kaldi-scp": kaldi.scp,
            "slf": partial(slf_reader.read, table=table),
            "kaldi-nbest": partial(kaldi_nbest.read, table=table),
            "espnet": partial(espnet.read, table=table),
            "tsv": partial(tsv.read, table=table),
        }
        batches, name = list(readers[self.format](self.path)), self.format
        if name in ("kaldi-ark", "kaldi-scp"):
            name = f"kaldi-{'' if kaldi.compact else 'plain-'}{'ark' if kaldi.binary else 'text'}"
        jobs = len(_JOBS[name](self.path)) if name in _JOBS else 1
        if need_words and table.nameless:
            raise InputError(
                f"{self.path} holds word ids, and there is no words.txt beside it. "
                "Pass --words with the words.txt of its decoding graph."
            )
        return _checked(Hypotheses(self.path, name, batches, table, jobs))


def _in_directory(path: Path) -> tuple[str, list[Path]]:
    finders: dict[str, Callable[[Path], list[Path]]] = {
        "kaldi": lambda path: list(kaldi_reader.archives(path).values()),
        "kaldi-nbest": kaldi_nbest.files,
        "espnet": espnet.files,
        "slf": slf_reader.files,
    }
    for name, find in finders.items():
        if files := find(path):
            return name, files
    raise InputError(
        f"{path} holds no hypotheses. Expected lat.N.gz, archives.N/, "
        "logdir/output.N/1best_recog/, or *.slf or *.lat files."
    )


def _in_file(path: Path, specifier: str | None) -> tuple[str, list[Path]]:
    if not path.is_file():
        raise InputError(f"{path} is a pipe, and hypotheses are read twice. Save them to a file.")
    if specifier == "scp" or bare(path).suffix == ".scp":
        archives = dict.fromkeys(archive for _, archive, _ in kaldi_reader.scp_entries(path))
        return "kaldi-scp", [path, *archives]
    start = read_bytes(path, 1 << 14)
    if MAGIC in start:
        return "kaldi-ark", [path]
    if bare(path).suffix in (".tsv", ".csv") or re.match(rb"(?i)[^\n]*\butt\b.*\btext\b", start):
        return "tsv", [path]
    is_slf = bare(path).suffix == ".slf" or re.search(rb"(^|\s)(VERSION|N|NODES)=\d", start)
    return "slf" if is_slf else "kaldi-ark", [path]


def _checked(hyps: Hypotheses) -> Hypotheses:
    if not hyps.batches:
        raise InputError(f"{hyps.path} holds no hypotheses. Check the first pass's logs.")
    check_unique(hyps.utts, hyps.path)
    if len({frozenset(batch.scores) for batch in hyps.batches}) > 1:
        raise InputError(f"The parts of {hyps.path} have different scores. Give them apart.")
    if empty := sorted(u for b in hyps.batches if isinstance(b, Lattices) for u in b.empty):
        log.warning(
            "%s: %d lattice(s) have no complete path, and give empty hypotheses: %s",
            hyps.path, len(empty), examples(empty),
        )  # fmt: skip
    return hyps


def narrowed(batch: Batch, beam: float | None, nbest: int | None, aligned: bool) -> Batch:
    """Pruned, then cut to n-best lists, under the batch's own weights."""
    batch = batch if beam is None else batch.pruned(batch.weights, beam)
    return batch if nbest is None else batch.nbest(batch.weights, nbest, aligned)


def convert(
    hyps: PathLike,
    out: PathLike,
    to: str,
    *,
    nbest: int | None = None,
    words: PathLike | None = None,
    beam: float | None = None,
    lm_scale: float | None = None,
) -> None:
    """Write hypotheses in another format, after any pruning or n-best extraction."""
    if to not in FORMATS:
        raise InputError(f"--to: {unknown('format', to, list(FORMATS))}")
    target, source = FORMATS[to], Source.find(hyps, words)
    found = source.read(need_words=not (target.lattices and to.startswith("kaldi")))
    nbest = 1 if to == "text" else nbest
    if not target.lattices and not nbest and not found.lists():
        raise InputError(f"{hyps} holds lattices. Pass --nbest N to say how long the lists are.")
    narrow = partial(narrowed, beam=beam, nbest=nbest, aligned=to.startswith("kaldi"))
    found = replace(found, batches=list(imap(narrow, found.at_scale(lm_scale).batches)))
    if target.file_name:
        target.write(found, Path(out))
    else:
        settings = {"to": to, "nbest": nbest, "beam": beam, "lm_scale": lm_scale}
        output = OutputDir(out, KIND, {"hyps": source.digest(), **settings}, [source.path])
        with output.writing() as directory:
            target.write(found, directory)
