import gzip
from pathlib import Path

import pytest
from helpers import ROOT, write
from recipes.toy_recipes import all_stages, figure, first_pass, run, sentences, table, tiny_copy

from lmkit.records import read_record

RUN = ROOT / "egs/librispeech/run.sh"
ODD = "it's $HOME & (my) wörk"

# Follows Kaldi's contract to the letter: bash reads the joined arguments and the log's path.
LAUNCHER = r"""#!/usr/bin/env bash
echo "$*" >>calls
while [[ $1 == --* ]]; do shift 2; done
last=1
if [[ $1 == JOB=1:* ]]; then last=${1#*:} && shift; fi
line=""
for word in "${@:2}"; do
  if [[ $word == *' '* ]]; then line+=" \"$word\""; else line+=" $word"; fi
done
for ((i = 1; i <= last; i++)); do
  log=${1//JOB/$i}
  bash -c "mkdir -p \$(dirname $log) && (${line//JOB/$i}) &>$log" || exit
done
"""


@pytest.fixture
def corpus():
    write(f"{ODD}/lm.txt.gz", gzip.compress("\n".join(sentences(300)).upper().encode()))
    for seed, name in enumerate(("dev_other", "test_other"), 1):
        spoken = {f"9{seed}-10-{i:04d}": t.upper() for i, t in enumerate(sentences(20, seed=seed))}
        chapter = f"{ODD}/LibriSpeech/{name.replace('_', '-')}/9{seed}/10/9{seed}-10.trans.txt"
        write(chapter, "".join(f"{utt} {text}\n" for utt, text in spoken.items()))
        first_pass(spoken, f"{ODD}/decode/{name}", "espnet")
    return "--librispeech", ODD, "--lm-text", f"{ODD}/lm.txt.gz", "--decode", f"{ODD}/decode"


def test_all_stages_and_the_same_in_shards_under_kaldis_launcher(corpus, own_cache):
    all_stages(tiny_copy("librispeech"), *corpus, "--work", f"{ODD}/one", "--models", "kn3+trf trf")
    rows = table(f"{ODD}/one/exp")
    assert figure(rows["kn3+trf"]["WER test other"]) == 0
    assert figure(rows["first pass"]["WER test other"]) > 20
    assert rows["trf"]["PPL valid"].startswith(">= ")
    assert rows["kn3+trf"]["PPL valid"] == ""

    write("run.pl", LAUNCHER).chmod(0o755)
    result = Path(ODD, "one/exp/kn3+trf/decode_test_other")
    in_one_job = (result / "text").read_text()
    options = ("--nj", 2, "--cmd", "./run.pl --mem 1G", "--stage", 7, "--stop-stage", 7)
    done = run("copy/run.sh", "--work", f"{ODD}/one", "--models", "kn3+trf", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "from 2 shards" in (result / "log/merge.log").read_text()
    assert (result / "text").read_text() == in_one_job
    assert Path("calls").read_text().count("--mem 1G JOB=1:2 ") == 2


def test_a_failed_job_fails_the_stage_and_names_its_log():
    done = run(RUN, "--work", ".", "--stage", 3, "--models", "kn3")
    assert done.returncode
    assert "exp/kn3/train.log" in done.stderr
    assert "[4/8]" not in done.stdout


def test_several_gpus_start_networks_with_torchrun():
    options = ("--work", ".", "--stage", 3, "--stop-stage", 4, "--ngpu", 2, "--cmd", "echo")
    lines = run(RUN, *options, "--models", "kn3+rnn_adam").stdout.splitlines()
    assert lines[1].startswith("exp/kn3/train.log lmkit train kn3")
    assert lines[3].startswith(
        "--gpu 2 exp/rnn_adam/train.log torchrun --standalone --nproc-per-node 2 -m lmkit train"
    )


def test_missing_inputs_are_named(corpus):
    for arguments, expected in (
        ([], ["LibriSpeech references", "trans.txt", "--librispeech"]),
        (corpus[:2], ["LM text", "one sentence a line", "--lm-text"]),
        ([*corpus, "--decode", "no"], ["no/dev_other: no such file"]),
    ):
        done = run(RUN, "--work", ".", *arguments)
        assert done.returncode == 1
        assert [text for text in expected if text not in done.stderr] == []


def test_rows_take_pretrained_models_context_and_minimum_bayes_risk(corpus, tiny_gpt):
    script = tiny_copy("librispeech")
    write("copy/conf/small.yaml", "base: lstm\nquick: {network: {hidden: 8}}\n")
    models = f"kn3+small+context+mbr kn3+hf:{tiny_gpt}+context first_pass+mbr"
    all_stages(script, *corpus, "--models", models)
    rows = table("copy/exp")
    assert figure(rows["first pass+mbr"]["WER test other"]) > 20
    assert "must start with a model" in run(script, "--models", "mbr").stderr
    assert figure(rows["kn3+small+context+mbr"]["WER test other"]) == 0
    assert figure(rows["kn3+gpt+context"]["WER test other"]) == 0
    assert rows["kn3+small"]["PPL valid"]
    result = Path("copy/exp/kn3+small+context+mbr/decode_test_other")
    assert "context" in read_record(result)["source"]
    assert (result / "confidences").is_file()


@pytest.fixture
def tiny_gpt():
    """An untrained one, with a token for each byte."""
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = [*ByteLevel.alphabet(), "<|endoftext|>"]
    transformers.GPT2Tokenizer(dict(zip(tokens, range(257))), []).save_pretrained("hub/gpt")
    config = transformers.GPT2Config(vocab_size=257, n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained("hub/gpt")
    return "hub/gpt"
