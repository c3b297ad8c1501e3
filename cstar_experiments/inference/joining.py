"""A newcomer to a trained net fits its own few weights, while all the others stay as they are."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from cstar_experiments.algebras import Matrices
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.data.naming import listed, number_of
from cstar_experiments.data.tables.cells import Table, name_key
from cstar_experiments.data.tables.files import Reading, from_frame
from cstar_experiments.data.tables.targets import NO_CLASS
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import CoupledNet
from cstar_experiments.records.newcomers import Newcomer
from cstar_experiments.records.sources import is_outside
from cstar_experiments.tasks.classification import Classification
from cstar_experiments.training.task import Params, Task

#: Of Adam, on all examples at once.
STEPS, RATE = 100, 1e-2
MAX_EXAMPLES = 10_000


def joinable(task: Task) -> Classification:
    net = task.net if isinstance(task, Classification) else None
    if not (
        isinstance(task, Classification) and isinstance(net, CoupledNet) and net.coupling.personal
    ):
        raise InputError(
            "A newcomer can join a run on labelled data with coupling=mixture, hub or trunk, or "
            "with a coupling that has `personal` weights."
        )
    if is_outside(type(task).predictor):
        raise InputError(f"{type(task).__name__} treats inputs in its own way, so none can join.")
    return task


def alone(task: Classification, dataset: str) -> Classification:
    """The task with one sub-model, as far as predicting goes."""
    single = copy.copy(task)
    for cached in ("_compiled", "_item_bytes"):
        vars(single).pop(cached, None)
    single.net, single.nets = task.net.clone(algebra=Matrices(1)), 1
    single._groups, single._names = (), {dataset: task._names[dataset]}
    single._labels = {dataset: task._labels[dataset]}
    return single


def with_personal(params: Params, personal: Mapping[str, Any]) -> Params:
    layers = params["params"].items()
    return {"params": {name: {**own, **personal.get(name, {})} for name, own in layers}}


def newcomer(
    task: Classification, params: Params, dataset: str, raw: Any, y: Any, name: str | None
) -> Newcomer:
    """Fitted to the examples. Without `y`, their targets are in the table's own column."""
    columns = task._inputs.columns
    table = columns.table(raw) if columns else None
    x, truth = _examples(task, dataset, raw if table is None else table, y)
    groups: Sequence[str] | None = () if task._groups else None
    if task._groups and columns and table is not None and table.find(str(columns.group)):
        groups, rows = _own_rows(table, str(columns.group), task._groups, name)
        x, truth = x[rows], truth[rows]
    if len(x) > MAX_EXAMPLES:
        raise InputError(
            f"A newcomer takes 1 to {MAX_EXAMPLES:,} examples, and there are {len(x):,}."
        )
    return Newcomer(dataset, _fitted(task, params, dataset, x, truth), groups)


def _own_rows(
    table: Table, column: str, members: Sequence[str], name: str | None
) -> tuple[list[str], np.ndarray]:
    """The newcomer's groups, and whether each row is its own. The table may hold all sites."""
    is_new = table.positions(column, members, ()) == -2
    groups = list(table.categories(column, False, is_new if is_new.any() else slice(None), ()))
    if not is_new.any():  # One member is fitted anew, or the examples' group says nothing.
        return groups if len(groups) == 1 else [], ~is_new
    groups = [group for group in groups if name_key(group) == name_key(name)] or groups
    is_own = table.positions(column, groups, ()) >= 0
    if others := int((~is_own).sum()):
        passed = f"passed over {number_of(others, 'row')} not of {listed(groups)}"
        print(f"Warning: {table.source}: {passed}.", file=sys.stderr)
    return groups, is_own


def _fitted(
    task: Classification, params: Params, dataset: str, x: np.ndarray, truth: Any
) -> dict[str, Any]:
    """Each layer's personal weights, from those of the member that fits the examples best."""
    members, chunk = task._scorer(params, len(x))
    outputs = jax.device_put(in_chunks(members, x, chunk))
    errors = jax.vmap(task._label_errors, (1, None))(outputs, truth)
    best, net = int(errors.mean((1, 2)).argmin()), alone(task, dataset).net
    start = {
        name: {key: array[best, None] for key, array in own.items() if key in net.coupling.personal}
        for name, own in params["params"].items()
    }
    adam = optax.adam(RATE)

    @jax.jit
    def step(personal: Any, moments: Any, params: Params, x: Array) -> tuple[Any, Any]:
        def loss(personal: Any) -> Array:
            outputs = net.apply(with_personal(params, personal), x[None]).diagonal[0]
            return task._label_errors(outputs, truth).mean()

        updates, moments = adam.update(jax.grad(loss)(personal), moments)
        return optax.apply_updates(personal, updates), moments

    state, fixed = (start, adam.init(start)), jax.device_put((params, x))
    for _ in range(STEPS):
        state = step(*state, *fixed)
    personal = jax.device_get(state[0])
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(personal)):
        raise InputError("The examples lie so far from the run's data that fitting overflowed.")
    return personal


def _examples(task: Classification, dataset: str, raw: Any, y: Any) -> tuple[np.ndarray, Any]:
    """The net's inputs, and the positions of their classes or their values in standard units."""
    if y is None and not isinstance(raw, Table):
        raise InputError("Give the examples' classes or values too.")
    x, target = task._inputs.prepare(raw), task._target
    width, name = len(target.mean) if target else 1, str(task.settings.dataset.target or "y")
    if y is not None and (len(y := np.atleast_1d(y)) != len(x) or y.size != len(x) * width):
        raise InputError(f"There are {len(x)} examples, but targets of shape {y.shape}.")
    if target:
        y = raw.numbers(name) if y is None else y
        if y.dtype.kind == "f" and np.isnan(y).any():
            raise InputError("Some examples have no value to predict. Leave them out.")
        return x.reshape(len(x), -1), target.standard(numbers(y).reshape(len(x), width))
    classes = task._names[dataset]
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
