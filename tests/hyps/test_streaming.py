import gzip
import random
from pathlib import Path

import pytest
from helpers import lists, random_archive, random_sentences, read, train, write

import lmkit
from lmkit import files
from lmkit.hyps import lattice, storage
from lmkit.hyps.formats import FORMATS


@pytest.mark.parametrize("piece", [3, 101])
@pytest.mark.parametrize("form", ["kaldi-ark", "kaldi-text", "kaldi-plain-ark", "slf"])
def test_lattices_read_in_pieces_and_kept_on_disk_are_the_same(form, piece, monkeypatch):
    random_archive("lat", 0, 8)
    lmkit.convert("lat", "hyps", form)
    whole = lists("hyps")
    monkeypatch.setattr(files, "_BLOCK", piece)
    monkeypatch.setattr(lattice, "BATCH_ARCS", 10)
    monkeypatch.setattr(storage, "HELD_BYTES", 2000)
    batches = read("hyps").batches
    assert batches[-1] is not batches[-1]
    assert lists("hyps") == whole


@pytest.mark.parametrize("piece", [3, 17, 1000])
def test_a_bad_line_keeps_its_number(piece, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK", piece)
    write("lat", "".join(f"u{i} \n0 1 w\n{'?' if i == 5 else 1}\n\n" for i in range(9)))
    with pytest.raises(lmkit.InputError, match="lat:23:"):
        read("lat")


@pytest.mark.parametrize("form", ["kaldi-ark", "kaldi-text"])
def test_a_damaged_record_is_refused_without_reading_on(form, monkeypatch):
    random_archive("lat", 0, 2)
    lmkit.convert("lat", "good", form)
    good = Path("good").read_bytes()
    bad = good.replace(b"lattice44", b"lattice55", 1).replace(b"u0 \n", b"u0 x\n")
    write("bad.gz", gzip.compress(bad + good * 100)[:-9])  # its end would raise another error
    monkeypatch.setattr(files, "_BLOCK", 100)
    with pytest.raises(lmkit.InputError, match=r"not a Kaldi lattice|:1: expected an utterance id"):
        read("bad.gz")


@pytest.mark.parametrize(("piece", "pack"), [(50, bytes), (1 << 22, bytes), (50, gzip.compress)])
def test_an_scp_file_may_jump_about_in_its_archives(piece, pack, monkeypatch):
    entries, expected = [], {}
    write("words.txt", "<eps> 0\nw0 1\nw1 2\nw2 3\nw3 4\n")
    for seed, name in enumerate("ab"):
        random_archive("lat", seed, 6)
        lmkit.convert(
            write("lat", Path("lat").read_text().replace("u", name)), "x.scp", "kaldi-scp"
        )
        write(f"{name}.ark", pack(Path("x.scp.ark").read_bytes()))
        entries += Path("x.scp").read_text().replace("x.scp.ark", f"{name}.ark").splitlines(True)
        expected |= lists(f"{name}.ark")
    random.Random(0).shuffle(entries)
    monkeypatch.setattr("lmkit.hyps.kaldi_archive._JUMP", piece)
    assert lists(write("all.scp", "".join(entries))) == expected


@pytest.mark.parametrize("form", ["kaldi", "kaldi-nbest", "espnet", "wsj92", "tsv", "k2"])
def test_tuning_and_writing_from_disk_change_nothing(form, monkeypatch):
    train("lm", random_sentences(0, 50, 5))
    random_archive("lat", 0, 12)
    lmkit.rescore("lat", "ref", lm_scale=3)

    def result(out):
        hyps = Path(out, FORMATS[form].file_name or "hyps")
        lmkit.convert("lat", hyps, form, nbest=None if FORMATS[form].lattices else 5)
        options = {"lm": "lm", "tune": hyps, "tune_ref": "ref", "write_hyps": True}
        found = lmkit.rescore(hyps, f"{out}/new", **options)
        return found, lists(Path(out, "new", FORMATS[form].file_name or ""))

    monkeypatch.setattr(lattice, "BATCH_ARCS", 30)
    held = result("held")
    monkeypatch.setattr(storage, "HELD_BYTES", 0)
    assert result("shelved") == held


def test_state_numbers_may_be_far_apart():
    write("lat", "a \n2000000000 7 x\n7\n\nb \n7 2000000000 y\n2000000000\n\n")
    assert lmkit.rescore("lat", "out").text == {"a": ["x"], "b": ["y"]}
