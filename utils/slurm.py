#!/usr/bin/env python3
"""The Slurm launcher: slurm.py [--option VALUE]... [JOB=1:N] LOG COMMAND [ARGUMENT]...

It submits one array job and waits for it; docs/clusters.md has the options.
"""

import shutil
import subprocess
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jobs import Call, Job, LaunchError, main

_OWN_OPTIONS = ("--gpu", "--max-jobs-run", "--num-threads")
_LONGEST_PAUSE = 30.0  # seconds between questions to the controller
_FILE_DELAY = 15.0  # seconds that a result may take to show on a shared file system


def run(call: Call) -> list[int]:
    if not find_spec("submitit"):
        raise LaunchError("This needs lmkit's 'slurm' extra: pip install '.[slurm]' in a clone.")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise LaunchError("There is no sbatch here. Use a Slurm login node, or utils/run.sh.")
    import submitit

    home = call.jobs[0].log.parent  # which the nodes can see
    with tempfile.TemporaryDirectory("", ".slurm-", home, ignore_cleanup_errors=True) as folder:
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(**_parameters(call))
        try:
            tasks = executor.map_array(subprocess.call, [job.command() for job in call.jobs])
        except submitit.core.utils.FailedJobError as error:
            raise LaunchError(f"Slurm refused the job. {str(error).strip()}") from None
        array = tasks[0].job_id.partition("_")[0]
        try:
            _wait(array, [task.paths.result_pickle for task in tasks])
        except BaseException:
            subprocess.run(["scancel", array])
            raise
        return [_exit_code(job, task) for job, task in zip(call.jobs, tasks)]


def _parameters(call: Call) -> dict[str, Any]:
    """For submitit. An option that is not Kaldi's own goes to sbatch as it is."""
    if short := [name for name in call.options if not name.startswith("--")]:
        raise LaunchError(f"Give {short[0]} by its long name in sbatch, such as --partition.")
    threads, gpus = call.count("--num-threads") or 1, call.count("--gpu")
    return {
        "job_name": call.jobs[0].log.name,
        "cpus_per_task": threads,
        "gres": f"gpu:{gpus}" if gpus else None,
        "array_parallelism": call.count("--max-jobs-run") or len(call.jobs),
        "setup": [f"export LMKIT_THREADS={threads}"],
        "time": None,  # the partition's limit, not submitit's five minutes
        "wckey": None,
        "use_srun": False,
        "additional_parameters": {
            name[2:]: value for name, value in call.options.items() if name not in _OWN_OPTIONS
        },
    }


def _wait(array: str, results: list[Path]) -> None:
    """Until each task has a result or is gone. submitit would ask sacct, which a site may lack."""
    start = asked = time.monotonic()
    deadline = float("inf")
    while (results := [path for path in results if not path.exists()]) and (
        now := time.monotonic()
    ) < deadline:
        if now - asked > min(1 + (asked - start) / 10, _LONGEST_PAUSE):
            asked = now
            if not _is_queued(array):
                deadline = min(deadline, now + _FILE_DELAY)
        time.sleep(0.2)


def _is_queued(array: str) -> bool:
    """A controller that does not answer may still have the job."""
    done = subprocess.run(["squeue", "-h", "-o", "%i", "-j", array], capture_output=True, text=True)
    return "Invalid job id" not in done.stderr if done.returncode else bool(done.stdout.strip())


def _exit_code(job: Job, task: Any) -> int:
    """Where Slurm ended the job, its reason is added to the log."""
    if task.paths.result_pickle.exists() and not task.exception() and task.result() >= 0:
        return int(task.result())
    with job.log.open("a") as log:
        print(f"{task.stderr() or ''}# Slurm ended job {task.job_id} early", file=log)
    return 1


if __name__ == "__main__":
    main("slurm.py", run)
