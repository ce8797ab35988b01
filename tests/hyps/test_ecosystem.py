"""mlm-scoring, lhotse, Kaldi's data directories and its integer vectors."""

import json
from pathlib import Path

import pytest
from helpers import kaldi_best, lists, random_archive, read, transcripts, write

import lmkit
from lmkit.text.transcripts import read_transcripts

LISTS = {
    "u2": {
        "hyp_10": {"score": -1, "text": "third"},
        "ref": "é b",
        "hyp_2": {"score": -1, "text": " é  b"},
        "hyp_1": {"score": -2.5, "text": ""},
    },
    "u1": {"hyp_1": {"score": 0, "text": "c"}, "ref": "d"},
}


def test_mlm_lists_are_ranked_by_number_and_keep_their_references():
    write("n.json", "\ufeff" + json.dumps(LISTS, indent=2).replace("\n", "\r\n"))
    assert read_transcripts("n.json") == {"u2": ["é", "b"], "u1": ["d"]}
    assert lmkit.rescore("n.json", "out", write_hyps=True).text == {"u2": ["é", "b"], "u1": ["c"]}
    ranked = [(-1, "é b"), (-1, "third"), (-2.5, "")]
    hyps = {f"hyp_{i}": {"score": s, "text": text} for i, (s, text) in enumerate(ranked, 1)}
    assert json.loads(Path("out/nbest.json").read_text()) == LISTS | {"u2": hyps | {"ref": "é b"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"u": {"hyp_1": {"score": 0, "text": "a"}},\n"v"', "n.json:2: expected JSON"),
        ('{"u": {"ref": "a"}}', "n.json, u: expected"),
        ('{"u": {"hyp_1": {"score": 0, "text": null}}}', "n.json, u: expected"),
        ('{"u": {"hyp_1": {"score": NaN, "text": "a"}}}', "hyp_1: expected a finite number"),
        ('{"u": {}, "u": {}}', "duplicate id 'u'"),
        ("{}", "no hypotheses"),
    ],
)
def test_bad_json_is_named(content, message):
    with pytest.raises(lmkit.InputError, match=message):
        read(write("n.json", content))


@pytest.mark.parametrize("suffix", [".jsonl.gz", ".json"])
@pytest.mark.parametrize("kind", ["supervisions", "cuts", "mixed"])
def test_lhotse_reads_its_manifests_with_the_new_text(kind, suffix):
    import lhotse
    from lhotse.testing.dummies import dummy_cut, dummy_supervision

    def manifest(*texts):
        segments = [dummy_supervision(i, text=t, alignment=None) for i, t in enumerate(texts)]
        a, b = (dummy_cut(i, supervisions=[segment]) for i, segment in enumerate(segments))
        if kind == "supervisions":
            return lhotse.SupervisionSet.from_segments(segments)
        mixed = a.append(b).pad(9).with_id("mix")
        mixed.tracks[-1].cut.id = "padding"
        return lhotse.CutSet.from_cuts([a, b] if kind == "cuts" else [mixed])

    manifest("old words", "").to_file(like := f"like{suffix}")
    first, second = "dummy-segment-0000", "dummy-segment-0001"
    lmkit.convert(like, "text", "text")
    assert Path("text").read_text() == f"{first} old words\n{second}\n"
    lmkit.convert(write("r/text", f"{second} 新 b\n{first}\n"), f"out{suffix}", "lhotse", like=like)
    assert list(lhotse.load_manifest(f"out{suffix}")) == list(manifest("", "新 b"))
    for options, message in (({"like": like}, "in only one of"), ({}, "Pass --like")):
        with pytest.raises(lmkit.InputError, match=message):
            lmkit.convert(write("r/text", f"{first} a\n"), "short.jsonl", "lhotse", **options)


def test_a_data_directory_gets_the_best_paths():
    write("n.json", json.dumps(LISTS))
    files = {"utt2spk": "u1 s\nu2 s\n", "wav.scp": "u1 a.wav\nu2 b.wav\n", "text": "u1 x\nu2 y\n"}
    for name, content in files.items():
        write(f"data/{name}", content)
    lmkit.convert("n.json", "out", "kaldi-data", like="data")
    expected = files | {"text": "u1 c\nu2 é b\n", "spk2utt": "s u1 u2\n"}
    assert {name: Path("out", name).read_text() for name in expected} == expected
    with pytest.raises(lmkit.InputError, match="is an input"):
        lmkit.convert("n.json", "data", "kaldi-data", like="data")
    with pytest.raises(lmkit.InputError, match="holds no hypotheses"):
        lmkit.rescore("out", "rescored")


def test_integer_vectors_to_and_from_kaldi(peer, kaldiio):
    random_archive("lat", 0)
    lmkit.convert("lat", "d", "kaldi")
    best, archive = kaldi_best(peer, "d/lat.1.gz", "d/words.txt"), "gzip -cd d/lat.1.gz"
    peer(f"{archive} | lattice-best-path --lm-scale=10 ark:- ark:d/best.ark")
    lmkit.convert("d/best.ark", "text", "text")
    assert transcripts(Path("text").read_text()) == best
    lmkit.convert("d", "ours.ark", "kaldi-ints")
    assert Path("ours.ark").read_bytes() == Path("d/best.ark").read_bytes()
    write("ours.ark", Path("ours.ark").read_bytes()[:-2])
    with pytest.raises(lmkit.InputError, match="whole integer vector"):
        lmkit.convert("ours.ark", "text", "text")

    lmkit.convert("d", "lists", "kaldi-nbest", nbest=5)
    before = lists("lists")
    Path("lists/archives.1/words_text").unlink()
    for name in ("words", "ali"):
        peer(f"copy-int-vector ark:lists/archives.1/{name} ark:binary")
        Path("binary").rename(f"lists/archives.1/{name}")
    assert lists("lists") == before


def test_a_manifest_is_not_taken_for_a_tsv_header():
    lmkit.convert(write("s.jsonl", '{"id": "utt-1", "text": "a"}\n'), "text", "text")
    assert Path("text").read_text() == "utt-1 a\n"
