import random

import numpy as np
import pytest
from helpers import plain_token_scores, random_network, random_sentences, write

import lmkit
from lmkit.neural import cache
from lmkit.neural.model import NeuralModel
from lmkit.text.sentences import Sentences


@pytest.mark.parametrize(("size", "steps"), [(1, 512), (12, 3), (500, 16)])
def test_scores_equal_the_equation_and_sum_to_one(size, steps, monkeypatch):
    monkeypatch.setattr("lmkit.neural.batches._RUNNING_STEPS", steps)
    plain = random_network(cell="lstm", shortlist=5)
    model = NeuralModel(plain.vocab, plain.network, carries=True, cache=cache.Cache(size, 3, -2))
    sentences = [*random_sentences(0, 20, 12), [], ["w1"]]
    text = Sentences.of(sentences)
    expected = plain_token_scores(model, text, carry=True)
    assert model.score_tokens(text, carry=True) == pytest.approx(expected, abs=1e-4)
    assert np.array_equal(model.score(text), plain.score(text))

    words = [word for word in model.vocab.words if word not in ("<s>", "</s>")]
    ends = [model.score_tokens(Sentences.of([*sentences, [w]]), carry=True)[-2] for w in words]
    empty = model.score_tokens(Sentences.of([*sentences, []]), carry=True)[-1]
    assert np.exp([*ends, empty]).sum() == pytest.approx(1, abs=1e-4)


def test_training_fits_it_to_a_text_that_dwells_on_a_few_words_at_a_time():
    rng = random.Random(0)
    for name in ("train", "dev", "test"):
        topics = (rng.sample(range(100), 4) for _ in range(20))
        lines = (rng.choices(topic, k=5) for topic in topics for _ in range(20))
        write(name, "".join(" ".join(f"w{i}" for i in line) + "\n" for line in lines))
    settings = {"network.hidden": 8, "schedule.epochs": 1, "cache": 30}
    lmkit.train("lstm", "train", "lm", dev="dev", overrides=settings)
    model = lmkit.load("lm")
    fitted = lmkit.ppl(model, "test", context="carry").ppl
    model.cache = None
    assert fitted < 0.3 * lmkit.ppl(model, "test", context="carry").ppl
