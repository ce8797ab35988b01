"""Kills, full disks and second runs. Jobs are forked, which costs far less than starting one."""

import logging
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from helpers import random_archive, random_sentences, read, train, write

import lmkit
from lmkit import locks
from lmkit.errors import NO_ROOM

FORK = multiprocessing.get_context("fork")

# Each job has two versions, and a way to take up its result.
JOBS = {
    "train": (
        lambda new: lmkit.train("kn3", "a.txt", "out", overrides={"order": 2 + new}),
        lambda: lmkit.score("out", "a.txt").tolist(),
    ),
    "mix": (
        lambda new: lmkit.mix(["a", "b"], "ab"[new] + ".txt", "out"),
        lambda: lmkit.score("out", "a.txt").tolist(),
    ),
    "rescore": (
        lambda new: lmkit.rescore("lat", "out", shard="1/1", nbest=1 + new, write_hyps=True),
        lambda: lmkit.merge(["out"], "merged").text,
    ),
    "convert": (
        lambda new: lmkit.convert("lat", "out", "slf", beam=[0, 99][new]),
        lambda: [(batch.utts, len(batch)) for batch in read("out").batches],
    ),
    "export": (
        lambda new: lmkit.export("ab"[new], "out/lm.arpa"),
        lambda: lmkit.score("out/lm.arpa", "a.txt").tolist(),
    ),
}


@pytest.fixture(autouse=True)
def inputs(in_scratch_directory):
    for seed, name in enumerate("ab"):
        train(name, random_sentences(seed, 150))
    random_archive("lat", 0, count=3)


def started(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(60)
    return process.exitcode


def content(hidden=True):
    """Of `out`, less the seconds in its cost and the times in gzip's headers."""
    files = filter(Path.is_file, Path("out").rglob("*"))
    return {
        file: data.split(b"seconds")[0]
        if file.name == "cost.json"
        else data[10 * (data[:1] == b"\x1f") :]
        for file in files
        for data in [file.read_bytes()]
        if hidden or "/." not in str(file)
    }


def versions(name):
    """What each version of a job leaves, and what is read from that. The first is kept in `old`."""
    job, use = JOBS[name]
    job(False)
    shutil.copytree("out", "old")
    files, old = content(), use()
    job(True)
    return (files, content()), (old, use())


def restore():
    shutil.rmtree("out")
    shutil.copytree("old", "out")


@pytest.mark.parametrize("name", JOBS)
def test_a_kill_at_any_step_leaves_a_whole_result_or_none_and_a_rerun_finishes(name):
    job, use = JOBS[name]
    (_, new), results = versions(name)

    def doomed(last):
        steps = count()

        def step(event, _):
            if event in ("os.rename", "os.mkdir", "os.remove") and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(step)
        job(True)

    for last in count():
        restore()
        if (code := exit_code(started(doomed, last))) == 0:
            break
        assert code == -signal.SIGKILL
        with suppress(lmkit.InputError):
            assert use() in results
        job(True)
        assert content(hidden=False) == new
        assert use() == results[1]
    assert last > 1


def test_what_a_killed_run_leaves_is_never_read_and_is_cleared_away():
    lmkit.convert("lat", "whole", "slf")
    shutil.copytree("whole", "out/.partial-x", ignore=shutil.ignore_patterns("u0*", "lmkit.json"))
    with pytest.raises(lmkit.InputError, match="holds no hypotheses"):
        read("out")
    lmkit.convert("lat", "out", "slf")
    assert sorted(os.listdir("out")) == sorted(os.listdir("whole"))  # noqa: PTH208


@pytest.mark.parametrize("name", JOBS)
def test_a_disk_that_fills_spares_the_old_result(name):
    (old, new), _ = versions(name)

    def cramped(room):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(OSError) as raised:
            JOBS[name][0](True)
        assert (raised.value.errno in NO_ROOM, Path(raised.value.filename).name) == (True, "out")

    largest = max(file.stat().st_size for file in new)
    for room in (0, 100, largest // 2, largest - 10):
        restore()
        assert exit_code(started(cramped, room)) == 0
        assert content() == old


@pytest.mark.parametrize(
    ("line", "where"), [("wer a.txt b.txt --alignments=out/x", "out: "), ("config kn3", "")]
)
def test_a_full_disk_ends_in_one_line(line, where):
    write("a.txt", write("b.txt", "u a\n").read_text())
    with Path("stdout").open("w") as stdout:
        done = subprocess.run(
            [Path(sys.executable).with_name("lmkit"), *line.split()],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"{where}File too large. Make room" in done.stderr


@pytest.mark.parametrize("name", ["train", "convert"])
def test_runs_side_by_side_leave_the_whole_result_of_one(name):
    files, _ = versions(name)

    def busy(first):
        for i in range(first, first + 10):
            JOBS[name][0](i % 2)

    assert list(map(exit_code, [started(busy, i) for i in range(3)])) == [0, 0, 0]
    assert content() in files


@pytest.fixture
def holder():
    """Another run, which has `out` until it is killed."""
    holding = FORK.Event()

    def hold():
        with locks.locked(Path("out")):
            holding.set()
            signal.pause()

    process = started(hold)
    assert holding.wait(60)
    yield process
    process.kill()


def test_a_second_run_waits_for_the_first_to_end_or_die(holder, monkeypatch):
    lmkit.rescore("lat", "out/decode")
    assert holder.is_alive()
    monkeypatch.setattr(locks.log, "warning", lambda *_: holder.kill())
    assert lmkit.train("kn3", "a.txt", "out").order == 3
    assert exit_code(holder) == -signal.SIGKILL


def test_a_second_run_goes_on_when_the_first_fails_and_removes_the_directory(holder, monkeypatch):
    monkeypatch.setattr(locks.time, "sleep", lambda _: shutil.rmtree("out"))
    assert lmkit.train("kn3", "a.txt", "out").order == 3


def test_torchrun_does_not_wait(holder, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "1")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(lmkit.InputError, match="Another run is writing"):
        lmkit.train("kn3", "a.txt", "out")


def test_a_change_reruns_just_what_depends_on_it(caplog):
    lmkit.convert("lat", "hyps/decode", "kaldi")
    write("a.yaml", "base: kn3\n")
    write("vocab", "w0\nw1\nw2\nw3\n")

    def rerun(vocab="vocab"):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            lmkit.train("a.yaml", "a.txt", "A", overrides={"vocab": vocab})
            lmkit.train("kn3", "b.txt", "B")
            lmkit.mix(["A", "B"], "b.txt", "M")
            lmkit.rescore("hyps/decode", "R", lm="B", old_lm="b", lm_scale=5)
        return "".join(name for name in "ABMR" if f"{name} is up to date" not in caplog.text)

    assert [rerun(), rerun(), rerun(os.path.abspath("vocab"))] == ["ABMR", "", ""]  # noqa: PTH100
    for file, added, expected in [
        ("a.yaml", "# a remark\norder: 3\n", ""),
        ("a.yaml", "cutoffs: [0, 1]\n", "AM"),
        ("vocab", "w4\n", "AM"),
        ("b.txt", "w1 w1\n", "BMR"),
        ("hyps/decode/words.txt", "new 99\n", "R"),
        ("hyps/frame_subsampling_factor", "3\n", "R"),
    ]:
        with Path(file).open("a") as stream:
            stream.write(added)
        assert rerun() == expected, file


def test_a_model_keeps_its_curve_until_another_replaces_it(monkeypatch):
    def fit(epochs):
        settings = {"network.hidden": 2, "schedule.epochs": epochs}
        lmkit.train("rnn_adam", "a.txt", "out", size="quick", overrides=settings)
        return len(Path("out/curve.jsonl").read_text().splitlines())

    assert fit(1) == 1
    with monkeypatch.context() as stopped, pytest.raises(ZeroDivisionError):
        stopped.setattr("lmkit.models.store", lambda *_: 1 / 0)
        fit(2)
    assert (fit(1), fit(2)) == (1, 2)
    lmkit.train("kn3", "a.txt", "out")
    assert not Path("out/curve.jsonl").exists()
