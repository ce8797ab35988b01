"""Amounts of memory: as users write them, and how much this process may have."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lmkit.errors import InputError

MB = 1 << 20
_UNITS = {"": 1, "K": 1 << 10, "M": MB, "G": 1 << 30, "T": 1 << 40}


def parse_memory(amount: int | str) -> int:
    """Bytes, from a number of them or from `500M`, `1.5G` or `80%` of `usable_memory`."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:(%)|([KMGT]?)I?B?)", str(amount).strip().upper())
    if not found:
        raise InputError(f"--memory: expected an amount such as 500M, 2G or 80%, found '{amount}'.")
    return int(float(found[1]) * (usable_memory() / 100 if found[2] else _UNITS[found[3]]))


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the limit of a container or cluster job if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):  # only Linux has control groups
        for path in _limit_files(root):
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    """Those of this process's control group and its ancestors, in version 2 or 1."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield root / "sys/fs/cgroup" / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"
