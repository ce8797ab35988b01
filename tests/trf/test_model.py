"""Lengths and normalisers."""

import numpy as np
import pytest
from fields import discrete_field, log_norms

from lmkit.arrays import Ragged
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import Vocabulary
from lmkit.trf.lengths import Lengths
from lmkit.trf.model import RandomField

VOCAB = Vocabulary.of("abc")


def field(potential, zeta, seen=(1, 2, 2, 4, 4, 4)):
    return RandomField.anchored(VOCAB, potential, Lengths.count(np.array(seen)), zeta, "", True)


def test_with_enumerated_normalisers_it_sums_to_one_and_its_lengths_follow_the_prior():
    potential, sentences, phi = discrete_field(4, 4)
    exact = log_norms(sentences, phi)
    model, rows = field(potential, exact - exact[1]), Ragged.of([(), *sentences])
    probs = np.exp(model.log_probs(rows))
    assert probs.sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(np.bincount(rows.lengths, probs), model.lengths.prior, atol=1e-12)
    np.testing.assert_allclose(model.lengths.prior, [0, 1 / 6, 2 / 6, 0, 3 / 6], atol=1e-4)


def test_with_no_potential_zeta_is_the_number_of_choices():
    model = field(lambda rows: np.zeros(len(rows)), np.arange(-1, 4) * np.log(4))
    expected = np.log(model.lengths.prior[4] / 4**4)
    assert model.score(Sentences.of(["a b c zebra"])) == pytest.approx([expected])


def test_a_forward_recursion_gives_the_same_normalisers():
    potential, sentences, _ = discrete_field(4, 4, patterns=["w", "ww", "cc"])
    first, pairs = np.split(np.exp(potential(Ragged.of(sentences[:20]))), [4])
    forward = [
        first @ np.linalg.matrix_power(pairs.reshape(4, 4) / first[:, None], n) for n in range(4)
    ]
    exact = log_norms(sentences, potential(Ragged.of(sentences)))
    np.testing.assert_allclose(np.log(np.sum(forward, axis=1)), exact[1:], atol=1e-12)


def test_empty_unseen_and_over_long_sentences_get_the_floor():
    model = field(lambda rows: np.zeros(len(rows)), np.arange(-1, 4) * np.log(4))
    lengths = np.array([0, 3, 5, 5000])
    scores = model.score(Sentences.of([["a"] * n for n in lengths]))
    np.testing.assert_allclose(scores, np.log(1e-5) - lengths * np.log(4), atol=1e-3)


def test_the_training_prior_is_flat_up_to_the_mode():
    lengths = Lengths(np.array([0, 0.1, 0.2, 0.4, 0.3]))
    np.testing.assert_allclose(lengths.training, np.array([0, 4, 4, 4, 3]) / 15)
