import json
import os
import shlex
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import kaldi_best, lists, random_archive, random_sentences, ranked, read, train, write

import lmkit
from lmkit.hyps import k2_files
from lmkit.hyps.live import to_k2

K2 = f"k2-python {shlex.quote(str(Path(__file__).with_name('k2_peer.py')))}"
WORDS = "".join(f"w{i} {i}\n" if i else "<eps> 0\n" for i in range(6))


def costs(paths, names):
    """From the peer's paths: distinct word sequences with their least cost."""
    spelt = [(tuple(names[i] for i in words), *rest) for words, *rest in paths]
    return dict(ranked(spelt, lambda path: -path[2]))


def names_in(path):
    return {int(i): word for word, i in map(str.split, Path(path).read_text().splitlines())}


def test_lattices_from_real_k2_and_back(peer):
    made = json.loads(peer(f"{K2} make"))
    names = names_in(write("words.txt", WORDS))
    for name, theirs in made.items():
        for ours, paths in zip(lists(f"{name}.pt").values(), theirs["paths"], strict=True):
            found = {words: -(s["acoustic"] + s["graph"]) for words, s, _ in ours}
            assert found == pytest.approx(costs(paths, names), abs=1e-4)
            _, tokens, _, lm = max(paths, key=lambda path: path[2])
            assert (ours[0][1]["graph"], list(ours[0][2])) == (pytest.approx(lm, abs=1e-4), tokens)
        best = lmkit.rescore(f"{name}.pt", name, write_hyps=True).text
        lmkit.convert(f"{name}.pt", "lat.ark", "kaldi-ark")
        assert kaldi_best(peer, "lat.ark", "words.txt", scale=1) == best
    assert lmkit.rescore("acceptor.pt", "out").text == {"acceptor": ["yes"]}

    back = json.loads(peer(f"{K2} read plain/lat.pt ragged/lat.pt"))
    for name, theirs in made.items():
        ours = back[f"{name}/lat.pt"]
        assert (ours["ragged"], ours["utts"][1]) == (name == "ragged", f"{name}-1")
        assert ours["best"] == pytest.approx(theirs["best"], abs=1e-4)
        for a, b in zip(ours["paths"], theirs["paths"], strict=True):
            assert costs(a, names) == pytest.approx(costs(b, names), abs=1e-4)
            assert name == "ragged" or sorted(p[:2] for p in a) == sorted(p[:2] for p in b)


def test_real_k2_reads_kaldi_lattices(peer):
    paths = random_archive("lat", 0)
    write("lat", Path("lat").read_text() + "empty \n\n")
    lmkit.convert("lat", "lists.tsv", "tsv", nbest=1000, lm_scale=7)
    lmkit.convert("lists.tsv", "lists.pt", "k2")
    for form in ("k2", "k2-ragged"):
        lmkit.convert("lat", form, form, lm_scale=7)
    for name, found in json.loads(peer(f"{K2} read k2 k2-ragged lists.pt")).items():
        assert found["utts"] == [*paths, "empty"]
        assert len(found["paths"]) == len(paths) + (name == "lists.pt")
        for own, ours, best in zip(paths.values(), found["paths"], found["best"]):
            expected = dict(ranked(own, lambda path: path[1] + path[2] / 7))
            assert costs(ours, names_in(f"{name}.words.txt")) == pytest.approx(expected, abs=1e-3)
            assert -best == pytest.approx(min(expected.values()), abs=1e-3)
            tokens = sorted(tuple(filter(None, path[1])) for path in ours)
            assert name == "lists.pt" or tokens == sorted(path[3] for path in own)


def test_kaldi_lattices_come_back_from_k2(peer, samples):
    decode = samples / "kaldi-lattice/decode"
    lmkit.convert(decode, "lat.pt", "k2")
    lmkit.convert("lat.pt", "back", "kaldi")
    words = decode / "words.txt"
    assert kaldi_best(peer, "back/lat.1.gz", words) == kaldi_best(peer, decode / "lat.1.gz", words)
    for (ours,), (theirs,) in zip(lists("back", 1).values(), lists(decode, 1).values()):
        assert ours[1] == pytest.approx(theirs[1], rel=1e-5)
        assert tuple(filter(None, ours[2])) == theirs[2]


def test_the_sample_and_its_ids(samples):
    write("d/a.pt", (samples / "k2/ragged.pt").read_bytes())
    write("d/words.txt", WORDS)
    found = {u: (h[0], h[1]["acoustic"] + h[1]["graph"]) for u, (h,) in lists("d", 1).items()}
    assert found == {"a-0": (("w1", "w4"), -2.125), "a-1": (("w5",), -3)}
    write("d/a.pt.utts", "x the words of x\ny\n")
    assert read("d").utts == ["x", "y"]
    write("d/a.pt.utts", "x\n")
    with pytest.raises(lmkit.InputError, match=r"2 lattice\(s\) and 1 id"):
        read("d")


class Intruder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"arcs": Intruder()}, "does not unpickle"),
        ({"model": torch.zeros(3)}, "not a k2 lattice"),
        ({"arcs": torch.tensor([1, 0, 0, 2, 0, 9, 0, 1, -1, 0])}, "row splits"),
        ({"arcs": torch.tensor([[0, 1, -1, 0]]), "aux_labels": torch.tensor([1, 2])}, "each arc"),
        ({"arcs": torch.tensor([[0, 0, 0, 0], [0, 1, -1, 0]])}, "has a cycle"),
        ({"arcs": torch.tensor([[0, 1, -1, 0]]), "lm_scale": 0}, "lm_scale"),
    ],
)
def test_other_files_are_refused(content, message):
    torch.save(content, "x.pt")
    with pytest.raises(lmkit.InputError, match=message):
        read("x.pt")
    assert not Path("ran").exists()


def test_live_objects_go_through_k2s_dictionaries(monkeypatch):
    """No build of k2 on PyPI runs beside lmkit, so this one has only the methods that it calls."""

    def from_str(text):
        return SimpleNamespace(_id2sym={int(i): w for w, i in map(str.split, text.splitlines())})

    class Fsa(SimpleNamespace):
        def as_dict(self):
            return vars(self)

    Fsa.from_dict = lambda content: Fsa(**content)
    k2 = SimpleNamespace(Fsa=Fsa, SymbolTable=SimpleNamespace(from_str=from_str))
    k2.__spec__ = ModuleSpec("k2", None)
    monkeypatch.setitem(sys.modules, "k2", k2)
    random_archive("lat", 1)
    train("lm", random_sentences(0, 50, 5))
    options = {"lm": "lm", "weights": write("w.yaml", "{acoustic: 0.1, graph: 1, lm_1: 1}")}
    expected = lmkit.rescore("lat", "saved", **options)
    assert lmkit.rescore(to_k2("lat"), "live", **options) == expected
    lmkit.convert("lat", "lat.pt", "k2-ragged")
    ragged = Fsa.from_dict(k2_files.load(Path("lat.pt")))
    assert lmkit.rescore(ragged, "live", words="lat.pt.words.txt", **options) == expected
