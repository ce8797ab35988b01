#!/usr/bin/env python
"""Time lmkit's commands beside their peers, small and at ten times the size, in one table."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import reduce
from typing import NamedTuple

import click
import formats
import lattices
import ngrams
import others
import scoring
import startup
from timing import Job, Run, race, scratch

from lmkit.report.exports import markdown


class Group(NamedTuple):
    jobs: Callable[[float], Iterator[Job]]  # writes their inputs, given a share of the full size
    scales: tuple[float, ...] = (0.1, 1)
    by_default: bool = True


GROUPS = {
    "startup": Group(startup.jobs, (1,)),
    "ngrams": Group(ngrams.jobs),
    "lattices": Group(lattices.jobs),
    "formats": Group(formats.jobs),
    "scoring": Group(scoring.jobs),
    "others": Group(others.jobs),
    "large": Group(ngrams.large_jobs, (1,), by_default=False),
}
SMOKE = 0.01
HEADER = ["Job", "Size", "lmkit", "Peer", "Its time", "Ratio", "CPU ratio"]


def measured(jobs: Iterator[Job], repeats: int) -> Iterator[list[str]]:
    known: dict[str, Run] = {}  # the peers' steps
    for job in jobs:
        steps = [step for step in job.theirs if step not in known]
        *runs, ours = race(*steps, job.ours, clean=job.clean, repeats=repeats)
        known.update(zip(steps, runs))
        row = [job.name, job.size, str(ours), job.peer, "", "", ""]
        if job.theirs:
            theirs = reduce(Run.then, (known[step] for step in job.theirs))
            if not job.agree(ours.output, theirs.output):
                sys.exit(f"{job.name}: the results differ.\n{ours.output}\n{theirs.output}")
            ratios = theirs.seconds / ours.seconds, theirs.cpu_seconds / ours.cpu_seconds
            row[-3:] = str(theirs), *(f"{ratio:.2f}x" for ratio in ratios)
        print(*filter(None, row), sep="; ", file=sys.stderr)
        yield row


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--repeats", type=click.IntRange(1), default=1, help="Take the median of N runs.")
@click.option("--smoke", is_flag=True, help="Only see that it works, which also compiles kernels.")
def main(names: tuple[str, ...], repeats: int, smoke: bool) -> None:
    """Run the named groups, or all but `large`: 140M words, which needs 25 GB of disk."""
    rows: list[list[str]] = []
    with scratch():  # what the groups share is here, above the directory of each
        for name in names or [name for name, group in GROUPS.items() if group.by_default]:
            by_scale = []
            for scale in (SMOKE,) if smoke else GROUPS[name].scales:
                with tempfile.TemporaryDirectory(dir=".") as directory, chdir(directory):
                    by_scale.append(list(measured(GROUPS[name].jobs(scale), repeats)))
            rows += (row for job in zip(*by_scale) for row in job)
    print("\n".join(markdown([HEADER, *rows])))


if __name__ == "__main__":
    main()
