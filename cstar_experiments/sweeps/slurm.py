"""Jobs through submitit, with an outcome for each.

Hydra's launcher would stop at the first job that left no result. So it serves here only as the
holder of the settings, and as the function that each job calls.
"""

import dataclasses
import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from submitit.core.utils import UncompletedJobError

from cstar_experiments import temporary

FILE_SECONDS = 15
#: sbatch lets these variables win over a job's script. By the launcher's key that they would undo:
SBATCH_VARIABLES = {
    "account": "SBATCH_ACCOUNT",
    "constraint": "SBATCH_CONSTRAINT",
    "cpus_per_gpu": "SBATCH_CPUS_PER_GPU",
    "gpus_per_node": "SBATCH_GPUS_PER_NODE",
    "gpus_per_task": "SBATCH_GPUS_PER_TASK",
    "gres": "SBATCH_GRES",
    "mem_gb": "SBATCH_MEM_PER_NODE",
    "mem_per_cpu": "SBATCH_MEM_PER_CPU",
    "mem_per_gpu": "SBATCH_MEM_PER_GPU",
    "name": "SBATCH_JOB_NAME",
    "partition": "SBATCH_PARTITION",
    "qos": "SBATCH_QOS",
    "timeout_min": "SBATCH_TIMELIMIT",
}
#: And those that would undo submitit's own arrays, logs, or requeueing before the time limit.
NEVER_INHERITED = (
    "SBATCH_ARRAY_INX",
    "SBATCH_ERROR",
    "SBATCH_NO_REQUEUE",
    "SBATCH_OPEN_MODE",
    "SBATCH_OUTPUT",
    "SBATCH_SIGNAL",
    "SBATCH_WAIT",
)


def submit(
    launcher: Any, cluster: str, jobs: Sequence[Sequence[str]], first: int
) -> list[submitit.Job]:
    """One array of `jobs`, numbered from `first`, on the `cluster` "slurm" or "local"."""
    common = {field.name for field in dataclasses.fields(BaseQueueConf)}
    settings = {
        key if key in common else f"{cluster}_{key}": value
        for key, value in launcher.params.items()
    }
    folder, limit = settings.pop("submitit_folder"), f"{cluster}_max_num_timeout"
    requeues = {limit: settings.pop(limit)} if limit in settings else {}
    executor = submitit.AutoExecutor(folder, cluster, **requeues)
    executor.update_parameters(**settings)

    sweep = launcher.config.hydra.sweep
    Path(sweep.dir).mkdir(parents=True, exist_ok=True)
    if "mode" in sweep:
        Path(sweep.dir).chmod(int(str(sweep.mode), 8))
    state = Singleton.get_state()
    with temporary.environment(dict.fromkeys(_overruling(launcher.params))), executor.batch():
        return [
            executor.submit(launcher, list(overrides), "hydra.sweep.dir", n, str(n), state)
            for n, overrides in enumerate(jobs, first)
        ]


def results_of(jobs: Sequence[submitit.Job]) -> Iterator[JobReturn | None]:
    """Waits for each in turn. None stands for a job that left no result, as a killed one does."""
    queue = Queue()
    for job in jobs:
        if isinstance(job, submitit.SlurmJob):
            while not queue.has_ended(job):
                time.sleep(1)
            if not _has_result(job):
                yield None
                continue
        try:
            yield job.results()[0]
        except UncompletedJobError:
            yield None


def _has_result(job: submitit.Job) -> bool:
    """A network file system may show the file some seconds after the job has ended."""
    deadline = time.monotonic() + FILE_SECONDS
    while not job.paths.result_pickle.exists() and time.monotonic() < deadline:
        time.sleep(1)
    return job.paths.result_pickle.exists()


def _overruling(settings: Mapping[str, Any]) -> list[str]:
    """A variable still gives what the launcher leaves unset, such as the account."""
    set_here = [name for key, name in SBATCH_VARIABLES.items() if settings.get(key) is not None]
    return [*set_here, *NEVER_INHERITED]


#: The queue is asked about each array at most this often.
QUEUE_SECONDS = 20


class Queue:
    """Whether a Slurm job has ended. submitit asks sacct alone, so on a cluster that keeps no
    accounts it would wait for ever for a job that was killed."""

    def __init__(self) -> None:
        self._asked: dict[str, float] = {}
        self._listed: dict[str, list[str]] = {}

    def has_ended(self, job: Any) -> bool:
        """`job` is submitit's. While the queue gives no answer, it counts as running."""
        if job.paths.result_pickle.exists():
            return True
        array = job.job_id.split("_")[0]
        if time.monotonic() > self._asked.setdefault(array, time.monotonic()) + QUEUE_SECONDS:
            self._asked[array] = time.monotonic()
            command = ["squeue", "--all", "--noheader", "--array", "--format=%i", f"--jobs={array}"]
            answer = subprocess.run(command, capture_output=True, text=True, env=_unfiltered())
            if not answer.returncode or "Invalid job id" in answer.stderr:
                self._listed[array] = answer.stdout.split()
        return job.job_id not in self._listed.get(array, [job.job_id])


def _unfiltered() -> dict[str, str]:
    """The environment without the user's filters, such as SQUEUE_PARTITION, since a job that they
    hid would count as ended. It names the cluster to which sbatch has sent the jobs."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    if cluster := variables.get("SBATCH_CLUSTERS"):
        variables["SLURM_CLUSTERS"] = cluster
    return variables
