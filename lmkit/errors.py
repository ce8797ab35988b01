"""The expected failures: input that the user can fix, and a full disk."""

import errno
from collections.abc import Iterable
from itertools import islice

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(Exception):
    """Says where the problem is, what was found and what to do. Shown without a traceback."""


def examples(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    return ", ".join(str(item)[:60] for item in islice(items, limit))
