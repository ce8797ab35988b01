from pathlib import Path

import pytest
from helpers import lists, random_archive, read, write

import lmkit


def test_kaldis_lists_are_the_nbest_of_its_lattices(samples):
    theirs, ours = lists(samples / "kaldi-nbest"), lists(samples / "kaldi-lattice/decode", 20)
    for utt, hypotheses in theirs.items():
        assert {(h[0], h[2]) for h in hypotheses} == {(h[0], h[2]) for h in ours[utt]}
    old = samples / "kaldi-lattice/decode/old.arpa"
    words, scores, _ = theirs["austen-0870"][0]
    assert scores["lm"] == pytest.approx(lmkit.score(old, [words])[0], abs=1e-3)


@pytest.mark.parametrize(
    "form", ["kaldi-nbest", "espnet", "wsj92", "mlm", "tsv", "kaldi", "slf", "k2"]
)
def test_lists_keep_their_order_in_every_format(form):
    random_archive("lat", 0, words=("=a", '"b"', "c", "<eps>"))
    lmkit.convert("lat", "out", form, nbest=12)
    before, after = lists("lat", 12), lists("out")
    for utt in before:
        assert [h[0] for h in after[utt]] == [h[0] for h in before[utt]]
    assert form != "tsv" or "\t=" not in Path("out").read_text()


def test_espnet_scores_ranks_and_tokens():
    write("d/logdir/output.1/1best_recog/text", "u1 A B\nu2\n")
    write("d/logdir/output.1/1best_recog/score", "u2 0.0\nu1 tensor(-3.5, device='cuda:0')\n")
    write("d/logdir/output.1/10best_recog/token", "u1 ▁A B ▁C\n")
    write("d/logdir/output.1/10best_recog/score", "u1 tensor(-4.)\n")
    found = {utt: [(h[0], h[1]["acoustic"]) for h in rows] for utt, rows in lists("d").items()}
    assert found == {"u1": [(("A", "B"), -3.5), (("AB", "C"), -4)], "u2": [((), 0)]}
    write("d/logdir/output.1/1best_recog/text", "u1 A B\n")
    with pytest.raises(lmkit.InputError, match=r"'u2' is in .*score but not in .*text"):
        read("d")


def test_a_tsv_file_from_a_spreadsheet():
    rows = ["Utt\tAcoustic\tLM\tText", 'b\t-1\t-9\t"x ""y"""', "\t\t\t", "a\t0\t0", "b\t-2\t-1\tz"]
    found = lists(write("n.tsv", "\ufeff" + "\r\n".join(rows)))
    assert {utt: [h[0] for h in found[utt]] for utt in found} == {
        "b": [("z",), ("x", '"y"')],
        "a": [()],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("utt,text\nu,a\n", "n.tsv:1: expected a header"),
        ("utt\ttext\tlm\nu\ta\n", "n.tsv:2: expected 3"),
        ("utt\ttext\tlm\nu\ta\t1,5\n", "n.tsv:2, lm: expected a finite number"),
        ("utt\ttext\tlm\n", "no hypotheses"),
    ],
)
def test_bad_tsv_is_named(content, message):
    with pytest.raises(lmkit.InputError, match=message):
        read(write("n.tsv", content))


def test_repeated_hypotheses_take_one_place():
    write("n.tsv", "utt\ttext\tacoustic\nu\ta\t-2\nu\tb\t-3\nu\ta\t-1\nv\ta\t0\n")
    found = {u: [(h[0], h[1]["acoustic"]) for h in rows] for u, rows in lists("n.tsv", 2).items()}
    assert found == {"u": [(("a",), -1), (("b",), -3)], "v": [(("a",), 0)]}


def test_a_list_cut_inside_its_last_number_is_refused():
    random_archive("lat", 0)
    lmkit.convert("lat", "lists", "kaldi-nbest", nbest=3)
    write("lists/archives.1/acwt", Path("lists/archives.1/acwt").read_bytes()[:-3])
    with pytest.raises(lmkit.InputError, match="acwt is cut off"):
        read("lists")


@pytest.mark.parametrize("form", ["kaldi", "kaldi-nbest", "espnet"])
def test_empty_jobs_are_kept(form):
    for job, content in enumerate(["u \n0 1 a\n1\n\n", "", "v \n0\n\n", ""], 1):
        write(f"decode/lat.{job}", content)
    lmkit.convert("decode", "out", form, nbest=2)
    assert (read("out").jobs, [batch.job for batch in read("out").batches]) == (4, [1, 3])


def test_a_column_of_remarks_is_not_a_score():
    write("n.tsv", "utt\tspeaker\ttext\tscore\nu\tspk1\ta\t-2\nu\tspk1\tb\t-1e-05\n")
    assert lmkit.rescore("n.tsv", "out").text == {"u": ["b"]}
