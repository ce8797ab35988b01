import os
import re
import sys
from pathlib import Path

from helpers import ROOT, write
from recipes.toy_recipes import figure, run, sentences, table

RUN = ROOT / "egs/template/run.sh"


def test_the_tutorial_runs_as_written():
    page = (ROOT / "docs/tutorial.md").read_text()
    script = "".join(re.findall(r"```bash\n(.*?)```", page, re.DOTALL))
    own = re.findall(r"<<'END'\n(.*?)END\n", script, re.DOTALL)
    assert "".join(own).count("\n") <= 30
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = run("bash", "-euc", script, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("[8/8]") == 2
    assert "exp/kn3 is up to date" in done.stdout
    rows = table("meetings/exp")
    for row in ("kn3", "kn3+small_rnn"):
        assert figure(rows[row]["WER test"]) < figure(rows["first pass"]["WER test"]) / 2


def test_kaldi_data_directories_are_read_and_never_overwritten():
    content = "".join(f"u{i} {text}\n" for i, text in enumerate(sentences(9)))
    for name in ("train", "dev", "test"):
        write(f"s5/data/{name}/text", content + "extra\n")
    assert run(RUN, "--corpus", "s5/data", "--work", ".", "--stop-stage", 1).returncode == 0
    assert Path("data/lm/valid.txt").read_text().splitlines() == sentences(9)
    done = run(RUN, "--corpus", "s5/data", "--work", "s5", "--stop-stage", 1)
    assert "lmkit did not write it" in done.stderr
    assert Path("s5/data/dev/text").read_text() == content + "extra\n"


def test_hypotheses_can_be_given_to_a_run_that_starts_at_stage_7():
    write("data/test/text", "u a\n")
    options = ("--work", ".", "--stage", 7, "--stop-stage", 7, "--cmd", "echo", "--models", "kn3")
    run(RUN, *options, "--test-hyps", write("lattices", ""))
    jobs = run(RUN, *options, "--old-lm", write("old.arpa", "")).stdout
    assert re.search(r"rescore \S*/lattices --old-lm \S*/old.arpa --lm exp/kn3 --cross-val", jobs)


def test_a_missing_corpus_is_named_with_its_layout_and_option():
    done = run(RUN, "--work", ".")
    assert done.returncode == 1
    assert all(text in done.stderr for text in ("no path was given", "train.text", "--corpus DIR"))


def test_shards_take_a_path_that_has_the_launchers_own_word():
    for name in ("dev", "test"):
        write(f"JOB/data/{name}/text", f"{name} a\n")
    hyps = [write(f"JOBN/{name}.lat", f"{name} \n0 1 a\n1\n\n") for name in ("dev", "test")]
    options = ("--work", "JOB", "--stage", 2, "--stop-stage", 2, "--nj", 2)
    done = run(RUN, *options, "--dev-hyps", hyps[0], "--test-hyps", hyps[1])
    assert done.returncode == 0, done.stdout + done.stderr
    assert Path("JOB/exp/first_pass/decode_test/text").read_text() == "test a\n"
