import pytest
from helpers import lists, random_archive, read, write

import lmkit
from lmkit import files
from lmkit.hyps import lattice, storage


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
