"""Feature patterns such as `w.cw`, `^ww` and `w.{5,8}w`, and the windows that they stand for.

A sentence is held as its words and their classes in turn, so that a slot of a window is one offset:
twice its position, plus one if it is a class.
"""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from lmkit.arrays import Ints

MAX_SLOTS, MAX_WIDTH, MAX_WINDOWS = 8, 64, 1024
# The columns of a table of windows. Those of one pattern share its weights.
PATTERN, WIDTH, HEAD, TAIL, SLOTS, FIRST_SLOT = range(6)

_GAP = r"\.\{(\d{1,2}),(\d{1,2})\}"
_SYNTAX = re.compile(rf"\^?[wc](([wc.]|{_GAP})*[wc])?\$?")


def windows(patterns: Sequence[str]) -> Ints:
    """A row for each window of each pattern. A ValueError says what is wrong with one."""
    rows: list[list[int]] = []
    for number, pattern in enumerate(patterns):
        if not _SYNTAX.fullmatch(pattern):
            raise ValueError(
                f"'{pattern}' is not a pattern. Write w for a word and c for a class, with . or "
                ".{2,4} for gaps between them, ^ for the sentence's start and $ for its end"
            )
        pieces = re.split(_GAP, pattern.strip("^$"))
        gaps = [range(int(lo), int(hi) + 1) for lo, hi in zip(pieces[1::3], pieces[2::3])]
        if not all(gaps):
            raise ValueError(f"'{pattern}' has a gap that runs backwards")
        for sizes in product(*gaps):
            text = "".join(piece + "." * size for piece, size in zip(pieces[::3], (*sizes, 0)))
            slots = [2 * at + (kind == "c") for at, kind in enumerate(text) if kind != "."]
            if len(slots) > MAX_SLOTS or len(text) > MAX_WIDTH or len(rows) == MAX_WINDOWS:
                raise ValueError(
                    f"'{pattern}' passes a limit: {MAX_SLOTS} words and classes in a width of "
                    f"{MAX_WIDTH}, and {MAX_WINDOWS} windows in all"
                )
            row = [number, len(text), pattern[0] == "^", pattern[-1] == "$", len(slots), *slots]
            rows.append(row + [0] * (MAX_SLOTS - len(slots)))
    return np.array(rows, np.int32).reshape(-1, FIRST_SLOT + MAX_SLOTS)
