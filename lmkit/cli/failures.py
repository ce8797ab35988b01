"""Running a command so that expected failures end in advice, and only bugs in a traceback."""

import atexit
import gc
import logging
import signal
import sys
from pathlib import Path

import click

from lmkit.errors import InputError
from lmkit.threads import is_leader


def run(command: click.Command) -> None:
    """Parse the arguments, run the command and exit. Notes and errors go to standard error."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lmkit").setLevel(logging.INFO if is_leader() else logging.ERROR)
    # Imports make many objects and no garbage. Looking through them is a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # lets cleanup run
    words = 2 if isinstance(command, click.Group) else 1
    name = " ".join([Path(sys.argv[0]).name, *sys.argv[1:]][:words])
    try:
        command()
    except InputError as error:
        sys.exit(f"{name}: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"{name}: {where}{error.strerror or error}.")
    except MemoryError:
        sys.exit(f"{name}: out of memory. Use a smaller model or input, or a larger machine.")
