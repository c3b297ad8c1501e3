"""A newcomer to a trained net fits its own few weights, while all the others stay as they are."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from cstar_experiments.algebras import Matrices
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.array_files import read_examples
from cstar_experiments.data.labelled.class_folders import labelled_files
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.data.naming import listed, number_of
from cstar_experiments.data.tables.cells import Table, name_key
from cstar_experiments.data.tables.files import Reading, from_frame
from cstar_experiments.data.tables.targets import NO_CLASS
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import CoupledNet
from cstar_experiments.records.newcomers import Newcomer
from cstar_experiments.tasks.parts.composed import ModelPart
from cstar_experiments.tasks.parts.linear_base import LINEAR_BASE, on_base
from cstar_experiments.tasks.parts.predictors import Rows
from cstar_experiments.tasks.parts.submodels import SubmodelModel
from cstar_experiments.training.task import Params, Predictor

#: Of Adam, on all examples at once.
STEPS, RATE = 100, 1e-2
MAX_EXAMPLES = 10_000


def joinable(model: ModelPart | None) -> SubmodelModel:
    if not (
        isinstance(model, SubmodelModel)
        and isinstance(model.net, CoupledNet)
        and model.net.coupling.personal
    ):
        raise InputError(
            "A newcomer can join a run on labelled data with coupling=mixture, hub, trunk or "
            "indicator, or with a coupling that has `personal` weights."
        )
    return model


def alone(model: SubmodelModel, dataset: str) -> SubmodelModel:
    """The model with one sub-model, which has this data set's classes."""
    data = model.description
    names, labels = {dataset: data.class_names[dataset]}, {dataset: data.labels[dataset]}
    return SubmodelModel(
        replace(model.settings, submodels=1),
        replace(data, class_names=names, labels=labels, groups=()),
        model.net.clone(algebra=Matrices(1)),
    )


def with_personal(params: Params, personal: Mapping[str, Any]) -> Params:
    """The shared weights, with one sub-model's `personal` ones in the place of all members'."""
    layers = params["params"].items()
    found = {"params": {name: {**own, **personal.get(name, {})} for name, own in layers}}
    if LINEAR_BASE in params:
        found[LINEAR_BASE] = {**params[LINEAR_BASE], **personal[LINEAR_BASE]}
    return found


def newcomer(
    model: SubmodelModel, params: Params, dataset: str, raw: Any, y: Any, name: str | None
) -> Newcomer:
    """Fitted to the examples. Without `y`, their targets are in the table's own column."""
    columns, members = model.description.inputs.columns, model.description.groups
    table = columns.table(raw) if columns else None
    x, truth = _examples(model, dataset, raw if table is None else table, y)
    groups: Sequence[str] | None = () if members else None
    if members and columns and table is not None and table.find(str(columns.group)):
        groups, rows = _own_rows(table, str(columns.group), members, name)
        x, truth = x[rows], truth[rows]
    if len(x) > MAX_EXAMPLES:
        raise InputError(
            f"A newcomer takes 1 to {MAX_EXAMPLES:,} examples, and there are {len(x):,}."
        )
    return Newcomer(dataset, _fitted(model, params, dataset, x, truth), groups)


def _own_rows(
    table: Table, column: str, members: Sequence[str], name: str | None
) -> tuple[list[str], np.ndarray]:
    """The newcomer's groups, and whether each row is its own. The table may hold all sites."""
    is_new = table.positions(column, members, ()) == -2  # Not empty, and no member
    groups = list(table.categories(column, False, is_new if is_new.any() else slice(None), ()))
    if not is_new.any():  # One member is fitted anew, or the examples' group says nothing.
        return groups if len(groups) == 1 else [], ~is_new
    groups = [group for group in groups if name_key(group) == name_key(name)] or groups
    is_own = table.positions(column, groups, ()) >= 0
    if others := int((~is_own).sum()):
        passed = f"ignored {number_of(others, 'row')} not of {listed(groups)}"
        print(f"Warning: {table.source}: {passed}.", file=sys.stderr)
    return groups, is_own


def _fitted(
    model: SubmodelModel, params: Params, dataset: str, x: np.ndarray, truth: Any
) -> dict[str, Any]:
    """Each layer's personal weights, from those of the member that fits the examples best."""
    outputs = jax.device_put(in_chunks(model.scorer(params, len(x)), x, model.chunk(len(x))))
    errors = jax.vmap(model.errors, (1, None))(outputs, truth)
    best, net = int(errors.mean((1, 2)).argmin()), alone(model, dataset).net
    start = {
        name: {key: array[best, None] for key, array in own.items() if key in net.coupling.personal}
        for name, own in params["params"].items()
    }
    if LINEAR_BASE in params:
        start[LINEAR_BASE] = {"bias": params[LINEAR_BASE]["bias"][best, None]}
    adam = optax.adam(RATE)

    @jax.jit
    def step(personal: Any, moments: Any, params: Params, x: Array) -> tuple[Any, Any]:
        def loss(personal: Any) -> Array:
            own = with_personal(params, personal)
            (outputs,) = on_base(own.get(LINEAR_BASE), x[None], net.apply(own, x[None]).diagonal)
            return model.errors(outputs, truth).mean()

        updates, moments = adam.update(jax.grad(loss)(personal), moments)
        return optax.apply_updates(personal, updates), moments

    state, fixed = (start, adam.init(start)), jax.device_put((params, x))
    for _ in range(STEPS):
        state = step(*state, *fixed)
    personal = jax.device_get(state[0])
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(personal)):
        raise InputError("The examples lie so far from the run's data that fitting overflowed.")
    return personal


def _examples(model: SubmodelModel, dataset: str, raw: Any, y: Any) -> tuple[np.ndarray, Any]:
    """The net's inputs, and the positions of their classes or their values in standard units."""
    if y is None and not isinstance(raw, Table):
        raise InputError("Give the examples' classes or values too.")
    x, target = model.description.inputs.prepare(raw), model.description.target
    width, name = len(target.mean) if target else 1, str(model.settings.dataset.target or "y")
    if y is not None and (len(y := np.atleast_1d(y)) != len(x) or y.size != len(x) * width):
        raise InputError(f"There are {len(x)} examples, but targets of shape {y.shape}.")
    if target:
        y = raw.numbers(name) if y is None else y
        if y.dtype.kind == "f" and np.isnan(y).any():
            raise InputError("Some examples have no value to predict. Leave them out.")
        return x.reshape(len(x), -1), target.standard(numbers(y).reshape(len(x), width))
    classes = model.description.class_names[dataset]
    if y is not None:
        import pandas

        # An array of booleans trained the classes 0 and 1.
        y = y.astype(int) if y.dtype == bool and "1" in classes else y
        raw = from_frame("y", pandas.DataFrame({name: y.ravel()}), Reading(text=[name]))
    places = raw.positions(name, classes, NO_CLASS - set(classes))
    if (places < 0).any():
        strange = raw.column(name).iloc[(places < 0).argmax()]
        raise InputError(f"'{strange}' is not one of this run's classes: {listed(classes, 20)}.")
    return x.reshape(len(x), -1), places.astype(np.int32)


@dataclass(frozen=True, kw_only=True)
class Joined(Rows):
    """A newcomer to a run with groups. Its `groups` are those of its examples, if they named any.

    A row of another group is answered as the run answers it.
    """

    run: Rows

    def number(self, submodel: int | str | None) -> int | None:
        return 0 if submodel in self.groups else super().number(submodel)

    def scores(self, x: Any, submodel: int | str | None = None, **options: Any) -> np.ndarray:
        assert self.run.columns
        table, name = self.run.columns.table(x), str(self.run.columns.group)
        own = Predictor.scores(self, x if table is None else table, self.number(submodel))
        if submodel is not None or table is None or not table.find(name):
            return own
        if self.groups:
            is_other = table.positions(name, self.groups, ()) < 0
        else:
            is_other = table.positions(name, self.run.groups, ()) >= 0
        if is_other.any():
            own[is_other] = self.run.scores(table.taken(is_other), **options)
        return own


def examples_at(place: Path) -> tuple[Any, Any]:
    """The `x` and `y` of `Trained.join`, from a folder of classes, an .npz or a table."""
    if not place.exists():
        raise InputError(f"There is no {place}.")
    if place.is_dir():
        return labelled_files(place)
    return read_examples(place) if place.suffix.lower() == ".npz" else (place, None)
