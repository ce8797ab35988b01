"""Random fields as users meet them."""

import json
import shutil
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, random_archive, write

import lmkit
from lmkit import checkpoints
from lmkit.trf.discrete.augsa import AugSA
from lmkit.trf.neural.learner import NeuralLearner

WORDS = ("<unk>", "w0", "w1")
SENTENCES = [x for length in (1, 2, 3) for x in product(WORDS, repeat=length)]
CNN = {"potential": {"name": "cnn", "hidden": 32, "embedding": 8, "widths": 5}, "rate": 0.003}
JSA = {"jsa": {"chains": 300, "steps": 1, "trials": 2}, "proposal": {"hidden": 8, "batch": 300}}
NCE = {"potential": {"hidden": 12, "dropout": 0}, "epochs": 50, "rate": 0.03, "nce.updates": 3}
NCE |= {"proposal": {"hidden": 8, "rate": 0.02, "batch": 500}, "nce.ratio": 1}
ALONE = NCE | {"reference": None, "nce.noise": "dynamic"}
POOR = {
    "reference.network.hidden": 4,
    "reference.schedule.epochs": 1,
    "reference.output.samples": 5,
}
VARIANTS = {
    "augsa": (
        "trf_discrete",
        {"iterations": 400, "rate": 0.01, "classes": 2, "chains": 2, "steps": 50},
    ),
    "jsa": ("trf_neural", CNN | JSA | {"epochs": 100}),
    "dynamic nce": ("trf_nce", ALONE | {"nce.real_share": 0.8, "potential.unigram": True}),
    "cnn by nce": ("trf_nce", ALONE | CNN),
    "residual": ("trf_nce", NCE | POOR),
    "residual with dynamic noise": ("trf_nce", NCE | POOR | {"nce.noise": "dynamic"}),
}
BRIEF = {"augsa": {"iterations": 8}} | {v: {"epochs": 4, "average": 3} for v in list(VARIANTS)[1:]}


@pytest.fixture(autouse=True)
def truth(in_scratch_directory):
    """A distribution that can be enumerated, in which words like to repeat."""
    probs = np.array(
        [4.0 ** (x[0] == x[-1]) * 2.0 ** x.count("w0") / 4 ** len(x) for x in SENTENCES]
    )
    probs /= probs.sum()
    drawn = np.random.default_rng(0).choice(len(probs), 2100, p=probs)
    for name, part in (("train", drawn[:2000]), ("dev", drawn[2000:])):
        write(name, "".join(" ".join(SENTENCES[i]) + "\n" for i in part))
    return probs


def train(variant, out="lm", brief=False, device="cpu", **changes):
    conf, overrides = VARIANTS[variant]
    overrides = overrides | (BRIEF[variant] if brief else {}) | changes
    return lmkit.train(conf, "train", out, dev="dev", overrides=overrides, device=device)


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_recovers_an_enumerable_distribution(variant, truth):
    scores = lmkit.score(train(variant), SENTENCES)
    np.testing.assert_array_equal(lmkit.score("lm", SENTENCES), scores)
    mass = np.exp(scores).sum()
    assert mass == pytest.approx(1, abs=0.1)
    sizes = Counter(map(len, SENTENCES))
    uniform = [
        truth[[len(y) == len(x) for y in SENTENCES]].sum() / sizes[len(x)] for x in SENTENCES
    ]
    assert truth @ np.log(truth / uniform) > 0.25
    assert truth @ (np.log(truth * mass) - scores) < 0.05

    exact = lmkit.score(lmkit.normalize("lm", "ais", steps=10, chains=100), SENTENCES)
    assert np.exp(exact).sum() == pytest.approx(1, abs=0.05)
    assert lmkit.ppl("ais", "dev").bound == "AIS with 10 steps"


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_resumes_to_the_same_model(variant, monkeypatch):
    before = torch.get_rng_state()
    train(variant, brief=True)
    assert torch.equal(before, torch.get_rng_state())
    learner, calls = AugSA if variant == "augsa" else NeuralLearner, []
    step = learner.step

    def interrupted(self, iteration):
        calls.append(iteration)
        if len(calls) in (4, 8):
            raise KeyboardInterrupt
        return step(self, iteration)

    monkeypatch.setattr(learner, "step", interrupted)
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(variant, "again", brief=True)
    train(variant, "again", brief=True)
    assert calls == [1, 2, 3, 4, 4, 5, 6, 7, 7, 8]
    assert Path("again/lmkit.json").read_text() == Path("lm/lmkit.json").read_text()


@pytest.mark.parametrize(("variant", "key"), [("augsa", "iterations"), ("jsa", "epochs")])
def test_an_average_gives_the_mean_of_its_checkpoints_scores(variant, key):
    longer = [x for x in SENTENCES if len(x) > 1]
    last = [lmkit.score(train(variant, f"lm{n}", **{key: n, "average": 1}), longer) for n in (3, 4)]
    mean = lmkit.score(train(variant, **{key: 4, "average": 2}), longer)
    assert abs(last[0] - last[1]).max() > 0.03
    np.testing.assert_allclose(mean, np.mean(last, axis=0), atol=1e-3)


def test_jsa_logs_and_plots_its_progress():
    train("jsa", brief=True)
    curve = [json.loads(line) for line in Path("lm/curve.jsonl").read_text().splitlines()]
    assert [point["iteration"] for point in curve] == [2, 4, 6, 8]
    assert all(
        0 < point[f"{move}_acceptance"] <= 1 for point in curve for move in ("jump", "block")
    )
    lmkit.plot(["lm"], "curves.svg")
    assert all(
        label in Path("curves.svg").read_text() for label in ("KL(p || q)", "Held-out -ln p")
    )


def test_a_trained_model_serves_as_the_reference_and_is_copied():
    tiny = {"network.hidden": 4, "schedule.epochs": 1}
    base = lmkit.train("lstm_1x400", "train", "base", overrides=tiny)
    odd = ["w0 " * 50, "w1 w0"]
    lmkit.train(
        "trf_nce", "train", "lm", overrides=NCE | {"reference": "base", "epochs": 1, "rate": 1e-9}
    )
    shutil.rmtree("base")
    np.testing.assert_allclose(lmkit.score("lm", odd), lmkit.score(base, odd), atol=1e-3)


def test_a_reference_is_trained_again_when_the_text_is_turned():
    train("residual", brief=True)
    again, fresh = (train("residual", out, brief=True, backward=True) for out in ("lm", "fresh"))
    np.testing.assert_array_equal(lmkit.score(again, SENTENCES), lmkit.score(fresh, SENTENCES))


def test_over_long_sentences_cost_more_when_all_in_training_had_one_length():
    write("train", "w0 w1\nw1 <unk>\n" * 500)
    scores = lmkit.score(train("residual", brief=True), ["w0 w1", "w0 w1 " * 3, "w0 w1 " * 99])
    assert scores[0] > scores[1] > 10 * scores[1] > scores[2]


def test_long_lines_and_a_text_without_unknown_words_give_sensible_scores():
    write("train", "".join(f"w0 once{i}\nw0 w1\n" for i in range(200)) + "w0 w1 " * 300 + "\n")
    model = train("augsa", max_length=6)
    assert model.lengths.longest == 6
    usual, unknown, empty, long = lmkit.score(model, ["w0 w1", "w0 new", "", "w1 " * 40])
    assert 0 > usual > unknown > -5 > empty > long > -1000


def test_lattices_are_rescored_through_their_paths_beside_other_models():
    field, ngram = train("augsa"), lmkit.train("kn3", "train", "kn3")
    random_archive("lat", seed=0, words=("w0", "w1", "<eps>"))
    write("w.yaml", "weights: {acoustic: 0.3, graph: 0, words: 0.2, lm_1: 0.7, kn3: 0.4}")
    options = {"lm": ["lm", "kn3"], "weights": "w.yaml"}
    whole = lmkit.rescore("lat", "whole", write_hyps=True, **options).text
    assert whole == lmkit.rescore("lat", "listed", nbest=10_000, **options).text
    assert whole != lmkit.rescore("lat", "first").text
    assert lmkit.rescore("whole/lat.txt", "again", lm_scale=1 / 0.3).text == whole
    write(
        "list.tsv",
        "utt\ttext\tacoustic\n" + "".join(f"u\t{' '.join(x)}\t0\n" for x in SENTENCES[3:]),
    )
    write("w.yaml", "weights: {acoustic: 1, words: 1, lm_1: 0.7, kn3: 0.4}")
    totals = 0.7 * lmkit.score(field, SENTENCES[3:]) + 0.4 * lmkit.score(ngram, SENTENCES[3:])
    best = SENTENCES[3:][np.argmax(totals + list(map(len, SENTENCES[3:])))]
    assert lmkit.rescore("list.tsv", "out", unk_words=1, **options).text == {"u": list(best)}


def test_its_perplexity_is_printed_as_a_bound():
    model = train("augsa", brief=True)
    found, text = lmkit.ppl(model, "dev"), Path("dev").read_text()
    tokens = len(text.split()) + text.count("\n")
    assert found.ppl == pytest.approx(np.exp(-lmkit.score(model, "dev").sum() / tokens))
    assert command("ppl", "lm", "dev").stdout.startswith(f"ppl >= {found.ppl:.3f}")
    with pytest.raises(lmkit.InputError, match="whole sentences"):
        lmkit.mix(["lm", "lm"], "dev", "mixed")


@pytest.mark.parametrize(
    ("variant", "changes", "message"),
    [
        ("augsa", {"features": ["wss"]}, "Did you mean 'ws"),
        ("augsa", {"sets.w": ["w+"]}, "'w\\+' is not a pattern"),
        ("augsa", {"sets.w": ["w.{70,99}w"]}, "passes a limit"),
        ("augsa", {"cutoffs.wwwwww": 2}, "unknown set or pattern"),
        ("residual", {"reference.netwrok": 1}, "Did you mean 'network'"),
        ("residual", {"reference.vocab_size": 2}, "not under reference"),
        ("residual", {"reference": None}, "with no reference"),
        ("residual", {"rate": 1e38}, "diverged"),
    ],
)
def test_bad_settings_are_named(variant, changes, message):
    with pytest.raises(lmkit.InputError, match=message):
        train(variant, **changes)


@pytest.mark.parametrize("variant", list(VARIANTS)[1:])
def test_cuda_agrees_with_the_cpu_or_is_refused_clearly(variant):
    if not torch.cuda.is_available():
        with pytest.raises(lmkit.InputError, match="--device cpu"):
            train(variant, device="cuda")
        return
    on_gpu = lmkit.score(train(variant, brief=True, device="cuda"), SENTENCES)
    np.testing.assert_allclose(lmkit.score("lm", SENTENCES, device="cpu"), on_gpu, atol=0.01)
