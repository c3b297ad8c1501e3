"""One run, from its folder and lock to its record."""

import json
import math
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import jax
from filelock import FileLock, Timeout

from cstar_experiments.errors import Diverged, InputError, RunError
from cstar_experiments.settings import Options
from cstar_experiments.tasks.base import Task
from cstar_experiments.training import checkpoints, loop, records
from cstar_experiments.training.devices import parameters
from cstar_experiments.training.files import write_json
from cstar_experiments.training.mirror import Mirror
from cstar_experiments.training.outputs import PICTURES, environment, save_picture
from cstar_experiments.training.stepper import PRECISIONS, Stepper
from cstar_experiments.training.weights import WEIGHTS, save_weights

#: Where a finished run is trained again, so that its record stands until the new one is whole.
RERUN = "rerun"


@dataclass(frozen=True)
class Run:
    task: Task
    #: The settings as the record holds them.
    config: dict[str, Any]
    options: Options

    @property
    def folder(self) -> Path:
        return self.options.runs_dir / self._name(self.config)

    @property
    def finished(self) -> bool:
        try:
            records.read_record(self.folder)
        except InputError as error:
            if (self.folder / records.RESULT).exists() and not self.options.force:
                raise InputError(f"{error} Pass force=true to replace it.") from error
            return False
        return True

    def execute(self) -> records.Record:
        """Trains, or resumes, unless the run has finished. Waits for another process on it."""
        if self.options.force or not self.finished:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with _locked(self.folder):
                    if self.options.force or not self.finished:
                        self._attempt()
            except OSError as error:
                raise RunError(
                    f"Cannot write to {self.folder}: {error.strerror or error}. Finished records "
                    "are intact; repeat the command once that is put right."
                ) from error
        return records.read_record(self.folder)

    def _name(self, config: dict[str, Any]) -> str:
        return records.run_name(config, self.task.fingerprints, self.task.revision)

    def _attempt(self) -> None:
        rerun = (self.folder / records.RESULT).exists()
        work = self.folder / RERUN if rerun else self.folder
        work.mkdir(exist_ok=True)
        # A job that Slurm has requeued carries force=true along, but must not start over.
        if self.options.force and "SLURM_RESTART_COUNT" not in os.environ:
            checkpoints.discard(work)
            (work / records.STATUS).unlink(missing_ok=True)
        status = {"format": records.FORMAT, "steps": self.task.steps, "wandb_id": _wandb_id(work)}
        write_json(work / records.STATUS, status)
        mirror = Mirror(self.options.wandb, work, self.config)
        failed = True
        try:
            cell = self._name(self.config | {"seed": 0}).replace("-seed0", "")
            mirror.open(self.folder.name, cell[-64:], str(status["wandb_id"]))
            with jax.default_matmul_precision(PRECISIONS[self.task.settings.precision]):
                record = self._train(work, mirror)
            if rerun:
                mirror.close(failed=False)
                self._adopt(work)
            write_json(self.folder / records.RESULT, record)
            failed = False
        except Exception as error:
            cause = {"error": str(error) or repr(error), "diverged": isinstance(error, Diverged)}
            with suppress(OSError):
                write_json(work / records.STATUS, status | cause)
            raise
        finally:
            mirror.close(failed)
        checkpoints.discard(self.folder)
        shutil.rmtree(self.folder / RERUN, ignore_errors=True)

    def _train(self, work: Path, mirror: Mirror) -> dict[str, Any]:
        task = self.task
        stepper = Stepper(task, self.options.devices)
        interval = self.options.checkpoint_seconds
        state, history, seconds, best = loop.train(stepper, work, interval, mirror.log)
        params = state.params if best is None else best
        chosen = {} if best is None else {"best_step": loop.best_point(task, history)["step"]}
        began = time.monotonic()
        results = task.results(params, stepper.data)
        metrics = {name: float(value) for name, value in results.metrics.items()}
        metrics |= {"loss": float(state.loss), "parameters": parameters(state.params)}
        if any(math.isnan(value) for value in metrics.values()):
            raise Diverged("The last step made the scores NaN. Try a lower lr.")
        pictures = {name: save_picture(work, name, p) for name, p in results.pictures.items()}
        if self.options.keep_weights:
            save_weights(work, params)
        mirror.summarise(metrics | pictures)
        return {
            "format": records.FORMAT,
            "config": self.config,
            "metrics": metrics,
            "details": results.details | chosen,
            "notes": list(task.notes),
            "provenance": {
                **environment(),
                "precision": task.settings.precision,
                "data": dict(task.fingerprints),
                "revision": task.revision,
                "steps": task.steps,
                "step_seconds": median(stepper.timings[1:]) if stepper.timings[1:] else None,
                "seconds": round(seconds + time.monotonic() - began, 2),
            },
        }

    def _adopt(self, work: Path) -> None:
        for name in (PICTURES, "wandb"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        if not (work / WEIGHTS).exists():
            (self.folder / WEIGHTS).unlink(missing_ok=True)
        for name in (PICTURES, "wandb", WEIGHTS, records.HISTORY, records.STATUS):
            if (work / name).exists():
                (work / name).replace(self.folder / name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / records.LOCK)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        print("Another process is training this run; waiting for it.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _wandb_id(folder: Path) -> str:
    """A resumed run keeps its W&B id; one that starts over gets a new one."""
    try:
        return json.loads((folder / records.STATUS).read_bytes())["wandb_id"]
    except (OSError, ValueError, KeyError):
        return secrets.token_hex(6)
