"""What the benchmarks share: jobs, and whole-process timing of shell commands."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RECIPE = ROOT / "egs/ptb_wsj92"
_PEERS = Path(os.environ.get("LMKIT_PEERS") or Path.home() / ".cache/lmkit/peers")
_PATH = [Path(sys.executable).parent, _PEERS / "bin", _PEERS / "kaldi/bin", os.environ["PATH"]]

# A process starts with its parent's peak memory, so commands are started by this small one.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print("", seconds, used.ru_utime + used.ru_stime, used.ru_maxrss, sep="\\n")
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_gb: float  # of the largest process
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB"

    def then(self, other: "Run") -> "Run":
        times = self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds
        return Run(*times, max(self.peak_gb, other.peak_gb), other.output)


@dataclass(frozen=True)
class Job:
    """A row of the table. Its commands run in the current directory."""

    name: str
    size: str
    ours: str
    peer: str = ""  # its name
    theirs: tuple[str, ...] = ()  # steps, each run only for the first job that has it
    agree: Callable[[str, str], bool] = lambda ours, theirs: True  # given what the two print
    clean: str = "rm -rf out"  # before each run of ours


def run(command: str) -> Run:
    env = os.environ | {"PATH": os.pathsep.join(map(str, _PATH))}
    arguments = [sys.executable, "-S", "-c", _METER, "bash", "-eo", "pipefail", "-c", command]
    done = subprocess.run(arguments, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command}\n{done.stderr[-2000:]}\nAre the peers installed?")
    *output, seconds, cpu_seconds, kibibytes = done.stdout.splitlines()
    return Run(float(seconds), float(cpu_seconds), int(kibibytes) * 1024 / 1e9, "\n".join(output))


def race(*commands: str, clean: str = "true", repeats: int = 3) -> list[Run]:
    """Run the commands in turn, several times. Returns each one's run of median time."""
    runs: list[list[Run]] = [[] for _ in commands]
    for _ in range(repeats):
        for own, command in zip(runs, commands):
            run(f"{clean}; sync")
            own.append(run(command))
    medians = [statistics.median_low(r.seconds for r in own) for own in runs]
    return [next(r for r in own if r.seconds == median) for own, median in zip(runs, medians)]


@contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def test_data() -> Path:
    if not os.environ.get("LMKIT_TEST_DATA"):
        sys.exit("Set LMKIT_TEST_DATA; docs/development.md says what it holds.")
    return ROOT / os.environ["LMKIT_TEST_DATA"]


def librispeech() -> Path:
    return test_data() / "data/librispeech"
