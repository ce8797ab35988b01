import errno
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import random_sentences, write

import lmkit
from lmkit import workspace
from lmkit.memory import parse_memory, usable_memory

# As default caps, which give way as far as the text forces them to.
ROOMY, CRAMPED = "100%", "0"


def model_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {p.relative_to(directory): p.read_bytes() for p in files if p.name != "cost.json"}


def write_text(name, sentences, ids=False):
    lines = (f"u{i} " * ids + " ".join(words) + "\n" for i, words in enumerate(sentences))
    return write(name, "".join(lines))


def train_under(monkeypatch, cap, out, **options):
    monkeypatch.setattr(workspace, "DEFAULT_CAP", cap)
    monkeypatch.setattr(workspace, "_LEAST", 0)
    return lmkit.train("kn5", "text", out, **options)


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ids": True},
        {"overrides": {"order": 1}},
        {"overrides": {"order": 13}},
        {"overrides": {"cutoffs": [0, 1, 2]}},
        {"overrides": {"cutoffs": [0, 0, 10**6]}},
        {"overrides": {"vocab_size": 2}},
        {"overrides": {"backward": True, "order": 3}},
        {"overrides": {"subwords": 30, "order": 3}},
        {"overrides": {"prune_size": 900}},
    ],
)
def test_spilling_changes_neither_the_files_nor_the_scores(monkeypatch, options):
    write_text("text", random_sentences(0, 400, 200), options.get("ids", False))
    whole = train_under(monkeypatch, ROOMY, "whole", **options)
    with monkeypatch.context() as patch:
        files, new_file = [], workspace.Workspace._file
        patch.setattr(workspace.Workspace, "_file", lambda s: files.append(1) or new_file(s))
        spilled = train_under(monkeypatch, CRAMPED, "spilled", **options)
    assert files
    assert model_files("spilled") == model_files("whole")
    test = [*random_sentences(1, 15, 250), [], *random_sentences(0, 15, 200)]
    assert list(lmkit.score(spilled, test)) == list(lmkit.score(whole, test))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_process_stays_under_a_cap_that_the_job_would_exceed():
    words = np.random.default_rng(0).integers(100, 1000, (200_000, 20))
    letters = np.stack([words // 100, words // 10 % 10, words % 10, 0 * words - 16], -1) + 48
    letters[:, -1, -1] = ord("\n")
    write("dev", write("text", letters.astype(np.uint8).tobytes()).read_bytes()[:400_000])
    peaks = []
    for out, cap in (("whole", ROOMY), ("capped", "350M")):
        done = python(
            f"import lmkit; lmkit.train('kn5', 'text', '{out}', dev='dev', memory='{cap}')\n"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        assert done.returncode == 0, done.stderr
        peaks.append(int(done.stdout) / 1024)
    assert peaks[1] < 350 < peaks[0]
    assert model_files("capped") == model_files("whole")


def test_another_cap_does_not_train_again(caplog):
    lmkit.train("kn3", write("text", "a b\n"), "lm", memory="1G")
    with caplog.at_level(logging.INFO):
        lmkit.train("kn3", "text", "lm", memory=1 << 29)
    assert "up to date" in caplog.text


@pytest.mark.parametrize(
    ("memory", "message"),
    [("100M", "least for any job"), ("340M", "first 50,000 words"), ("lots", "such as 500M")],
)
def test_a_cap_that_cannot_work_is_refused(memory, message):
    write("text", " ".join(f"w{i}" for i in range(50_000)))
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.train("kn3", "text", "lm", memory=memory)
    assert not Path("lm").exists()


def test_a_full_disk_is_an_error_with_advice(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    write_text("text", random_sentences(0))
    with pytest.raises(lmkit.InputError, match="no room for scratch"):
        train_under(monkeypatch, CRAMPED, "lm")


def test_a_killed_run_leaves_nothing_after_the_rerun():
    write_text("text", random_sentences(0))
    killed = python(
        "import os, lmkit, lmkit.workspace as w; w.DEFAULT_CAP, w._LEAST = '0', 0\n"
        "w.Workspace.save = lambda *_: os.kill(os.getpid(), 9)\n"
        "lmkit.train('kn3', 'text', 'lm')"
    )
    assert killed.returncode == -signal.SIGKILL
    for out in ("lm", "fresh"):
        lmkit.train("kn3", "text", out)
    assert sorted(path.name for path in Path().iterdir()) == ["fresh", "lm", "text"]
    assert {p.name for p in Path("lm").iterdir()} == {p.name for p in Path("fresh").iterdir()}


def test_amounts_of_memory():
    amounts = [2048, "2k", "500M", "1.5G", "2 GiB", "50%"]
    expected = [2048, 2048, 500 << 20, 3 << 29, 2 << 30, usable_memory() // 2]
    assert list(map(parse_memory, amounts)) == expected


@pytest.mark.parametrize(
    ("groups", "limit"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_control_groups_limit_counts(tmp_path, groups, limit):
    write("proc/self/cgroup", f"{groups}\n")
    write("sys/fs/cgroup/job/step/memory.max", "max\n")
    write(f"sys/fs/cgroup/{limit}", "12345\n")
    assert usable_memory(tmp_path) == 12345
