"""Kaldi's launcher contract: `$cmd [options] [JOB=1:N] LOG COMMAND [ARGUMENT]...`.

Only the standard library is used, so that a launcher starts quickly and needs no installation.
"""

from __future__ import annotations

import os
import re
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

USAGE = "[--option VALUE]... [JOB=1:N] LOG COMMAND [ARGUMENT]..."
_RANGE = re.compile(r"([A-Za-z_]\w*)=(\d+)(?::(\d+))?")
_OPERATOR = re.compile(r"\d?[|&;<>()]+\d?")
_SPECIAL_PART = re.compile(r".*[^\w@%+=:,./-][^/]*")  # of a path: up to its last such name
_VALUES = {"-V": 0, "-pe": 2}  # Grid Engine's; every other option has one
_SCRIPT = """\
printf '# %s\\n# Started at %s\\n' {line} "$(date)" >{log} || exit
bash -c {line} {output}
code=${{PIPESTATUS[0]}}
printf '# Accounting: time=%d\\n# Ended (code %d) at %s\\n' "$SECONDS" "$code" "$(date)" >>{log}
exit "$code"
"""
_ECHO = """while IFS= read -r line || [[ $line ]]; do printf '      %s\\n' "$line"; done"""


class LaunchError(Exception):
    """Shown without a traceback."""


class Job(NamedTuple):
    log: Path
    words: list[str]

    def command(self, echo: bool = False) -> list[str]:
        """Runs the job, and logs its command line, output, time and exit code."""
        line, log = " ".join(map(_for_bash, self.words)), shlex.quote(str(self.log.absolute()))
        output = f"2>&1 | tee -a {log} | {_ECHO}" if echo else f">>{log} 2>&1"
        return ["bash", "-c", _SCRIPT.format(line=shlex.quote(line), log=log, output=output)]


class Call(NamedTuple):
    options: dict[str, str]  # by name, dashes included
    jobs: list[Job]

    @classmethod
    def parse(cls, arguments: list[str]) -> Call:
        rest, options, array = list(arguments), {}, None
        while rest:
            if rest[0].startswith("-"):
                name, count = rest[0], _VALUES.get(rest[0], 1)
                if "=" in name:
                    raise LaunchError(
                        f"Write {name.replace('=', ' ', 1)}, without the equals sign."
                    )
                options["--max-jobs-run" if name == "-tc" else name] = " ".join(rest[1 : count + 1])
                del rest[: count + 1]
            elif not array and (array := _RANGE.fullmatch(rest[0])):
                del rest[0]
            else:
                break
        if len(rest) < 2:
            raise LaunchError(f"Expected {USAGE}")
        if not array:
            if re.fullmatch(r"\w+=[^/]*:[^/]*", rest[0]):
                raise LaunchError(f"{rest[0]} is not a range of jobs such as JOB=1:4.")
            return cls(options, [Job(Path(rest[0]), rest[1:])])
        name, first, last = array[1], int(array[2]), int(array[3] or array[2])
        if not 1 <= first <= last:
            raise LaunchError(f"{array[0]} must start at 1 or above, and end no lower.")
        if first < last and name not in rest[0]:
            raise LaunchError(f"The jobs would share the log {rest[0]}. Put {name} in its path.")
        lines = ([word.replace(name, str(i)) for word in rest] for i in range(first, last + 1))
        return cls(options, [Job(Path(log), words) for log, *words in lines])

    def count(self, option: str) -> int:
        """The option's value; 0 if it is not given."""
        value = self.options.get(option, "0")
        if not value.isdecimal():
            raise LaunchError(f"{option} takes a whole number, not '{value}'.")
        return int(value)


def _for_bash(word: str) -> str:
    """Bash acts on a bare word, such as `|`, unless its special characters are in a file's name."""
    named = _SPECIAL_PART.match(word)
    on_disk = named and not _OPERATOR.fullmatch(word) and os.path.lexists(named[0])
    return shlex.quote(word) if on_disk or not re.fullmatch(r"\S+", word) else word


def main(name: str, run: Callable[[Call], list[int]]) -> None:
    """`run` gives the exit code of each job. The call fails if any job did."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # lets cleanup run
    try:
        call = Call.parse(sys.argv[1:])
        for job in call.jobs:
            job.log.parent.mkdir(parents=True, exist_ok=True)
            job.log.write_bytes(b"")  # so that a job that never starts leaves no older log
        codes = run(call)
    except (LaunchError, OSError) as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a calling shell stops only if this kills us
        signal.raise_signal(signal.SIGINT)
    failed = [str(job.log) for job, code in zip(call.jobs, codes) if code]
    if failed and len(codes) == 1:
        print(f"The job failed; its log is in {failed[0]}", file=sys.stderr)
        sys.exit(codes[0] if codes[0] > 0 else 128 - codes[0])
    if failed:
        logs = ", ".join(failed[:5]) + ", ..." * (len(failed) > 5)
        sys.exit(f"{name}: {len(failed)} / {len(codes)} failed, log is in {logs}")
