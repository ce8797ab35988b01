"""Files as editors and other tools leave them, in any place and under any locale."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import random_archive, random_sentences, read, train, write

import lmkit
from lmkit.config import read_yaml
from lmkit.files import read_bytes, read_text
from lmkit.outputs import write_lines
from lmkit.text.transcripts import read_transcripts

BOM = "\ufeff".encode()
HABITS = {
    "windows": lambda data: BOM + data.replace(b"\n", b"\r\n"),
    "old mac": lambda data: data.replace(b"\n", b"\r"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "tabs": lambda data: data.replace(b" ", b"\t"),
    "trailing space": lambda data: data.replace(b"\n", b" \t\n"),
    "no last line end": bytes.rstrip,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


def scores(path):
    return lmkit.score(path, random_sentences(1, 20)).tolist()


def ranked(path):
    batches = (batch.nbest(batch.weights, 9) for batch in read(path).batches)
    return [(b.utts, b.sentences.tolist(), b.totals().tolist()) for b in batches]


@pytest.mark.parametrize("kind", ["arpa", "slf", "tsv", "yaml", "transcripts", "trn", "stm"])
def test_every_habit_reads_as_the_clean_file(kind):
    lmkit.export(train("lm", random_sentences(0, 20)), "lm.arpa")
    random_archive("lat", 0, count=1)
    lmkit.convert("lat", "slf", "slf")
    write("hyp", "s-A_000100-000200 a c\n")
    name, clean, use = {
        "arpa": ("given", read_bytes("lm.arpa"), scores),
        "slf": ("given", read_bytes("slf/u0.slf.gz"), ranked),
        "tsv": ("given", b"utt\ttext\tacoustic\nu\ta\t-2\nu\tb\t-1\n", ranked),
        "yaml": ("given", b"base: kn3\nquick:\n  cutoffs: [0, 1]\n", read_yaml),
        "transcripts": ("given", b"u a b\nv\nw c\n", read_transcripts),
        "trn": ("given.trn", b"a b (s-A_000100-000200)\n", lambda ref: lmkit.wer(ref, "hyp")),
        "stm": ("given.stm", b"s A x 1 2 a b\n", lambda ref: lmkit.wer(ref, "hyp")),
    }[kind]
    expected = use(write(name, clean))
    for habit, save in HABITS.items():
        assert use(write(name, save(clean))) == expected, habit


def test_an_arpa_file_and_file_names_may_be_in_upper_case():
    lmkit.export(train("lm", random_sentences(0, 20)), "lm.arpa")
    assert scores(write("LM.ARPA", read_bytes("lm.arpa").upper())) == scores("lm.arpa")
    random_archive("lat", 0, count=1)
    lmkit.convert("lat", "slf", "slf")
    write("upper/U0.SLF.GZ", Path("slf/u0.slf.gz").read_bytes())
    assert ranked("upper") == ranked("slf")


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_damaged_compression_is_named(suffix):
    write_lines(f"text{suffix}", ["a b"] * 99)
    data = Path(f"text{suffix}").read_bytes()
    assert read_text(f"text{suffix}") == b"a b\n" * 99
    for damaged in (data[:-5], b"x" + data):
        with pytest.raises(lmkit.InputError, match="cut off or damaged"):
            read_text(write(f"text{suffix}", damaged))


def test_names_and_words_outside_ascii_need_no_utf8_locale():
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def run(*arguments):
        program = [Path(sys.executable).with_name("lmkit"), *arguments]
        return subprocess.check_output(program, env=os.environ | ascii_only).decode()

    write("我 ö/lat", "話 \n0 1 é\n1\n\n")
    run("convert", "我 ö/lat", "我 ö/lat.scp", "--to", "kaldi-scp")
    assert read("我 ö/lat.scp").best() == {"話": ["é"]}
    assert run("convert", "我 ö/lat.scp", "/dev/stdout", "--to", "text") == "話 é\n"
    train("lm", [["é"]])
    assert run("score", "lm", write("我 ö/text", "話 é\n"), "--ids").startswith("話 -")
