"""Finding a corpus's files, however deep a site has unpacked them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import COMPRESSED, PathLike
from lmkit.text.transcripts import Transcripts, read_transcripts


@dataclass(frozen=True)
class Layout:
    """What to tell a user whose corpus is not there."""

    corpus: str
    expected: str
    option: str

    def missing(self, reason: str) -> InputError:
        return InputError(
            f"Cannot find {self.corpus}: {reason}.\nExpected {self.expected}.\nSet {self.option}."
        )

    def find(self, root: PathLike, pattern: str) -> list[Path]:
        """Files whose paths end in the regular expression, in any letter case and compression."""
        if not root:
            raise self.missing("no path was given")
        if not Path(root).is_dir():
            raise self.missing(f"{root} is not a directory")
        suffixes = "|".join(map(re.escape, COMPRESSED))
        wanted, found, seen = re.compile(f"(?i)/({pattern})({suffixes})?$"), [], set()
        for parent, children, names in os.walk(root, followlinks=True):
            if (real := Path(parent).resolve()) in seen:  # by another link
                children.clear()
                continue
            seen.add(real)
            children.sort()
            where = Path(parent).absolute()
            found += [Path(parent, n) for n in names if wanted.search(f"{where}/{n}")]
        if not found:
            raise self.missing(f"files are missing from {root}")
        return sorted(found)

    def one(self, root: PathLike, pattern: str) -> Path:
        """The match nearest to `root`."""
        return min(self.find(root, pattern), key=lambda path: len(path.parts))

    def transcripts(self, root: PathLike, name: str) -> Transcripts:
        """A set held as `NAME.text`, a Kaldi data directory or a lhotse manifest."""
        return read_transcripts(self.one(root, rf"{re.escape(name)}(\.text|/text|\.jsonl)"))


def ready_made(root: PathLike, option: str) -> tuple[Transcripts, Transcripts, Transcripts]:
    """The train, dev and test sets of a corpus that needs no normalising."""
    layout = Layout(
        "the train, dev and test text",
        "train.text, dev.text and test.text with lines of 'utt-id words' (or train/text as in "
        "Kaldi, or train.jsonl as in lhotse), plain or compressed",
        f"{option} DIR",
    )
    train, dev, test = (layout.transcripts(root, name) for name in ("train", "dev", "test"))
    return train, dev, test


def malformed(path: PathLike, line: int, expected: str) -> InputError:
    return InputError(f"{path}:{line}: expected {expected}. Repair it, or copy the corpus again.")
