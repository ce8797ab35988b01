"""Downloading data once, into lmkit's cache. Nothing that is fetched is installed or run."""

import hashlib
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from http.client import HTTPException
from pathlib import Path
from threading import Thread
from urllib.request import urlopen

from lmkit.errors import InputError
from lmkit.outputs import scratch_in

ANSWER_SECONDS = 5.0  # for the server to start sending, look-up and redirects included
_STALL_SECONDS = 30.0

log = logging.getLogger(__name__)


class DownloadError(InputError):
    """Says what failed; the caller knows the way round it."""


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lmkit")


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def git_hash(content: bytes) -> str:
    """What `git hash-object` prints."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def fetch(url: str, target: Path, intact: Callable[[bytes], bool]) -> Path:
    """`target`, downloaded unless it is already there. It only ever gets `intact` content."""
    if target.is_file() and intact(target.read_bytes()):
        return target
    try:
        content = _get(url)
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", None) or error
        raise DownloadError(f"could not fetch {url} ({reason})") from None
    if not intact(content):
        raise DownloadError(f"{url} is cut off or not the expected file: its checksum is wrong")
    with scratch_in(target.parent) as scratch:
        (scratch / target.name).write_bytes(content)
        (scratch / target.name).replace(target)
    return target


def _get(url: str) -> bytes:
    # A socket's timeout covers neither the name look-up nor the number of addresses tried.
    answered: Future[None] = Future()
    content: Future[bytes] = Future()

    def get() -> None:
        try:
            with urlopen(url, timeout=_STALL_SECONDS) as response:
                answered.set_result(None)
                content.set_result(response.read())
        except Exception as error:
            (content if answered.done() else answered).set_exception(error)

    Thread(target=get, daemon=True).start()
    try:
        answered.result(ANSWER_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"no answer in {ANSWER_SECONDS:g} s") from None
    log.info("Downloading %s", url)
    return content.result()


def fetch_wheel(package: str, version: str, sha256: str) -> Path:
    """A pure-Python package from pip's index, to be read as an archive."""
    wheel = cache() / f"{package}-{version}-py3-none-any.whl"
    if wheel.is_file() and hashlib.sha256(wheel.read_bytes()).hexdigest() == sha256:
        return wheel
    with scratch_in(wheel.parent) as scratch:
        options = ["--no-deps", "--only-binary=:all:", "--retries=1", "--dest", str(scratch)]
        command = [sys.executable, "-m", "pip", "download", *options, f"{package}=={version}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise DownloadError(f"pip could not fetch {package} ({reason})")
        if hashlib.sha256((scratch / wheel.name).read_bytes()).hexdigest() != sha256:
            raise DownloadError(f"{wheel.name} has the wrong SHA-256")
        (scratch / wheel.name).replace(wheel)
    return wheel
