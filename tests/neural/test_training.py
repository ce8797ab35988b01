import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import random_network, write

import lmkit
from lmkit import checkpoints
from lmkit.arrays import Ragged
from lmkit.neural import blocks, devices, training
from lmkit.neural.averaging import Average
from lmkit.workspace import Workspace

TINY = {"network.hidden": 16, "batch.streams": 8, "batch.steps": 5, "schedule.epochs": 3}
FAST = {"optimizer.rate": 0.03, "output.samples": 10}
VARIANTS = {
    "sgd": ("rnn_sgd", {}),
    "adam": ("rnn_adam", FAST | {"network.cell": "gru", "network.dropout": 0.1}),
    "hidden pairs": ("rnn_lbfgs", FAST | {"network.shortlist": 10}),
    "parameter pairs": ("rnn_lbfgs_newbob", {"optimizer.rate": 0.02}),
    "carried lstm": ("lstm_2x200", {"optimizer.rate": 5, "network.layers": 1, "schedule.hold": 2}),
    "tied lstm": ("lstm_1x400", FAST | {"network.dropout": 0.1, "network.layers": 2}),
    "modern lstm": (
        "lstm",
        FAST | {"network.dropout": 0.1, "output.size_penalty": 0.1, "cache": 5},
    ),
    "transformer": ("transformer", FAST | {"network.layers": 1, "network.window": 3}),
    "sampled": ("rnn_lbfgs", FAST | {"output.loss": "sampled", "output.full_share": 0.2}),
    "nce": (
        "rnn_adam",
        FAST | {"optimizer.rate": 0.1, "output.loss": "nce", "output.self_normalized": True},
    ),
    "variance": ("rnn_adam", FAST | {"output.variance": 2, "output.self_normalized": True}),
}


@pytest.fixture(autouse=True)
def texts(in_scratch_directory):
    """Runs of consecutive words, which a unigram cannot predict."""
    rng = random.Random(0)
    for name, count in (("train", 400), ("dev", 100)):
        runs = (
            range(start, start + rng.randint(1, 9)) for start in rng.choices(range(12), k=count)
        )
        write(name, "".join(" ".join(f"w{i % 12}" for i in run) + "\n" for run in runs))


def train(variant, out="lm", device="cpu", **changes):
    conf, overrides = VARIANTS[variant]
    overrides = TINY | overrides | changes
    return lmkit.train(conf, "train", out, dev="dev", overrides=overrides, device=device)


def weights(directory):
    return Path(directory, "weights.safetensors").read_bytes()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("bfloat16", [False, True])
def test_it_learns_and_resumes_to_the_same_weights(variant, bfloat16, monkeypatch):
    if bfloat16:  # where the processor has it; and in two blocks
        monkeypatch.setattr(devices, "_SMALL", 0)
        monkeypatch.setattr(blocks, "_WORDS", 1500)
    model = train(variant)
    unigram = lmkit.train("kn3", "train", "unigram", overrides={"order": 1})
    assert lmkit.ppl("lm", "dev").ppl == lmkit.ppl(model, "dev").ppl
    assert lmkit.ppl(model, "dev").ppl < 0.8 * lmkit.ppl(unigram, "dev").ppl

    step, calls = training.Trainer.step, []

    def interrupted(self, streams):
        calls.append(self.position.chunk)
        monkeypatch.setattr(checkpoints, "INTERVAL", 0 if len(calls) % 17 == 0 else 99)
        if len(calls) in (25, 90, 150):
            raise KeyboardInterrupt
        return step(self, streams)

    monkeypatch.setattr(training.Trainer, "step", interrupted)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            train(variant, "again")
        with pytest.raises(lmkit.InputError, match="not a finished model"):
            lmkit.load("again")
    train(variant, "again")
    assert calls[25] == 17
    assert weights("again") == weights("lm")
    assert not Path("again/checkpoint.safetensors").exists()


def test_a_killed_command_resumes_to_the_same_weights():
    changes = [f"--set={key}={value}" for key, value in (TINY | {"schedule.epochs": 12}).items()]
    program = [Path(sys.executable).with_name("lmkit"), "train", "rnn_adam", "--train=train"]
    with subprocess.Popen([*program, *changes, "--device=cpu", "--out=killed"]) as process:
        while process.poll() is None and not Path("killed/curve.jsonl").exists():
            time.sleep(0.005)
        process.kill()
    for out in ("killed", "whole"):
        subprocess.run([*program, *changes, "--device=cpu", f"--out={out}"], check=True)
    assert weights("killed") == weights("whole")


def test_the_curve_is_logged_and_the_best_epoch_kept():
    model = train("sgd")
    curve = list(map(json.loads, Path("lm/curve.jsonl").read_text().splitlines()))
    assert [point["epoch"] for point in curve] == [1, 2, 3]
    assert lmkit.ppl(model, "dev").ppl == pytest.approx(min(p["dev_ppl"] for p in curve), rel=1e-4)
    lmkit.plot(["lm"], "curves.png")
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("factor", [1e3, 1e30])
def test_a_diverging_run_stops_and_keeps_its_best_model(monkeypatch, factor):
    monkeypatch.setattr(training, "rate_factor", lambda _, epochs, __: 1 if epochs < 2 else factor)
    with pytest.raises(lmkit.InputError, match=r"diverged in epoch 3.*has the best model"):
        train("sgd")
    curve = list(map(json.loads, Path("lm/curve.jsonl").read_text().splitlines()))
    assert lmkit.ppl("lm", "dev").ppl == pytest.approx(min(p["dev_ppl"] for p in curve), rel=1e-4)


@pytest.mark.parametrize("variant", ["nce", "variance"])
def test_self_normalised_scores_are_near_the_exact_ones(variant):
    model = train(variant)
    exact = lmkit.ppl(model, "dev")
    gap = (lmkit.score(model, "dev").sum() - exact.logprob) / exact.tokens
    assert 0 < abs(gap) < 0.01
    assert json.loads(Path("lm/curve.jsonl").read_text().splitlines()[-1])["log_norm_std"] < 0.3


def test_unknown_words_keep_a_fair_probability_when_the_text_has_none():
    write("train", "".join(f"w0 once{i}\nw0 w1\n" for i in range(200)))
    write("dev", "w0 w1\nw0 new\n")
    assert lmkit.score(train("hidden pairs", **{"network.shortlist": None}), ["w0 new"])[0] > -2.5


def test_the_average_is_the_exponential_mean_of_the_weights():
    network = random_network().network
    average, values = Average(network, epochs=0.5), np.random.default_rng(0).normal(size=300)
    for step, value in enumerate(values, 1):
        network.weight.data.fill_(value)
        average.update(step, per_epoch=10)
    expected = np.average(values, weights=0.8 ** np.arange(300)[::-1])
    assert average.network.weight.detach().numpy() == pytest.approx(expected, abs=1e-5)


def test_a_stored_model_knows_whether_it_carries_even_if_its_record_does_not_say():
    for variant, carries in (("carried lstm", True), ("sgd", False)):
        train(variant, **{"schedule.epochs": 1})
        assert lmkit.load("lm").carries == carries
        record = json.loads(Path("lm/lmkit.json").read_text())
        del record["model"]["carries"]
        write("lm/lmkit.json", json.dumps(record))
        assert lmkit.load("lm").carries == carries


def test_an_epochs_blocks_hold_each_sentence_once_and_differ_from_the_next(monkeypatch):
    monkeypatch.setattr(blocks, "_WORDS", 500)
    rows = Ragged.of([[i] * (i % 7) for i in range(1000)])
    text = blocks.Blocks(rows, Workspace())
    first, second = ([text.block(i, 1, epoch).tolist() for i in range(6)] for epoch in (0, 1))
    assert len(text) == 6
    assert sorted(row for block in first for row in block) == sorted(rows.tolist())
    assert first != second


def test_a_sorted_text_is_not_carried_through():
    write("train", "".join(sorted(Path("train").read_text().splitlines(keepends=True))))
    model = train("modern lstm", **{"schedule.epochs": 1})
    assert (model.carries, model.cache) == (False, None)


def test_training_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    train("adam")
    lmkit.load("lm")
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("variant", VARIANTS)
def test_cuda_agrees_with_the_cpu_or_is_refused_clearly(variant):
    if not torch.cuda.is_available():
        with pytest.raises(lmkit.InputError, match="--device cpu"):
            train(variant, device="cuda")
        return
    on_gpu = lmkit.ppl(train(variant, device="cuda"), "dev").ppl
    assert lmkit.ppl("lm", "dev", device="cpu").ppl == pytest.approx(on_gpu, rel=1e-3)
    write("lat", "u \n0 1 w0\n0 1 w1\n1 2 w3\n2\n\n")
    write("w.yaml", "weights: {acoustic: 1, graph: 1, lm_1: 1}")
    cpu, gpu = (
        lmkit.rescore("lat", d, lm="lm", weights="w.yaml", device=d) for d in ("cpu", "cuda")
    )
    assert cpu.text == gpu.text
