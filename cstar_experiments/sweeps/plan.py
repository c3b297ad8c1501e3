"""Which of a sweep's runs are still to do, and in what order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from cstar_experiments.config.compose import Composed
from cstar_experiments.config.keys import refuse_unused, warn_of_unused
from cstar_experiments.errors import InputError, RunError
from cstar_experiments.records.metrics import Metric
from cstar_experiments.records.record import has_diverged, is_finished, is_whole, read_record
from cstar_experiments.settings import Search
from cstar_experiments.sweeps.grids import Cell, Grid, as_typed, overrides_of
from cstar_experiments.sweeps.search import Trial, next_trials, planned_divisors
from cstar_experiments.sweeps.siblings import Checker, family
from cstar_experiments.training.estimates import Needs, summary
from cstar_experiments.training.task import metric_of


class Job(NamedTuple):
    #: None if it has run before.
    needs: Needs | None
    folder: Path
    overrides: list[str]

    @property
    def work(self) -> float | None:
        return None if self.needs is None else self.needs.work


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
    trials: dict[Trial, Job] = field(default_factory=dict)
    #: The cells at the winning settings, once there are any.
    winners: list[Job] = field(default_factory=list)
    lost: bool = False

    def work_to_come(self) -> list[float]:
        """Of the runs that wait on its trials."""
        if self.winners or self.lost:
            return []
        later = planned_divisors(self.search, self.keys)[len(self.trials) :]
        whole = max((job.work or 0) * trial.divisor for trial, job in self.trials.items())
        return [whole / divisor for divisor in later] + [whole] * len(self.cells)


class Plan:
    """Checks every cell. If they are to train `here`, they have to fit this machine."""

    def __init__(self, grid: Grid, arguments: Sequence[str], here: bool) -> None:
        self._launched: set[Path] = set()
        self._checker, self._plain = Checker(grid, here), list[Job]()
        families = defaultdict(list)
        for cell in grid.cells():
            families[family(cell)].append(cell)
        firsts = tqdm(families.values(), "Composing", unit="config", leave=False, delay=2)
        _check_arguments([grid.compose(cells[0]) for cells in firsts], arguments)
        arms: dict[tuple, Arm] = {}
        cells = [cell for siblings in families.values() for cell in siblings]
        for cell in tqdm(cells, "Checking", unit="run", leave=False, delay=2):
            first = self._checker.first(cell)
            if first.spec.search and (keys := [k for k in first.tuned if k in first.spec.used]):
                self._join(arms, cell, first.spec.search, keys)
            else:
                self._plain.append(self._job(cell))
        self._arms = list(arms.values())
        searched = sum(max(len(arm.cells), len(arm.search.lr)) for arm in self._arms)
        #: About the most runs that could train at once, whether or not they have finished.
        self.size = len(self._plain) + searched

    def summary(self) -> str:
        jobs = {job.folder: job for job in self._known()}
        work = [job.work for job in jobs.values() if job.work is not None]
        if not self._arms:
            return summary(work, len(jobs) - len(work))
        finished = len(jobs) - len(work)
        work += [operations for arm in self._arms for operations in arm.work_to_come()]
        text = summary(work, finished, "trials and runs")
        if any(arm.work_to_come() and not arm.search.wide for arm in self._arms):
            text += " A search takes more trials if its highest or lowest learning rate wins."
        return text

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
            missing, winner = next_trials(arm.search, arm.keys, scores, arm.metric)
            trial = {"seed": str(arm.search.seed), "trial": "true", "keep_weights": "false"}
            for choice in missing:
                own = _typed(choice.settings() | choice.length(*arm.length))
                arm.trials[choice] = self._job(arm.cells[0] | own | trial)
            if winner:
                tuned = _typed(winner.settings()) | {"tuned": f"[{','.join(arm.tuned)}]"}
                arm.winners = [self._job(cell | tuned) for cell in arm.cells]
            arm.lost = not missing and not winner

    def _join(self, arms: dict[tuple, Arm], cell: Cell, search: Search, keys: list[str]) -> None:
        """Adds the cell to the arm of those that differ from it only in their seed."""
        run, tuned = self._checker.locate(cell)[1].run, self._checker.first(cell).tuned
        if cell.get("seed", str(run.config["seed"])) == str(search.seed):
            raise InputError(f"Seed {search.seed} is the search's own. Choose another.")
        if not run.task.validation_metrics:
            raise InputError("A search needs validation data. Set val_size.")
        objective = run.task.validation_metrics[0]
        length = run.task.steps, run.training.warmup_steps, run.task.settings.curve_points
        arm = Arm([], search, keys, tuned, objective, metric_of(run.task, objective), length)
        shared = self._checker.locate(cell | {"seed": "0"})[0], repr(arm)
        arms.setdefault(shared, arm).cells.append(cell)

    def _job(self, cell: Cell) -> Job:
        folder, checked = self._checker.locate(cell)
        spec = checked.spec
        is_due = spec.options.force or not (
            is_finished(folder) or spec.trial and has_diverged(folder)
        )
        return Job(checked.needs if is_due else None, folder, overrides_of(cell))


def _typed(settings: Mapping[str, Any]) -> Cell:
    return {key: as_typed(value) for key, value in settings.items()}


def _check_arguments(cells: Sequence[Composed], arguments: Sequence[str]) -> None:
    """A typed key is a mistake if no cell reads it."""
    used = {"search"}.union(*(cell.used for cell in cells))
    refuse_unused(arguments, used, cells[0].config.experiment)
    warn_of_unused(cells[0].raw, used)
    names = {cell.config.dataset.name for cell in cells if cell.config.dataset.get("path")}
    if len(names) > 1:
        raise InputError(
            f"dataset.path would put the same data under the names {', '.join(sorted(names))}. "
            "Name one data set, such as dataset=custom."
        )
