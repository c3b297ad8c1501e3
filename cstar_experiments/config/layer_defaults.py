"""Runs of users' own code, across the correction of the layers' defaults.

The package's own nets state these options. A user's model or task may leave them to the default:
its run then gets a new hash, and a run stored before the correction loads with the former ones.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from cstar_experiments.algebras import AlgebraError, GroupAlgebra
from cstar_experiments.errors import InputError
from cstar_experiments.layers.corrections import former_defaults, watching
from cstar_experiments.records.record import Record
from cstar_experiments.records.sources import is_outside
from cstar_experiments.training.task import Task

#: In the provenance of every run that was trained with the corrected defaults.
CORRECTED = {"layer_defaults": 2}


def defaults_of(record: Record) -> AbstractContextManager:
    """The context in which to build and call this run's net."""
    return nullcontext() if CORRECTED.keys() <= record.provenance.keys() else former_defaults()


def revised_task(make: Callable[[], Task], kind: type[Task], settings: Any) -> Task:
    """The task that `make` returns, at a higher revision if it relies on a corrected default."""
    own_model = getattr(getattr(settings, "model", None), "build", None)
    if not is_outside(kind) and own_model is None:
        return make()
    with watching() as watch:
        task = make()
        try:
            params = jax.eval_shape(lambda: task.init(jax.random.key(0)))
            # A loss may call layers that `init` does not. Tracing it reads the data, which is slow.
            if not watch.corrected and is_outside(kind.loss) and _has_a_group(task):
                batch = jax.tree.map(lambda rows: rows[0], task.batches(0, 1))
                jax.eval_shape(task.loss, params, task.data(), batch, jax.random.key(0))
        except AlgebraError as error:
            raise InputError(str(error)) from error
    if watch.corrected:
        task.extra_revision += 1
    return task


def _has_a_group(task: Task) -> bool:
    """Whether the task, its settings or the module of its loss holds a group algebra."""
    holders = task, task.settings, sys.modules[type(task).loss.__module__]
    return any(isinstance(one, GroupAlgebra) for each in holders for one in vars(each).values())
