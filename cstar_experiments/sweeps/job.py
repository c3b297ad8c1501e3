"""What Hydra calls for each cell, here or in a launcher's worker."""

import gc
import itertools
import os
import sys
import traceback
from contextlib import chdir
from typing import Any, Literal

import jax
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from cstar_experiments import allocator
from cstar_experiments.algebras import AlgebraError
from cstar_experiments.config.compose import Composed
from cstar_experiments.config.runs import build_run, single_run
from cstar_experiments.config.spec import resolve
from cstar_experiments.errors import (
    Diverged,
    Elsewhere,
    InputError,
    RunError,
    unknown,
    unmasking_stops,
    without_traceback,
)
from cstar_experiments.records.record import Record
from cstar_experiments.records.table_scores import beside_baselines
from cstar_experiments.sweeps.workers import in_worker, say
from cstar_experiments.training import compile_cache
from cstar_experiments.training.devices import device_names
from cstar_experiments.training.estimates import check, summary
from cstar_experiments.training.run import Run
from cstar_experiments.training.task import metric_of

Direction = Literal["minimize", "maximize"]
CELLS_PER_CLEARING = 16
_cells_done = itertools.count(1)


def job(cfg: DictConfig) -> float | str | None:
    """Runs the cell, and returns its objective if it has one.

    To our sweeper it returns the run's name, or None if another process is training that.
    """
    allocator.keep_freed_memory()
    hydra = HydraConfig.get()
    swept = hydra.mode == RunMode.MULTIRUN
    # Our sweeper has looked at the keys already, with the whole grid in view.
    planned = swept and hydra.sweeper["_target_"].endswith("CstarSweeper")
    label = " ".join(hydra.overrides.task)
    try:
        # Paths count from where the command was typed, whatever hydra.job.chdir says.
        with unmasking_stops(), in_worker(), chdir(hydra.runtime.cwd):
            _check_gpu(hydra.launcher if swept else {})
            composed = Composed.of(cfg, hydra.runtime, hydra.overrides.task)  # type: ignore[arg-type]
            run = build_run(resolve(composed)) if planned else single_run(composed)
            label = run.folder.name
            objective = _objective(run, hydra.sweeper.get("direction") if swept else None)
            if run.options.dry_run and run.is_due:
                print(summary([check(run).work], 0))
                return None
            if swept and run.options.wandb.mode != "disabled" and "WANDB_RUN_ID" in os.environ:
                raise InputError("WANDB_RUN_ID names one run, and -m makes several. Unset it.")
            metrics = executed(run, alone=not planned).metrics
            if planned:
                return label
            return metrics[objective] if objective else None
    except Elsewhere:
        return None
    except Exception as error:
        if cfg.trial and isinstance(error, Diverged):
            say(f"{label}: diverged, and so loses the search.")
            return label if planned else None
        if not swept:
            with without_traceback():  # Hydra would add a message of its own.
                raise
        # A launcher keeps the error until every cell has run.
        say(f"Failed: {label}: {error}", sys.stderr)
        if not isinstance(error, InputError | RunError):
            traceback.print_exc()
        raise
    finally:
        # Each cell compiles programs of its own, which would pile up over a sweep. But JAX also
        # keeps what it has traced of its own functions, which the next cells use.
        if swept:
            if next(_cells_done) % CELLS_PER_CLEARING == 0:
                jax.clear_caches()
            gc.collect()
            allocator.return_freed_memory()


def executed(run: Run, alone: bool = True) -> Record:
    """Trains the run if it is due, and prints what was read and the scores.

    One that is not `alone` has a sweep, which does any waiting for another process.
    """
    if run.is_due:
        check(run)
        if run.task.data_summary:
            say(f"Read {run.task.data_summary}", sys.stderr)
        say(f"Training on {device_names(run.options.devices)}.", sys.stderr)
    elif alone:
        print("This run has finished before; force=true trains it again.", file=sys.stderr)
    try:
        with compile_cache.repairing():
            record = run.execute(wait=alone)
    except AlgebraError as error:
        raise InputError(str(error)) from error
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            raise RunError(f"Out of memory: {str(error)[:200]}") from error
        raise
    scores = [f"{k} {value:.4g}" for k, value in record.metrics.items() if k != "parameters"]
    overlap = f"; but {record.details['overlap']}" if "overlap" in record.details else ""
    say(f"{record.folder.name}: {', '.join(scores)}{overlap}")
    if "table" in record.details and not record.trial:
        say(beside_baselines(record.details["table"]))
        if record.details.get("net_share") == 0:
            say("On the validation rows the net added nothing, so its linear base answers.")
    return record


def _check_gpu(launcher: Any) -> None:
    """A job that has waited for a GPU must not spend its time on a CPU."""
    asked = any(launcher.get(key) for key in ("gpus_per_node", "gpus_per_task"))
    if (asked or "gpu" in str(launcher.get("gres"))) and jax.default_backend() == "cpu":
        forced = os.environ.get("JAX_PLATFORMS") == "cpu"
        remedy = "Unset JAX_PLATFORMS" if forced else "Run `make setup EXTRAS=dev,cuda`"
        raise InputError(
            f"This job asked for a GPU, but JAX has only the CPU. {remedy}, or pass "
            "hydra.launcher.gpus_per_node=null."
        )


def objective_of(run: Run) -> tuple[str, Direction]:
    """The metric to optimise, never a test score, and its direction in Optuna's words."""
    choices = run.task.validation_metrics
    if not choices:
        raise InputError(
            "Only a validation metric can be optimised, and this run has none. Where the "
            "experiment has val_size, set it: val_size=5000, say."
        )
    objective = run.options.objective or choices[0]
    if objective not in choices:
        raise unknown("validation metric", objective, choices)
    return objective, "minimize" if metric_of(run.task, objective).better == "lower" else "maximize"


def _objective(run: Run, direction: object) -> str | None:
    """The metric that `job` returns, if one is named or the sweeper optimises in a `direction`."""
    if run.options.objective is None and direction is None:
        return None
    objective, best = objective_of(run)
    if direction is not None and best not in str(direction):
        raise InputError(f"To optimise {objective}, pass hydra.sweeper.direction={best}.")
    if run.options.dry_run and direction is not None:
        raise InputError("Optuna picks each trial from earlier results, so it has no dry run.")
    return objective
