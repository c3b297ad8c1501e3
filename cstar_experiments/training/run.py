"""One run, from its folder and lock to its record."""

import math
import secrets
import shutil
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout

from cstar_experiments.errors import Diverged, Elsewhere, InputError, RunError
from cstar_experiments.records import record as records
from cstar_experiments.records.files import replacing, write_json
from cstar_experiments.records.identity import run_name
from cstar_experiments.records.metrics import Metric
from cstar_experiments.records.weights import ROWS, WEIGHTS, save_rows, save_weights
from cstar_experiments.settings import Options, Training
from cstar_experiments.training import checkpoints, loop
from cstar_experiments.training.devices import parameters
from cstar_experiments.training.mirror import Mirror
from cstar_experiments.training.outputs import PICTURES, environment, save_picture
from cstar_experiments.training.stepper import PRECISIONS, Stepper
from cstar_experiments.training.task import Task, divided
from cstar_experiments.training.warm_start import rows_to_keep, source_weights

#: Where a finished run is trained again, so that its record stands until the new one is whole.
RERUN = "rerun"
LOOP_METRICS = {"loss": Metric("train", "lower"), "parameters": Metric("train", "lower")}


@dataclass(frozen=True, kw_only=True)
class Run:
    """A task with its settings and its data, ready to train. `config.runs.build_run` makes one."""

    task: Task
    #: With the task's fingerprints, these three are all that the run's name covers.
    config: dict[str, Any]
    revision: int
    hashed_names: Mapping[str, Sequence[str]]
    options: Options
    training: Training
    #: For the record's provenance: the classes that build the run, and its data's file name.
    origin: dict[str, Any]
    #: The paths among the settings, by key.
    paths: dict[str, Path]
    #: Keys of `config` that a user's model does not take. They are in the hash, but the record
    #: has them apart from the settings that were used.
    unused: Collection[str]

    @cached_property
    def folder(self) -> Path:
        return self.folder_with({})

    def folder_with(self, changes: Mapping[str, Any]) -> Path:
        """The folder of a run on the same data whose `config` differs by these values."""
        config, data = self.config | dict(changes), self.task.fingerprints
        return self.options.runs_dir / run_name(config, data, self.revision, self.hashed_names)

    @property
    def is_due(self) -> bool:
        """Whether `execute` has to train."""
        return self.options.force or not records.is_finished(self.folder)

    def execute(self, wait: bool = True) -> records.Record:
        """Trains, or resumes, unless the run has finished.

        If another process is on it, this will `wait`, or else raise `Elsewhere`.
        """
        if self.is_due:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with _locked(self.folder, wait):
                    if self.is_due:  # Another process may have finished it meanwhile.
                        self._attempt()
            except OSError as error:
                raise RunError(
                    f"Cannot write to {self.folder}: {error.strerror or error}. Finished records "
                    "are intact; repeat the command once that is put right."
                ) from error
        return records.read_record(self.folder)

    @property
    def _used_config(self) -> dict[str, Any]:
        return {key: value for key, value in self.config.items() if key not in self.unused}

    def _attempt(self) -> None:
        records.set_aside_if_damaged(self.folder)
        rerun = (self.folder / records.RESULT).exists()
        work = self.folder / RERUN if rerun else self.folder
        work.mkdir(exist_ok=True)
        earlier = records.read_status(work)
        # A forced run that was stopped or requeued has started over already.
        if self.options.force and (not earlier.get("forced") or "error" in earlier):
            checkpoints.discard(work)
            earlier = {}
        status: dict[str, Any] = {
            "format": records.FORMAT,
            "steps": self.task.steps,
            # A resumed run keeps its W&B id; one that starts over gets a new one.
            "wandb_id": earlier.get("wandb_id") or secrets.token_hex(6),
            "forced": self.options.force,
        }
        write_json(work / records.STATUS, status)
        self._keep_sources()
        mirror = Mirror(self.options.wandb, work, self._used_config)
        failed = True
        try:
            cell = self.folder_with({"seed": 0}).name.replace("-seed0", "")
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

    def _keep_sources(self) -> None:
        """What `load` may need besides the record: the paths, and a user's algebra table."""
        write_json(
            self.folder / records.PATHS, {k: str(p.absolute()) for k, p in self.paths.items()}
        )
        if table := self.paths.get("algebra.path"):
            with replacing(self.folder / f"algebra{table.suffix}") as file:
                file.write(table.read_bytes())

    def _train(self, work: Path, mirror: Mirror) -> dict[str, Any]:
        task, source = self.task, self.training.init_from
        stepper = Stepper(task, self.options.devices, self.training)
        initial = source_weights(task, source) if source else None
        done = loop.train(stepper, work, self.options.checkpoint_seconds, mirror.log, initial)
        params, chosen = done.state.params, {}
        if done.best is not None:
            params, chosen = done.best, {"best_step": loop.best_point(task, done.history)["step"]}
        began = time.monotonic()
        results = task.results(params, stepper.data)
        metrics = {name: float(value) for name, value in results.metrics.items()}
        if missing := [name for name in task.validation_metrics if name not in metrics]:
            raise InputError(f"The task declares {missing[0]}, which its results do not give.")
        metrics |= {
            "loss": float(done.state.loss),
            "parameters": parameters(divided(task, params)[0]),
        }
        if any(math.isnan(value) for value in metrics.values()):
            raise Diverged("The last step made the scores NaN. Try a lower lr.")
        pictures = {name: save_picture(work, name, p) for name, p in results.pictures.items()}
        if self.options.keep_weights:
            save_weights(work, {**params, **results.weights})
            if rows := rows_to_keep(task, source):
                save_rows(work, rows)
        mirror.summarise(metrics | pictures)
        declared = task.declared_metrics() | LOOP_METRICS
        unused = {key: self.config[key] for key in sorted(self.unused)}
        return {
            "format": records.FORMAT,
            "config": self._used_config,
            "metrics": metrics,
            "details": results.details | chosen,
            "notes": list(task.notes),
            "provenance": {
                **environment(),
                **self.origin,
                **({"unused": unused} if unused else {}),
                "precision": task.settings.precision,
                "data": dict(task.fingerprints),
                "names": {name: list(own) for name, own in task.data_names.items()},
                "revision": self.revision,
                "declared": {name: metric._asdict() for name, metric in declared.items()},
                "validation": list(task.validation_metrics),
                "steps": task.steps,
                "step_seconds": done.step_seconds,
                "seconds": round(done.seconds + time.monotonic() - began, 2),
            },
        }

    def _adopt(self, work: Path) -> None:
        for name in (PICTURES, "wandb"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for name in (WEIGHTS, ROWS):
            if not (work / name).exists():
                (self.folder / name).unlink(missing_ok=True)
        for name in (PICTURES, "wandb", WEIGHTS, ROWS, records.HISTORY, records.STATUS):
            if (work / name).exists():
                (work / name).replace(self.folder / name)


@contextmanager
def _locked(folder: Path, wait: bool) -> Iterator[None]:
    lock = FileLock(folder / records.LOCK)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        if not wait:
            raise Elsewhere(f"Another process is training {folder.name}.") from None
        print("Another process is training this run; waiting for it.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
