"""What rescoring changed, from the `alignments.json` of a system and of its baseline."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.metrics.alignment import Alignment

FILE = "alignments.json"
SHOWN = 15  # of each list


@dataclass(frozen=True)
class Change:
    utt: str
    before: Alignment
    after: Alignment

    @property
    def gain(self) -> int:
        return self.before.errors - self.after.errors


@dataclass(frozen=True)
class Analysis:
    confusions: list[tuple[str, str, int, int]]  # said, heard, and how often after and before
    fixed: list[Change]  # the greatest change first
    broken: list[Change]

    @classmethod
    def read(cls, baseline: Path, system: Path) -> "Analysis":
        before, after = _read(baseline / FILE), _read(system / FILE)
        changes = [Change(utt, before[utt], row) for utt, row in after.items() if utt in before]
        changes.sort(key=lambda change: -abs(change.gain))
        old, new = _confusions(before), _confusions(after)
        return cls(
            [(*pair, count, old[pair]) for pair, count in new.most_common(SHOWN)],
            [change for change in changes if change.gain > 0],
            [change for change in changes if change.gain < 0],
        )


def _confusions(rows: dict[str, Alignment]) -> Counter[tuple[str, str]]:
    return Counter((r, h) for row in rows.values() for op, r, h in zip(*row) if op != "C")


def _read(path: Path) -> dict[str, Alignment]:
    try:
        return {utt: Alignment(**row) for utt, row in json.loads(read_bytes(path)).items()}
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{path} is not from lmkit wer --alignments. Make it again.") from None
