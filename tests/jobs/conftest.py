import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest
from helpers import write

CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser={user}
SlurmdUser={user}
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=1000
PartitionName=main Nodes=node Default=YES State=UP
"""


@pytest.fixture(scope="session")
def slurm(tmp_path_factory, unavailable):
    """The environment of a one-node Slurm that listens on loopback only, with no authentication."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if not all(shutil.which(program, path=path) for program in ("slurmctld", "slurmd", "sbatch")):
        unavailable("Slurm is not installed: run tools/install_peers.sh")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):  # Slurm listens there
        unavailable("The host's name must stand for a loopback address, in /etc/hosts")
    home = tmp_path_factory.mktemp("slurm")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [a.getsockname()[1], b.getsockname()[1]]
    config = CONFIG.format(host="localhost", ports=ports, user=getpass.getuser(), home=home)
    settings = {"SLURM_CONF": str(write(home / "slurm.conf", config))}
    env = os.environ | settings | {"PATH": path}
    for name in ("state", "spool"):
        (home / name).mkdir()
    with (home / "log").open("w") as log:
        daemons = [
            subprocess.Popen(command, env=env, stdout=log, stderr=log)
            for command in (["slurmctld", "-D"], ["slurmd", "-D", "-N", "node"])
        ]

    def until(command, wanted):
        for _ in range(150):
            assert all(daemon.poll() is None for daemon in daemons), (home / "log").read_text()
            if subprocess.run(command, env=env, capture_output=True, text=True).stdout == wanted:
                return
            time.sleep(0.2)
        pytest.fail((home / "log").read_text())

    try:
        until(["sinfo", "-h", "-o", "%t"], "idle\n")
        yield settings
        subprocess.run(["scancel", "--partition", "main"], env=env)
        until(["squeue", "-h"], "")
    finally:
        for daemon in daemons:
            daemon.terminate()
        for daemon in daemons:
            daemon.wait(30)
