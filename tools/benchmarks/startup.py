"""Each command on a toy input, where its time is that of starting.

Those in `others.py` are left to its small size.
"""

from collections.abc import Iterator
from pathlib import Path

from timing import Job, run

COMMANDS = (
    "--help",
    "config kn5",
    "recipe template out",
    "wer ref ref",
    "train kn3 --train text --out out",
    "ppl lm text",
    "score lm text",
    "mix lm lm --dev text --out out",
    "prune lm --size 7 --out out",
    "export lm out",
    "convert lat.txt out --to text",
    "rescore lat.txt --lm lm --old-lm lm --out out",
    "merge shard --out out",
    "oracle lat.txt ref --out out",
)


def jobs(scale: float) -> Iterator[Job]:
    Path("text").write_text("a b\nb a a\n")
    Path("ref").write_text("u a\n")
    Path("lat.txt").write_text("u \n0 1 a 1,2,1_1\n0 1 b 2,1,1\n1 0,0,\n\n")
    run("lmkit train kn3 --train text --out lm; lmkit rescore lat.txt --shard 1/1 --out shard")
    for command in COMMANDS:
        yield Job(f"Start {command.split()[0]}", "toy", f"lmkit {command}")
