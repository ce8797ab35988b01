import json
import shutil
from pathlib import Path

import pytest
from helpers import command, random_archive, random_sentences, train, write

import lmkit
from lmkit.files import read_bytes
from lmkit.hyps.formats import FORMATS

READABLE = [name for name, entry in FORMATS.items() if not entry.single]


@pytest.fixture
def decode():
    """Three archives, one of them empty, and words that the models lack."""
    train("old", random_sentences(0, 50, 5), order=2)
    train("new", random_sentences(1, 50, 4))
    for job, count in enumerate([5, 0, 4], 1):
        words = ("w3", "w1", "w2", "w0", "w1", "w2", f"odd{job}", "<eps>")
        random_archive("lat", job, count, words=words)
        write(f"decode/lat.{job}", Path("lat").read_text().replace("u", f"u{job}"))
    write("w.yaml", "weights: {acoustic: 0.1, graph: 1, new: 0.7, words: -1}\ntuned_on: dev")


def sharded(hyps, count, out="merged", **options):
    shards = [f"{out}/split/{i}" for i in range(1, count + 1)]
    for i, shard in enumerate(shards, 1):
        lmkit.rescore(hyps, shard, shard=f"{i}/{count}", **options)
    return shards


def content(directory):
    files = (p for p in Path(directory).rglob("*") if p.is_file() and "split" not in p.parts)
    found = {str(path.relative_to(directory)): read_bytes(path) for path in files}
    del found["lmkit.json"]
    return found | {"cost.json": json.loads(found["cost.json"])["utterances"]}


@pytest.mark.parametrize("count", [2, 4, 13])
@pytest.mark.parametrize("form", [None, *READABLE])
def test_merged_shards_are_one_jobs_result(decode, form, count):
    hyps = "decode"
    if form:
        hyps = FORMATS[form].file_name or "hyps"
        lmkit.convert("decode", hyps, form, nbest=None if FORMATS[form].lattices else 6)
    tuned = lmkit.rescore(hyps, "tuned", lm="new", cross_validate=lmkit_first_pass(hyps))
    options = {"lm": "new", "weights": "tuned/weights.yaml", "write_hyps": True}
    one = lmkit.rescore(hyps, "one", **options)
    assert lmkit.merge(sharded(hyps, count, **options)[::-1], "merged") == one
    assert content("merged") == content("one")
    assert one.weights == tuned.weights


def lmkit_first_pass(hyps):
    lmkit.rescore(hyps, "first")
    return "first"


def test_a_shard_reads_only_its_own_archives(decode):
    write("decode/lat.1", "not a lattice")
    assert len(lmkit.rescore("decode", "out", lm="new", weights="w.yaml", shard="3/3").text) == 4


def test_a_shard_too_small_to_judge_is_not_refused(decode):
    rows = ["a\tw0 w1 w2 w0 w1\t-1", "b\tzebra\t-1"]
    write("n.tsv", "\n".join(["utt\ttext\tacoustic", *rows, ""]))
    assert lmkit.merge(sharded("n.tsv", 2, lm="new", lm_scale=1), "merged").text["b"] == ["zebra"]
    write("n.tsv", "\n".join(["utt\ttext\tacoustic", rows[1], ""]))
    with pytest.raises(lmkit.InputError, match="lacks 100%"):
        sharded("n.tsv", 2, lm="new", lm_scale=1)


def test_shards_that_do_not_make_up_one_job_are_refused(decode):
    a, b = sharded("decode", 2, lm_scale=5)
    shutil.copytree("decode", "changed")
    write("changed/lat.1", Path("decode/lat.1").read_text().replace("w1", "w2"))
    write("changed/lat.2", "\n")
    cases = [
        ([a], "missing: 2"),
        ([a, b, a], "both shard 1/2"),
        ([a, "absent"], "absent is not a finished result"),
        ([a, sharded("decode", 2, "x", lm_scale=6)[1]], "differs from .* in lm_scale"),
        ([a, sharded("decode", 3, "y", lm_scale=5)[1]], "in the number of shards"),
        ([a, sharded("changed", 2, "z", lm_scale=5)[1]], "in hyps"),
    ]
    for shards, message in cases:
        with pytest.raises(lmkit.InputError, match=message):
            lmkit.merge(shards, "out")
    write(f"{b}/text", "u30 w1\n")
    with pytest.raises(lmkit.InputError, match="lost or gained"):
        lmkit.merge([a, b], "out")
    assert not Path("out").exists()


def test_a_shard_of_an_edited_file_or_a_repeated_id_is_refused(decode):
    first = sharded("decode/lat.1", 2, "x")[0]
    write("decode/lat.1", Path("decode/lat.1").read_text().replace("w1", "w2"))
    with pytest.raises(lmkit.InputError, match="in hyps"):
        lmkit.merge([first, sharded("decode/lat.1", 2, "y")[1]], "out")
    shutil.copy("decode/lat.1", "decode/lat.3")
    with pytest.raises(lmkit.InputError, match="duplicate id"):
        lmkit.merge(sharded("decode", 3), "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"shard": "0/2"}, "I from 1 to N"), ({"shard": "1/2", "cross_validate": "x"}, "cannot tune")],
)
def test_bad_shard_options(decode, options, message):
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.rescore("decode", "out", **options)


def test_the_commands_and_the_cost(decode):
    options = ("--lm", "new", "--weights", "w.yaml")
    for i in (1, 2):
        command("rescore", "decode", *options, "--shard", f"{i}/2", "--out", f"out/split/{i}")
    merge = ("merge", "out/split/1", "out/split/2", "--out", "out")
    assert "9 utterances" in command(*merge).stderr
    assert "up to date" in command(*merge).stderr
    whole, *parts = (
        json.loads(read_bytes(f"out/{d}/cost.json")) for d in ("", "split/1", "split/2")
    )
    assert whole == pytest.approx({key: sum(part[key] for part in parts) for key in whole})
    assert whole["seconds"] > 0
    for out in "ab":
        lmkit.rescore("decode", out, lm="new", weights="w.yaml")
    assert read_bytes("a/lmkit.json") == read_bytes("b/lmkit.json")
