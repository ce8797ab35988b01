"""Words by utterance id: `utt-id words` files, Kaldi data directories and lhotse manifests."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import PathLike, bare, read_fields, read_lines, split_words
from lmkit.outputs import write_lines

Transcripts = dict[str, list[str]]


def is_manifest(path: PathLike) -> bool:
    return bare(path).suffix == ".jsonl"


def text_file(path: PathLike) -> Path:
    """The file itself, or the `text` of a data or result directory."""
    return Path(path, "text") if Path(path).is_dir() else Path(path)


def read_transcripts(path: PathLike) -> Transcripts:
    """Transcripts in file order. An id alone is an empty transcript; a repeated id is an error."""
    path = text_file(path)
    transcripts: Transcripts = {}
    for number, (utt, *words) in _supervisions(path) if is_manifest(path) else read_fields(path):
        if utt in transcripts:
            raise duplicate_id(f"{path}:{number}", utt)
        transcripts[utt] = words
    return transcripts


def write_transcripts(path: PathLike, transcripts: Mapping[str, Sequence[str]]) -> None:
    write_lines(path, (" ".join((utt, *words)) for utt, words in transcripts.items()))


def check_unique(utts: Iterable[str], where: object) -> None:
    for utt, times in Counter(utts).most_common(1):
        if times > 1:
            raise duplicate_id(where, utt)


def duplicate_id(where: object, utt: str) -> InputError:
    return InputError(
        f"{where}: duplicate id '{utt}'. Each utterance must appear once, under an id of its own."
    )


def _supervisions(path: Path) -> Iterator[tuple[int, list[str]]]:
    # Read as plain JSON, since importing lhotse would import torch.
    for number, line in read_lines(path):
        try:
            entry = json.loads(line)
            for segment in entry.get("supervisions", [entry]):
                yield number, [segment["id"], *split_words(segment["text"].encode())]
        except (ValueError, KeyError, AttributeError, TypeError):
            raise InputError(
                f"{path}:{number}: expected a lhotse supervision or cut with 'id' and 'text'."
            ) from None
