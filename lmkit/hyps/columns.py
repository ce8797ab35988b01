"""Files of `key value` lines that together describe hypotheses, as Kaldi and ESPnet keep them."""

import math
from collections.abc import Collection
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import ends_mid_line
from lmkit.text.transcripts import Transcripts, read_transcripts


def read_whole(path: Path) -> Transcripts:
    """A program wrote the file, so a last line without its end has been cut."""
    if ends_mid_line(path):
        raise InputError(f"{path} is cut off in its last line. Copy it again, or end that line.")
    return read_transcripts(path)


def read_column(path: Path, keys: Collection[str], like: Path) -> list[list[str]]:
    """The value for each key. The file must have just the keys that the file `like` has."""
    column = read_whole(path)
    if odd := column.keys() ^ set(keys):
        has, lacks = (path, like) if min(odd) in column else (like, path)
        raise InputError(f"'{min(odd)}' is in {has} but not in {lacks}, which may be cut off.")
    return [column[key] for key in keys]


def to_score(text: str, where: object) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"{where}: expected a finite number such as -12.5, found '{text[:40]}'.")
