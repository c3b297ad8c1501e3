"""Which of a sweep's runs are still to do, and in what order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig
from tqdm import tqdm

from cstar_experiments.config.cells import search_of
from cstar_experiments.config.keys import refuse_unused, used_keys, warn_of_unused
from cstar_experiments.errors import InputError, RunError
from cstar_experiments.records.identity import digest
from cstar_experiments.records.metrics import Metric
from cstar_experiments.records.record import has_diverged, is_whole, read_record
from cstar_experiments.settings import Search
from cstar_experiments.sweeps.grids import Cell, Grid, as_typed, overrides_of
from cstar_experiments.sweeps.search import next_step, next_trials, planned_divisors
from cstar_experiments.sweeps.siblings import Checked, Checker, family
from cstar_experiments.training.estimates import summary
from cstar_experiments.training.run import Run
from cstar_experiments.training.task import metric_of


class Job(NamedTuple):
    #: Its operations, or None if it has run before.
    work: float | None
    folder: Path
    overrides: list[str]


@dataclass
class Arm:
    """Cells that differ only in their seed, and so share a search."""

    cells: list[Cell]
    search: Search
    #: The keys to try, and those that the winner's record counts as searched.
    keys: list[str]
    tuned: list[str]
    #: The metric that decides.
    objective: str
    metric: Metric
    #: A cell's steps, warm-up steps and curve points.
    length: tuple[int, int, int]
    trials: dict[Any, Job] = field(default_factory=dict)
    #: The cells at the winning settings, once there are any.
    winners: list[Job] = field(default_factory=list)
    lost: bool = False

    def work_to_come(self) -> list[float]:
        """Of the runs that wait on its trials."""
        if self.winners or self.lost:
            return []
        later = planned_divisors(self.search, self.keys) if self.search.wide else []
        whole = max((job.work or 0) * getattr(t, "divisor", 1) for t, job in self.trials.items())
        return [whole / n for n in later[len(self.trials) :] + [1] * len(self.cells)]


class Plan:
    """Checks every cell. If they are to train `here`, they have to fit this machine."""

    def __init__(self, grid: Grid, arguments: Sequence[str], here: bool) -> None:
        self._launched: set[Path] = set()
        self._marks: dict[Path, str] = {}
        self._checker, self._plain = Checker(grid, here), list[Job]()
        families = defaultdict(list)
        for cell in grid.cells():
            families[family(cell)].append(cell)
        firsts = tqdm(families.values(), "Composing", unit="cell", leave=False, delay=2)
        _check_arguments([grid.compose(cells[0]) for cells in firsts], arguments)
        arms: dict[tuple, Arm] = {}
        cells = [cell for siblings in families.values() for cell in siblings]
        for cell in tqdm(cells, "Checking", unit="cell", leave=False, delay=2):
            keys, tuned = self._checker.first(cell).searched
            if keys:
                self._join(arms, cell, keys, tuned)
            else:
                self._plain.append(self._job(cell))
        self._arms = list(arms.values())

    def summary(self) -> str:
        jobs = {job.folder: job for job in self._known()}
        work = [job.work for job in jobs.values() if job.work is not None]
        if not self._arms:
            return summary(work, len(jobs) - len(work))
        finished = len(jobs) - len(work)
        work += [operations for arm in self._arms for operations in arm.work_to_come()]
        may_grow = any(arm.work_to_come() and not arm.search.wide for arm in self._arms)
        more = " A search takes more trials if a rate at its edge wins." * may_grow
        return summary(work, finished, "trials and cells") + more

    def next_round(self) -> list[Job]:
        """The runs that can start now, cheapest first. None is handed out twice."""
        jobs = {job.folder: job for job in self._known() if self._waiting(job)}
        self._launched |= jobs.keys()
        return sorted(jobs.values(), key=lambda job: job.work or 0)

    def check_searches(self) -> None:
        if lost := [" ".join(overrides_of(arm.cells[0])) for arm in self._arms if arm.lost]:
            raise RunError(
                f"Every trial diverged at one length for {'; '.join(lost)}. Lower search.lr."
            )

    def _known(self) -> Iterator[Job]:
        yield from self._plain
        for arm in self._arms:
            self._advance(arm)
            yield from (*arm.trials.values(), *arm.winners)

    def _waiting(self, job: Job) -> bool:
        return job.work is not None and job.folder not in self._launched

    def _advance(self, arm: Arm) -> None:
        """Takes the search as far as the finished trials allow."""
        while not arm.winners and not arm.lost:
            scores = {}
            for choice, job in arm.trials.items():
                if self._waiting(job):
                    return
                if is_whole(job.folder):
                    scores[choice] = read_record(job.folder).metrics[arm.objective]
                elif has_diverged(job.folder):
                    scores[choice] = math.nan
                else:
                    return  # It failed for another cause, which the sweep reports.
            step: Any = next_trials if arm.search.wide else next_step
            missing, winner = step(arm.search, arm.keys, scores, arm.metric)
            trial = {"seed": str(arm.search.seed), "trial": "true", "keep_weights": "false"}
            for choice in missing:
                length = choice.length(*arm.length) if arm.search.wide else {}
                own = _typed(choice.settings() | length)
                arm.trials[choice] = self._job(arm.cells[0] | own | trial)
            if winner:
                tuned = _typed(winner.settings()) | {"tuned": f"[{','.join(arm.tuned)}]"}
                arm.winners = [self._job(cell | tuned) for cell in arm.cells]
            arm.lost = not missing and not winner

    def _join(self, arms: dict[tuple, Arm], cell: Cell, keys: list[str], tuned: list[str]) -> None:
        search = search_of(self._checker.first(cell).cfg)
        run = self._run(cell)[0]
        if run.config["seed"] == search.seed:
            raise InputError(f"Seed {search.seed} is the search's own. Choose another.")
        if not run.task.validation_metrics:
            raise InputError("A search needs validation data. Set val_size.")
        objective = run.task.validation_metrics[0]
        length = run.task.steps, run.training.warmup_steps, run.task.settings.curve_points
        metric = metric_of(run.task, objective)
        arm = Arm([], search, keys, tuned, objective, metric, length)
        shared = self._run(cell | {"seed": "0"})[0].folder, repr(arm)
        arms.setdefault(shared, arm).cells.append(cell)

    def _run(self, cell: Cell) -> tuple[Run, Checked]:
        """Of two cells that differ only in their marks, the second will find its folder taken."""
        run, checked = self._checker.run(cell)
        marks = digest(run.marks)
        return run if self._marks.setdefault(run.folder, marks) == marks else run.variant(), checked

    def _job(self, cell: Cell) -> Job:
        run, checked = self._run(cell)
        over = run.finished or ("trial" in run.config and has_diverged(run.folder))
        work = checked.work if run.options.force or not over else None
        return Job(work, run.folder, overrides_of(cell))


def _typed(settings: Mapping[str, Any]) -> Cell:
    return {key: as_typed(value) for key, value in settings.items()}


def _check_arguments(configs: Sequence[DictConfig], arguments: Sequence[str]) -> None:
    used = {"search"}.union(*map(used_keys, configs))
    refuse_unused(arguments, used, configs[0].experiment)
    warn_of_unused(configs[0], used)
    names = {cfg.dataset.name for cfg in configs if cfg.dataset.get("path")}
    if len(names) > 1:
        raise InputError(
            f"dataset.path would put the same data under the names {', '.join(sorted(names))}. "
            "Name one data set, such as dataset=custom."
        )
