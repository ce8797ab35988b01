import math
import shutil
from pathlib import Path

import pytest
from helpers import (
    kaldi_best,
    lists,
    plain,
    random_archive,
    random_sentences,
    ranked,
    read,
    train,
    transcripts,
    write,
)

import lmkit


@pytest.mark.parametrize("order", [1, 2, 5])
@pytest.mark.parametrize("nbest", [None, 10_000])
def test_rescoring_equals_enumeration(order, nbest):
    train("old", random_sentences(0, 50, 5), order=2)
    new = plain(train("new", random_sentences(1, 50, 4), order=order))
    words = ("w0", "w1", "w2", "w3", "w4", "<eps>")
    paths = random_archive("lat", order, count=12, words=words)
    lmkit.convert("lat", "lat.ark", "kaldi-ark")
    # The random graph costs hold no LM yet: add the old one, as a first pass would have.
    write("w.yaml", "weights: {acoustic: 0.1, graph: 1, old: 1}")
    lmkit.rescore("lat.ark", "first", lm="old", weights="w.yaml", write_hyps=True)
    options = {"lm_scale": 7, "word_penalty": 0.5, "unk_words": 20, "nbest": nbest}
    found = lmkit.rescore(
        "first/lat.ark", "out", lm="new", old_lm="old", write_hyps=True, **options
    )

    def cost(path):
        shared = math.log(20) * path[0].count("w4")
        return path[1] + path[2] / 7 - new.sentence(path[0]) + shared + 0.5 * len(path[0])

    for utt, hypotheses in lists("out/lat.ark").items():
        expected = ranked(paths[utt], cost)
        assert tuple(found.text[utt]) == expected[0][0]
        assert {h[0] for h in hypotheses} == {words for words, _ in expected}
    if not nbest:
        [batch] = read("out/lat.ark").batches
        best = batch.nbest({"graph": 1, "acoustic": 1 / 7}, 10_000)
        totals = -best.scores["graph"] - best.scores["acoustic"] / 7
        expected = [total for utt in paths for _, total in ranked(paths[utt], cost)]
        assert totals == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def decode(samples):
    return samples / "kaldi-lattice/decode"


def test_the_result_is_kaldis_with_the_alignments_kept(decode, peer):
    options = {"lm": decode / "new.arpa", "old_lm": decode / "old.arpa", "unk_words": 1}
    found = lmkit.rescore(decode, "out", lm_scale=10, write_hyps=True, **options)
    expected = decode.parent / "expected"
    assert found.text == transcripts((expected / "rescored.best_path.lmwt10.txt").read_text())
    theirs = lists(expected / "rescored.lat.1.gz", 1, words=decode / "words.txt")
    for utt, [ours] in lists("out", 1).items():
        assert ours[1] == pytest.approx(theirs[utt][0][1], rel=1e-4)
        assert ours[2] == theirs[utt][0][2]
    assert kaldi_best(peer, "out/lat.1.gz", decode / "words.txt") == found.text


def make_lang(peer, arpa, words):
    write("lang/words.txt", Path(words).read_text())
    ids = dict(map(str.split, Path(words).read_text().splitlines()))
    lines = [
        "\t".join([f[0], " ".join(map(ids.get, f[1].split())), *f[2:]]) if len(f) > 1 else f[0]
        for f in (line.split("\t") for line in Path(arpa).read_text().splitlines())
    ]
    write("int.arpa", "\n".join(lines) + "\n")
    symbols = f"--bos-symbol={ids['<s>']} --eos-symbol={ids['</s>']} --unk-symbol={ids['<unk>']}"
    peer(f"arpa-to-const-arpa {symbols} int.arpa lang/G.carpa")
    peer(f"arpa2fst --disambig-symbol=#0 --read-symbol-table={words} {arpa} lang/G.fst")


@pytest.mark.parametrize("old", ["lang", "lang/G.fst", "const.fst", "lang/G.carpa"])
@pytest.mark.parametrize("settings", [{"order": 2}, {"order": 4, "prune_size": 90}])
def test_g_fst_and_g_carpa_take_out_just_what_kaldi_put_in(peer, old, settings):
    lmkit.export(train("old", random_sentences(0, 200, 6), **settings), "old.arpa")
    names = ["<eps>", "w3", "w1", "w0", "w2", "w4", "w5", "<unk>", "#0", "<s>", "</s>"]
    write("words.txt", "".join(f"{word} {i}\n" for i, word in enumerate(names)))
    make_lang(peer, "old.arpa", "words.txt")
    peer("fstconvert --fst_type=const lang/G.fst const.fst")
    peer("fstproject --project_type=output lang/G.fst | fstarcsort - projected.fst")
    random_archive("lat", 3)
    lmkit.convert("lat", "bare", "kaldi-ark")
    add = "lattice-lmrescore-const-arpa ark:bare lang/G.carpa"
    peer(f"{add if 'carpa' in old else 'lattice-lmrescore ark:bare projected.fst'} ark:first")
    write("w.yaml", "weights: {acoustic: 0.1, graph: 1, lm: 0}")

    def totals(path):
        found = lists(path).items()
        return {(u, h[0]): h[1]["graph"] + h[1]["acoustic"] for u, rows in found for h in rows}

    peer("lattice-determinize --beam=1000 ark:bare ark:determinized")  # as Kaldi's rescoring does
    for nbest in (None, 1000):
        lmkit.rescore("first", "out", old_lm=old, weights="w.yaml", nbest=nbest, write_hyps=True)
        assert totals("out/lat.ark") == pytest.approx(totals("determinized"), abs=2e-3)


def test_the_old_lm_must_be_named_unless_weights_are_tuned(decode, caplog):
    with pytest.raises(lmkit.InputError, match="would count twice"):
        lmkit.rescore(decode, "out", lm=decode / "new.arpa", lm_scale=10)
    assert not Path("out").exists()
    with caplog.at_level("INFO"):
        lmkit.rescore(decode, "out", lm=decode / "new.arpa", cross_validate=decode / "text")
    assert "added beside" in caplog.text


def test_another_graphs_words_txt_is_caught(decode):
    shutil.copytree(decode, "decode", copy_function=shutil.copyfile)
    rows = [line.split() for line in (decode / "words.txt").read_text().splitlines()]
    for row, word in zip(rows[5:-3], [row[0] for row in rows[6:-3] + rows[5:6]]):
        row[0] = word
    write("decode/words.txt", "\n".join(map(" ".join, rows)))
    with pytest.raises(lmkit.InputError, match=r"words\.txt"):
        lmkit.rescore("decode", "out", lm=decode / "new.arpa", old_lm=decode / "old.arpa")


def test_letter_case_is_resolved_and_other_mismatches_stop_the_run():
    train("lm", [["a", "b"]] * 3)
    write("n.tsv", "utt\ttext\tacoustic\nu\tB A\t0\nu\tA B\t-0.5\n")
    assert lmkit.rescore("n.tsv", "out", lm="lm", lm_scale=1).text == {"u": ["A", "B"]}
    write("n.tsv", "utt\ttext\tacoustic\nu\t▁a ▁b\t0\n")
    with pytest.raises(lmkit.InputError, match=r"lacks 100% .*▁a, ▁b"):
        lmkit.rescore("n.tsv", "out", lm="lm", lm_scale=1)


def test_unknown_words_share_the_probability_of_unk():
    train("lm", [["a", "a", "<unk>"]] * 5 + [["a", "a", "b"]])
    write("n.tsv", "utt\ttext\nu\ta a zzz\nu\ta a b\n")
    assert lmkit.rescore("n.tsv", "out", lm="lm", lm_scale=1).text["u"][-1] == "b"
    assert lmkit.rescore("n.tsv", "out", lm="lm", lm_scale=1, unk_words=1).text["u"][-1] == "zzz"
    write("words.txt", "<eps> 0\na 1\nb 2\nzzz 3\nyyy 4\n#0 5\n")
    lmkit.rescore("n.tsv", "out", lm="lm", lm_scale=1, words="words.txt")
    assert "lm_1: 2" in Path("out/weights.yaml").read_text()


@pytest.mark.parametrize("form", ["kaldi", "slf", "kaldi-nbest", "espnet", "tsv"])
def test_written_hypotheses_rank_as_the_rescoring_did(form):
    random_archive("lat", 0)
    train("new", random_sentences(1, 50, 4))
    lmkit.convert("lat", "in", form, nbest=None if form in ("kaldi", "slf") else 20)
    graph = "" if form == "espnet" else "graph: 0.5, "
    write("w.yaml", f"weights: {{acoustic: 0.1, {graph}new: 2, words: 1.5}}")
    found = lmkit.rescore("in", "out", lm="new", weights="w.yaml", write_hyps=True)
    again = lmkit.rescore("out/nbest.tsv" if form == "tsv" else "out", "again")
    assert again.text == found.text != lmkit.rescore("in", "first").text


@pytest.mark.parametrize("form", ["slf", "tsv", "kaldi-nbest"])
def test_converting_first_changes_nothing(decode, form):
    lmkit.convert(decode, "converted", form, nbest=None if form == "slf" else 3000)
    options = {"lm": decode / "new.arpa", "lm_scale": 10, "unk_words": 1}
    with pytest.raises(lmkit.InputError, match="would count twice"):
        lmkit.rescore("converted", "out", **options)
    for own in ({"word_penalty": 0}, options | {"old_lm": decode / "old.arpa"}):
        assert lmkit.rescore("converted", "a", **own).text == lmkit.rescore(decode, "b", **own).text


def test_lists_are_drawn_at_the_lm_scale_given(decode):
    best = lmkit.rescore(decode, "a", lm_scale=17).text
    assert lmkit.rescore(decode, "b", lm_scale=17, nbest=1).text == best


def test_weights_must_be_for_the_same_features(decode):
    old, new = {"old_lm": decode / "old.arpa"}, {"lm": decode / "new.arpa"}
    lmkit.rescore(decode, "old", **old)
    lmkit.rescore(decode, "beside", cross_validate=decode / "text", **new)
    for tuned, options in (("old", new), ("beside", old | new)):
        with pytest.raises(lmkit.InputError, match="that it was tuned with"):
            lmkit.rescore(decode, "out", weights=f"{tuned}/weights.yaml", **options)
