"""Whether a Slurm job has ended. submitit asks sacct alone, so on a cluster that keeps no accounts
it would wait for ever for a job that was killed."""

import os
import subprocess
import time
from typing import Any

#: The queue is asked about each array at most this often.
QUEUE_SECONDS = 20


class Queue:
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
