import pytest
from helpers import edit_distance, lists, random_archive, ranked, read, write

import lmkit
from lmkit.hyps.features import weighted


def cost(path):
    return path[1] + path[2] / 10


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n", [1, 3, 1000])
def test_nbest_is_the_best_distinct_enumerated_paths(seed, n):
    expected = random_archive("lat", seed)
    for utt, hypotheses in lists("lat", n).items():
        best = ranked(expected[utt], cost)[:n]
        assert [words for words, _, _ in hypotheses] == [words for words, _ in best]
        costs = [-scores["graph"] - scores["acoustic"] / 10 for _, scores, _ in hypotheses]
        assert costs == pytest.approx([total for _, total in best])
        assert hypotheses[0][2] == min(expected[utt], key=cost)[3]


@pytest.mark.parametrize("beam", [0, 2, 6])
def test_pruning_keeps_every_path_in_the_beam_and_no_arc_outside_it(beam):
    expected = random_archive("lat", 0)
    lmkit.convert("lat", "pruned", "kaldi", beam=beam)
    for utt, hypotheses in lists("pruned").items():
        best = ranked(expected[utt], cost)
        inside = [words for words, total in best if total <= best[0][1] + beam]
        assert [words for words, _, _ in hypotheses[: len(inside)]] == inside
    [batch] = read("pruned").batches
    assert batch.losses(weighted(batch.scores, batch.weights)).max() <= beam + 1e-4


@pytest.mark.parametrize("reference", [[], ["w1"], ["W0", "w2", "x", "w1", "w1"]])
def test_the_oracle_is_the_closest_enumerated_path(reference):
    expected = random_archive("lat", 1)
    write("ref", "".join(f"{utt} {' '.join(reference)}\n" for utt in expected))
    target = [word.lower() for word in reference]
    for utt, words in lmkit.oracle("lat", "ref", "out").items():
        paths = {path[0] for path in expected[utt]}
        assert tuple(words) in paths
        assert edit_distance(words, target) == min(edit_distance(path, target) for path in paths)


def test_exponentially_many_paths_with_the_same_words_are_no_burden():
    arcs = "".join(f"{i} {i + 1} a 0,0,\n" * 2 for i in range(300))
    assert [len(words) for words, _, _ in lists(write("lat", f"u \n{arcs}300\n\n"))["u"]] == [300]


def test_a_lattice_with_no_path_gives_an_empty_hypothesis(caplog):
    write("lat", "dead \n0 1 a\n\nnone \n\nlone \n0\n\nok \n0 1 a\n1\n\n")
    assert lmkit.rescore("lat", "out").text == {"dead": [], "none": [], "lone": [], "ok": ["a"]}
    assert "2 lattice(s) have no complete path" in caplog.text


def test_a_cycle_is_refused():
    with pytest.raises(lmkit.InputError, match="cycle"):
        read(write("lat", "u \n0 1 a\n1 0 b\n1\n\n"))
