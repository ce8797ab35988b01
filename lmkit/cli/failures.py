"""Running a command so that expected failures end in advice, and only bugs in a traceback."""

import atexit
import gc
import io
import logging
import re
import signal
import sys
from pathlib import Path

import click

from lmkit.errors import NO_ROOM, InputError
from lmkit.threads import is_leader

_TORCH_MEMORY = re.compile("out of memory|can't allocate memory")


def run(command: click.Command) -> None:
    """Parse the arguments, run the command and exit. Notes and errors go to standard error."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lmkit").setLevel(logging.INFO if is_leader() else logging.ERROR)
    # Imports make many objects and no garbage. Looking through them is a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # lets cleanup run
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8 in any locale, as files are
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    words = 2 if isinstance(command, click.Group) else 1
    name = " ".join([Path(sys.argv[0]).name, *sys.argv[1:]][:words])
    try:
        command()
    except InputError as error:
        sys.exit(f"{name}: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = " Make room, and run the command again." * (error.errno in NO_ROOM)
        sys.stdout = None  # if the fault is in it, flushing it at exit would fail again
        sys.exit(f"{name}: {where}{error.strerror or error}.{remedy}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _TORCH_MEMORY.search(str(error)):
            raise
        sys.exit(f"{name}: out of memory. Use a smaller model or input, or a larger machine.")
