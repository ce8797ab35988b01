import random
from itertools import product

import numpy as np
import pytest
import sentencepiece
from helpers import PlainArpa, command, random_archive, write

import lmkit

STEMS, ENDINGS = ("walk", "talk", "w0", "w1", "w2", "w3", "聽日"), ("", "", "ed", "ing")
TINY = {"network.hidden": 8, "schedule.epochs": 1}
MODELS = {
    "kn3": {},
    "rnn_adam": TINY,
    "trf_discrete": {"iterations": 5, "classes": 3},
    "trf_nce": {"epochs": 1, "potential.hidden": 4}
    | {f"reference.{k}": v for k, v in TINY.items()},
}


@pytest.fixture(autouse=True)
def text(in_scratch_directory):
    rng = random.Random(0)
    words = [stem + ending for stem in STEMS for ending in ENDINGS if stem + ending != "talking"]
    write(
        "train",
        "".join(" ".join(rng.choices(words, k=rng.randint(1, 6))) + "\n" for _ in range(300)),
    )


def train(conf, out="lm", subwords=24):
    return lmkit.train(
        conf, "train", out, dev="train", overrides=MODELS[conf] | {"subwords": subwords}
    )


def test_a_word_scores_as_its_pieces_do_in_a_model_of_sentencepieces_own_output():
    train("kn3")
    speller = sentencepiece.SentencePieceProcessor("lm/subwords.model")
    arpa = PlainArpa((lmkit.export(lmkit.load("lm").inner, "units.arpa"), "units.arpa")[1])
    sentences = ["walked talking", "聽日 w0", ""]
    pieces = [speller.encode(sentence, out_type=str) for sentence in sentences]
    assert len(pieces[0]) > 2
    np.testing.assert_allclose(
        lmkit.score("lm", sentences), list(map(arpa.sentence, pieces)), atol=1e-4
    )
    found = lmkit.ppl("lm", sentences[:2])
    assert (found.tokens, found.oovs, found.units) == (6, 0, len(pieces[0] + pieces[1]) + 2)
    assert found.ppl**6 == pytest.approx(found.ppl_per_unit**found.units)


def test_words_are_known_in_any_case_unless_they_have_a_new_character():
    model = train("kn3")
    assert lmkit.score(model, ["TALKING Walk"]) == lmkit.score(model, ["talking walk"])
    assert lmkit.score(model, ["walk quiz"]) == lmkit.score(model, ["walk <unk>"])
    assert lmkit.ppl(model, ["walk quiz talking"]).oovs == 1


def test_the_next_word_has_at_most_all_the_probability():
    model, letters = train("kn3"), "walkedting"
    words = sorted({"".join(x) for n in range(1, 5) for x in product(letters, repeat=n)})
    words += [word for word in model.vocab.words[3:] if word not in words]
    stepper = model.stepper(words)
    scores, _ = stepper.advance(np.full(len(words), stepper.start), np.arange(len(words)))
    assert 0.8 < np.exp(scores).sum() < 1


@pytest.mark.parametrize("conf", MODELS)
def test_every_family_rescores_word_lattices_as_it_does_their_lists(conf):
    model = train(conf)
    assert lmkit.score("lm", ["talking w0"]) == lmkit.score(model, ["talking w0"])
    assert bool(lmkit.ppl("lm", "train").bound) == conf.startswith("trf")
    random_archive(
        "lat", seed=1, words=("walked", "talking", "w1", "w2", "walk", "w0", "quiz", "<eps>")
    )
    write("w.yaml", "weights: {acoustic: 1, graph: 0, words: 4, lm_1: 0.5}")
    options = {"lm": "lm", "weights": "w.yaml"}
    listed = lmkit.rescore("lat", "listed", nbest=10_000, **options).text
    assert lmkit.rescore("lat", "whole", beam=1e9, max_histories=10_000, **options).text == listed


def test_it_mixes_with_a_word_model_and_keeps_its_open_vocabulary():
    units, words = train("kn3"), train("kn3", "words", None)
    mixed = lmkit.mix(["words", "lm"], "train", "mixed")
    each = [
        model.score_tokens(lmkit.text.sentences.Sentences.of(["talking"]))
        for model in (words, units)
    ]
    expected = (
        mixed.weights[1] * np.exp(each[1][0]) * (mixed.weights @ np.exp(np.array(each)[:, 1]))
    )
    assert lmkit.score("mixed", ["talking"]) == pytest.approx(np.log(expected))


def test_too_few_units_are_refused_with_the_number_needed():
    done = command("train", "kn3", "--train=train", "--out=lm", "--set=subwords=5")
    assert done.returncode == 1
    assert "Set subwords to 18 or more" in done.stderr


def test_hypotheses_in_other_units_stop_the_run_though_they_can_be_spelt():
    train("kn3")
    write("l.tsv", "utt\ttext\tacoustic\nu\twa lk ed tal king\t0\n")
    with pytest.raises(lmkit.InputError, match="lacks 100%"):
        lmkit.rescore("l.tsv", "out", lm="lm", lm_scale=1)


def test_an_emptied_sentencepiece_file_is_named():
    train("kn3")
    write("lm/subwords.model", "")
    with pytest.raises(lmkit.InputError, match="damaged"):
        lmkit.load("lm")
