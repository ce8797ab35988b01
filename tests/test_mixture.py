import shutil

import numpy as np
import pytest
from helpers import plain, random_sentences, train, write

import lmkit
from lmkit.mixture import Mixture
from lmkit.rescore.expansion import score_by_steps
from lmkit.text.sentences import Sentences


@pytest.fixture
def mixture():
    train("a", random_sentences(0, 100, 10))
    train("b", [*random_sentences(1, 100, 14), ["w0", "<unk>"]], order=2)
    write(
        "dev", "\n".join(map(" ".join, random_sentences(2, 50, 10) + random_sentences(3, 20, 14)))
    )
    return lmkit.mix(["a", "b"], "dev", "mixed")


def test_em_finds_the_best_weight_on_a_grid(mixture):
    grid = [
        lmkit.ppl(Mixture(mixture.models, [w, 1 - w]), "dev").ppl for w in np.arange(0.02, 1, 0.02)
    ]
    assert lmkit.ppl(mixture, "dev").ppl <= min(grid) + 1e-6


def test_it_is_normalised_over_both_vocabularies(mixture):
    words = [word for word in mixture.vocab.words if word not in ("<s>", "</s>")]
    scores = mixture.score_tokens(Sentences.of([["w12", w] for w in words] + [["w12"]]))
    assert np.exp(scores[1::3]).sum() == pytest.approx(1, abs=1e-5)


def test_it_loads_without_its_parts_and_steps_as_it_scores(mixture):
    shutil.rmtree("a")
    loaded, text = lmkit.load("mixed"), Sentences.of(random_sentences(5, 40, 16))
    assert score_by_steps(loaded.stepper(text.words), text.rows) == pytest.approx(
        mixture.score(text)
    )


def test_its_arpa_file_is_exact_where_listed_and_normalised(mixture, peer):
    parts = [plain(name) for name in "ab"]
    merged = plain("mixed", "mixed.arpa")
    assert merged.entries.keys() == parts[0].entries.keys() | parts[1].entries.keys()
    for *history, word in merged.entries.keys() - {("<s>",)}:
        expected = sum(
            weight
            * 10 ** part.logp([w if (w,) in part.entries else "<unk>" for w in history], word)
            for part, weight in zip(parts, mixture.weights)
            if (word,) in part.entries
        )
        assert 10 ** merged.logp(history, word) == pytest.approx(expected, rel=1e-4)
        assert merged.mass(history) == pytest.approx(1, abs=1e-4)
    peer("build_binary mixed.arpa mixed.bin")


def test_a_word_in_several_cases_is_not_counted_several_times():
    train("lower", [["the", "cat"], ["the", "dog"]])
    train("cased", [["The", "cat"], ["THE", "dog"], ["The", "Cat"]])
    mixture = lmkit.mix(["lower", "cased"], write("dev", "The cat\nthe dog\n"), "mixed")
    words = [word for word in mixture.vocab.words if word not in ("<s>", "</s>")]
    scores = mixture.score_tokens(Sentences.of([[word] for word in words] + [[]]))
    assert np.exp(scores[::2]).sum() == pytest.approx(1, abs=1e-5)
    assert plain("mixed").mass([]) == pytest.approx(1, abs=1e-4)
