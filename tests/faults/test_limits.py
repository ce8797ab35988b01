"""Small files that would ask for endless time or memory, or for a command to be run."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers import read, train, write

import lmkit
from lmkit import files
from lmkit.config import read_yaml
from lmkit.metrics import oracle
from lmkit.ngram.carpa import MAGIC, read_carpa


def test_a_pair_with_too_many_alternatives_is_refused_before_it_is_aligned():
    many = "{ a / b } " * 13_000
    with pytest.raises(lmkit.InputError, match=r"ref\.trn: 'u' has 65,000 tokens.*split it"):
        lmkit.wer(write("ref.trn", f"{many}(u)\n"), write("hyp.trn", f"{many}(u)\n"))


def test_a_long_set_of_alternatives_and_a_long_word_are_scored():
    word = "b" * 20_000
    rows = ["* * <ALT_BEGIN>", *["1 1 x", "* * <ALT>"] * 20_000, f"1 1 {word}", "* * <ALT_END>"]
    hyp = write("hyp.ctm", "".join(f"s A {row}\n" for row in rows))
    ref = write("ref.stm", f"s A s 0 9 {word}\n")
    assert lmkit.wer(ref, hyp, glm=write("glm", "C => D\n")).errors == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: &a {b: *a}", "aliases"),
        (
            "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "aliases",
        ),
        ("a: " + "[" * 2000, "not valid YAML"),
        ("a: 2020-13-45", "not valid YAML"),
        ("order: 3\nquick: {}\norder: 4", "conf:3: 'order' is set twice"),
        ("a: !!python/object/apply:os.mkdir [ran]", "conf:1: not valid YAML"),
    ],
    ids=range(6),
)
def test_yaml_is_finite_plain_data(content, message):
    with pytest.raises(lmkit.InputError, match=message):
        read_yaml(write("conf", content))
    assert not Path("ran").exists()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_model_runs_nothing():
    train("lm", [["a"]])
    record = Path("lm/lmkit.json").read_text()
    write("lm/lmkit.json", record.replace('"ngram"', '"os"'))
    with pytest.raises(lmkit.InputError, match="unknown family 'os'"):
        lmkit.load("lm")
    write("lm/lmkit.json", record)
    np.save("trap.npy", np.array([Trap()]))
    for trap in (pickle.dumps(Trap()), Path("trap.npy").read_bytes()):
        write("lm/logp.npy", trap)
        with pytest.raises(lmkit.InputError, match="damaged"):
            lmkit.load("lm")
    with pytest.raises(lmkit.InputError, match="touch ran"):
        lmkit.train("kn3", "lm.txt", "other", overrides={"vocab": "touch ran |"})
    assert not Path("ran").exists()


@pytest.mark.parametrize(("name", "value"), [("suffix", 5), ("suffix", -2), ("children", 2**30)])
def test_a_trie_that_leads_outside_itself_or_in_a_circle_is_refused(name, value):
    train("lm", [["a", "b"]])
    array = np.load(f"lm/{name}.npy")
    array[5] = value
    np.save(f"lm/{name}.npy", array)
    with pytest.raises(lmkit.InputError, match="lm is damaged"):
        lmkit.load("lm")


@pytest.mark.parametrize(("order", "children"), [(2**31 - 1, 0), (2, 2**31 - 1)])
def test_a_carpa_file_cannot_promise_more_than_it_holds(order, children):
    parts = [
        MAGIC + b"<LmInfo> " + struct.pack("<xixixixi", 1, 2, -1, order),
        b"<LmStates> " + struct.pack("<bq6i", 8, 6, 0, 0, children, 0, 0, 0),
        b"<LmUnigram> " + struct.pack("<bi3q", 4, 3, 0, 1, 4),
        b"<LmOverflow> " + struct.pack("<bi", 4, 0),
    ]
    with pytest.raises(lmkit.InputError, match="damaged"):
        read_carpa(write("G.carpa", b"".join(parts)), ["<eps>", "<s>", "</s>"])


def test_the_other_limits_are_named(monkeypatch):
    header = "".join(f"ngram {order}=0\n" for order in range(1, 102))
    with pytest.raises(lmkit.InputError, match="at most 100"):
        lmkit.load(write("lm.arpa", f"\\data\\\n{header}\\1-grams:\n\\end\\\n"))
    with pytest.raises(lmkit.InputError, match="is not a file"):
        read(write("lat.scp", "u /dev/zero:0\n"))

    def lattice(seconds):
        links = "".join(f"J={j} S=0 E=1 W=a\n" for j in range(400))
        return write("u.slf", f"N=2 L=400\nI=0 t=0\nI=1 t={seconds}\n{links}")

    with pytest.raises(lmkit.InputError, match="t= in seconds"):
        read(lattice(1e7))
    with pytest.raises(lmkit.InputError, match="frames"):
        lmkit.convert(lattice(30_000), "out", "kaldi")
    monkeypatch.setattr(oracle, "MAX_CELLS", 1)
    with pytest.raises(lmkit.InputError, match="too large for the oracle"):
        lmkit.oracle("u.slf", write("ref", "u a\n"), "out")
    monkeypatch.setattr(files, "MAX_TEXT", 9)
    with pytest.raises(lmkit.InputError, match="Split or prune"):
        read("u.slf")
