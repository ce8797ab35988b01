import json

import pytest
from helpers import write
from recipes.toy_recipes import table

import lmkit


def perplexity(row, ppl, **extra):
    counts = {"ppl": ppl, "tokens": 9, "oovs": 0, "oov_rule": "scored as <unk>"}
    write(f"exp/{row}/ppl_test.json", json.dumps(counts | extra))


def test_a_bound_is_marked_and_names_its_estimator():
    perplexity("kn5", 141.21)
    perplexity("trf", 130.24, bound="annealed importance sampling")
    text = lmkit.report("exp")
    assert [row["PPL test"] for row in table("exp").values()] == ["141.2", ">= 130.2"]
    assert "trf is a bound" in text
    assert "(annealed importance sampling). It cannot be ranked" in text
    assert "WER" not in text


def test_published_figures_stand_beside_measured_ones():
    perplexity("b+a", 90)
    perplexity("own", 80)
    write("exp/published.csv", "\ufeffA paper,PPL test,WER x\r\na+b,91.0,7.60\r\n\r\nbig, 70,\r\n")
    assert "published figures, from A paper" in lmkit.report("exp")
    rows = table("exp")
    assert list(rows["own"]) == ["Model", "PPL test", "PPL test, paper", "WER x", "WER x, paper"]
    assert [list(row.values()) for row in rows.values()] == [
        ["own", "80.0", "", "", ""],
        ["b+a", "90.0", "91.0", "not run", "7.60"],
        ["big", "not run", "70", "", ""],
    ]
    write("exp/published.csv", "A paper,PPL test\na,1,2\n")
    with pytest.raises(lmkit.InputError, match=r"published\.csv:2: expected 2 cells"):
        lmkit.report("exp")


def test_costs_sum_over_parts_and_older_directories_have_none():
    for row in ("a", "b", "a+b", "old", "a+old"):
        perplexity(row, 100)
    write("exp/a/cost.json", '{"parameters": 2300000, "seconds": 22}')
    write("exp/b/cost.json", '{"parameters": 4600000, "seconds": 7178}')
    write("exp/a/decode_test/cost.json", '{"utterances": 330, "seconds": 0.66}')
    write("exp/a/decode_test/wer", str(lmkit.wer({"u": "a b"}, {"u": "a"})))
    lmkit.report("exp")
    costs = {n: [r["Parameters"], r["Training"], r["Scoring"]] for n, r in table("exp").items()}
    assert costs["a"] == ["2.3M", "22 s", "2 ms"]
    assert costs["a+b"] == ["6.9M", "2 h", ""]
    assert costs["old"] == costs["a+old"] == ["", "", ""]


def test_tuning_on_a_test_set_is_flagged_whatever_its_files_are_called():
    hyps = write("lists.tsv", "utt\ttext\tacoustic\nu1\ta b\t-1\nu1\ta\t-2\nu2\tb\t-1\n")
    references = write("ref", "u1 a b\nu2 b b\n")
    lmkit.rescore(hyps, "exp/m/decode_eval", tune=hyps, tune_ref=references)
    write("exp/m/decode_eval/wer", str(lmkit.wer(references, "exp/m/decode_eval")))
    assert "WER eval is measured on the set that the weights were tuned on" in lmkit.report("exp")
    assert table("exp")["m"]["WER eval (tuned on test)"].startswith("25.00 (")


def test_a_result_that_is_no_row_is_passed_over():
    lmkit.rescore(write("lat", "u \n0 1 a\n1\n\n"), "exp/rescored")
    write("exp/kn3/decode_test/wer", str(lmkit.wer({"u": "a"}, "exp/rescored")))
    assert "rescored" not in lmkit.report("exp")
