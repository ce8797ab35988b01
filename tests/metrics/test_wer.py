import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from helpers import edit_distance, write

import lmkit
from lmkit.metrics.significance import compare, interval


@pytest.fixture
def pair():
    rng = random.Random(0)
    sets = [
        {f"u{i:03}": rng.choices("abcd", k=rng.randint(0, 9)) for i in range(300)} for _ in "rh"
    ]
    for name, rows in zip(("ref", "hyp"), sets):
        write(name, "".join(f"{utt} {' '.join(words)}\n" for utt, words in rows.items()))
    return sets


def test_errors_are_the_edit_distance(pair):
    result = lmkit.wer("ref", "hyp")
    assert result.errors == sum(edit_distance(pair[0][utt], pair[1][utt]) for utt in pair[0])
    assert result.errors == result.sub + result.del_ + result.ins


def test_totals_and_the_interval_agree_with_kaldi(pair, peer):
    result = lmkit.wer("ref", "hyp")
    theirs, ours = peer("compute-wer --text ark:ref ark:hyp").splitlines(), str(result).splitlines()
    assert (ours[0].split(",")[0], ours[1]) == (theirs[0].split(",")[0], theirs[1])
    bounds = peer("compute-wer-bootci ark:ref ark:hyp").split("[")[1].strip(" ]\n").split(",")
    assert result.interval == pytest.approx(list(map(float, bounds)), abs=0.7)


def test_sclite_agrees_where_its_costs_make_no_difference(peer):
    write("ref.trn", "the cat sat on the mat (a_1)\nhello world (a_2)\n")
    write("hyp.trn", "THE cat sit on mat (a_1)\nhello big world (a_2)\n")
    report = peer("sclite -r ref.trn -h hyp.trn -i spu_id -o rsum stdout")
    counts = next(line for line in report.splitlines() if "Sum" in line).split("|")[3].split()
    result = lmkit.wer(
        {"1": "the cat sat on the mat", "2": "hello world"},
        {"1": "THE cat sit on mat", "2": "hello big world"},
    )
    assert [result.sub, result.del_, result.ins] == list(map(int, counts[1:4]))


def test_case_characters_and_alignments():
    ref, hyp = {"u": "OK 手機 now"}, {"u": "ok 手 機"}
    assert lmkit.wer(ref, hyp, case_sensitive=True).errors == 3
    assert str(lmkit.wer(ref, hyp, cer=True)).startswith(
        "%CER 42.86 [ 3 / 7, 0 ins, 3 del, 0 sub ]"
    )
    lmkit.wer({"u": "a bb c"}, {"u": "a c long"}, alignments="ali")
    assert Path("ali").read_text().splitlines()[0].split()[:4] == ["u", "ref", "a", "bb"]
    lmkit.wer({"u": "a bb c"}, {"u": "a c"}, alignments="ali")
    assert Path("ali").read_text() == "u ref a bb  c\nu hyp a *** c\nu op    D\n"


def test_a_missing_hypothesis_never_improves_the_rate():
    ref = {"u1": "a", "u2": "b c"}
    with pytest.raises(lmkit.InputError, match=r"1 of 2 utterances .* no hypothesis .*u2"):
        lmkit.wer(ref, {"u1": "a"})
    assert lmkit.wer(ref, {"u1": "a"}, missing="empty").del_ == 2


def test_the_interval_covers_the_true_rate_about_95_times_in_100():
    rng = np.random.default_rng(0)
    words = np.full(150, 10)
    bounds = [interval(rng.binomial(words, 0.2), words) for _ in range(150)]
    assert 0.89 < np.mean([low <= 20 <= high for low, high in bounds]) < 0.995


def test_the_paired_test_agrees_with_enumerating_every_swap():
    ours, other = np.array([0, 1, 0, 2, 0, 1, 3, 0, 0]), np.array([1, 1, 2, 1, 3, 2, 3, 1, 0])
    swaps = np.array(list(itertools.product((1, -1), repeat=9))) @ (ours - other)
    result = compare(ours, other, np.full(9, 10))
    assert result.p_value == pytest.approx(np.mean(abs(swaps) >= 7), abs=0.015)
    assert result.difference == pytest.approx(-700 / 90)
    assert compare(ours, ours, np.full(9, 10)).p_value == 1
