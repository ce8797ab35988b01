"""Two processes under torchrun against one, at the same global batch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import random_sentences, write

import lmkit

RNN = {"network.hidden": 8, "batch.streams": 5, "batch.steps": 40, "schedule.epochs": 2}
TRF = {"potential.hidden": 6, "proposal.hidden": 6, "epochs": 2, "sentences": 150, "average": 1}
CNN = TRF | {"potential.embedding": 6, "potential.widths": 3, "jsa.steps": 1, "rate": 0.01}
JOBS = {
    "sgd": ("rnn_sgd", RNN | {"optimizer.rate": 1}),
    "hidden_pairs": ("rnn_lbfgs", RNN | {"output.loss": "sampled", "output.samples": 5}),
    "parameter_pairs": ("rnn_lbfgs_newbob", RNN),
    "carried_lstm": ("lstm_2x200", RNN | {"optimizer.rate": 2}),
    "transformer": (
        "transformer",
        RNN
        | {f"network.{key}dropout": 0 for key in ("", "inner_", "word_")}
        | {"network.layers": 1, "schedule.average": 1, "output.change_penalty": 1},
    ),
    "nce_output": ("rnn_adam", RNN | {"output.loss": "nce", "output.samples": 5}),
    "jsa": ("trf_neural", CNN),
    "dynamic_nce": (
        "trf_nce",
        TRF | {"reference": None, "nce.noise": "dynamic", "potential.dropout": 0},
    ),
    "residual": (
        "trf_nce",
        TRF
        | {"potential.dropout": 0, "reference.network.dropout": 0}
        | {f"reference.{k}": v for k, v in RNN.items()},
    ),
}
SCRIPT = """
import json, sys, lmkit
for name, (conf, overrides) in json.loads(sys.argv[1]).items():
    lmkit.train(conf, "train", f"two/{name}", overrides=overrides, device="cpu")
"""


def torchrun(*arguments):
    where = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", *where, "--nproc-per-node=2"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr


@pytest.fixture(autouse=True)
def text(in_scratch_directory, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write("train", "".join(" ".join(words) + "\n" for words in random_sentences(0)))


def test_two_processes_match_one():
    torchrun(write("script.py", SCRIPT), json.dumps(JOBS))
    for name, (conf, overrides) in JOBS.items():
        one = lmkit.train(conf, "train", f"one/{name}", overrides=overrides, device="cpu")
        scores = lmkit.score(f"two/{name}", "train", device="cpu")
        np.testing.assert_allclose(scores, lmkit.score(one, "train"), atol=2e-3, err_msg=name)


def test_the_command_writes_and_logs_once():
    changes = [f"--set={key}={value}" for key, value in (RNN | {"network.dropout": 0.1}).items()]
    log = torchrun(
        "-m", "lmkit", "train", "rnn_adam", "--train=train", "--out=lm", "--device=cpu", *changes
    )
    assert log.count("Wrote lm") == log.count("epoch 2,") == 1
    assert len(Path("lm/curve.jsonl").read_text().splitlines()) == 2
    assert lmkit.ppl("lm", "train").ppl < 30
