"""A reference lined up with a hypothesis: at unit costs, and for display."""

import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from lmkit.files import PathLike, bare
from lmkit.outputs import write_lines


class Alignment(NamedTuple):
    """Columns of an operation (C, S, D or I) and a token from each side, empty if it has none."""

    ops: str
    ref: Sequence[str]
    hyp: Sequence[str]

    @property
    def errors(self) -> int:
        return len(self.ops) - self.ops.count("C")

    @property
    def words(self) -> int:
        return len(self.ops) - self.ops.count("I")

    def lines(self, utt: str) -> Iterator[str]:
        columns = [(r or "***", h or "***", op.strip("C")) for op, r, h in zip(*self)]
        for row, label in enumerate(("ref", "hyp", "op ")):
            cells = (c[row] + " " * (max(map(_width, c)) - _width(c[row])) for c in columns)
            yield f"{utt} {label} {' '.join(cells)}".rstrip(" ")


def align(ref: Sequence[str], hyp: Sequence[str]) -> Alignment:
    """At the least edit distance."""
    ops, above, below = ["C"] * len(ref), list(ref), list(hyp)
    edits: list[Any] = Levenshtein.editops(ref, hyp).as_list()
    for op, i, j in reversed(edits):
        if op == "insert":
            ops.insert(i, "I")
            above.insert(i, "")
        elif op == "delete":
            ops[i] = "D"
            below.insert(j, "")
        else:
            ops[i] = "S"
    return Alignment("".join(ops), above, below)


def write(path: PathLike, rows: Mapping[str, Alignment]) -> None:
    """As three lines an utterance or, if the name asks for it, as JSON."""
    if bare(path).suffix == ".json":
        content = {utt: row._asdict() for utt, row in rows.items()}
        write_lines(path, [json.dumps(content, ensure_ascii=False)])
    else:
        write_lines(path, (line for utt, row in rows.items() for line in row.lines(utt)))


def _width(token: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in token)
