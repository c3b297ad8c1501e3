"""One run, from its folder and lock to its record."""

import math
import secrets
import shutil
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout

from cstar_experiments.errors import Diverged, Elsewhere, InputError, RunError
from cstar_experiments.records import record as records
from cstar_experiments.records.files import replacing, write_json
from cstar_experiments.records.identity import digest, revision_of, run_name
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


@dataclass(frozen=True)
class Run:
    task: Task
    #: The settings, as the hash covers them.
    config: dict[str, Any]
    options: Options
    training: Training = field(default_factory=Training)
    #: For the record's provenance: the classes that build the run, and its data's file name.
    origin: dict[str, Any] = field(default_factory=dict)
    #: The paths among the settings, by key.
    paths: dict[str, Path] = field(default_factory=dict)
    #: Keys of `config` that a user's model does not take. They are in the hash, but the record
    #: has them apart from the settings that were used.
    unused: Collection[str] = ()

    @cached_property
    def folder(self) -> Path:
        return self.options.runs_dir / self._name(self.config)

    @property
    def revision(self) -> int:
        return revision_of(type(self.task)) + self.task.extra_revision + self.task.rows_revision()

    @property
    def marks(self) -> dict[str, Any]:
        """What tells runs apart although released hashes leave it out: the names in the data, and
        the algebra's class. So that those hashes hold, they count only where two runs meet."""
        names = {dataset: list(names) for dataset, names in self.task.data_names.items()}
        return {"names": names, "algebra": self.origin.get("algebra", {}).get("_target_")}

    def variant(self) -> "Run":
        """This run with its marks in its hash."""
        return replace(self, config=self.config | {"variant": digest(self.marks)[:6]})

    def settled(self) -> "Run":
        """This run, or its variant if that exists or a run with other marks has the folder."""
        if "variant" in self.config:
            return self
        variant = self.variant()
        apart = variant.folder.exists() or records.is_taken(self.folder, self.marks)
        return variant if apart else self

    @property
    def finished(self) -> bool:
        try:
            records.whole_record(self.folder)
        except records.Damaged:
            return False
        except InputError as error:
            if (self.folder / records.RESULT).exists() and not self.options.force:
                raise InputError(f"{error} Pass force=true to replace it.") from error
            return False
        return True

    def execute(self, wait: bool = True) -> records.Record:
        """Trains, or resumes, unless the run has finished.

        If another process is on it, this will `wait`, or else raise `Elsewhere`.
        """
        if self.options.force or not self.finished:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with _locked(self.folder, wait):
                    if self.settled() is self and (self.options.force or not self.finished):
                        self._attempt()
            except OSError as error:
                raise RunError(
                    f"Cannot write to {self.folder}: {error.strerror or error}. Finished records "
                    "are intact; repeat the command once that is put right."
                ) from error
        run = self.settled()
        return records.read_record(self.folder) if run is self else run.execute(wait)

    @property
    def _used_config(self) -> dict[str, Any]:
        return {key: value for key, value in self.config.items() if key not in self.unused}

    def _name(self, config: dict[str, Any]) -> str:
        return run_name(config, self.task.fingerprints, self.revision)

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
        status["marks"] = self.marks
        write_json(work / records.STATUS, status)
        self._keep_sources()
        mirror = Mirror(self.options.wandb, work, self._used_config)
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
                "marks": self.marks,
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
