"""From a spec to a run: reading the data, and putting together what its name covers."""

import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jax

from cstar_experiments.algebras import AlgebraError, GroupAlgebra
from cstar_experiments.config.arguments import group_files
from cstar_experiments.config.components import make_task, with_source
from cstar_experiments.config.compose import Composed
from cstar_experiments.config.keys import NET_KEYS, refuse_unused, warn_of_unused
from cstar_experiments.config.spec import Spec, resolve
from cstar_experiments.config.values import names, paths_in, plain
from cstar_experiments.errors import InputError
from cstar_experiments.layers.corrections import watching
from cstar_experiments.records.identity import IMPLIED, digest, revision_of, telling_names
from cstar_experiments.records.sources import is_outside, targets_in
from cstar_experiments.records.upgrade import LAYER_DEFAULTS
from cstar_experiments.records.weights import weights_digest
from cstar_experiments.settings import Dataset, earlier_values
from cstar_experiments.training.optimiser_check import check_optimiser, optimiser_revision
from cstar_experiments.training.run import Run
from cstar_experiments.training.task import Task, metric_of
from cstar_experiments.training.warm_start import source_weights


def single_run(composed: Composed) -> Run:
    """The run of a cell that no sweep has looked at, with its typed keys checked."""
    refuse_unused(composed.overrides, composed.used, composed.config.experiment)
    spec = resolve(composed)
    run = build_run(spec)
    warn_of_unused(composed.raw, composed.used)
    if spec.search and not spec.trial and not spec.tuned:
        print("This run keeps its settings. With -m, they would be searched.", file=sys.stderr)
    return run


def build_run(spec: Spec) -> Run:
    """Reads the data. Raises `InputError` if the settings do not suit it, or each other."""
    task, is_corrected = _task(spec)
    _check_task(task)
    check_optimiser(task, spec.training)
    source = spec.training.init_from
    source_digest = weights_digest(source_weights(task, source)) if source else None
    config = recorded_settings(spec, source_digest, optimiser_revision(task, spec.training))

    paths = {"data_dir": spec.data_dir, **paths_in(spec.settings)}
    origin: dict[str, Any] = {"task": spec.task_path, "layer_defaults": LAYER_DEFAULTS}
    if "algebra" in config:
        origin["algebra"] = plain(spec.nodes["algebra"])
    if table := spec.nodes.get("algebra", {}).get("path"):
        paths["algebra.path"] = Path(table).expanduser()
    if place := paths.get("dataset.path"):
        origin["source"] = {"name": place.resolve().name, "place": digest(str(place.resolve()))}
    return Run(
        task=task,
        config=config,
        revision=revision_of(spec.task_class) + task.extra_revision + (1 if is_corrected else 0),
        hashed_names=telling_names(task.data_names) if _has_users_data(spec) else {},
        options=spec.options,
        training=spec.training,
        origin=origin,
        paths=paths,
        unused=_unused_by_model(spec) & config.keys(),
    )


def recorded_settings(
    spec: Spec, source_digest: str | None = None, optimiser_entries: Mapping[str, int] = {}
) -> dict[str, Any]:
    """All settings that decide the result, as the hash covers them and the record holds them.

    Args:
        source_digest: Of the weights that `init_from` names.
        optimiser_entries: What `optimiser_revision` adds to the optimiser's.
    """
    settings, training = spec.settings, spec.training
    loop = plain(training) | {"init_from": source_digest}
    loop["optimizer"] = with_source("optimizer", loop["optimizer"], training.optimizer)
    loop["optimizer"] |= optimiser_entries
    config = {**spec.choices, **plain(settings)}
    config |= {key: value for key, value in loop.items() if key not in config}
    for key, node in spec.nodes.items():
        if key == "algebra":
            config[key] = spec.algebra
        elif isinstance(config.get(key), dict) and any(targets_in(node)):
            config[key] = with_source(key, plain(node) | config[key], node)
    if is_outside(spec.task_class):
        config["task"] = with_source("task", {"name": spec.task_path}, {"_target_": spec.task_path})
    if spec.trial:
        config["trial"] = True
    if spec.tuned:
        config["search"] = {key: getattr(spec.search, key) for key in ("seed", *spec.tuned)}
    if "algebra" in _unused_by_model(spec):  # It would be in the run's name.
        del config["algebra"]

    earlier = _earlier_values(spec)
    config |= {key: value for key, value in earlier.items() if config.get(key) is None}
    implied = [key for key, value in earlier.items() if config[key] == value]
    if isinstance(dataset := getattr(settings, "dataset", None), Dataset):
        usual = earlier_values(dataset).items()
        implied += [f"dataset.{key}" for key, value in usual if getattr(dataset, key) == value]
    return config | {IMPLIED: implied}


def _earlier_values(spec: Spec) -> dict[str, Any]:
    """Of the loop's keys and the task's. A user's task may have a `schedule` method of its own."""
    kind = spec.task_class
    schedule = "own" if is_outside(kind) else kind.usual_schedule
    loop = earlier_values(spec.training) | {"schedule": schedule}
    loop = {key: value for key, value in loop.items() if key not in names(spec.settings)}
    return loop | plain(earlier_values(spec.settings))


def _has_users_data(spec: Spec) -> bool:
    """Whether the data is anything but one of the package's named sets, at its usual place."""
    if not isinstance(dataset := getattr(spec.settings, "dataset", None), Dataset):
        return False
    is_ours = dataset.name in group_files("dataset") and dataset.name != "custom"
    return dataset.path is not None or not is_ours


def _has_users_model(spec: Spec) -> bool:
    return getattr(getattr(spec.settings, "model", None), "build", None) is not None


def _unused_by_model(spec: Spec) -> set[str]:
    """The settings of our nets that a user's model, in one of our tasks, does not take."""
    if is_outside(spec.task_class) or not _has_users_model(spec):
        return set()
    return {*NET_KEYS, "slope"}.intersection(names(spec.settings)) - spec.used


def _task(spec: Spec) -> tuple[Task, bool]:
    """The task, and whether it relies on a layer's default that has been corrected.

    The package's own nets state those options. A user's model or task may leave them to the
    default, and its run then has a higher revision than before the correction.
    """
    kind = spec.task_class
    if not is_outside(kind) and not _has_users_model(spec):
        return make_task(kind, spec.settings, spec.data_dir), False
    with watching() as watch:
        task = make_task(kind, spec.settings, spec.data_dir)
        try:
            params = jax.eval_shape(lambda: task.init(jax.random.key(0)))
            # A loss may call layers that `init` does not. Tracing it reads the data, which is slow.
            if not watch.corrected and is_outside(kind) and _holds_a_group(task):
                batch = jax.tree.map(lambda rows: rows[0], task.batches(0, 1))
                jax.eval_shape(task.loss, params, task.data(), batch, jax.random.key(0))
        except AlgebraError as error:
            raise InputError(str(error)) from error
    return task, watch.corrected


def _holds_a_group(task: Task) -> bool:
    """Whether a user's task, its settings or one of its modules holds a group algebra."""
    modules = [sys.modules[kind.__module__] for kind in type(task).mro() if is_outside(kind)]
    values = (
        value for holder in (task, task.settings, *modules) for value in vars(holder).values()
    )
    return any(isinstance(value, GroupAlgebra) for value in values)


def _check_task(task: Task) -> None:
    for name in ("steps", "fingerprints"):
        if not hasattr(task, name):
            raise InputError(f"The constructor of {type(task).__name__} has to set self.{name}.")
    if task.settings.keep_best and not task.validation_metrics:
        raise InputError(
            "keep_best=true, which protocol=fair sets, needs validation data. Set val_size, or "
            "val_views for chairs."
        )
    for name in set(task.validation_metrics) - task.declared_metrics().keys():
        better = metric_of(task, name).better
        _warn_once(f"{name} is not in declared_metrics, so {better} counts as better")


@cache
def _warn_once(warning: str) -> None:
    print(f"Warning: {warning}.", file=sys.stderr)
