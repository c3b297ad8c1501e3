"""A sweep over a grid, in rounds."""

from collections.abc import Sequence
from pathlib import Path
from time import sleep

from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from cstar_experiments.errors import RunError
from cstar_experiments.records.record import is_running, is_whole
from cstar_experiments.sweeps.grids import Grid
from cstar_experiments.sweeps.launching import Launcher
from cstar_experiments.sweeps.plan import Job, Plan

#: What came of each run that this sweep launched.
Outcomes = dict[Path, JobReturn]


def sweep(
    context: HydraContext, function: TaskFunction, config: DictConfig, arguments: Sequence[str]
) -> Sequence[JobReturn]:
    """Checks every cell, then runs the unfinished ones, cheapest first.

    Under a protocol with a search, that takes rounds: the trials, then the winners.
    """
    launcher = Launcher(context, function, config)
    outcomes: Outcomes = {}
    with launcher.open():
        grid = Grid(context.config_loader, config, arguments)
        plan = Plan(grid, arguments, here=launcher.kind != "SlurmLauncher")
        print(plan.summary(), flush=True)
        if config.dry_run:
            return []
        while jobs := plan.next_round():
            outcomes |= _round(launcher, jobs, plan.size)
    if failed := {f.name: job for f, job in outcomes.items() if job.status != JobStatus.COMPLETED}:
        first = next(iter(failed.values()))._return_value
        counts = f"{len(failed)} of {len(outcomes)} runs failed"
        raise RunError(f"{counts}: {', '.join(failed)}. The first: {first}")
    plan.check_searches()
    return list(outcomes.values())


def _round(launcher: Launcher, jobs: Sequence[Job], sweep_size: int) -> Outcomes:
    """Runs that train elsewhere are left alone and waited for, and taken over if they stop."""
    outcomes: Outcomes = {}
    while jobs:
        free = [job for job in jobs if not is_running(job.folder)]
        folders = [job.folder for job in free]
        overrides, needs = [job.overrides for job in free], [job.needs for job in free if job.needs]
        returned = launcher.fill(overrides, folders, needs, sweep_size) if free else []
        for folder, outcome in zip(folders, returned, strict=True):
            # A job returns the name of the run that it made, or None if that was training.
            name = outcome.return_value if outcome.status == JobStatus.COMPLETED else folder.name
            if name not in (folder.name, None):
                raise RunError(
                    f"The data or the code changed during this sweep: {folder.name} became {name}. "
                    "Repeat the command once they stay as they are."
                )
            if name is not None:
                outcomes[folder] = outcome
        if elsewhere := [job for job in jobs if job.folder not in outcomes]:
            print(f"Waiting for {len(elsewhere)} more that other processes train.", flush=True)
        while any(is_running(job.folder) for job in elsewhere):
            sleep(1)
        jobs = [job for job in elsewhere if not is_whole(job.folder)]
    return outcomes
