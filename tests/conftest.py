import os
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import ROOT

PEERS = Path(os.environ.get("LMKIT_PEERS") or Path.home() / ".cache/lmkit/peers")


def unavailable(reason):
    (pytest.fail if os.environ.get("LMKIT_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session", name="unavailable")
def unavailable_fixture():
    return unavailable


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("LMKIT_TEST_DATA"):
        unavailable("LMKIT_TEST_DATA does not name the folder of sample files")
    return ROOT / os.environ["LMKIT_TEST_DATA"]


@pytest.fixture(scope="session")
def samples(shared):
    return shared / "samples"


@pytest.fixture(scope="session")
def peer():
    """Runs a pipeline of other tools' programs and returns its output."""
    path = os.pathsep.join([str(PEERS / "bin"), str(PEERS / "kaldi/bin"), os.environ["PATH"]])

    def run(command):
        for program in (part.split()[0] for part in command.split(" | ")):
            if not shutil.which(program, path=path):
                unavailable(f"{program} is not installed: run tools/install_peers.sh")
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def kaldiio():
    if not find_spec("kaldiio"):
        unavailable("kaldiio is not installed: pip install '.[kaldi]'")
    return import_module("kaldiio")


@pytest.fixture(scope="session")
def ptb(tmp_path_factory):
    """The recipe's data directory."""
    data = tmp_path_factory.mktemp("ptb")
    command = [sys.executable, ROOT / "egs/ptb_wsj92/local/prepare.py", data]
    done = subprocess.run(command, capture_output=True, text=True)
    if "could not fetch" in done.stderr:
        unavailable(done.stderr)
    assert done.returncode == 0, done.stderr
    return data
