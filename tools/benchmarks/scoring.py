"""Scoring invented conversations against SCTK and Kaldi. The small size is eval2000's."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from timing import Job, librispeech, test_data

from lmkit.files import read_bytes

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
    ref: list[str] = []
    hyp: list[str] = []
    for side in range(sides):
        name = f"sw_{side // 2:04} {'AB'[side % 2]}"
        for start in range(0, 10 * SEGMENTS, 10):
            said = rng.choices(words, k=min(60, 1 + int(rng.expovariate(1 / 9))))
            text = " ".join(f"({w[:2]}-)" if rng.random() < 0.02 else w for w in said).upper()
            stm.append(f"{name} speaker_{side} {start} {start + 9} <O> {text}\n")
            wrong = (rng.choices(words, k=rng.choice([0, 1, 1, 1, 2])) for _ in said)
            heard = [w for a, b in zip(said, wrong) for w in ([a] if rng.random() < 0.8 else b)]
            ctm += (f"{name} {start + i / 10:.2f} 0.10 {word}\n" for i, word in enumerate(heard))
            ref.append(f"{side}-{start} {' '.join(said)}\n")
            hyp.append(f"{side}-{start} {' '.join(heard)}\n")
    for file, lines in {"stm": stm, "ctm": ctm, "ref": ref, "hyp": hyp}.items():
        Path(file).write_text("".join(lines))


def same_counts(ours: str, theirs: str) -> bool:
    row = next(line for line in theirs.splitlines() if "Sum" in line)
    _, words, _, *errors = map(int, re.findall(r"\d+", row)[:6])
    return [words, *errors] == [json.loads(ours)[k] for k in ("words", "sub", "del", "ins")]


def same_errors(ours: str, theirs: str) -> bool:
    return "[ {errors} / {words},".format_map(json.loads(ours)) in theirs


def jobs(scale: float) -> Iterator[Job]:
    Path("glm").write_bytes(read_bytes(test_data() / "samples/glm/en20030506.glm"))
    text = read_bytes(librispeech() / "novels.txt.xz", 1_000_000).decode().lower()
    sides = round(800 * scale)
    invent(sides, re.findall(r"\b[a-z]+\b", text)[:100_000] + SPOKEN * 1000)
    size, nist = f"{sides * SEGMENTS:,} segments", "lmkit wer stm ctm --json"
    plain = ("compute-wer --text ark:ref ark:hyp",)
    yield Job("wer", size, "lmkit wer ref hyp --json", "compute-wer", plain, same_errors)
    both = ("compute-wer-bootci ark:ref ark:hyp", *plain)
    yield Job("wer", size, "lmkit wer ref hyp --json", "and compute-wer-bootci", both, same_errors)
    yield Job("wer, NIST", size, f"{nist} --preset nist", "sclite", (SCLITE,), same_counts)
    yield Job("wer, NIST and GLM", size, f"{nist} --glm glm", "SCTK", (HUB5,), same_counts)
