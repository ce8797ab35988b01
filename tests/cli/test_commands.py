import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import command, random_archive, train, write

import lmkit


def test_the_commands_work_together():
    write("text", "u1 w0 w1 w2\nu2 w3 w1\n")
    ref = write("ref", "".join(f"{utt} w0 w1\n" for utt in random_archive("lat", 0, count=4)))
    for line in (
        "train kn3 --train text --ids --set order=2 --out old",
        "train kn5 --train text --dev text --ids --out new",
        "mix old new --dev text --ids --out mixed",
        "prune mixed --threshold 1e-9 --out pruned",
        "export pruned lm.arpa.gz",
        "convert lat decode --to kaldi",
        "rescore decode --lm lm.arpa.gz --lm mixed --cross-validate ref --out out",
        "oracle decode ref --out best",
    ):
        done = command(*line.split())
        assert done.returncode == 0, done.stderr
    ppl = json.loads(command("ppl", "new", "text", "--ids", "--json").stdout)
    assert (ppl["tokens"], ppl["oovs"]) == (7, 0)
    scores = dict(map(str.split, command("score", "new", "text", "--ids").stdout.splitlines()))
    assert float(scores["u1"]) + float(scores["u2"]) == pytest.approx(ppl["logprob"], abs=1e-4)
    wer = json.loads(command("wer", ref, "out/text", "--json", "--against", "best").stdout)
    assert wer["errors"] == wer["sub"] + wer["del"] + wer["ins"]
    assert wer["comparison"]["difference"] >= 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train kn3 --train empty --out out", "empty holds no words"),
        ("train kn3 --train latin --out out", "latin:1: not UTF-8"),
        ("export cut.arpa out", "cut.arpa is cut off"),
        ("rescore cut.ark --out out", "cut off"),
        ("rescore lat.ark --words short --out out", "not a word in short"),
        ("wer ref hyp", "no hypothesis"),
        ("wer twice hyp", "twice:2: duplicate id"),
        ("export lm ref/out", "ref"),
    ],
)
def test_bad_input_ends_in_one_line_and_leaves_nothing(line, message):
    lmkit.export(train("lm", [["a"]]), "lm.arpa")
    random_archive("lat", 0)
    lmkit.convert("lat", "lat.ark", "kaldi-ark")
    write("cut.arpa", Path("lm.arpa").read_bytes()[:-20])
    write("cut.ark", Path("lat.ark").read_bytes()[:-20])
    write("latin", "é".encode("latin-1"))
    texts = {"empty": "", "short": "a 1", "ref": "u a\nv b", "hyp": "u a", "twice": "u a\nu b"}
    for name, content in texts.items():
        write(name, content)
    before = set(Path().iterdir())
    done = command(*line.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy"),
        ("wer ref ref", "numba"),
        ("train kn3 --train ref --out lm", "torch"),
        ("rescore n.tsv --out out", "torch"),
    ],
)
def test_commands_import_only_what_they_need(line, unwanted):
    write("ref", "u a\n")
    write("n.tsv", "utt\ttext\nu\ta\n")
    program = Path(sys.executable).with_name("lmkit")
    arguments = [sys.executable, "-X", "importtime", program, *line.split()]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert " click\n" in imports
    assert f" {unwanted}\n" not in imports


def test_verbs_are_not_hidden_by_subpackages():
    import lmkit.report.table
    import lmkit.rescore.tuning

    assert all(callable(getattr(lmkit, name)) for name in lmkit.__all__)
