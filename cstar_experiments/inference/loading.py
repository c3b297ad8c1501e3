"""`load`: a finished run's net, built by its task from its record."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from cstar_experiments.config.components import make_task, settings_from, task_class, with_source
from cstar_experiments.config.values import names
from cstar_experiments.errors import InputError
from cstar_experiments.inference import joining
from cstar_experiments.layers.corrections import former_defaults
from cstar_experiments.records.newcomers import (
    Newcomer,
    is_newcomer,
    load_newcomer,
    newcomer_file,
    save_newcomer,
)
from cstar_experiments.records.record import PATHS, Record, read_record
from cstar_experiments.records.sources import is_outside, look_in
from cstar_experiments.records.upgrade import FORMER_LAYER_DEFAULTS
from cstar_experiments.records.weights import WEIGHTS, load_rows, load_weights, run_folder
from cstar_experiments.settings import default_data_dir
from cstar_experiments.tasks.parts.composed import ComposedTask, ModelOutputs, ModelPart
from cstar_experiments.tasks.parts.labelled import LabelledSettings
from cstar_experiments.tasks.parts.predictors import Rows
from cstar_experiments.training.stepper import PRECISIONS
from cstar_experiments.training.task import Params, Predicting, Predictor, Task
from cstar_experiments.training.warm_start import misfit


@dataclass(frozen=True, repr=False)
class Trained:
    """A finished run's net. Inputs are raw: as the data's file held them, or image files.

    docs/trained.md lists each experiment's inputs and options.
    """

    record: Record
    #: The task, or as much of it as its `from_record` gives: for ours, the model.
    task: Predicting
    params: Params
    predictor: Predictor
    #: Whether it is one sub-model that has joined the run, and the file that keeps it, if any.
    newcomer: bool = False
    file: Path | None = None

    def __repr__(self) -> str:
        return f"<{'a newcomer to' if self.newcomer else 'the net of'} {self.record.folder.name}>"

    @property
    def classes(self) -> list[Any]:
        """For a classifier of one data set, the label of each output."""
        return list(self.predictor.classes)

    @property
    def model(self) -> ModelPart | None:
        """The model part, if the task is composed of parts."""
        model = self.task.parts.model if isinstance(self.task, ComposedTask) else self.task
        return model if isinstance(model, ModelPart) else None

    @property
    def has_own_predictor(self) -> bool:
        """Whether a user's code stands between the raw inputs and the model's answers."""
        is_direct = isinstance(self.predictor.outputs, ModelOutputs)
        return not is_direct or is_outside(type(self.predictor))

    def submodel_number(self, typed: str) -> int:
        """The sub-model that a command's `--submodel` names: by its number, or else its group."""
        predictor = self.predictor
        groups = predictor.groups if isinstance(predictor, Rows) else ()
        is_number = typed.removeprefix("-").isdecimal()
        if is_number and (typed not in groups or typed in map(str, range(len(groups)))):
            return int(typed)
        if not isinstance(predictor, Rows):
            raise InputError(f"--submodel is '{typed}', but must be a number from 0.")
        return predictor.number(typed) or 0

    def predict(self, x: Any, **options: Any) -> np.ndarray:
        """Labels in their own type, or values in their units: of all sub-models, or of one
        `submodel`, given by its number or its group's name."""
        with as_trained(self.record):
            return self.predictor.predict(x, **options)

    def scores(self, x: Any, **options: Any) -> np.ndarray:
        """The scores from which `predict` picks a class."""
        with as_trained(self.record):
            return self.predictor.scores(x, **options)

    def outputs(self, x: Any, **options: Any) -> np.ndarray:
        """Each sub-model's scores or values: sub-models × items × outputs."""
        with as_trained(self.record):
            return np.asarray(self.predictor.outputs(x, **options))

    def join(
        self, x: Any, y: Any = None, name: str | None = None, dataset: str | None = None
    ) -> "Trained":
        """A new sub-model, fitted to a few examples. This net stays as it is.

        Args:
            x: Raw inputs, as for `predict`.
            y: Their classes or values. A table may hold them in its target column instead.
            name: With it, the run's folder keeps the newcomer as `joined/NAME.npz`, for `load`.
            dataset: Whose classes it has, if the run had several data sets.
        """
        model = joining.joinable(self.model)
        sets = list(model.description.labels)
        if self.has_own_predictor:
            task = type(self.task).__name__
            raise InputError(f"{task} treats inputs in its own way, so none can join.")
        if self.newcomer:
            raise InputError("This is a newcomer. Join the run itself.")
        if dataset not in sets and (dataset or len(sets) > 1):
            raise InputError(f"Name the newcomer's dataset: {' or '.join(sets)}.")
        file = None if name is None else newcomer_file(self.record.folder, name)
        with as_trained(self.record):
            newcomer = joining.newcomer(model, self.params, dataset or sets[0], x, y, name)
        if file:
            save_newcomer(file, self.params, newcomer)
        return self._newcomer(newcomer, file)

    def _newcomer(self, newcomer: Newcomer, file: Path | None) -> "Trained":
        model = joining.alone(joining.joinable(self.model), newcomer.dataset)
        params = joining.with_personal(self.params, newcomer.personal)
        details = {key: value for key, value in self.record.details.items() if key != "groups"}
        details["submodels"] = [{"dataset": newcomer.dataset}]
        predictor = model.predictor(jax.device_put(params))
        if newcomer.groups is not None and isinstance(self.predictor, Rows):
            outputs, classes = predictor.outputs, predictor.classes
            predictor = joining.Joined(outputs, classes, newcomer.groups, run=self.predictor)
        return Trained(replace(self.record, details=details), model, params, predictor, True, file)


def load(
    run: str | Path | Record, data: str | Path | None = None, code: str | Path | None = None
) -> Trained:
    """The net of a finished run that kept its weights.

    Classes of your own that the run names are imported from the environment, the current folder or
    `code`, and never from a folder that the run names.

    Args:
        run: Its folder, its record, or the file of a newcomer that has joined it.
        data: Where its `dataset.path` is now. The package's own tasks need no data.
        code: The folder of the modules with your task, model, algebra or coupling.
    """
    if code is not None:
        if not Path(code).expanduser().is_dir():
            raise InputError(f"There is no folder {code} to take code from.")
        look_in([Path(code).expanduser()])
    if not isinstance(run, Record) and is_newcomer(file := Path(run).expanduser()):
        whole = load(file.absolute().parents[1], data)
        return whole._newcomer(load_newcomer(file, whole.params), file)
    record = read_record(run.folder if isinstance(run, Record) else run_folder(run))
    with as_trained(record):
        return _rebuilt(record, data)


@contextmanager
def as_trained(record: Record) -> Iterator[None]:
    """The run's precision, and the layers' defaults that it was trained with."""
    with ExitStack() as stack:
        stack.enter_context(jax.default_matmul_precision(PRECISIONS[record.config["precision"]]))
        if record.provenance["layer_defaults"] == FORMER_LAYER_DEFAULTS:
            stack.enter_context(former_defaults())
        yield


def _rebuilt(record: Record, data: str | Path | None) -> Trained:
    paths = _paths(record.folder)
    if data:
        paths["dataset.path"] = Path(data).expanduser()
    params, kind = load_weights(record.folder), _task_class(record)
    settings = settings_from(kind, _nodes(record, kind, paths))
    task = kind.from_record(settings, record.details)
    if task is None:
        task = _with_data(record, kind, settings, paths["data_dir"])
    if cause := misfit(task, params):
        raise InputError(f"{record.folder / WEIGHTS} belongs to another run: {cause}.")
    trained = Trained(record, task, params, task.predictor(jax.device_put(params)))
    if is_outside(kind) and isinstance(task, ComposedTask) and not trained.has_own_predictor:
        _check_scores(task, params, record.metrics)
    return trained


def _task_class(record: Record) -> type[Task]:
    if "task" not in record.provenance:
        raise InputError(
            f"{record.folder} was trained by a task of your own, which its record does not name, "
            "so its net cannot be rebuilt. Train it again."
        )
    kind = task_class(record.provenance["task"])
    _check_source(record, "task", {"_target_": record.provenance["task"]})
    return kind


def _nodes(record: Record, kind: type[Task], paths: Mapping[str, Path]) -> dict[str, Any]:
    """The task's keys as the run's spec had them."""
    config = copy.deepcopy(record.provenance.get("unused", {}) | record.config)
    nodes = {key: config[key] for key in names(kind.settings_type) if key in config}
    if "algebra" in nodes:
        if "algebra" not in record.provenance:
            raise InputError(
                f"The record of {record.folder} does not say how to build its algebra. Train it "
                "again with force=true."
            )
        nodes["algebra"] = dict(record.provenance["algebra"])
    elif "algebra" in names(kind.settings_type):  # A user's model took none.
        nodes["algebra"] = {"_target_": "cstar_experiments.algebras.Real"}
    for key, node in nodes.items():
        _check_source(record, key, node)
    for key, path in paths.items():
        group, _, leaf = key.rpartition(".")
        (nodes.get(group, {}) if group else nodes)[leaf] = path
    return nodes


def _paths(folder: Path) -> dict[str, Path]:
    stored = json.loads((folder / PATHS).read_bytes()) if (folder / PATHS).exists() else {}
    paths = {key: Path(value) for key, value in stored.items()}
    if table := paths.get("algebra.path"):
        paths["algebra.path"] = folder / f"algebra{table.suffix}"
    known = "data_dir" in paths and paths["data_dir"].exists()
    return paths if known else paths | {"data_dir": default_data_dir()}


def _check_source(record: Record, key: str, node: Any) -> None:
    stored = record.config.get(key)
    if isinstance(stored, dict) and with_source(key, stored, node) != stored:
        raise InputError(
            f"The code of {key}={stored.get('name')} has changed since {record.folder} was "
            "trained, so it may build another net. Restore it, or train again."
        )


def _with_data(record: Record, kind: type[Task], settings: Any, data_dir: Path) -> Task:
    advice = f"{kind.__name__} needs this run's data to rebuild its net; say where it is with data"
    if isinstance(settings, LabelledSettings) and load_rows(record.folder) is None:
        settings = replace(settings, source_run=None, replayed_run=record.folder)
    try:
        task = make_task(kind, settings, data_dir)
    except (InputError, OSError) as error:
        raise InputError(f"{advice}. {error}") from error
    if dict(task.fingerprints) != record.provenance["data"]:
        raise InputError(f"{advice}. What is there now is not what it was trained on.")
    return task


def _check_scores(task: ComposedTask, params: Params, recorded: Mapping[str, float]) -> None:
    """A user's subclass may feed its net otherwise than the predictor that it inherits. It does not
    if the parts, which that predictor belongs to, score the net as the subclass does."""
    data, _, scorer = task.parts
    scores = scorer.results(params, jax.device_put(data.arrays())).metrics

    def agree(own: Mapping[str, float]) -> bool:
        shared = scores.keys() & own.keys()
        return bool(shared) and all(math.isclose(scores[k], own[k], rel_tol=5e-3) for k in shared)

    # The record's scores may be of another sample, if that has been corrected since.
    if not (agree(recorded) or agree(task.results(params, jax.device_put(task.data())).metrics)):
        raise InputError(
            f"{type(task).__name__} treats its data otherwise than the `predictor` that it "
            "inherits, which would give wrong answers. Give it a `predictor` of its own."
        )
