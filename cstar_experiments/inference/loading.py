"""`load`: a finished run's net, built by its task from its record."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from omegaconf import OmegaConf

from cstar_experiments.config.cells import make_task, settings_from
from cstar_experiments.config.components import packaged_algebra, with_source
from cstar_experiments.config.keys import CHOICES, names, task_class
from cstar_experiments.config.layer_defaults import defaults_of
from cstar_experiments.errors import InputError
from cstar_experiments.inference import joining
from cstar_experiments.records.newcomers import (
    Newcomer,
    is_newcomer,
    load_newcomer,
    newcomer_file,
    save_newcomer,
)
from cstar_experiments.records.record import PATHS, Record, read_record
from cstar_experiments.records.sources import is_outside, look_in
from cstar_experiments.records.weights import WEIGHTS, load_rows, load_weights, run_folder
from cstar_experiments.settings import default_data_dir
from cstar_experiments.tasks.classification import Classification
from cstar_experiments.tasks.labelled_task import LabelledSettings
from cstar_experiments.tasks.parts.predictors import Joined, Rows
from cstar_experiments.training.stepper import PRECISIONS
from cstar_experiments.training.task import Params, Predictor, Task
from cstar_experiments.training.warm_start import misfit

#: A record of the first release does not name its task. The first of these keys in it does.
TASKS_BY_KEY = {
    "gain": "sensitivity.Sensitivity",
    "partition": "classification.Classification",
    "set_size": "digit_sums.DigitSums",
    "parameters": "packed_images.PackedImages",
    "frequency_scale": "pictures.PictureFitting",
    "rays": "scenes.SceneFitting",
    "z": "turned_digits.TurnedDigits",
    "inputs": "universality.Universality",
    "epochs": "function_maps.FunctionMaps",
}


@dataclass(frozen=True, repr=False)
class Trained:
    """A finished run's net. Inputs are raw: as the data's file held them, or picture files.

    docs/trained.md lists each experiment's inputs and options.
    """

    record: Record
    task: Task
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

    def predict(self, x: Any, **options: Any) -> np.ndarray:
        """Labels in their own type, or values in their units: of all sub-models, or of one
        `submodel`, given by its number or its group's name."""
        with self._as_trained():
            return self.predictor.predict(x, **options)

    def scores(self, x: Any, **options: Any) -> np.ndarray:
        """The scores from which `predict` picks a class."""
        with self._as_trained():
            return self.predictor.scores(x, **options)

    def outputs(self, x: Any, **options: Any) -> np.ndarray:
        """Each sub-model's scores or values: sub-models × items × outputs."""
        with self._as_trained():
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
        task, sets = joining.joinable(self.task), list(self.record.details.get("classes", ()))
        if self.newcomer:
            raise InputError("This is a newcomer. Join the run itself.")
        if dataset not in sets and (dataset or len(sets) > 1):
            raise InputError(f"Name the newcomer's dataset: {' or '.join(sets)}.")
        file = None if name is None else newcomer_file(self.record.folder, name)
        with self._as_trained():
            newcomer = joining.newcomer(task, self.params, dataset or sets[0], x, y, name)
        if file:
            save_newcomer(file, self.params, newcomer)
        return self._newcomer(newcomer, file)

    def _newcomer(self, newcomer: Newcomer, file: Path | None) -> "Trained":
        task = joining.alone(joining.joinable(self.task), newcomer.dataset)
        params = joining.with_personal(self.params, newcomer.personal)
        details = {key: value for key, value in self.record.details.items() if key != "groups"}
        details["submodels"] = [{"dataset": newcomer.dataset}]
        predictor = Classification.predictor(task, jax.device_put(params))
        if newcomer.groups is not None and isinstance(self.predictor, Rows):
            predictor = Joined(
                predictor.outputs, predictor.classes, newcomer.groups, run=self.predictor
            )
        return Trained(replace(self.record, details=details), task, params, predictor, True, file)

    @contextmanager
    def _as_trained(self) -> Iterator[None]:
        """The run's precision, and the layers' defaults that it was trained with."""
        precision = PRECISIONS[self.task.settings.precision]
        with jax.default_matmul_precision(precision), defaults_of(self.record):
            yield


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
    with defaults_of(record):
        return _rebuilt(record, data)


def _rebuilt(record: Record, data: str | Path | None) -> Trained:
    paths = _paths(record.folder) | ({"dataset.path": Path(data).expanduser()} if data else {})
    params, kind = load_weights(record.folder), _task_class(record)
    settings = settings_from(kind, _nodes(record, kind, paths))
    own = {name for base in kind.mro() if is_outside(base) for name in vars(base)}
    # What a subclass does in these, an inherited `from_record` would not repeat.
    unknown = {"__init__", "data", "results"} & own and "from_record" not in own
    task = None if unknown else kind.from_record(settings, record.details)
    task = task or _with_data(record, kind, settings, paths["data_dir"])
    if cause := misfit(task, params):
        raise InputError(f"{record.folder / WEIGHTS} belongs to another run: {cause}.")
    with jax.default_matmul_precision(PRECISIONS[settings.precision]):
        predictor = task.predictor(jax.device_put(params))
        if unknown and {"data", "results"} & own and "predictor" not in own:
            _check_scores(task, params)
    return Trained(record, task, params, predictor)


def _task_class(record: Record) -> type[Task]:
    config = record.config
    if "task" in record.provenance:
        kind = task_class(record.provenance["task"])
        _check_source(record, "task", {"_target_": record.provenance["task"]})
        return kind
    name = next((task for key, task in TASKS_BY_KEY.items() if key in config), None)
    if "partition" in config and record.settings.get("model") == "cstar_conv":
        name = "convolutional.ConvolutionalClassification"
    kind = task_class(f"cstar_experiments.tasks.{name or TASKS_BY_KEY['epochs']}")
    if not name or config.keys() - {*names(kind.settings_type), *CHOICES, "trial", "search"}:
        raise InputError(
            f"{record.folder} was trained by a task of your own, which a record of that release "
            "does not name, so its net cannot be rebuilt. Train it again."
        )
    return kind


def _nodes(record: Record, kind: type[Task], paths: Mapping[str, Path]) -> dict[str, Any]:
    config = json.loads(json.dumps(record.provenance.get("unused", {}) | record.config))
    nodes = {key: config[key] for key in names(kind.settings_type) if key in config}
    if "algebra" in nodes:
        nodes["algebra"] = _algebra(record)
    elif "algebra" in names(kind.settings_type):  # A user's model took none.
        nodes["algebra"] = {"_target_": "cstar_experiments.algebras.Real"}
    for key, node in nodes.items():
        _check_source(record, key, node)
    for key, path in paths.items():
        group, _, leaf = key.rpartition(".")
        (nodes.get(group, {}) if group else nodes)[leaf] = path
    return nodes


def _algebra(record: Record) -> dict[str, Any]:
    stored = record.config["algebra"]
    if "algebra" in record.provenance:
        return dict(record.provenance["algebra"])
    if "net" in record.details and stored["name"] not in ("real", "diagonal"):
        blocks = record.details["net"]["blocks"]
        return {"_target_": "cstar_experiments.algebras.BlockDiagonal", "blocks": blocks}
    usual = packaged_algebra(stored["name"])
    if usual is None or "path" in usual:
        raise InputError(
            f"The record of {record.folder} is too old to say how to build its algebra. Train it "
            "again with force=true."
        )
    node = {key: stored.get(key, value) for key, value in usual.items()}
    whole = OmegaConf.create(record.config | {"algebra": node})
    resolved: Any = OmegaConf.to_container(whole.algebra, resolve=True)
    return resolved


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


def _check_scores(task: Task, params: Params) -> None:
    """A subclass that changes the data or the scoring may feed its net otherwise than the
    `predictor` that it inherits. It does not if that class's own scoring gives the same."""
    base: Any = next(kind for kind in type(task).mro() if not is_outside(kind))
    stock = base.__new__(base)
    vars(stock).update(vars(task))
    scores = stock.results(params, jax.device_put(stock.data())).metrics
    own = task.results(params, jax.device_put(task.data())).metrics
    shared = scores.keys() & own.keys()
    if not shared or not all(math.isclose(scores[k], own[k], rel_tol=5e-3) for k in shared):
        raise InputError(
            f"{type(task).__name__} treats its data otherwise than {base.__name__}, whose "
            "`predictor` would give wrong answers. Give it a `predictor` of its own."
        )
