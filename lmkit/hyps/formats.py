"""The table of hypothesis formats: telling them apart, and reading any of them."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from lmkit.errors import InputError, examples
from lmkit.files import PathLike
from lmkit.hyps import (
    best,
    espnet,
    k2,
    kaldi_nbest,
    kaldi_reader,
    kaldi_vectors,
    kaldi_writer,
    mlm,
    slf_reader,
    slf_writer,
    tsv,
    wsj92,
)
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import standard_weights
from lmkit.hyps.lattice import Lattices, batched
from lmkit.hyps.parts import Part, Shard
from lmkit.hyps.storage import Shelf
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import WordTable, find_words_file
from lmkit.records import check_finished, digest
from lmkit.text.transcripts import check_unique

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    parts: Callable[[Path], list[Part]] | None  # [] for another format; None if another reads it
    write: Callable[[Hypotheses, Path], None]
    file_name: str | None = None  # where a result directory keeps it; None if it is a directory
    layout: str = ""  # what a directory of it holds
    lattices: bool = False
    ids: bool = False  # it has alignments, and word ids that a words.txt spells
    scaled: bool = True  # it says how to weigh an LM against the acoustic score
    single: bool = False  # it has one hypothesis an utterance, and so nothing to rescore


_lattices = partial(Format, lattices=True, ids=True)


def _archive(binary: bool, compact: bool) -> Format:
    write = partial(kaldi_writer.write_archive, binary=binary, compact=compact)
    return _lattices(kaldi_reader.archive_parts, write, "lat.ark" if binary else "lat.txt")


# An input has the first format that finds parts in it.
FORMATS = {
    "kaldi": _lattices(
        kaldi_reader.directory_parts, kaldi_writer.write_directory, None, "lat.N.gz"
    ),
    "kaldi-scp": _lattices(kaldi_reader.scp_parts, kaldi_writer.write_scp, "lat.scp"),
    "kaldi-nbest": Format(kaldi_nbest.parts, kaldi_nbest.write, None, "archives.N/", ids=True),
    "espnet": Format(espnet.parts, espnet.write, None, "logdir/output.N/", scaled=False),
    "wsj92": Format(wsj92.parts, wsj92.write, None, "1000best.sent"),
    "mlm": Format(mlm.parts, mlm.write, "nbest.json", scaled=False),
    "tsv": Format(tsv.parts, tsv.write, "nbest.tsv", scaled=False),
    "slf": Format(slf_reader.parts, slf_writer.write, None, "*.slf or *.lat", lattices=True),
    "k2": _lattices(k2.parts, k2.write, "lat.pt", "*.pt"),
    "k2-ragged": _lattices(None, partial(k2.write, ragged=True), "lat.pt"),
    "kaldi-ints": Format(
        kaldi_vectors.parts, kaldi_vectors.write, "best.ark", ids=True, single=True
    ),
    "text": Format(best.parts, best.write_text, "text", single=True),
    "kaldi-data": Format(None, best.write_data_directory, single=True),
    "lhotse": Format(None, best.write_manifest, "manifest.jsonl.gz", single=True),
    "kaldi-ark": _archive(binary=True, compact=True),
    "kaldi-text": _archive(binary=False, compact=True),
    "kaldi-plain-ark": _archive(binary=True, compact=False),
    "kaldi-plain-text": _archive(binary=False, compact=False),
}


@dataclass(frozen=True)
class Source:
    """Hypotheses on disk, recognised but not yet read."""

    path: Path
    format: str
    parts: list[Part] = field(compare=False)
    words: Path | None

    @classmethod
    def find(
        cls,
        hyps: PathLike,
        words: PathLike | None = None,
        fallback: Path | None = None,
        single: bool = False,
    ) -> "Source":
        """Word ids are spelt by `words`, a `words.txt` nearby, or else `fallback`.

        `hyps` may also be a `k2.Fsa` and, with `single`, have one hypothesis an utterance.
        """
        if hasattr(hyps, "as_dict"):
            return cls(k2.LIVE, "k2", k2.live_parts(hyps), Path(words) if words else fallback)
        specifier = re.fullmatch(r"(?:(ark|scp)[a-z,]*:)?(.*)", str(hyps), re.DOTALL)
        assert specifier
        path = Path(specifier[2])
        name, parts = _recognised(path, specifier[1] == "scp", single)
        nearby = (find_words_file(path) or fallback) if FORMATS[name].ids and not words else None
        return cls(path, name, parts, Path(words) if words else nearby)

    def files(self, shard: Shard | None = None) -> list[Path]:
        parts = shard.of(self.parts) if shard else self.parts
        return list(dict.fromkeys(file for part in parts for file in part.files))

    def digest(self, shard: Shard | None = None) -> str:
        """Of the content and, since they can be ids or job numbers, the names of the files."""
        files = self.files(shard)
        factor = kaldi_reader.factor_file(self.path) if self.format == "kaldi" else None
        extras = [f for f in (self.words, self.path / "num_jobs", factor) if f and f.exists()]
        return digest(*files, *extras, salt="/".join(file.name for file in files))

    def read(
        self,
        need_words: bool = True,
        shard: Shard | None = None,
        lm_scale: float | None = None,
        aligned: bool = True,
    ) -> Hypotheses:
        """All of them, or a shard, which may have none. `lm_scale` replaces their weights.

        Unless they are `aligned`, lattices keep only the durations of their arcs.
        """
        table = WordTable.read(self.words) if self.words else WordTable()
        parts = shard.of(self.parts) if shard else self.parts
        found: Any = (replace(batch, job=part.job) for part in parts for batch in part.read(table))
        if lm_scale:
            found = (replace(b, weights=standard_weights(b.scores, lm_scale)) for b in found)
        if FORMATS[self.format].lattices:
            found = batched(
                b if aligned else replace(b, timing=Timing(b.timing.seconds)) for b in found
            )
        batches = Shelf(table, _checked(found, self.path))
        check_unique(batches.utts, self.path)
        if not batches and not shard:
            raise no_hypotheses(self.path)
        if need_words and table.nameless:
            raise InputError(
                f"{self.path} holds word ids, and there is no words.txt beside it. "
                "Pass --words with the words.txt of its decoding graph."
            )
        name = parts[-1].form() if parts[-1].form else self.format
        return Hypotheses(self.path, name, batches, batches.utts, table, self.parts[-1].job)


def _recognised(path: Path, indexed: bool, single: bool) -> tuple[str, list[Part]]:
    if not path.exists():
        piped = " lmkit runs no commands: give the file itself." * path.name.endswith("|")
        raise InputError(f"{path}: no such file or directory.{piped}")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is a pipe, and hypotheses are read twice. Save them to a file.")
    check_finished(path)
    if indexed and path.is_file():
        return "kaldi-scp", kaldi_reader.scp_parts(path, whatever_its_name=True)
    for name, candidate in FORMATS.items():
        if (
            candidate.parts
            and (single or not candidate.single)
            and (parts := candidate.parts(path))
        ):
            return name, parts
    layouts = ", ".join(candidate.layout for candidate in FORMATS.values() if candidate.layout)
    raise InputError(f"{path} holds no hypotheses. Expected one of {layouts}.")


def no_hypotheses(path: PathLike) -> InputError:
    return InputError(f"{path} holds no hypotheses. Check the first pass's logs.")


def _checked(batches: Iterable[Batch], path: Path) -> Iterator[Batch]:
    features, empty = set(), list[str]()
    for batch in batches:
        features.add(frozenset(batch.scores))
        if len(features) > 1:
            raise InputError(f"The parts of {path} have different scores. Give them apart.")
        empty += batch.empty if isinstance(batch, Lattices) else ()
        yield batch
    if empty:
        log.warning(
            "%s: %d lattice(s) have no complete path, and give empty hypotheses: %s",
            path, len(empty), examples(sorted(empty)),
        )  # fmt: skip
