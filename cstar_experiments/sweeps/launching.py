"""Hydra's launchers, made to outlive a job or a worker that dies."""

import copy
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, TaskFunction
from hydra_plugins.hydra_joblib_launcher.config import JobLibLauncherConf
from joblib import effective_n_jobs
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from cstar_experiments.errors import RunError
from cstar_experiments.records.record import RESULT, STATUS
from cstar_experiments.sweeps import workers
from cstar_experiments.sweeps.filling import pool_for, trains_alone
from cstar_experiments.sweeps.progress import failures_shown, one_bar, written
from cstar_experiments.training.estimates import Needs
from cstar_experiments.training.hardware import accelerators, assume, hardware

#: Slurm's MaxArraySize is 1,001 unless a cluster sets another.
ARRAY_JOBS = 1000
#: submitit's launchers, with its name for where they run their jobs.
CLUSTERS = {"LocalLauncher": "local", "SlurmLauncher": "slurm"}
IN_OTHER_PROCESSES = ("JoblibLauncher", *CLUSTERS)
Overrides = Sequence[str]


class Launcher:
    def __init__(self, context: HydraContext, function: TaskFunction, config: DictConfig) -> None:
        is_auto = config.hydra.runtime.choices.get("hydra/launcher") == "auto"
        gpus = accelerators() if is_auto else None
        if gpus and gpus.platform == "gpu" and gpus.devices >= 2 * config.devices:
            config = _with_joblib(config)
        self._parts, self._config = (context, function, config), config
        self.kind = config.hydra.launcher._target_.rpartition(".")[2]
        self._fills_cores = is_auto and not gpus
        self._folders: list[Path] = []
        self._count = 0

    @contextmanager
    def open(self) -> Iterator[None]:
        """Surrounds the planning and all rounds: joblib keeps its workers, and they their GPUs."""
        with ExitStack() as stack:
            stack.callback(_remove_if_empty, Path(self._config.hydra.sweep.dir))
            if self.kind == "JoblibLauncher":
                stack.enter_context(workers.pool(self._folders))
            self._leave_gpus_to_jobs(stack)
            yield

    def _leave_gpus_to_jobs(self, stack: ExitStack) -> None:
        own = self._config.hydra.launcher
        # With one worker, joblib trains in this process.
        if self.kind in IN_OTHER_PROCESSES and own.get("n_jobs") != 1 and (gpus := accelerators()):
            if self.kind == "JoblibLauncher" and gpus.platform == "gpu":
                slots = workers.gpu_slots(gpus.devices, self._config.devices, own.n_jobs)
                OmegaConf.update(own, "n_jobs", stack.enter_context(slots))
            if own.get("n_jobs") != 1:
                assume(gpus)

    def fill(
        self,
        jobs: Sequence[Overrides],
        folders: Sequence[Path],
        needs: Sequence[Needs],
        sweep_size: int,
    ) -> list[JobReturn]:
        """As `run`. Under the launcher `auto`, small jobs go side by side, and large ones after."""
        # JAX opens a TPU without a plugin, so `accelerators` does not see one.
        if not self._fills_cores or hardware().platform != "cpu":
            return self.run(jobs, folders)
        large = [n for n, own in enumerate(needs) if trains_alone(own, sweep_size)]
        small = sorted({*range(len(jobs))} - {*large})
        outcomes: dict[int, JobReturn] = {}
        if small:
            size, threads = pool_for([needs[n] for n in small], sweep_size)
            # With one worker, joblib would train in this process, which has other threads.
            config = _with_joblib(self._config, n_jobs=max(size, 2), pre_dispatch=str(size))
            pooled = Launcher(*self._parts[:2], config)
            with pooled.open(), workers.threads(threads):
                found = pooled.run([jobs[n] for n in small], [folders[n] for n in small])
            outcomes |= zip(small, found, strict=True)
            if large:
                workers.end_all()
        outcomes |= zip(large, self._launch([jobs[n] for n in large]), strict=True)
        return [outcomes[number] for number in range(len(jobs))]

    def run(self, jobs: Sequence[Overrides], folders: Sequence[Path] = ()) -> list[JobReturn]:
        """What became of each job. `folders` are their runs', where those are known."""
        self._folders += folders
        if self.kind == "JoblibLauncher":
            size = effective_n_jobs(self._config.hydra.launcher.n_jobs)
            if size == 1 or not folders:
                return self._in_pool(jobs, folders)
            with workers.without_bars(), one_bar(folders, size):
                return self._in_pool(jobs, folders)
        if self.kind == "BasicLauncher":
            return self._launch(jobs)
        print(f"The jobs' logs go to {self._config.hydra.sweep.dir}.", flush=True)
        with failures_shown(folders):
            arrays = (jobs[at : at + ARRAY_JOBS] for at in range(0, len(jobs), ARRAY_JOBS))
            return [outcome for array in arrays for outcome in self._launch(array)]

    def _in_pool(self, jobs: Sequence[Overrides], folders: Sequence[Path]) -> list[JobReturn]:
        """A dead worker takes joblib's whole pool along. The runs that were in training then go on
        one by one, which shows whose fault it was."""
        before = [(written(folder / STATUS), written(folder / RESULT)) for folder in folders]
        outcomes: dict[int, JobReturn] = {}
        while pending := [number for number in range(len(jobs)) if number not in outcomes]:
            with suppress(TerminatedWorkerError):
                outcomes |= zip(pending, self._launch([jobs[n] for n in pending]), strict=True)
                break
            print("A worker died. Its neighbours go on from their checkpoints.", file=sys.stderr)
            begun = []
            for number, (folder, (status, result)) in enumerate(zip(folders, before, strict=True)):
                if number in outcomes:
                    continue
                if written(folder / RESULT) != result:
                    outcomes[number] = _outcome(JobStatus.COMPLETED, folder.name)
                elif written(folder / STATUS) != status:
                    begun.append(number)
            for number in begun or [n for n in pending if n not in outcomes][:1]:
                try:
                    outcomes[number] = self._launch([jobs[number]])[0]
                except TerminatedWorkerError:
                    outcomes[number] = _died(" ".join(jobs[number]), "its worker died")
        return [outcomes[number] for number in range(len(jobs))]

    def _launch(self, jobs: Sequence[Overrides]) -> list[JobReturn]:
        if not jobs:
            return []
        launcher: Any = Plugins.instance().instantiate_launcher(*self._parts)
        first, self._count = self._count, self._count + len(jobs)
        if self.kind == "JoblibLauncher":
            launcher.joblib |= workers.start_up()
        try:
            if self.kind in CLUSTERS:
                return _through_submitit(launcher, CLUSTERS[self.kind], jobs, first)
            return list(launcher.launch(jobs, initial_job_idx=first))
        except TerminatedWorkerError:
            raise
        except Exception as error:
            raise RunError(
                f"The launcher stopped: {str(error).strip()[:1000]}\n"
                "Finished runs are kept; repeat the command for the rest."
            ) from error


def _with_joblib(config: DictConfig, **keys: Any) -> DictConfig:
    """A copy of the config, as if `hydra/launcher=joblib` had been chosen with these keys."""
    config = copy.deepcopy(config)
    with read_write(config.hydra), open_dict(config.hydra):
        del config.hydra.launcher
        config.hydra.launcher = OmegaConf.structured(JobLibLauncherConf(batch_size="1", **keys))
        config.hydra.runtime.choices["hydra/launcher"] = "joblib"
    return config


def _through_submitit(
    launcher: Any, cluster: str, jobs: Sequence[Overrides], first: int
) -> list[JobReturn]:
    from cstar_experiments.sweeps.slurm import results_of, submit

    submitted = submit(launcher, cluster, jobs, first)
    return [
        result or _died(f"job {job.job_id}", f"it left no result; see {job.paths.stderr}")
        for job, result in zip(submitted, results_of(submitted), strict=True)
    ]


def _died(label: str, cause: str) -> JobReturn:
    print(f"Failed: {label}: {cause}. Was it out of memory?", file=sys.stderr, flush=True)
    return _outcome(JobStatus.FAILED, RunError(cause))


def _outcome(status: JobStatus, value: Any) -> JobReturn:
    outcome = JobReturn(status=status)
    outcome.return_value = value
    return outcome


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
        folder.parent.rmdir()
