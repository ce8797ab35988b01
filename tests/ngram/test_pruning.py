import math

import pytest
from helpers import LN10, plain, random_sentences, train

import lmkit
from lmkit.ngram.pruning import removal_costs
from lmkit.ngram.tables import ngrams


def test_removal_cost_is_the_relative_entropy_by_enumeration():
    model = train("lm", random_sentences(0, 60, 8))
    full = plain(model)
    words = [word for word in model.vocab.words if word != "<s>"]
    names = [tuple(model.vocab.words[i] for i in row) for t in ngrams(model.trie) for row in t]
    for ngram, cost in list(zip(names, removal_costs(model.trie)))[len(model.vocab) :: 5]:
        history = ngram[:-1]
        before = {w: 10 ** full.logp(history, w) for w in words}
        lower = {w: 10 ** full.logp(history[1:], w) for w in words}
        listed = {w for w in words if (*history, w) in full.entries} - {ngram[-1]}
        backoff = (1 - sum(map(before.get, listed))) / (1 - sum(map(lower.get, listed)))
        change = sum(
            before[w] * math.log(before[w] / (backoff * lower[w])) for w in set(words) - listed
        )
        logs = (full.logp(history[:i], w.replace("<s>", "</s>")) for i, w in enumerate(history))
        assert cost == pytest.approx(math.exp(LN10 * sum(logs)) * change, rel=0.01, abs=1e-6)


def test_pruned_models_have_the_size_asked_and_stay_normalised():
    sentences = random_sentences(0)
    model = train("lm", sentences, order=4)
    perplexities = []
    for size in (33, 100, 500, sum(model.counts)):
        pruned = plain(lmkit.prune("lm", "pruned", size=size))
        assert len(pruned.entries) == size
        for ngram in pruned.entries:
            assert len(ngram) == 1 or {ngram[1:], ngram[:-1]} <= pruned.entries.keys()
        for history in list(pruned.entries)[::9]:
            assert pruned.mass(history) == pytest.approx(1, abs=1e-4)
        assert lmkit.score("pruned", sentences) == pytest.approx(
            list(map(pruned.sentence, sentences)), abs=1e-3
        )
        perplexities.append(lmkit.ppl("pruned", sentences).ppl)
    assert perplexities == sorted(perplexities, reverse=True)


def test_a_higher_threshold_keeps_fewer():
    model = train("lm", random_sentences(0))
    sizes = [sum(lmkit.prune("lm", "p", threshold=t).counts) for t in (1e-5, 1e-3, 1)]
    assert sum(model.counts) > sizes[0] > sizes[1] > sizes[2] == model.counts[0]
