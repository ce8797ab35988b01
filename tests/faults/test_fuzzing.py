"""Whatever is done to a good file, its reader gives a result or an `InputError` that names it.

`LMKIT_FUZZ_ROUNDS` and `LMKIT_FUZZ_SEED` make a longer or another run.
"""

import gzip
import json
import os
import random
import re
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import random_archive, random_sentences, train, write

import lmkit
from lmkit.config import read_settings
from lmkit.files import bare, read_bytes
from lmkit.hyps.formats import FORMATS, Source
from lmkit.hyps.words import WordTable
from lmkit.ngram.carpa import read_carpa
from lmkit.rescore.grammar import read_grammar
from lmkit.rescore.weighting import Weighting
from lmkit.scorers import END

ROUNDS = int(os.environ.get("LMKIT_FUZZ_ROUNDS", 60))
SEED = int(os.environ.get("LMKIT_FUZZ_SEED", 0))
NUMBERS = ["0", "-1", "1e9", "-3e38", "1e308", "1e-320", "nan", "inf", "2147483648", "9" * 5000]
MARKUP = [*'{}/()[]@*&!=,:|"\\\t\n\0', "", "\\ud800", "\u00b2", "<s>", "null", "[]", "2020-13-45"]
CELLS = [0, 1, 3, -1, -2, 1000, 2**24 + 1, 2**30, 2**31 - 1, -(2**31), 0x7FC00000, 0x7F800000]
TOKEN = re.compile(rb"-?\d[\d.]*|\w+|\S")
NUMBER = re.compile(rb"-?\d[\d.]*")

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mutated(data, rng):
    at, lines = rng.randrange(len(data) + 1), data.splitlines(True) or [b""]
    match rng.choice(["cut", "byte", *["cell"] * 4] if b"\0" in data else range(7)):
        case "cut" | 0:
            return data[:at]
        case "byte" | 1:
            return data[:at] + rng.randbytes(1) + data[at + 1 :]
        case "cell":
            at = max(len(data) - 4 * rng.randrange(len(data) // 4 + 1) - rng.choice([0, at % 4]), 0)
            return data[:at] + struct.pack("<i", rng.choice(CELLS)) + data[at + 4 :]
        case 2:
            lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines)])
            return b"".join(lines)
        case kind:
            pattern, choices = (NUMBER, NUMBERS) if kind < 5 else (TOKEN, MARKUP + NUMBERS)
            start, end = rng.choice([m.span() for m in pattern.finditer(data)] or [(0, 0)])
            return data[:start] + rng.choice(choices).encode() + data[end:]


def fuzz(files, use):
    """`use` reads the files, and asserts what must hold of any result."""
    use()
    rng, refused = random.Random(SEED), 0
    for _ in range(ROUNDS):
        file = Path(rng.choice(files))
        good, data = file.read_bytes(), read_bytes(file)
        for _ in range(rng.choice([1, 1, 2, 3])):
            data = mutated(data, rng)
        write(file, data if bare(file) == file else gzip.compress(data))
        try:
            use()
        except lmkit.InputError as error:
            assert "given" in str(error), str(error)[:200]
            refused += 1
        write(file, good)
    assert refused


def files_in(directory):
    """But for those with timings, which no reader needs and which would make runs differ."""
    files = filter(Path.is_file, Path(directory).rglob("*"))
    return sorted(file for file in files if file.name not in ("cost.json", "curve.jsonl"))


@pytest.mark.parametrize(
    "form",
    [
        *("kaldi", "kaldi-ark", "kaldi-text", "kaldi-plain-ark", "kaldi-plain-text", "kaldi-scp"),
        *("kaldi-nbest", "kaldi-ints", "espnet", "wsj92", "mlm", "tsv", "slf", "k2", "k2-ragged"),
    ],
)
def test_hypotheses(form, request):
    if form == "kaldi-ints":
        request.getfixturevalue("kaldiio")
    random_archive("lat", 3, count=2)
    given = Path("given", FORMATS[form].file_name or "")
    lists = form in ("kaldi-nbest", "espnet", "wsj92", "mlm", "tsv")
    lmkit.convert("lat", given, form, nbest=3 if lists else None)
    if form == "kaldi-scp":
        write(given, given.read_text().replace(f"{Path.cwd()}/", ""))

    def use():
        hyps = Source.find(given, single=form == "kaldi-ints").read()
        best = hyps.best()
        assert list(best) == hyps.utts
        assert " ".join(w for utt in best for w in (utt, *best[utt])).encode()
        for batch in hyps.lattices():
            assert np.diff(batch.pruned(batch.weights, 5).nbest(batch.weights, 3).offsets).all()
            assert len(batch.timing.alignments(batch.origin).values) < 10**7

    fuzz(files_in("given"), use)


def scores_are_numbers(model):
    assert not np.isnan(lmkit.score(model, random_sentences(1, 20, 6))).any()


def test_arpa():
    lmkit.export(train("lm", random_sentences(0, 6, 4)), "given")
    fuzz(["given"], lambda: scores_are_numbers("given"))


@pytest.mark.parametrize("name", ["G.carpa", "G.fst", "const.fst"])
def test_kaldis_grammars(peer, name):
    model = train("lm", random_sentences(0, 6, 4))
    table = WordTable()
    table.words += [*model.vocab.words, "#0"]
    table.write("words.txt")
    lmkit.export(model, "lm.arpa")
    ids = re.sub(r"w\d|<\S+>", lambda m: str(table.words.index(m[0])), Path("lm.arpa").read_text())
    write("int.arpa", ids)
    peer("arpa-to-const-arpa --unk-symbol=1 --bos-symbol=2 --eos-symbol=3 int.arpa G.carpa")
    peer("arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt lm.arpa G.fst")
    peer("fstconvert --fst_type=const G.fst const.fst")
    given = Path(name).rename("given")

    def use():
        if name == "G.carpa":
            return scores_are_numbers(read_carpa(given, table.words))
        stepper = read_grammar(given, table.words).stepper(model.vocab.words[3:])
        states = np.zeros(3, np.int64)
        for words in ([0, 1, 2], [1, 1, 0], [2, 0, 0], [END] * 3):
            scores, states = stepper.advance(states, np.array(words))
            assert np.isfinite(scores).all()

    fuzz([given], use)


@pytest.mark.parametrize("family", ["ngram", "mixture", "neural", "trf"])
def test_model_directories(family):
    parts = [train(name, random_sentences(seed, 20, 6)) for seed, name in enumerate("ab")]
    if family == "mixture":
        lmkit.mix(parts, "a.txt", "given")
    else:
        conf, overrides = {
            "ngram": ("kn3", {}),
            "neural": ("rnn_adam", {"network.hidden": 2, "schedule.epochs": 1}),
            "trf": ("trf_discrete", {"features": ["w"], "classes": 2, "iterations": 2}),
        }[family]
        lmkit.train(conf, "a.txt", "given", size="quick", overrides=overrides, device="cpu")
    record = json.loads(Path("given/lmkit.json").read_text())
    write("given/lmkit.json", json.dumps(record | {"source": {}}, indent=0))

    def use():  # a changed weight is just another model
        with warnings.catch_warnings(action="ignore"):
            assert len(lmkit.score("given", random_sentences(1, 20, 6), device="cpu")) == 20

    fuzz([*files_in("given"), *["given/lmkit.json"] * 4], use)


SCORED = {
    "given.trn": "a { b / c d / @ } (uh) th- (s-A_000100-000250)\ne f;x (s-B_000300)\n",
    "given.stm": ";; x\ns A s_A 1.0 2.5 <o> a { b / c } (uh)\ns B s_B 3 4 e f-g\n",
    "given.ctm": "s A 1.1 0.2 a 0.9\ns A * * <ALT_BEGIN>\ns A 1.4 0.2 b\ns A * * <ALT>\n"
    "s A 1.4 0.2 c\ns A * * <ALT_END>\ns B 3.1 0.4 he's\n",
    "given.glm": "* case_sensitive = 'F'\nA => A B / [ ] __ [ ]\n[HE'S] => [{HE IS / HE HAS}]\n",
    "given.text": "s-A_000100-000250 a b\ns-B_000300 e\n",
    "given.jsonl": '{"id": "s-A_000100-000250", "text": "a"}\n'
    '{"supervisions": [{"id": "s-B_000300", "text": "e"}]}\n',
}


@pytest.mark.parametrize(
    "pair",
    ["stm ctm", "stm text", "trn trn", "text jsonl"],
    ids=lambda pair: pair.replace(" ", "-"),
)
def test_references_and_transcripts(pair):
    ref, hyp, glm = (write(f"given.{x}", SCORED[f"given.{x}"]) for x in (*pair.split(), "glm"))

    def use():
        found = lmkit.wer(ref, hyp, glm=glm, missing="empty", alignments="alignments")
        assert found.errors == found.sub + found.del_ + found.ins

    fuzz([ref, hyp, glm], use)


def test_text():
    model = train("lm", random_sentences(0, 6, 4))
    write("given", "<s> w0 w1 </s>\nw2 é 1\n\nw3\n")

    def use():
        assert lmkit.ppl(model, "given").ppl >= 1

    fuzz(["given"], use)


def test_yaml():
    write("given", "base: kn3\norder: &n 2\ncutoffs: [0, 1]\nquick:\n  order: *n\n  min_count: 1\n")
    write("given.yaml", "weights:\n  acoustic: 0.1\n  lm: 1\ntuned_on: dev\n")

    def use():
        assert isinstance(read_settings("given", "quick", {}), dict)
        assert np.isfinite(list(Weighting.read("given.yaml").weights.values())).all()

    fuzz(["given", "given.yaml"], use)
