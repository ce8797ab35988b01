"""Running jobs on this machine, for run.sh: about one a core, or one a GPU with `--gpu`."""

from __future__ import annotations

import os
import shutil
import subprocess
import time

from jobs import Call, main


def run(call: Call) -> list[int]:
    if len(call.jobs) == 1:
        return [subprocess.Popen(call.jobs[0].command(echo=True), close_fds=False).wait()]
    lanes = _lanes(call)
    waiting, codes = list(enumerate(call.jobs))[::-1], [0] * len(call.jobs)
    running: dict[int, tuple[int, subprocess.Popen[bytes]]] = {}  # by lane
    while waiting or running:
        for lane, settings in enumerate(lanes):
            if lane in running and running[lane][1].poll() is not None:
                number, process = running.pop(lane)
                codes[number] = process.returncode
            if lane not in running and waiting:
                number, job = waiting.pop()
                running[lane] = number, subprocess.Popen(job.command(), env=os.environ | settings)
        time.sleep(0.01)
    return codes


def _lanes(call: Call) -> list[dict[str, str]]:
    """For each job that may run at one time, the variables that give it its share."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = int(os.environ.get("LMKIT_THREADS") or usable or 1)
    threads, gpus = call.count("--num-threads"), call.count("--gpu")
    devices = _devices() if gpus else []
    groups = [",".join(devices[i - gpus : i]) for i in range(gpus, len(devices) + 1, gpus or 1)]
    room = len(groups) if gpus else cores // (threads or 1)
    count = max(1, min(call.count("--max-jobs-run") or room, len(call.jobs)))
    share = {"LMKIT_THREADS": str(threads or max(1, cores // count))}
    if not devices or not groups:
        return [share] * count
    return [share | {"CUDA_VISIBLE_DEVICES": groups[i % len(groups)]} for i in range(count)]


def _devices() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible.replace(",", " ").split()
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True)
    return [] if listed.returncode else listed.stdout.split()


if __name__ == "__main__":
    main("run.sh", run)
