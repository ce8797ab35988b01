"""Words by utterance id: `utt-id words` files, Kaldi data directories and lhotse manifests."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lmkit.errors import InputError
from lmkit.files import PathLike, read_fields, read_lines, read_text, split_words, suffix
from lmkit.outputs import write_lines

Transcripts = dict[str, list[str]]

_ID = re.compile(r"[^\s\0\ud800-\udfff]+")


def is_id(text: str) -> bool:
    """Whether a string from JSON can start a line of a UTF-8 file."""
    return bool(_ID.fullmatch(text))


def is_manifest(path: PathLike) -> bool:
    return suffix(path) in (".json", ".jsonl")


def text_file(path: PathLike) -> Path:
    """The file itself, or the `text` of a data or result directory."""
    return Path(path, "text") if Path(path).is_dir() else Path(path)


def read_transcripts(path: PathLike) -> Transcripts:
    """Transcripts in file order. An id alone is an empty transcript; a repeated id is an error."""
    path = text_file(path)
    transcripts: Transcripts = {}
    for line, (utt, *words) in _manifest_rows(path) if is_manifest(path) else read_fields(path):
        if utt in transcripts:
            raise duplicate_id(line if is_manifest(path) else f"{path}:{line}", utt)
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


def read_json(path: Path) -> Any:
    """A key that an object repeats is an error, where JSON would keep only its last value."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            check_unique((key for key, _ in pairs), path)
        return found

    return _parse(read_text(path), path, 1, object_pairs_hook=unique)


def manifest_entries(path: Path) -> Iterator[tuple[str, Any]]:
    """Each with its place, for messages. As plain JSON, since lhotse would import torch."""
    if suffix(path) == ".jsonl":
        return ((f"{path}:{n}", _parse(line, path, n)) for n, line in read_lines(path))
    entries = read_json(path)
    if isinstance(entries, dict):  # mlm-scoring's lists hold their references
        entries = [
            {"id": utt, "text": entry.get("ref") if isinstance(entry, dict) else None}
            for utt, entry in entries.items()
        ]
    listed = entries if isinstance(entries, list) else [entries]
    return ((f"{path}, entry {n}", entry) for n, entry in enumerate(listed, 1))


def supervisions(entry: Any, where: str) -> list[dict[str, Any]]:
    """A lhotse supervision itself, or those of a cut and of any cuts mixed into it."""
    match entry:
        case {"tracks": list(tracks)} if all(isinstance(track, dict) for track in tracks):
            return [found for track in tracks for found in supervisions(track.get("cut"), where)]
        case {"supervisions": list(segments)}:
            return [found for segment in segments for found in supervisions(segment, where)]
        case {"type": "PaddingCut"}:
            return []
        case {"id": str(utt)} if is_id(utt) and "sources" not in entry:
            return [entry]
    raise InputError(f"{where}: expected a lhotse supervision or cut, with no space in its 'id'.")


def _manifest_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    for where, entry in manifest_entries(path):
        for segment in supervisions(entry, where):
            try:
                yield where, [segment["id"], *split_words(segment["text"].encode())]
            except (AttributeError, KeyError, UnicodeError):
                raise InputError(
                    f"{where}: '{segment['id']}' has no text. Expected a lhotse supervision or cut "
                    "with 'id' and 'text', or mlm-scoring's lists with 'ref'."
                ) from None


def _parse(text: bytes, path: Path, line: int, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}:{line + getattr(error, 'lineno', 1) - 1}: expected JSON "
            f"({getattr(error, 'msg', error)}). Copy or make the file again."
        ) from None
