import logging

import numpy as np
import pytest
from helpers import PlainArpa, plain, random_sentences, train, write

import lmkit


def assert_same(ours, theirs):
    assert ours.entries.keys() == theirs.entries.keys()
    for ngram, (logp, backoff) in theirs.entries.items():
        expected = (-99 if ngram == ("<s>",) else logp, backoff)
        assert ours.entries[ngram] == pytest.approx(expected, abs=1e-5), ngram


@pytest.mark.parametrize(
    ("order", "cutoffs"),
    [(1, [0]), (2, [0]), (3, [0]), (4, [0, 0, 1]), (5, [0, 1, 1, 2]), (6, [0])],
)
@pytest.mark.parametrize("seed", range(2))
def test_every_entry_agrees_with_lmplz(peer, order, cutoffs, seed):
    model = train("lm", random_sentences(seed, 600, 400), order=order, cutoffs=cutoffs)
    prune = " ".join(map(str, cutoffs))
    peer(f"lmplz -o {order} -S 100M --discount_fallback --prune {prune} <lm.txt >theirs.arpa")
    assert_same(plain(model), PlainArpa("theirs.arpa"))


def test_a_tiny_corpus_agrees_with_the_stored_lmplz_model(samples):
    model = lmkit.train("kn3", samples / "arpa/train.txt", "lm")
    assert_same(plain(model), PlainArpa(samples / "arpa/lmplz-3gram.arpa"))
    assert lmkit.ppl(model, samples / "arpa/train.txt").ppl == pytest.approx(4.853888, abs=1e-5)


def test_ptb_perplexities(ptb):
    model = lmkit.train("kn5", ptb / "lm/train.txt", "kn5")
    valid, test = (lmkit.ppl(model, ptb / f"lm/{name}.txt") for name in ("valid", "test"))
    assert (round(valid.ppl, 3), round(test.ppl, 3)) == (148.007, 141.186)
    assert (test.tokens, test.oovs) == (82430, 0)


def test_ptb_agrees_with_lmplz(ptb, peer):
    write("train.txt", (ptb / "lm/train.txt").read_text().replace("<unk>", "UNK"))
    peer("lmplz -o 5 -S 500M <train.txt >theirs.arpa")
    ours, theirs = lmkit.train("kn5", "train.txt", "kn5"), lmkit.load("theirs.arpa")
    assert ours.vocab.words == theirs.vocab.words
    for mine, other in zip(ours.trie, theirs.trie):
        assert np.abs(mine - other).max() < 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {"order": 1},
        {"order": 12},
        {"order": 4, "cutoffs": [0, 1, 2]},
        {"vocab_size": 5},
        {"min_count": 9},
        {"vocab": "words.txt"},
    ],
)
def test_every_context_is_normalised(settings):
    write("words.txt", "<eps> 0\nw0 1\nw1 2\nw3 3\nunseen 4\n#0 5\n")
    model = plain(train("lm", [*random_sentences(0, 40), ["a", "<unk>", "w0"]], **settings))
    for history in list(model.entries)[::7]:
        assert model.mass(history) == pytest.approx(1, abs=1e-4)


def test_words_outside_a_fixed_vocabulary_are_trained_as_unknown():
    write("words", "a\nb\nunseen\n")
    fixed = plain(train("fixed", [["a", "x", "b"], ["y", "b"]], vocab="words"))
    spelt = plain(train("spelt", [["a", "<unk>", "b"], ["<unk>", "b"]], vocab="words"))
    assert fixed.entries == spelt.entries
    assert {("<unk>", "b"), ("unseen",)} <= fixed.entries.keys()


def test_fallback_discounts_are_stated_and_used(caplog):
    with caplog.at_level(logging.INFO):
        model = plain(train("lm", [["a"]], order=2))
    assert "using 0.5, 1.0, 1.5" in caplog.text
    unigram = 0.5 / 2 + 0.5 / 3  # a and </s> seen once; <unk> makes three words
    assert 10 ** model.logp(["<s>"], "a") == pytest.approx(0.5 + 0.5 * unigram, abs=1e-5)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    sentences = random_sentences(0, 30_000, 500)
    tries = []
    for threads in "15":
        monkeypatch.setenv("LMKIT_THREADS", threads)
        tries.append(train(threads, sentences, order=4).trie)
    assert all(map(np.array_equal, *tries))
