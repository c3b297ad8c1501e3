"""Whether a Slurm job has ended. submitit asks sacct alone, so on a cluster that keeps no accounts
it would wait for ever for a job that was killed."""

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
            command = ["squeue", "--noheader", "--array", "--format=%i", f"--jobs={array}"]
            answer = subprocess.run(command, capture_output=True, text=True)
            if not answer.returncode or "Invalid job id" in answer.stderr:
                self._listed[array] = answer.stdout.split()
        return job.job_id not in self._listed.get(array, [job.job_id])
