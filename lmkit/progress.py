"""Progress of long work: a bar on a terminal, a log line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

_BAR_AFTER = 1.0  # seconds; quick jobs show nothing
_LINE_EVERY = 20.0

log = logging.getLogger(__name__)


@contextmanager
def progress(label: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of work done. Silent unless INFO is logged."""
    started = logged = time.monotonic()
    done = 0
    bar: Callable[[int, str], None] | None = None

    def advance(amount: int) -> None:
        nonlocal done, logged, bar
        done += amount
        now = time.monotonic()
        if now - started < _BAR_AFTER or not done or not log.isEnabledFor(logging.INFO):
            return
        rate = done / (now - started)
        left = timedelta(seconds=round(max(total - done, 0) / rate))
        status = f"{rate:,.{0 if rate > 100 else 1}f} {unit}/s, {left} left"
        if sys.stderr.isatty():
            bar = bar or stack.enter_context(_bar(label, total))
            bar(done, status)
        elif now - logged >= _LINE_EVERY:
            logged = now
            log.info("%s: %s of %s, %s", label, f"{done:,}", f"{total:,}", status)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(label, total=total, status="")
        yield lambda done, status: display.update(task, completed=done, status=status)
