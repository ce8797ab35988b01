"""Runnable copies of the recipes."""

import logging
import shlex
import shutil
import sysconfig
from pathlib import Path

from lmkit.config import SHARE, unknown
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.outputs import scratch_in, write_lines

log = logging.getLogger(__name__)


def recipe(name: str, directory: PathLike) -> None:
    """Copy a recipe and the shared scripts, set up to use this installation of lmkit."""
    known = sorted(path.parent.name for path in SHARE.glob("egs/*/run.sh"))
    if name not in known:
        raise InputError(unknown("recipe", name, known))
    target = Path(directory)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists and is not an empty directory. Name a new one.")
    with scratch_in(target) as copy:
        leave_out = shutil.ignore_patterns("data", "exp", "utils", "__pycache__")
        shutil.copytree(SHARE / "egs" / name, copy, ignore=leave_out, dirs_exist_ok=True)
        shutil.copytree(SHARE / "utils", copy / "utils", ignore=leave_out)
        programs = shlex.quote(sysconfig.get_path("scripts"))
        write_lines(
            copy / "path.sh",
            [
                "# shellcheck shell=bash",
                "# Where lmkit and its Python are.",
                f"export PATH={programs}:$PATH",
            ],
        )
        for path in copy.rglob("*"):  # installers do not all keep the executable bit
            if path.suffix in (".sh", ".py") and path.read_bytes().startswith(b"#!"):
                path.chmod(0o755)
        for path in copy.iterdir():
            path.rename(target / path.name)
    log.info("Copied %s. Start it with %s", name, shlex.quote(str(target.absolute() / "run.sh")))
