import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, write

import lmkit

RECIPE = ROOT / "egs/ptb_wsj92"


def run(script, *arguments, **options):
    return subprocess.run([script, *map(str, arguments)], capture_output=True, text=True, **options)


def wer(path):
    return float(Path(path).read_text().split()[1])


def test_all_stages_then_nothing_again(ptb):
    arguments = ("--work", "my wörk", "--models", "kn5", "--ptb", ptb)
    done = run(RECIPE / "run.sh", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    table = Path("my wörk/exp/RESULTS.md").read_text()
    assert done.stdout.endswith(table)
    assert "141.2" in table
    first, kn5, oracle = (
        wer(f"my wörk/exp/{row}/decode_eval/wer") for row in ("first_pass", "kn5", "oracle")
    )
    assert oracle < 3 < kn5 < first - 0.5
    again = run(RECIPE / "run.sh", *arguments, "--stop-stage", 7)
    assert "up to date" in again.stdout
    assert "Wrote" not in again.stdout


def test_rnns_and_their_mixtures_get_rows_and_curves(ptb):
    lmkit.recipe("ptb_wsj92", "copy")
    tiny = "{network: {hidden: 8, shortlist: 200}, batch: {streams: 512}, schedule: {epochs: 1}}"
    write("copy/conf/tiny.yaml", f"base: lstm_2x200\nquick: {tiny}\n")
    assert run("copy/run.sh", "--stop-stage", 1, "--ptb", ptb).returncode == 0
    for name in ("valid", "test"):
        write(f"copy/data/lm/{name}.txt", (ptb / f"lm/{name}.txt").read_text()[:5000] + "\n")
    done = run("copy/run.sh", "--stage", 2, "--models", "tiny kn3+tiny")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PPL test carried" in done.stdout
    assert wer("copy/exp/kn3+tiny/decode_eval/wer") < wer("copy/exp/first_pass/decode_eval/wer")
    assert Path("copy/exp/curves.png").is_file()


def test_the_bundled_set_is_small_and_holds_the_recipes_bigram(ptb):
    assert sum(path.stat().st_size for path in (RECIPE / "lattices").rglob("*")) <= 4_000_000
    model = lmkit.train(RECIPE / "conf/first_pass.yaml", ptb / "lm/train.txt", "bigram")
    for name in ("dev", "eval"):
        assert len((ptb / name / "text").read_text().split()) > 5000 + 500
        lmkit.convert(RECIPE / "lattices" / name, "n.tsv", "tsv", nbest=2)
        _, texts, graph, *_ = zip(
            *(line.split("\t") for line in Path("n.tsv").read_text().splitlines()[1:])
        )
        assert lmkit.score(model, texts) == pytest.approx(list(map(float, graph)), abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stag", "3"], "unknown option"),
        (["--PATH", "3"], "unknown option"),
        (["--stage=3"], "without the equals"),
        (["--stage", "a[$(touch ran)]"], "whole number"),
        (["--size"], "needs a value"),
        (["--ptb", "."], "has no ptb.train.txt"),
        (["--stage", "3", "--models", "kn55"], "Did you mean 'kn5'"),
    ],
)
def test_bad_options_are_named(arguments, message):
    done = run(RECIPE / "run.sh", "--work", ".", *arguments)
    assert done.returncode == 1
    assert message in done.stderr
    assert not Path("ran").exists()


def test_text_that_is_not_ptb_is_refused():
    for part in ("train", "valid", "test"):
        write(f"copy/ptb.{part}.txt", "some other text\n")
    assert "MD5" in run(RECIPE / "run.sh", "--work", ".", "--ptb", "copy").stderr
    assert not Path("data").exists()


def test_a_wheel_carries_runnable_recipes(ptb):
    done = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", ROOT)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "/exp/" in name or "/data/" in name]
        wheel.extractall("site")
    env = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    script = "import lmkit; lmkit.recipe('ptb_wsj92', 'copy'); print(lmkit.__file__)"
    assert "/site/" in run(sys.executable, "-c", script, env=env).stdout
    done = run("copy/run.sh", "--stop-stage", 2, "--ptb", ptb, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert lmkit.load("copy/exp/first_pass").order == 2
