"""What the benchmarks share: whole-process timing of shell commands, and a table of ratios."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from lmkit.report.exports import markdown

ROOT = Path(__file__).resolve().parents[2]
RECIPE = ROOT / "egs/ptb_wsj92"
_PEERS = Path(os.environ.get("LMKIT_PEERS") or Path.home() / ".cache/lmkit/peers")
_PATH = [Path(sys.executable).parent, _PEERS / "bin", _PEERS / "kaldi/bin", os.environ["PATH"]]

# A process starts with its parent's peak memory, so commands are started by this small one.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("", time.perf_counter() - started, sep="\\n")
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float  # of the largest process
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB"


def run(command: str) -> Run:
    env = os.environ | {"PATH": os.pathsep.join(map(str, _PATH))}
    arguments = [sys.executable, "-S", "-c", _METER, "bash", "-eo", "pipefail", "-c", command]
    done = subprocess.run(arguments, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command}\n{done.stderr[-2000:]}\nAre the peers installed?")
    *output, seconds, kilobytes = done.stdout.splitlines()
    return Run(float(seconds), int(kilobytes) / 1e6, "\n".join(output))


def race(*commands: str, clean: str = "true", repeats: int = 3) -> list[Run]:
    """Run the commands in turn, several times. Returns each one's run of median time."""
    runs: list[list[Run]] = [[] for _ in commands]
    for _ in range(repeats):
        for own, command in zip(runs, commands):
            run(f"{clean}; sync")
            own.append(run(command))
    medians = [statistics.median_low(r.seconds for r in own) for own in runs]
    return [next(r for r in own if r.seconds == median) for own, median in zip(runs, medians)]


def print_table(peer: str, rows: dict[str, list[Run]]) -> None:
    """Each row has the peer's run, then lmkit's."""
    cells = [
        [job, str(theirs), str(ours), f"{theirs.seconds / ours.seconds:.1f}x"]
        for job, (theirs, ours) in rows.items()
    ]
    print("\n".join(markdown([["Job", peer, "lmkit", "Ratio"], *cells])))


@contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def librispeech() -> Path:
    if not os.environ.get("LMKIT_TEST_DATA"):
        sys.exit("Set LMKIT_TEST_DATA; docs/development.md says what it holds.")
    return Path(os.environ["LMKIT_TEST_DATA"], "data/librispeech").resolve()
