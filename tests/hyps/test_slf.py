import gzip
from pathlib import Path

import pytest
from helpers import lists, random_archive, read, write

import lmkit
from lmkit.hyps.features import weighted

SMALL = """VERSION=1.0
UTTERANCE="dir/my utt.plp"
base=10 lmscale=2
N=3 L=3
I=0 t=0
I=7 t=0.5 W=\\346\\211\\213
I=2 t=0.9
J=0 S=0 E=7 a=-1 l=-1 d=:sh,0.5:
J=1 S=7 E=2 W='em a=-1
J=2 S=7 E=2 W="it's" a=-2
"""


@pytest.mark.parametrize(
    ("name", "words", "total"),
    [
        ("AMI-3E0501_u3005_134168_134318.lat.gz", "OH", -6994.06),
        ("AMI-3E0501_u3005_134465_134730.lat.gz", "OKAY", -10555.85),
        ("sphinx4-correct.slf", "the green one right in the middle", -26671.00),
        ("theanolm-lattice.slf", "it didn't elaborate", -22670.69),
        ("pocketsphinx-austen-0880.slf.gz", "he was not fund ill dispose she on man", -647.14),
    ],
)
def test_each_dialect_before_and_after_writing(samples, name, words, total):
    lmkit.convert(samples / "slf" / name, "again", "slf")
    for path in (samples / "slf" / name, "again"):
        [batch] = read(path).batches
        best = batch.nbest(batch.weights, 1)
        assert best.sentences.tolist() == [words.split()]
        found = weighted(best.scores, best.weights)[0] / best.weights["acoustic"]
        assert found == pytest.approx(total, abs=0.01)


def test_escapes_quotes_base_and_times():
    best, second = lists(write("a.slf", SMALL))["my_utt"]
    assert (best[0], second[0]) == (("手", "'em"), ("手", "it's"))
    assert (best[1]["acoustic"], best[1]["lm"]) == pytest.approx((-4.60517, -2.302585))
    assert len(best[2]) == 90
    lmkit.convert("a.slf", "out", "slf")
    assert b"d=:sh,0.5:" in gzip.decompress(Path("out/my_utt.slf.gz").read_bytes())


def test_kaldi_lattices_survive_a_trip_through_slf():
    random_archive("lat", 0, words=("[NOISE]", "'em", "a\\b", '"', "<eps>"))
    write("lat", Path("lat").read_text() + "../odd \n\n")
    lmkit.convert("lat", "slf", "slf")
    before, after = lists("lat"), lists("slf")
    assert len(after) == len(before) == len(list(Path("slf").glob("*.gz")))
    for utt in before:
        assert [h[0] for h in after[utt]] == [h[0] for h in before[utt]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('J=2 S=7 E=2 W="it\'s" a=-2\n', "", "promises 3 links and the file has 2"),
        ("E=7", "E=9", "a.slf:8: E= names no node"),
        ("a=-2", "a=x", "a.slf:10: a= is not a number"),
        ("I=2", "I=7", "listed twice"),
        ("t=0.9", "L=sub", "sub-lattices"),
    ],
)
def test_bad_files_are_named(old, new, message):
    with pytest.raises(lmkit.InputError, match=message):
        read(write("a.slf", SMALL.replace(old, new)))
