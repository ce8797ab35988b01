"""Kaldi's binary archives of integer vectors, such as `lattice-best-path` writes, by kaldiio."""

import io
import re
import struct
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lmkit.arrays import Ragged
from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.hyps.best import unscored
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.nbest import of_ids
from lmkit.hyps.parts import Part, text_start
from lmkit.hyps.words import WordTable
from lmkit.outputs import writing
from lmkit.text.transcripts import check_unique

_KEY = re.compile(rb"(\S+) (?=\x00B\x04(.{4}))", re.DOTALL)  # then a binary int32: the length


def kaldiio(what: object) -> Any:
    """Its low level, to be given open files: its loaders would run commands and unpickle."""
    if not find_spec("kaldiio"):
        raise InputError(f"{what} needs lmkit's 'kaldi' extra: pip install '.[kaldi]' in a clone.")
    from kaldiio import matio

    return matio


def is_binary(path: Path) -> bool:
    return bool(_KEY.match(text_start(path)))


def read_vectors(path: Path) -> dict[str, list[int]]:
    matio, data, entries = kaldiio(path), read_bytes(path), []
    stream = io.BytesIO(data)
    while (at := stream.tell()) < len(data):
        key = _KEY.match(data, at)
        try:
            if not key or 5 * int.from_bytes(key[2], "little") > len(data) - key.end():
                raise ValueError
            stream.seek(key.end())
            entries.append((key[1].decode(), matio.read_int32vector(stream).tolist()))
        except (AssertionError, ValueError, struct.error):
            raise InputError(
                f"{path}: byte {at} does not start a whole integer vector. Copy the archive again."
            ) from None
    check_unique((name for name, _ in entries), path)
    return dict(entries)


def parts(path: Path) -> list[Part]:
    return [Part([path], partial(_read, path))] if is_binary(path) else []


def _read(path: Path, table: WordTable) -> Iterator[Batch]:
    vectors = read_vectors(path)
    yield unscored(list(vectors), of_ids(Ragged.of(list(vectors.values())), table, str(path)))


def write(hyps: Hypotheses, path: Path) -> None:
    """The word ids of each best path."""
    matio = kaldiio("Writing integer vectors")
    hyps.table.write_beside(path)
    with writing(path) as stream:
        for best in (batch.nbest(batch.weights, 1) for batch in hyps.batches):
            rows = best.sentences.rows
            for utt, start, end in zip(best.utts, rows.offsets, rows.offsets[1:]):
                stream.write(f"{utt} ".encode())
                matio.write_array(stream, rows.values[start:end].astype("int32"))
