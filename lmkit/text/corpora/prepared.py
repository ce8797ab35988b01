"""The `data/` directory that stage 1 of a recipe leaves for the others."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import PathLike, read_text
from lmkit.outputs import write_lines
from lmkit.records import OutputDir
from lmkit.text.transcripts import Transcripts, write_transcripts

LmText = Transcripts | Iterable[Sequence[str]] | Path

log = logging.getLogger(__name__)


def write_data(
    data: PathLike,
    texts: Mapping[str, LmText],
    references: Mapping[str, Transcripts] | None = None,
    vocabulary: Iterable[str] | None = None,
    copies: Mapping[str, PathLike] | None = None,
) -> None:
    """Write `lm/NAME.txt` for each text and `SET/text` for each set, in place of earlier ones.

    Models train on the text `train`, with `valid` held out. A text that is a path already has one
    sentence a line, and is linked. A `vocabulary` fixes the words of every model. `copies` are
    any other text files, by their new paths under `data`.
    """
    with OutputDir(data, "prepared text", {}).writing() as directory:
        (directory / "lm").mkdir()
        for name, text in texts.items():
            target = directory / "lm" / f"{name}.txt"
            if isinstance(text, Path):
                target.symlink_to(text.resolve(strict=True))
                continue
            sentences = text.values() if isinstance(text, dict) else text
            lines = [" ".join(words) for words in sentences if words]
            if not lines:
                raise InputError(f"The {name} text has no words. Check the corpus.")
            write_lines(target, lines)
            words = sum(line.count(" ") + 1 for line in lines)
            log.info("%s: %s sentences, %s words", name, f"{len(lines):,}", f"{words:,}")
        for name, transcripts in (references or {}).items():
            write_transcripts(directory / name / "text", transcripts)
        if vocabulary is not None:
            write_lines(directory / "lm/vocab.txt", sorted(set(vocabulary)))
        for name, path in (copies or {}).items():
            (directory / name).write_bytes(read_text(path))


def cut(transcripts: Transcripts, at: int) -> tuple[Transcripts, Transcripts]:
    """The utterances before position `at` in the order of their ids, and the rest."""
    entries = sorted(transcripts.items())
    return dict(entries[:at]), dict(entries[at:])
