"""A reference lined up with a hypothesis: at unit costs, and for display."""

import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from lmkit.files import PathLike, bare
from lmkit.outputs import write_lines

_OPS = {"equal": "C", "substitute": "S", "delete": "D", "insert": "I"}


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


def align(refs: Sequence[Sequence[str]], hyps: Sequence[Sequence[str]]) -> list[Alignment]:
    """Align each pair at the least edit distance."""
    import jiwer  # slow to import, and NIST scoring does without it

    # jiwer would split strings by rules of its own, so it is handed the tokens as a transform.
    given: list[Any] = [lambda _: refs, lambda _: hyps]
    found = jiwer.process_words([""] * len(refs), [""] * len(refs), *given)
    alignments = []
    for ref, hyp, chunks in zip(refs, hyps, found.alignments):
        columns = [
            (_OPS[chunk.type], *pair)
            for chunk in chunks
            for pair in zip_longest(
                ref[chunk.ref_start_idx : chunk.ref_end_idx],
                hyp[chunk.hyp_start_idx : chunk.hyp_end_idx],
                fillvalue="",
            )
        ]
        ops, above, below = zip(*columns) if columns else ((), (), ())
        alignments.append(Alignment("".join(ops), above, below))
    return alignments


def write(path: PathLike, rows: Mapping[str, Alignment]) -> None:
    """As three lines an utterance or, if the name asks for it, as JSON."""
    if bare(path).suffix == ".json":
        content = {utt: row._asdict() for utt, row in rows.items()}
        write_lines(path, [json.dumps(content, ensure_ascii=False)])
    else:
        write_lines(path, (line for utt, row in rows.items() for line in row.lines(utt)))


def _width(token: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in token)
