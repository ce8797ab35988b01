"""The commands that have no peer to run beside. Networks and fields have scripts of their own."""

import json
from collections.abc import Iterator
from pathlib import Path

from timing import Job, librispeech, run

from lmkit.files import read_bytes

NETWORK = "rnn_adam --set network.hidden=32 --set schedule.epochs=1"
FIELD = "trf_discrete --size quick --set iterations=5"


def jobs(scale: float) -> Iterator[Job]:
    lines = read_bytes(librispeech() / "novels.txt.xz", 1_000_000).lower().splitlines(keepends=True)
    Path("text").write_bytes(b"".join(lines[: round(2000 * scale)]))
    size = f"{round(2000 * scale):,} sentences"
    for name, conf in (("rnn", NETWORK), ("trf", FIELD)):
        train = f"lmkit train {conf} --train text --out {name}"
        yield Job(f"train {conf.split()[0]}", size, train, clean=f"rm -rf {name}")
        yield Job(f"ppl, {conf.split()[0]}", size, f"lmkit ppl {name} text")
    steps = max(1, round(100 * scale))
    yield Job("normalize", f"{steps} steps", f"lmkit normalize trf --steps {steps} --out out")

    number = max(1, round(10 * scale))
    run("lmkit train kn3 --train text --out lm; flite -voice rms -t 'i do not know why' -o a.wav")
    run(f"mkdir audio; seq -f 'u%g a.wav' {number} >audio/wav.scp")
    yield Job("decode", f"{number} utterances", "lmkit decode audio --lm lm --out out")
    perplexity = {"ppl": 100, "tokens": 9, "oovs": 0, "oov_rule": "scored as <unk>"}
    Path("rnn/ppl_test.json").write_text(json.dumps(perplexity))
    run(f"mkdir exp; for i in $(seq {number}); do cp -r rnn exp/rnn$i; done")
    yield Job("plot", f"{number} models", "lmkit plot exp/rnn* --out out.png")
    yield Job("report", f"{number} models", "lmkit report exp")
