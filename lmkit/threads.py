"""Spreading work over cores. Compiled kernels and NumPy release the GIL, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SMALLEST_SHARE = 20_000

_worker = threading.local()


def is_worker() -> bool:
    """Whether this thread is one of those that share out the cores."""
    return getattr(_worker, "busy", False)


def cores() -> int:
    """`LMKIT_THREADS`, or the cores that this process may use; 1 in a worker thread."""
    if is_worker():
        return 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("LMKIT_THREADS") or usable or 1))


def is_leader() -> bool:
    """False in all but one of torchrun's processes. Only that one writes files and logs."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True))


def imap(function: Callable[[T], R], items: Iterable[T], most: int | None = None) -> Iterator[R]:
    """`map` on every core, or on `most`, in order, working a few items ahead of the consumer."""
    rest, threads = iter(items), min(cores(), most or cores())
    first = list(islice(rest, 2))
    if len(first) < 2 or threads == 1:  # a lone item may spread its own work
        yield from map(function, chain(first, rest))
        return
    pending: deque[Future[R]] = deque()
    with _pool(threads) as pool:
        for item in chain(first, rest):
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def shares(start: int, stop: int, most: int) -> list[tuple[int, int]]:
    """A range in at most `most` even parts, each long enough to be worth a thread."""
    count = max(1, min(most, (stop - start) // _SMALLEST_SHARE))
    return list(pairwise(int(start) + int(stop - start) * i // count for i in range(count + 1)))


def over_range(kernel: Callable[..., R], start: int, stop: int, *args: Any) -> list[R]:
    """Call `kernel(lo, hi, *args)` on shares of a range, in parallel if it is long."""
    parts = shares(start, stop, 8 * cores())
    if len(parts) < 2 or cores() == 1:
        return [kernel(int(start), int(stop), *args)]
    with _pool(cores()) as pool:
        return list(pool.map(lambda part: kernel(*part, *args), parts))
