"""A fair search on a real Slurm of one node, which listens on the loopback alone."""

import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from support.processes import wait_for
from support.stored import RUN

from cstar_experiments.records.record import is_running, run_folders
from cstar_experiments.sweeps import slurm as slurm_queue

pytestmark = [pytest.mark.slow, pytest.mark.slurm]
SEARCH = (
    *("-m", *RUN[:3], "algebra=matrix", "protocol=fair", "init=standard", "seed=0,1"),
    *("search.lr=[1e-6,3e-2,1e3]", "steps=30", "curve_points=15", "checkpoint_seconds=0"),
    "search.wide=false",
)
SLURM = ("hydra/launcher=slurm", "hydra.launcher.gpus_per_node=null")
SLURM += ("hydra.launcher.cpus_per_task=1", "hydra.launcher.mem_gb=1")
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MaxArraySize=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs root, and Debian's slurmctld, slurmd and munge")
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0]
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [listener.getsockname()[1] for listener in (a, b)]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=ports, folder=folder))
    (folder / "munge.key-file").write_bytes(os.urandom(128))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    files = ("socket", "key-file", "pid-file", "seed-file")
    munge = ["munged", "-F", "--force", *(f"--{name}={folder}/munge.{name}" for name in files)]
    daemons = [subprocess.Popen(munge)]
    wait_for((folder / "munge.socket").exists, daemons[0])
    daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
    try:
        wait_for(lambda: "idle" in output("sinfo"), daemons[1])
        yield
    finally:
        output("scancel", "--me")
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def test_the_users_variables_neither_hide_a_job_nor_undo_a_setting(cstar, slurm, monkeypatch):
    for name in ("SQUEUE_PARTITION", "SQUEUE_NAMES", "SBATCH_PARTITION"):
        monkeypatch.setenv(name, "elsewhere")
    monkeypatch.setattr(slurm_queue, "QUEUE_SECONDS", 0)
    # The job outlasts the wait for a result file that is late.
    late = "hydra.launcher.setup=['sleep 20']"
    cells = "-m", *RUN[:3], "algebra=matrix", "seed=0", "steps=3"
    assert len(cstar.train(*cells, *SLURM, "hydra.launcher.partition=all", late)) == 1


def test_a_search_outlives_a_killed_job_and_a_stopped_command(cstar, slurm, tmp_path):
    def kill_a_job_that_has_saved():
        for process in psutil.process_iter(["environ", "open_files"]):
            job = (process.info["environ"] or {}).get("SLURM_JOB_ID")
            for file in map(Path, (file.path for file in process.info["open_files"] or ())):
                if job and file.name == "lock" and [*file.parent.glob("checkpoints/*[0-9]")]:
                    process.kill()  # As the kernel does when a job is out of memory.
                    return True

    def start():
        """With arrays of two, as this Slurm allows."""
        (tmp_path / "small.py").write_text(
            "from cstar_experiments import train\nfrom cstar_experiments.cli import launching\n"
            "launching.ARRAY_JOBS = 2\ntrain.main()"
        )
        under = ("sh", "-c", 'python=$1; shift 3; exec "$python" small.py "$@"', "sh")
        return cstar.start(*SEARCH, *SLURM, under=under)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    first = start()
    wait_for(kill_a_job_that_has_saved, first)
    printed = first.communicate(timeout=400)[0]
    assert first.returncode == 1 and "1 of 3 runs failed" in printed, printed
    assert len(cstar.records()) == 2

    second = start()
    winners = "*-seed[01]-*/history.jsonl"
    wait_for(lambda: len(cstar.records()) >= 3 and [*cstar.runs.glob(winners)], second)
    second.send_signal(signal.SIGINT)
    second.communicate(timeout=60)
    assert second.returncode == 130 and any(map(is_running, run_folders(cstar.runs)))
    third = start()
    printed = third.communicate(timeout=400)[0]
    assert third.returncode == 0 and "Traceback" not in printed, printed

    logs = [path.read_text() for path in cstar.runs.glob(".sweeps/**/*_log.err")]
    on_slurm = cstar.records()
    assert sum(bool(re.search(r"\| 0/30 ", log)) for log in logs) == len(on_slurm)
    assert sum("Resuming at step" in log for log in logs) == 1
    cstar.runs.rename("on_slurm")
    unbroken = cstar.train(*SEARCH)
    assert [(r.folder.name, r.metrics) for r in on_slurm] == [
        (r.folder.name, r.metrics) for r in unbroken
    ]
