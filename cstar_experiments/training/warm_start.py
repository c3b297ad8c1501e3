"""Stored weights in the place of a task's initial ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cstar_experiments.errors import InputError
from cstar_experiments.records.record import Record, read_record
from cstar_experiments.records.weights import by_path, load_rows, load_weights
from cstar_experiments.training.devices import variable_shapes
from cstar_experiments.training.task import Params, Predicting, Task

#: In `rows.npz`, the training items of a task that has `item_digests`.
ITEMS = "items"


def source_weights(task: Task, folder: Path) -> Params:
    """The weights of the run that `init_from` names."""
    record, stored = read_record(folder), load_weights(folder)
    if cause := misfit(task, stored):
        raise InputError(
            f"init_from is {folder}, whose net is another: {cause}. Give this run the same "
            "algebra, model and sizes."
        )
    task.check_source(record.details)
    _check_split(task, record)
    _check_items(task, folder)
    return {collection: stored[collection] for collection in variable_shapes(task)}


def rows_to_keep(task: Task, source: Path | None) -> Mapping[str, np.ndarray]:
    """What a run stores of the items that its weights have seen, those of its `source` too."""
    if (digests := task.item_digests()) is None:
        return task.seen_rows()
    return {ITEMS: np.union1d(digests[0], _trained_items(source))}


def _trained_items(folder: Path | None) -> np.ndarray:
    stored = load_rows(folder) if folder else None
    return (stored or {}).get(ITEMS, np.zeros(0, np.uint64))


def _check_items(task: Task, folder: Path) -> None:
    digests = task.item_digests()
    if digests and (count := np.isin(digests[1], _trained_items(folder)).sum()):
        raise InputError(
            f"The run that init_from names has trained on {count:,} of the examples that this one "
            "would score. Give this run test and validation examples that are new to it."
        )


def _check_split(task: Task, source: Record) -> None:
    # A set of objects keeps its names at another resolution, but not its fingerprint.
    names = {dataset: list(names) for dataset, names in task.data_names.items()}
    has_same_names = bool(names) and source.provenance["names"] == names
    is_same_data = has_same_names or source.provenance.get("data") == dict(task.fingerprints)
    if not (is_same_data and task.validation_metrics):
        return
    for key in task.split_keys:
        if (theirs := source.config.get(key)) != getattr(task.settings, key):
            raise InputError(
                f"The run that init_from names had {key}={theirs}, so it may have trained on what "
                f"this one would validate on. Give both the same {key}."
            )


def misfit(task: Predicting, stored: Params) -> str | None:
    """The first way in which `stored` weights differ in shape from the task's."""
    shapes = variable_shapes(task)
    wanted = {name: leaf.shape for name, leaf in by_path(shapes).items()}
    found = by_path({key: stored[key] for key in shapes if key in stored})
    for name in sorted(wanted.keys() | found.keys()):
        shape = found[name].shape if name in found else "absent"
        if shape != wanted.get(name):
            return f"{name} is {shape} there, and {wanted.get(name, 'absent')} here"
    return None
