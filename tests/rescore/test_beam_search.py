import math

import pytest
from helpers import (
    lists,
    random_archive,
    random_network,
    random_sentences,
    ranked,
    read,
    train,
    write,
)

import lmkit
from lmkit.mixture import Mixture

WIDE = {"beam": math.inf, "max_histories": 10**6}


def rescored(model, source="lat", **options):
    """The weights add the model to the graph cost."""
    write("w.yaml", "weights: {acoustic: 0.1, graph: 1, model: 1}")
    lmkit.rescore(source, "out", lm=model, weights="w.yaml", write_hyps=True, **options)
    return "out/lat.txt"


def totals(path):
    return {
        utt: {words: -s["graph"] - s["acoustic"] / 10 for words, s, _ in rows}
        for utt, rows in lists(path, 10**5).items()
    }


def enumerated(model, paths):
    expected = {}
    for utt, own in paths.items():
        sentences = list({path[0] for path in own})
        scores = dict(zip(sentences, lmkit.score(model, sentences)))
        expected[utt] = dict(ranked(own, lambda p, s=scores: p[1] + p[2] / 10 - s[p[0]]))
    return expected


@pytest.mark.parametrize("kind", ["sigmoid", "lstm", "mixture"])
@pytest.mark.parametrize("options", [{}, {"merge_ngram": 10}, {"merge_distance": 1e-14}])
def test_without_pruning_or_merging_it_equals_enumeration(kind, options):
    model = random_network(cell="lstm" if kind == "lstm" else "sigmoid")
    if kind == "mixture":
        model = Mixture([model, train("kn", random_sentences(0, 50, 12))], [0.7, 0.3])
    expected = enumerated(model, random_archive("lat", 0, count=10))
    for utt, found in totals(rescored(model, **WIDE | options)).items():
        assert found == pytest.approx(expected[utt], abs=1e-3)


@pytest.mark.parametrize("options", [{"beam": 3}, {"max_histories": 1}, {"beam": 0}])
def test_pruning_drops_paths_but_never_flatters_one(options):
    model = random_network()
    expected = enumerated(model, random_archive("lat", 1))
    found = totals(rescored(model, **WIDE | options))
    assert sum(map(len, found.values())) < sum(map(len, expected.values()))
    for utt, paths in found.items():
        assert paths
        assert all(cost > expected[utt][words] - 1e-3 for words, cost in paths.items())


def dense(length, words=4):
    arcs = (f"{i} {i + 1} w{w} 0,0,\n" for i in range(length) for w in range(words))
    return write("lat", f"u \n{''.join(arcs)}{length}\n\n")


@pytest.mark.parametrize(
    ("options", "copies"),
    [({"merge_ngram": 2}, 4), ({"merge_ngram": 3}, 16), ({"merge_distance": 9.0}, 4)],
)
def test_merging_keeps_every_path_in_few_states(options, copies):
    model = random_network()
    path = rescored(model, dense(6), **WIDE | options)
    [batch] = read(path).batches
    assert 4 * copies < batch.starts[-1] <= 6 * copies + 2
    found = totals(path)["u"]
    assert len(found) == 4**6
    best = min(found, key=found.get)  # the best path's histories are its own
    assert found[best] == pytest.approx(-lmkit.score(model, [best])[0], abs=1e-3)


def test_a_dense_lattice_grows_by_a_bounded_factor():
    [batch] = read(rescored(random_network(), dense(300, 12), beam=1000, max_histories=10)).batches
    assert batch.starts[-1] <= 300 * 10 + 2


def test_the_search_knows_that_unknown_words_share_their_probability():
    model = random_network()
    model.network.weight.data[model.network.outputs[0]] = 5  # <unk> is likely, as a whole
    write("lat", "u \n0 1 w0\n0 1 zzz\n1 2 w1\n2\n\n")
    found = totals(rescored(model, max_histories=1, unk_words=10**30))["u"]
    assert list(found) == [("w0", "w1")]
