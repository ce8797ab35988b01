import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import kaldi_best, write

import lmkit

TRUE = {"acoustic": 0.1, "lm": 1.0, "other": 0.4}


def simulate(name, seed, utterances, useless=0):
    """Lists whose right hypothesis is drawn from a posterior with known weights."""
    rng = np.random.default_rng(seed)
    columns = [*TRUE, *(f"noise{i}" for i in range(useless))]
    rows, references = ["\t".join(["utt", "text", *columns])], []
    for utt in range(utterances):
        scores = rng.normal(0, 3, (8, len(columns)))
        scores[:, 0] *= 10
        right = np.argmax(scores[:, :3] @ list(TRUE.values()) + rng.gumbel(size=8))
        rows += ["\t".join([f"u{utt}", f"h{i}", *map(str, row)]) for i, row in enumerate(scores)]
        references.append(f"u{utt} h{right}")
    return write(f"{name}.tsv", "\n".join(rows)), write(f"{name}.ref", "\n".join(references))


def test_known_weights_are_recovered():
    hyps, ref = simulate("dev", 0, 2000)
    weights = lmkit.rescore(hyps, "out", tune=hyps, tune_ref=ref).weights
    ratios = {name: weights[name] / weights["lm"] for name in TRUE}
    assert ratios == pytest.approx(TRUE, rel=0.15)


def test_a_few_hundred_utterances_are_not_overfitted():
    dev, dev_ref = simulate("dev", 0, 300, useless=4)
    test, test_ref = simulate("test", 1, 3000, useless=4)
    tuned = lmkit.rescore(test, "tuned", tune=dev, tune_ref=dev_ref).text
    ideal = lmkit.rescore(
        test, "ideal", weights=write("w.yaml", str(TRUE | {f"noise{i}": 0 for i in range(4)}))
    ).text
    assert lmkit.wer(test_ref, tuned).wer < lmkit.wer(test_ref, ideal).wer + 2
    assert lmkit.rescore(test, "again", weights="tuned/weights.yaml").text == tuned


def test_cross_validation_never_sees_an_utterances_own_reference():
    hyps, ref = simulate("dev", 0, 20, useless=6)
    before = lmkit.rescore(hyps, "out", cross_validate=ref).text
    first_fold = sorted(before)[:4]
    lines = [
        f"{u} h0" if u in first_fold else f"{u} {w}"
        for u, w in map(str.split, ref.read_text().splitlines())
    ]
    changed = lmkit.rescore(hyps, "out", cross_validate=write("other", "\n".join(lines)))
    assert [changed.text[utt] for utt in first_fold] == [before[utt] for utt in first_fold]
    assert lmkit.rescore(hyps, "out", cross_validate=ref).weights != changed.weights


def test_references_must_belong_to_the_hypotheses():
    hyps, ref = simulate("dev", 0, 20)
    with pytest.raises(lmkit.InputError, match="19 of 20 utterances have no reference"):
        lmkit.rescore(hyps, "out", cross_validate=write("few", "u0 h0\n"))
    with pytest.raises(lmkit.InputError, match="Even the best"):
        lmkit.rescore(hyps, "out", cross_validate=write("x", ref.read_text().replace("h", "x")))


def test_kaldi_finds_the_tuned_best_paths_in_the_written_lattices(samples, peer):
    decode = samples / "kaldi-lattice/decode"
    options = {"lm": decode / "new.arpa", "old_lm": decode / "old.arpa", "write_hyps": True}
    found = lmkit.rescore(decode, "out", tune=decode, tune_ref=decode / "text", **options)
    scale = round(1 / found.weights["acoustic"])
    assert f"lm_scale: {scale}" in Path("out/weights.yaml").read_text()
    assert kaldi_best(peer, "out/lat.1.gz", "out/words.txt", scale) == found.text


def test_librispeech_lists_gain_from_a_five_gram(shared):
    data = shared / "data/librispeech"
    with tarfile.open(data / "espnet_10best.tar.xz") as archive:
        archive.extractall(filter="data")
    model = lmkit.train("kn5", data / "novels.txt.xz", "kn5")
    first = lmkit.rescore("test_other", "first").text
    best = lmkit.rescore(
        "test_other", "out", lm=model, tune="dev_other", tune_ref=data / "dev_other.text"
    ).text
    assert round(lmkit.wer(data / "test_other.text", first).wer, 2) == 17.04
    assert lmkit.wer(data / "test_other.text", best).wer <= 16.0
