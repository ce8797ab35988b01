"""Spreading work over cores. Compiled kernels and NumPy release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SMALLEST_SHARE = 20_000


def cores() -> int:
    """`LMKIT_THREADS`, or the number of cores that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("LMKIT_THREADS") or usable or 1))


def imap(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on every core, in order, working only a few items ahead of the consumer."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(cores()) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def over_range(kernel: Callable[..., R], start: int, stop: int, *args: Any) -> list[R]:
    """Call `kernel(lo, hi, *args)` on pieces of a range, in parallel if it is long."""
    pieces = min(8 * cores(), (stop - start) // _SMALLEST_SHARE)
    if pieces < 2:
        return [kernel(int(start), int(stop), *args)]
    cuts = [int(start) + int(stop - start) * i // pieces for i in range(pieces + 1)]
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(lambda piece: kernel(*piece, *args), pairwise(cuts)))
