"""NIST scoring against SCTK, on invented conversations the size of eval2000 and ten times that."""

import json
import os
import random
import re
import sys
from pathlib import Path

from timing import RECIPE, Run, print_table, race, run, scratch

SEGMENTS = 56  # a side; eval2000 has 80 sides, 4,459 segments and 43,000 words
SPOKEN = ["uh", "um", "i'm", "he's", "that's", "gonna", "uh-huh", "well-known"]
SCLITE = "sclite -r stm stm -h ctm ctm -F -D -f 0 -o rsum stdout"
HUB5 = (
    "sctk csrfilt.sh -dh -i stm -t ref glm < stm > stm.filt; "
    "sctk csrfilt.sh -dh -i ctm -t hyp glm < ctm > ctm.filt; "
    "sclite -r stm.filt stm -h ctm.filt ctm -F -D -f 0 -o rsum stdout"
)


def invent(sides: int, words: list[str]) -> None:
    rng = random.Random(0)
    stm: list[str] = []
    ctm: list[str] = []
    for side in range(sides):
        name = f"sw_{side // 2:04} {'AB'[side % 2]}"
        for start in range(0, 10 * SEGMENTS, 10):
            said = rng.choices(words, k=min(60, 1 + int(rng.expovariate(1 / 9))))
            text = " ".join(f"({w[:2]}-)" if rng.random() < 0.02 else w for w in said).upper()
            stm.append(f"{name} speaker_{side} {start} {start + 9} <O> {text}\n")
            wrong = (rng.choices(words, k=rng.choice([0, 1, 1, 1, 2])) for _ in said)
            heard = (w for a, b in zip(said, wrong) for w in ([a] if rng.random() < 0.8 else b))
            ctm += (f"{name} {start + i / 10:.2f} 0.10 {word}\n" for i, word in enumerate(heard))
    Path("stm").write_text("".join(stm))
    Path("ctm").write_text("".join(ctm))


def checked(peer: str, options: str) -> list[Run]:
    theirs, ours = runs = race(peer, f"lmkit wer stm ctm --json {options}")
    row = next(line for line in theirs.output.splitlines() if "Sum" in line)
    _, words, _, *errors = map(int, re.findall(r"\d+", row)[:6])
    if [words, *errors] != [json.loads(ours.output)[k] for k in ("words", "sub", "del", "ins")]:
        sys.exit(f"The counts differ:\n{row}\n{ours.output}")
    return runs


def main() -> None:
    if not os.environ.get("LMKIT_TEST_DATA"):
        sys.exit("Set LMKIT_TEST_DATA; docs/development.md says what it holds.")
    glm = Path(os.environ["LMKIT_TEST_DATA"], "samples/glm/en20030506.glm").read_bytes()
    rows = {}
    with scratch():
        run(f"'{RECIPE}/run.sh' --work . --stop-stage 1")
        words = re.findall(r"\b[a-z]+\b", Path("data/lm/train.txt").read_text())[:100_000]
        Path("glm").write_bytes(glm)
        for sides in (80, 800):
            invent(sides, words + SPOKEN * 1000)
            size = f"{sides * SEGMENTS:,} segments"
            rows[f"{size}, sclite -F -D"] = checked(SCLITE, "--preset nist")
            rows[f"{size}, GLM rules too"] = checked(HUB5, "--glm glm")
    print_table("SCTK", rows)


if __name__ == "__main__":
    main()
