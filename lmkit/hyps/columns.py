"""Files of `key value` lines that together describe hypotheses, as Kaldi and ESPnet keep them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from lmkit.arrays import Floats, Ints, owners
from lmkit.errors import InputError
from lmkit.files import ends_mid_line
from lmkit.hyps.features import MAX_SCORE
from lmkit.hyps.nbest import NBest
from lmkit.text.transcripts import Transcripts, read_transcripts
from lmkit.text.vocabulary import WordIndex

T = TypeVar("T")


def check_ends(path: Path) -> None:
    """A program wrote the file, so a last line without its end has been cut."""
    if ends_mid_line(path):
        raise InputError(f"{path} is cut off in its last line. Copy it again, or end that line.")


def read_whole(path: Path) -> Transcripts:
    check_ends(path)
    return read_transcripts(path)


def read_column(path: Path, keys: Collection[str], like: Path) -> list[list[str]]:
    return joined(read_whole(path), path, keys, like)


def joined(column: Mapping[str, T], path: Path, keys: Collection[str], like: Path) -> list[T]:
    """The value for each key. The file must have just the keys that the file `like` has."""
    if odd := column.keys() ^ set(keys):
        has, lacks = (path, like) if min(odd) in column else (like, path)
        raise InputError(f"'{min(odd)}' is in {has} but not in {lacks}, which may be cut off.")
    return [column[key] for key in keys]


def read_costs(path: Path, keys: Collection[str], like: Path) -> Floats:
    """A column of costs, as scores."""
    values = zip(keys, read_column(path, keys, like))
    return -np.array([to_score(" ".join(value), f"{path}, {key}") for key, value in values])


def by_rank(keys: Sequence[str], path: Path) -> tuple[Ints, list[str]]:
    """The order that sorts `utt-rank` keys into lists, and their utterances in that order."""
    utts, _, ranks = zip(*(key.rpartition("-") for key in keys))
    for key, utt, rank in zip(keys, utts, ranks):
        if not utt or not rank.isdecimal():
            raise InputError(f"{path}: expected keys of the form utt-rank, found '{key}'.")
    order = np.lexsort((np.array(list(map(float, ranks))), WordIndex().ids(utts)))
    return order, [utts[i] for i in order.tolist()]


def ranked_keys(lists: NBest) -> list[str]:
    places = zip(owners(lists.offsets).tolist(), lists.ranks().tolist())
    return [f"{lists.utts[utt]}-{rank + 1}" for utt, rank in places]


def to_score(text: str, where: object) -> float:
    try:
        if abs(value := float(text)) <= MAX_SCORE:
            return value
    except ValueError:
        pass
    raise InputError(f"{where}: expected a finite number such as -12.5, found '{text[:40]}'.")
