import contextlib
import random
import shutil
from pathlib import Path

import pytest
from helpers import kaldi_best, lists, random_archive, read, transcripts, write

import lmkit

ARCHIVES = ["kaldi-ark", "kaldi-text", "kaldi-plain-ark", "kaldi-plain-text"]


def assert_same_lists(ours, theirs):
    assert list(ours) == list(theirs)
    for utt in ours:
        assert [(h[0], h[2]) for h in ours[utt]] == [(h[0], h[2]) for h in theirs[utt]]
        for mine, other in zip(ours[utt], theirs[utt]):
            assert mine[1] == pytest.approx(other[1], abs=1e-3)


@pytest.mark.parametrize(
    "name", ["compact.ark", "compact.txt", "plain.ark", "plain.txt", "compact.scp"]
)
def test_kaldis_own_files(samples, name):
    found = lists(samples / "kaldi-lattice/tiny" / name, words=write("w", "<eps> 0\na 1\nb 2\n"))
    assert found["u1"] == [
        (("a",), {"graph": -2.25, "acoustic": -12, "words": 1}, (3, 4, 1)),
        (("b",), {"graph": -3.25, "acoustic": -10, "words": 1}, (5, 6, 1)),
    ]
    assert [found[utt][0][0] for utt in ("u2", "u3")] == [(), ("a",)]


def test_a_real_decode_directory(samples):
    decode = samples / "kaldi-lattice/decode"
    expected = (samples / "kaldi-lattice/expected/best_path.lmwt10.txt").read_text()
    assert lmkit.rescore(decode, "out").text == transcripts(expected)
    for scale, errors in ((7, 18), (10, 17), (17, 18)):
        best = lmkit.rescore(decode, "out", lm_scale=scale).text
        assert lmkit.wer(decode / "text", best).errors == errors
    assert lmkit.wer(decode / "text", lmkit.oracle(decode, decode / "text", "oracle")).errors == 11


def test_a_hand_edited_archive_is_refused_until_repaired(samples):
    folder = samples / "kaldi-lattice/theanolm"
    with pytest.raises(lmkit.InputError, match=r"lattice\.lat:1: expected an utterance id"):
        read(folder / "lattice.lat")
    write("lat", (folder / "lattice.lat").read_text().replace("utterance 123", "u") + "\n")
    found = lmkit.rescore("lat", "out", words=folder / "words.txt", lm_scale=12.3)
    assert found.text == {"u": ["it", "didn't", "elaborate"]}


@pytest.mark.parametrize("form", [*ARCHIVES, "kaldi", "kaldi-scp"])
def test_every_form_round_trips(form):
    random_archive("lat", 0)
    out = "out.scp" if form == "kaldi-scp" else "out"
    lmkit.convert("lat", out, form)
    assert_same_lists(lists(out), lists("lat"))
    assert read(out).format == form.replace("scp", "ark")


@pytest.mark.parametrize("form", ARCHIVES)
def test_kaldi_reads_what_is_written_and_the_reverse(peer, form):
    random_archive("lat", 1)
    write("lat", Path("lat").read_text() + "empty \n\n")
    lmkit.convert("lat", "ours", form)
    for options in ("ark:ours ark", "ark:ours ark,t", "--write-compact=false ark:ours ark,t"):
        peer(f"lattice-copy {options}:theirs")
        assert_same_lists(lists("theirs", words="ours.words.txt"), lists("lat"))
    best = {utt: list(found[0][0]) for utt, found in lists("lat", 1).items() if utt != "empty"}
    assert kaldi_best(peer, "ours", "ours.words.txt") == best


def test_text_and_binary_records_may_share_an_archive():
    write("words.txt", "<eps> 0\na 1\n")
    lmkit.convert(write("one", "u1 \n0 1 1\n1\n\n"), "one.ark", "kaldi-ark")
    write("both", Path("one.ark").read_bytes() + b"u2\r\n0 1 1\r\n1\r\n\r\n")
    assert lmkit.rescore("both", "out").text == {"u1": ["a"], "u2": ["a"]}


@pytest.mark.parametrize("form", ARCHIVES)
def test_a_cut_off_archive_is_refused_and_a_damaged_one_never_crashes(form):
    random_archive("lat", 2, count=1)
    lmkit.convert("lat", "out", form)
    data, rng = Path("out").read_bytes(), random.Random(0)
    for size in [*range(0, len(data), 7), len(data) - 1]:
        with pytest.raises(lmkit.InputError):
            read(write("out", data[:size]))
    for _ in range(200):
        at = rng.randrange(len(data))
        with contextlib.suppress(lmkit.InputError):
            lists(write("out", data[:at] + rng.randbytes(1) + data[at + 1 :]), 3)


def test_a_decode_directory_must_be_whole_and_have_its_words():
    random_archive("lat", 0, count=2)
    lmkit.convert("lat", "exp/decode", "kaldi")
    words = Path("exp/decode/words.txt").read_text()
    Path("exp/decode/words.txt").unlink()
    with pytest.raises(lmkit.InputError, match="Pass --words"):
        read("exp/decode")
    with pytest.raises(lmkit.InputError, match="not a word in short"):
        read("exp/decode", words=write("short", "<eps> 0\na 1\n#0 2\n"))
    write("exp/graph_tg/words.txt", words)
    assert read("exp/decode").utts == ["u0", "u1"]
    write("exp/decode/num_jobs", "2\n")
    with pytest.raises(lmkit.InputError, match=r"lacks lat\.2\.gz"):
        read("exp/decode")
    shutil.copy("exp/decode/lat.1.gz", "exp/decode/lat.2.gz")
    with pytest.raises(lmkit.InputError, match="duplicate id 'u0'"):
        read("exp/decode")


def test_an_scp_file_runs_no_command():
    with pytest.raises(lmkit.InputError, match="runs no commands"):
        read(write("lat.scp", "u touch ran |\n"))
    assert not Path("ran").exists()


@pytest.mark.parametrize("form", ["kaldi-ark", "kaldi-scp"])
def test_a_conversion_that_fails_leaves_the_old_archive_its_words(form, monkeypatch):
    out = "out.scp" if form == "kaldi-scp" else "out"
    lmkit.convert(write("a", "u \n0 1 a\n1\n\n"), out, form)
    monkeypatch.setattr("lmkit.hyps.kaldi_binary.serialize", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lmkit.convert(write("z", "u \n0 1 zebra\n1\n\n"), out, form)
    assert read(out).best() == {"u": ["a"]}


def test_a_bad_word_id_names_its_lattice():
    write("words.txt", "<eps> 0\na 1\n")
    with pytest.raises(lmkit.InputError, match="lattice 'v' has word id 7"):
        read(write("lat", "u \n0 1 1\n1\n\nv \n0 1 7\n1\n\n"))
