"""Planning a sweep and handing it to a launcher."""

import json
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from cstar_experiments.entry import workers
from cstar_experiments.entry.cells import build_run, refuse_unused, used_keys
from cstar_experiments.entry.estimates import check, summary
from cstar_experiments.entry.grids import Grid, overrides_of
from cstar_experiments.errors import InputError, RunError
from cstar_experiments.training.records import STATUS

WATCH_SECONDS = 5


class Planned(NamedTuple):
    work: float
    folder: Path
    overrides: list[str]


def sweep(
    context: HydraContext, function: TaskFunction, config: DictConfig, arguments: Sequence[str]
) -> Sequence[JobReturn]:
    """Checks every cell, then runs the unfinished ones, cheapest first."""
    kind = config.hydra.launcher._target_.rpartition(".")[2]
    grid = Grid(context.config_loader, config, arguments)
    plan, finished = _plan(grid, arguments, here=kind != "SlurmLauncher")
    print(summary([cell.work for cell in plan], finished), flush=True)
    if config.dry_run or not plan:
        return []
    folders = [cell.folder for cell in plan]
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, Path(config.hydra.sweep.dir))
        if kind == "JoblibLauncher":
            stack.enter_context(workers.pool(config, folders))
        elif kind != "BasicLauncher":
            print(f"The jobs' logs go to {config.hydra.sweep.dir}.", flush=True)
            stack.enter_context(_watching(folders))
        launcher = Plugins.instance().instantiate_launcher(context, function, config)
        try:
            returns = launcher.launch([cell.overrides for cell in plan], initial_job_idx=0)
        except Exception as error:
            raise RunError(
                f"The launcher stopped: {str(error).strip()[:1000]}\n"
                "Finished cells are kept; repeat the command for the rest."
            ) from error
    outcomes = zip(folders, returns, strict=True)
    if failed := [folder.name for folder, job in outcomes if job.status != JobStatus.COMPLETED]:
        raise RunError(f"{len(failed)} of {len(plan)} cells failed: {', '.join(failed)}.")
    return returns


def _plan(grid: Grid, arguments: Sequence[str], here: bool) -> tuple[list[Planned], int]:
    cells = grid.cells()
    configs = [grid.compose(cell) for cell in cells]
    refuse_unused(arguments, set().union(*map(used_keys, configs)), configs[0].experiment)
    names = {cfg.dataset.name for cfg in configs if cfg.dataset.get("path")}
    if len(names) > 1:
        raise InputError(
            f"dataset.path would put the same data under the names {', '.join(sorted(names))}. "
            "Name one data set, such as dataset=custom."
        )
    plan, seen = [], set()
    for cell, cfg in zip(cells, configs, strict=True):
        run = build_run(cfg)
        if run.folder not in seen and (run.options.force or not run.finished):
            plan.append(Planned(check(run, here), run.folder, overrides_of(cell)))
        seen.add(run.folder)
    return sorted(plan, key=lambda cell: cell.work), len(seen) - len(plan)


@contextmanager
def _watching(folders: Sequence[Path]) -> Iterator[None]:
    """Reports the failures of jobs whose output goes to a log file, as they happen."""
    done = threading.Event()
    known = {folder: _failure(folder) for folder in folders}

    def watch() -> None:
        last = False
        while not last:
            last = done.wait(WATCH_SECONDS)
            for folder in folders:
                if (failure := _failure(folder)) and failure != known[folder]:
                    known[folder] = failure
                    print(f"Failed: {folder.name}: {failure[1]}", file=sys.stderr, flush=True)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _failure(folder: Path) -> tuple[int, str] | None:
    try:
        path = folder / STATUS
        return path.stat().st_mtime_ns, json.loads(path.read_bytes())["error"]
    except (OSError, ValueError, KeyError):
        return None


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
        folder.parent.rmdir()
