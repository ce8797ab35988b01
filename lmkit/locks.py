"""One run at a time in an output directory. The system frees the lock of a run that is killed."""

import inspect
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from lmkit.errors import InputError
from lmkit.threads import is_leader

P = ParamSpec("P")
R = TypeVar("R")

_FILE = ".lmkit.lock"
_POLL = 0.05  # seconds

log = logging.getLogger(__name__)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Wait for any other run there. A directory that is made for this and stays empty is removed.

    The lock does not cover subdirectories, and the thread that has it may take it again.
    """
    directory = directory.resolve()
    lock = FileLock(directory / _FILE, is_singleton=True)
    if lock.is_locked:
        yield
        return
    made = [path for path in (directory, *directory.parents) if not path.exists()]
    if not _take(lock):
        if "TORCHELASTIC_RUN_ID" in os.environ:  # its other processes would not wait with this one
            raise InputError(f"Another run is writing {directory}. Let it end first.")
        log.warning("Another run is writing %s; waiting for it", directory)
        while not _take(lock):
            time.sleep(_POLL)
    try:
        yield
    finally:
        (directory / _FILE).unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


def _take(lock: BaseFileLock) -> bool:
    """Each try makes the directory, which a run that fails may remove at any moment."""
    with suppress(Timeout):
        try:
            lock.acquire(blocking=False)
        except FileNotFoundError:
            lock.acquire(blocking=False)
    return lock.is_locked


def locks_out(verb: Callable[P, R]) -> Callable[P, R]:
    """For a verb with a directory `out`, so that a second run of it finds the work done."""

    @wraps(verb)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        out = Path(inspect.signature(verb).bind(*args, **kwargs).arguments["out"])
        read_only = out.exists() and not (out.is_dir() and os.access(out, os.W_OK))
        if read_only or not is_leader():
            return verb(*args, **kwargs)
        with locked(out):
            return verb(*args, **kwargs)

    return run
