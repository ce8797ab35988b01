#!/usr/bin/env python3
"""example.py DIR: invent the tutorial's corpus, as transcripts of meetings and n-best lists."""

import csv
import random
import sys
from pathlib import Path

PHRASES = (
    ("Well,", "So,", "Right,", "I think", "Maybe"),
    ("we should", "they will", "you could", "she might", "we need to"),
    ("check", "write", "read", "send", "cut", "review", "sell"),
    ("the budget", "our plan", "their report", "a new design", "the whole draft"),
    ("this week.", "by Friday.", "for the board.", "right away.", "again."),
)
SOUNDS_LIKE = {
    "write": "right", "right": "write", "read": "red", "sell": "cell", "our": "are", "to": "two",
    "their": "there", "new": "knew", "whole": "hole", "week": "weak", "by": "buy", "for": "four",
    "board": "bored", "we": "wee", "so": "sew", "i": "eye", "might": "mite", "need": "knead",
}  # fmt: skip


def write_table(path: Path, rows: list[tuple[object, ...]], dialect: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as stream:
        csv.writer(stream, dialect).writerows(rows)


def main(directory: Path) -> None:
    rng = random.Random(0)
    for meeting in range(1, 13):
        turns = [" ".join(map(rng.choice, PHRASES)) for _ in range(60)]
        rows = [(i, rng.choice(("Ann", "Bo", "Cy")), turn) for i, turn in enumerate(turns)]
        path = directory / f"transcripts/meeting{meeting:02d}.csv"
        write_table(path, [("turn", "speaker", "text"), *rows], "excel")
        if name := {11: "dev", 12: "test"}.get(meeting):
            lists: list[tuple[object, ...]] = [("utt", "text", "acoustic")]
            for i, turn in enumerate(turns):
                words = turn.lower().replace(",", "").replace(".", "").split()
                for _ in range(8):
                    heard = [SOUNDS_LIKE.get(w, w) if rng.random() < 0.4 else w for w in words]
                    score = rng.gauss(-50, 2) - sum(map(str.__ne__, heard, words))
                    lists.append((f"{path.stem}-{i}", " ".join(heard), round(score, 2)))
            write_table(directory / f"nbest/{name}.tsv", lists, "excel-tab")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
