import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import ROOT, write


def launcher(name, **variables):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables

    def start(*arguments):
        command = [ROOT / "utils" / name, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=env, text=True, **pipes)

    def launch(*arguments):
        process = start(*arguments)
        output = process.communicate(timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    launch.start, launch.env = start, env
    return launch


@pytest.fixture(params=["run.sh", "slurm.py"])
def launch(request):
    cluster = request.getfixturevalue("slurm") if request.param == "slurm.py" else {}
    return launcher(request.param, **cluster)


def test_each_job_gets_its_number_and_bash_joins_the_words(launch):
    write("bob's(1)/in.3", "from a file\n")
    words = ["printf", "'%s,'", "a  $N", "", "xNxN", "$((N*2))", "|", "tr", "a", "b", ">", "out.N"]
    done = launch("--mem", "10M", "N=2:3", "my log/N/x.N.log", *words, "&&", "ls", "bob's(1)/in.3")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert [Path(f"out.{n}").read_text() for n in (2, 3)] == ["b  $2,,x2x2,4,", "b  $3,,x3x3,6,"]
    assert re.fullmatch(
        r"# printf .* > out.3 .*\n# Started at .*\nbob's\(1\)/in.3\n"
        r"# Accounting: time=\d+\n# Ended \(code 0\) at .*\n",
        Path("my log/3/x.3.log").read_text(),
    )


def test_a_failure_waits_for_the_rest_and_names_its_log(launch):
    done = launch("JOB=1:3", "x.JOB.log", "bash", "-c", "echo said >&2; touch JOB; ((JOB != 2))")
    assert done.returncode == 1
    assert done.stderr.endswith("1 / 3 failed, log is in x.2.log\n")
    assert all(Path(job).exists() for job in "123")
    assert re.search(r"\nsaid\n.*\n# Ended \(code 1\)", Path("x.2.log").read_text())
    alone = launch("y.log", "exit", 7)
    assert (alone.returncode, alone.stderr) == (7, "The job failed; its log is in y.log\n")


def test_max_jobs_run_is_obeyed(launch):
    job = ["mkdir", "lock", "&&", "sleep", 0.2, "&&", "rmdir", "lock"]
    assert launch("JOB=1:3", "--max-jobs-run", 1, "JOB.log", *job).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["JOB=0:2", "JOB.log"], "start at 1"),
        (["JOB=3:2", "JOB.log"], "end no lower"),
        (["JOB=1:", "JOB.log"], "not a range"),
        (["JOB=1:2", "x.log"], "Put JOB in its path"),
        (["--gpu=1", "x.log"], "Write --gpu 1"),
        (["--gpu", "x", "JOB=1:2", "JOB.log"], "whole number"),
    ],
)
def test_a_bad_call_runs_nothing(arguments, message):
    done = launcher("run.sh")(*arguments, "touch", "ran")
    assert done.returncode == 1
    assert message in done.stderr
    assert not Path("ran").exists()


def test_a_single_local_job_is_echoed():
    done = launcher("run.sh")("--gpu", 1, "-pe", "smp", 2, "JOB.log", "printf", "a b\\nJOB")
    assert done.stdout == "      a b\n      JOB\n"
    assert "a b\nJOB" in Path("JOB.log").read_text()


def test_local_jobs_run_side_by_side_on_their_share():
    launch = launcher("run.sh", LMKIT_THREADS="4", CUDA_VISIBLE_DEVICES="3,5")
    meet = "echo $LMKIT_THREADS $CUDA_VISIBLE_DEVICES >JOB; until [[ -f 1 && -f 2 ]]; do :; done"
    done = launch("--gpu", 1, "JOB=1:2", "JOB.log", "timeout", 20, "bash", "-c", meet)
    assert done.returncode == 0
    assert [Path(job).read_text() for job in "12"] == ["2 3\n", "2 5\n"]


def test_slurm_is_given_the_resources_and_may_refuse_them(slurm):
    launch = launcher("slurm.py", **slurm)
    options = ["--num-threads", 2, "--mem", "20M", "--time", "0:07:00", "--partition", "main"]
    show = ["squeue", "-h", "-j", "$SLURM_JOB_ID", "-o", "%c,%m,%l"]
    assert launch(*options, "x.log", *show, ";", "echo", "$LMKIT_THREADS").returncode == 0
    assert "\n2,20M,7:00\n2\n" in Path("x.log").read_text()
    refused = launch("--partition", "absent", "x.log", "true")
    assert refused.returncode == 1
    assert "invalid partition" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert list(Path().iterdir()) == [Path("x.log")]


def test_a_job_that_slurm_ends_fails_the_call(slurm):
    done = launcher("slurm.py", **slurm)("x.log", "scancel", "$SLURM_JOB_ID", ";", "sleep", 60)
    assert done.returncode
    assert "x.log" in done.stderr
    assert "CANCELLED" in Path("x.log").read_text()


def test_stopping_the_launcher_cancels_its_jobs(slurm):
    launch = launcher("slurm.py", **slurm)
    process = launch.start("JOB=1:2", "JOB.log", "touch", "started", ";", "sleep", 60)
    while not Path("started").exists():
        assert process.poll() is None
        time.sleep(0.1)
    process.terminate()
    process.communicate(timeout=30)
    assert not subprocess.check_output(["squeue", "-h", "-t", "R,PD"], env=launch.env)
