import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, write
from recipes import toy_recipes

import lmkit
from lmkit.config import read_yaml
from lmkit.text.corpora.download import git_hash

RECIPE = ROOT / "egs/ptb_wsj92"


def run(script, *arguments, **options):
    """A recipe is kept from downloading the lists, unless the arguments say where from."""
    offline = ["--wsj92", "none"] if str(script).endswith("run.sh") else []
    return toy_recipes.run(script, *offline, *arguments, **options)


def wsj92_files():
    """Ten utterances. In every other one, the words in reverse sound a little better."""
    files = dict.fromkeys(
        ("transcript.txt", "1000best.sent", "1000best.acscore", "1000best.lmscore"), ""
    )
    for i, verb in enumerate(("SOLD", "BOUGHT", "OWNS", "HOLDS", "OFFERED") * 2):
        utt, words = f"490c0201{i}", f"THE COMPANY SAID IT {verb} TWENTY SHARES".split()
        files["transcript.txt"] += f"{utt}  {' '.join(words)} \n"
        for rank, text in enumerate((words, words[::-1], words[:-1]), 1):
            files["1000best.sent"] += f"{utt}-{rank} {' '.join(text)}\n"
            files["1000best.acscore"] += f"{utt}-{rank} {(100, 101 - 2 * (i % 2), 130)[rank - 1]}\n"
            files["1000best.lmscore"] += f"{utt}-{rank} {30 + 10 * (rank == 2)}\n"
    return {name: content.encode() for name, content in files.items()}


def wer(path):
    return float(Path(path).read_text().split()[1])


def test_all_stages_then_nothing_again(ptb):
    for name, content in wsj92_files().items():
        write(f"my lists/{name}", content)
    arguments = ("--work", "my wörk", "--models", "kn5", "--ptb", ptb, "--wsj92", "my lists")
    done = toy_recipes.all_stages(RECIPE / "run.sh", *arguments)
    assert "not the paper's files" in done.stderr
    table = Path("my wörk/exp/RESULTS.md").read_text()
    assert done.stdout.endswith(table)
    row = toy_recipes.table("my wörk/exp")["kn5"]
    assert row["PPL test"] == row["PPL test, paper"] == "141.2"
    assert row["WER wsj92"][:4] == row["WER wsj92 authors (tuned on test)"][:4] == "0.00"
    assert row["WER wsj92 authors, paper"] == "8.78"
    assert "Weights for wsj92 are tuned on: 5-fold cross-validation" in table
    for name in ("wsj92", "wsj92_authors"):
        used = read_yaml(f"my wörk/exp/kn5/decode_{name}/weights.yaml")
        assert (used["weights"]["lm"], used["unk_words"]) == (0, {"kn5": 1})
    first, kn5, oracle = (
        wer(f"my wörk/exp/{row}/decode_eval/wer") for row in ("first_pass", "kn5", "oracle")
    )
    assert oracle < 3 < kn5 < first - 0.5
    again = run(RECIPE / "run.sh", *arguments, "--stop-stage", 7, "--wsj92", "none")
    assert "up to date" in again.stdout
    assert "Wrote" not in again.stdout


def test_the_lists_are_downloaded_only_if_their_hashes_are_right(server, own_cache):
    lmkit.recipe("ptb_wsj92", "copy")
    server.files = wsj92_files()
    fetch = (sys.executable, "copy/local/wsj92.py", server.url, "data")
    done = run(*fetch)
    assert (done.returncode, done.stdout) == (0, "")
    assert "checksum is wrong" in done.stderr
    assert not Path("data").exists()
    hashes = (f"{name} {git_hash(content)[:12]}\n" for name, content in server.files.items())
    write("copy/local/wsj92.hashes", "".join(hashes))
    server.cut.add("1000best.acscore")
    assert "Going on with the bundled lattices" in run(*fetch).stderr
    server.cut.clear()
    assert run(*fetch).stdout == f"{own_cache}/wsj92\n"
    assert {p.name: p.read_bytes() for p in (own_cache / "wsj92").iterdir()} == server.files
    assert Path("data/wsj92/text").read_text().startswith("490c02010 THE COMPANY")


def test_with_no_network_it_says_so_and_goes_on(closed_port):
    options = ("--stage", 2, "--stop-stage", 3, "--cmd", "true", "--models", "kn3")
    done = run(RECIPE / "run.sh", "--work", ".", "--wsj92", closed_port[1], *options)
    assert done.returncode == 0
    assert "No WSJ'92 lists: could not fetch" in done.stderr
    assert "[3/8]" in done.stdout


def test_the_papers_combinations_take_the_largest_lstm_that_was_trained():
    write("exp/lstm_2x650/lmkit.json", '"hidden": 650,')
    write("exp/lstm_2x1500/lmkit.json", '"hidden": 128,')  # at quick size
    write("exp/trf_nce/lmkit.json", '"family": "trf-neural"')
    options = ("--stage", 7, "--stop-stage", 7, "--cmd", "echo", "--size", "paper")
    jobs = run(RECIPE / "run.sh", "--work", ".", *options).stdout
    assert "--lm exp/kn5+lstm_2x650 " in jobs
    assert "--lm exp/trf_nce --lm exp/lstm_2x650 " in jobs
    assert "lstm_2x1500" not in jobs


def test_the_lists_take_pretrained_models_and_leave_out_context_and_mbr():
    Path("data/hyps").mkdir(parents=True)
    Path("data/hyps/wsj92").symlink_to(Path.cwd())
    options = ("--stage", 7, "--stop-stage", 7, "--cmd", "echo", "--wsj92", "none")
    jobs = run(RECIPE / "run.sh", "--work", ".", *options, "--models", "kn5+hf:a/b kn5+mbr").stdout
    on_lists = "".join(line for line in jobs.splitlines() if "decode_wsj92" in line)
    assert "--lm exp/kn5 --lm hf:a/b " in on_lists
    assert "mbr" not in on_lists


def test_an_lstm_gets_a_row_a_carried_perplexity_and_a_curve():
    lmkit.recipe("ptb_wsj92", "copy")
    tiny = "{network: {hidden: 8, layers: 1}, output: {loss: softmax}, batch: {streams: 4}}"
    write("copy/conf/tiny.yaml", f"base: lstm_2x200\nquick: {tiny}\n")
    for name, count in (("train", 400), ("valid", 20)):
        write(f"copy/data/lm/{name}.txt", "\n".join(toy_recipes.sentences(count)))
    bigram = lmkit.train("copy/conf/first_pass.yaml", "copy/data/lm/train.txt", "bigram")
    spoken = {f"u{i}": text for i, text in enumerate(toy_recipes.sentences(9, seed=1))}
    write("copy/data/eval/text", "".join(f"{utt} {text}\n" for utt, text in spoken.items()))
    shutil.rmtree("copy/lattices")
    toy_recipes.first_pass(spoken, "copy/lattices/eval", "kaldi", bigram)
    done = run("copy/run.sh", "--stage", 2, "--models", "tiny")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PPL valid carried" in done.stdout
    assert wer("copy/exp/tiny/decode_eval/wer") == 0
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
        (["--ptb", "."], "ptb.train.txt"),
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
