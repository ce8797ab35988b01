import numpy as np
import pytest
from helpers import random_archive, random_sentences, train, write

import lmkit


@pytest.mark.parametrize("settings", [{}, {"subwords": 20}])
def test_it_is_the_model_of_the_text_read_from_its_end(settings):
    text, test = random_sentences(0), random_sentences(1, 20)
    train("back", text, backward=True, **settings)
    plain, turned = (
        train("plain", [s[::-1] for s in text[::-1]], **settings),
        [s[::-1] for s in test],
    )
    np.testing.assert_allclose(lmkit.score("back", test), lmkit.score(plain, turned), atol=1e-5)
    assert lmkit.ppl("back", test).ppl == pytest.approx(lmkit.ppl(plain, turned).ppl)
    assert abs(lmkit.score("back", test) - lmkit.score(plain, test)).max() > 1


def test_a_backward_network_is_one_more_feature_on_lattices():
    train("kn3", random_sentences(0))
    tiny = {"backward": True, "network.hidden": 8, "schedule.epochs": 1}
    lmkit.train("rnn_adam", "kn3.txt", "back", overrides=tiny)
    random_archive("lat", seed=0)
    write("w.yaml", "weights: {acoustic: 0.1, graph: 0, words: 3, kn3: 0.3, back: 0.7}")
    options = {"lm": ["kn3", "back"], "weights": "w.yaml"}
    assert (
        lmkit.rescore("lat", "a", **options).text
        == lmkit.rescore("lat", "b", nbest=9999, **options).text
    )
    with pytest.raises(lmkit.InputError, match="whole sentences"):
        lmkit.mix(["kn3", "back"], "kn3.txt", "mixed")


@pytest.mark.parametrize("settings", [{"backward": True}, {"backward": True, "subwords": 20}])
def test_normalize_reaches_the_field_inside(settings):
    train("kn3", random_sentences(0, 40, 5))
    tiny = {"features": ["w"], "classes": 2, "iterations": 2}
    lmkit.train("trf_discrete", "kn3.txt", "field", size="quick", overrides=tiny | settings)
    lmkit.normalize("field", "again", steps=3)
    assert lmkit.ppl("again", "kn3.txt").bound == "AIS with 3 steps"
    before, after = (lmkit.score(name, ["w0 w1", "w1 w0"]) for name in ("field", "again"))
    assert np.diff(before) == pytest.approx(np.diff(after))
