"""From a composed config to a checked run. Nothing below this package sees Hydra."""

import dataclasses
import inspect
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.matrices import MAX_SIZE
from cstar_experiments.config.components import algebra_record, built, model_builder, with_source
from cstar_experiments.config.couplings import coupling_node, name_coupling
from cstar_experiments.config.data_settings import follow_data
from cstar_experiments.config.keys import (
    CHOICES,
    NET_KEYS,
    hints,
    names,
    paths_in,
    plain,
    task_class,
    used_keys,
    validated,
    values_of,
)
from cstar_experiments.config.layer_defaults import CORRECTED, revised_task
from cstar_experiments.errors import InputError
from cstar_experiments.records.identity import IMPLIED, digest
from cstar_experiments.records.sources import is_outside, look_in, targets_in
from cstar_experiments.records.weights import run_folder, weights_digest
from cstar_experiments.settings import (
    ADAM,
    Dataset,
    Model,
    Options,
    Search,
    Training,
    default_data_dir,
    earlier_values,
)
from cstar_experiments.tasks.net_task import NetTask
from cstar_experiments.training.devices import loss_program
from cstar_experiments.training.optimiser import schedule_name
from cstar_experiments.training.optimiser_check import check_optimiser, optimiser_revision
from cstar_experiments.training.run import Run
from cstar_experiments.training.task import Task, metric_of
from cstar_experiments.training.warm_start import source_weights


def complete(cfg: Any, runtime: DictConfig, overrides: Sequence[str]) -> DictConfig:
    """Names what a user's files leave unnamed after those files, given Hydra's `runtime`, and
    makes the modules in and beside a --config-dir importable."""
    own = [Path(s.path) for s in runtime.config_sources if s.provider == "command-line"]
    look_in(folder for place in own for folder in (place, place.parent))
    choices = runtime.choices
    if isinstance(cfg.get("experiment"), DictConfig):
        raise InputError(
            f"experiment/{choices.experiment}.yaml must begin with '# @package _global_'."
        )
    with open_dict(cfg):
        cfg.setdefault("experiment", choices.experiment)
        cfg.setdefault("algebra_name", choices.algebra)
        for group in ("dataset", "model", "optimizer"):
            if isinstance(node := cfg.get(group), DictConfig) and choices.get(group):
                with open_dict(node):
                    node.setdefault("name", choices[group])
        if isinstance(cfg.get("optimizer"), str) and choices.optimizer != "adam":
            cfg.optimizer = choices.optimizer  # A task's own key, which Hydra took for our group.
        name_coupling(cfg, choices.get("coupling"))
        typed = {override.partition("=")[0].lstrip("+") for override in overrides}
        cfg.derived = {"dataset_is_typed": bool(typed & {"dataset", "dataset.name"})}
    return cfg


def build_run(cfg: Any) -> Run:
    """Checks the settings and reads the data. Raises `InputError` for what is wrong with them."""
    kind = task_class(cfg.task)
    options = validated(Options, values_of(cfg, Options))
    options = dataclasses.replace(options, runs_dir=options.runs_dir.expanduser().absolute())
    if options.runs_dir.exists() and not options.runs_dir.is_dir():
        raise InputError(f"runs_dir is {options.runs_dir}, which is not a folder.")
    data_dir = (options.data_dir or default_data_dir()).expanduser()
    nodes = _nodes(cfg, kind, follow_data(cfg, kind, data_dir))
    raw: Any = OmegaConf.to_container(cfg.algebra) if "algebra" in nodes else None
    settings = settings_from(kind, nodes, raw)
    task = revised_task(partial(make_task, kind, settings, data_dir), kind, settings)
    _check_task(task, data_dir)
    training = _training(cfg, task)

    paths = {"data_dir": data_dir, **paths_in(task.settings)}
    origin: dict[str, Any] = {"task": cfg.task, **CORRECTED}
    if "algebra" in nodes:
        origin["algebra"] = plain(nodes["algebra"])
        if table := nodes["algebra"].get("path"):
            paths["algebra.path"] = Path(table).expanduser()
    if place := paths.get("dataset.path"):
        origin["source"] = {"name": place.resolve().name, "place": digest(str(place.resolve()))}
    config, unused = _config(cfg, task, training, nodes), _unused_by_model(cfg, task)
    if "algebra" in unused:  # It would be in the run's name.
        del config["algebra"], origin["algebra"]
    return Run(task, config, options, training, origin, paths, unused & config.keys()).settled()


def settings_from(kind: type[Task], nodes: Mapping[str, Any], raw_algebra: Any = None) -> Any:
    """A task's settings, from plain values in which an algebra or a model is still a `_target_`."""
    values = dict(nodes)
    if "algebra" in values:
        values["algebra"] = built("algebra", values["algebra"], raw_algebra)
    hint = hints(kind.settings_type).get("model")
    if inspect.isclass(hint) and issubclass(hint, Model) and "_target_" in values.get("model", ()):
        values["model"] = values["model"] | {"build": model_builder(values["model"])}
    return validated(kind.settings_type, values)


def make_task(kind: type[Task], settings: Any, data_dir: Path) -> Task:
    try:
        return kind(settings, data_dir)
    except AlgebraError as error:
        raise InputError(str(error)) from error


def search_of(cfg: Any) -> Search:
    return validated(_Searching, values_of(cfg, _Searching)).search


@dataclasses.dataclass
class _Searching:
    """Puts `search.` before the key that an error names."""

    search: Search


def _nodes(cfg: Any, kind: type[Task], groups: Sequence[str]) -> dict[str, Any]:
    values = values_of(cfg, kind.settings_type)
    declared = {field.name: field.metadata for field in dataclasses.fields(kind.settings_type)}
    if "coupling" in values and "earlier" in declared["coupling"]:
        values["coupling"] = coupling_node(values["coupling"], groups)
    if cfg.algebra_name == "block_diagonal" and "algebra" in values:
        values["algebra"]["blocks"] = _blocks(values["algebra"]["blocks"], cfg.submodels)
    if values.get("optimizer") == ADAM:  # The task has its own key of that name, and it is unset.
        del values["optimizer"]
    if (dataset := values.get("dataset")) and dataset.get("path"):
        dataset["path"] = Path(str(dataset["path"])).expanduser()
    if "source_run" in declared and cfg.get("init_from"):
        values["source_run"] = run_folder(str(cfg.init_from)).absolute()
    if "model" not in values and "_target_" in cfg.model:
        raise InputError(f"experiment={cfg.experiment} has a net of its own, and takes no model.")
    return values


def _blocks(blocks: Any, submodels: Any) -> Any:
    """One number stands for equal blocks."""
    if type(blocks) is not int or type(submodels) is not int or not 0 < submodels <= MAX_SIZE:
        return blocks
    if blocks < 1 or submodels % blocks:
        raise InputError(f"blocks is {blocks}, but must divide submodels, which is {submodels}.")
    return [blocks] * (submodels // blocks)


def _training(cfg: Any, task: Task) -> Training:
    """A key that the task declares is the task's to act on, and not the loop's."""
    values = {k: v for k, v in values_of(cfg, Training).items() if k not in names(task.settings)}
    if isinstance(name := values.get("optimizer"), str):
        raise InputError(f"In a YAML file, write `- override /optimizer: {name}` under defaults.")
    training = validated(Training, values)
    if training.init_from:
        training = dataclasses.replace(
            training, init_from=run_folder(training.init_from).absolute()
        )
    check_optimiser(task, training)
    return training


def _config(cfg: Any, task: Task, training: Training, nodes: Mapping[str, Any]) -> dict[str, Any]:
    """All that decides the result, as the record holds it."""
    settings, source = task.settings, training.init_from
    loop = plain(training) | {"init_from": source and weights_digest(source_weights(task, source))}
    loop["optimizer"] = with_source("optimizer", loop["optimizer"], training.optimizer)
    loop["optimizer"] |= optimiser_revision(task, training)
    earlier = earlier_values(training) | {"schedule": schedule_name(task)}
    earlier = {k: v for k, v in earlier.items() if k not in names(settings)}
    earlier |= plain(earlier_values(settings))
    config = {key: cfg[key] for key in CHOICES} | plain(settings)
    config |= {key: value for key, value in loop.items() if key not in config}
    config |= {key: value for key, value in earlier.items() if config.get(key) is None}
    for key, node in nodes.items():
        if key == "algebra":
            config[key] = algebra_record(cfg, getattr(settings, key), nodes)
        elif isinstance(config.get(key), dict) and any(targets_in(node)):
            config[key] = with_source(key, plain(node) | config[key], node)
    if is_outside(type(task)):
        config["task"] = with_source("task", {"name": cfg.task}, {"_target_": cfg.task})
    if cfg.trial:
        config["trial"] = True
    if cfg.tuned:
        config["search"] = {key: getattr(search_of(cfg), key) for key in ("seed", *cfg.tuned)}
    implied = [key for key, value in earlier.items() if config[key] == value]
    if isinstance(dataset := getattr(settings, "dataset", None), Dataset):
        usual = earlier_values(dataset).items()
        implied += [f"dataset.{key}" for key, value in usual if getattr(dataset, key) == value]
    return config | {IMPLIED: implied}


def _unused_by_model(cfg: Any, task: Task) -> set[str]:
    """The settings of our nets that a user's model, in one of our tasks, does not take."""
    if is_outside(type(task)) or "_target_" not in cfg.model:
        return set()
    return {*NET_KEYS, "slope"}.intersection(names(task.settings)) - used_keys(cfg)


def _check_task(task: Task, data_dir: Path) -> None:
    for name in ("steps", "fingerprints"):
        if not hasattr(task, name):
            raise InputError(f"The constructor of {type(task).__name__} has to set self.{name}.")
    if task.settings.keep_best and not task.validation_metrics:
        raise InputError(
            "keep_best=true, which protocol=fair sets, needs validation data. Set val_size, or "
            "val_views for chairs."
        )
    for name in set(task.validation_metrics) - task.declared_metrics().keys():
        _announce(
            f"{name} is not in declared_metrics, so {metric_of(task, name).better} counts as better"
        )
    if is_outside(type(task)) and isinstance(task, NetTask):
        _check_keys_are_heeded(task, data_dir)


def _check_keys_are_heeded(task: Task, data_dir: Path) -> None:
    """A subclass that replaces our net or loss may not read the keys that we would."""
    settings = task.settings
    keys = ("dropout", "input_dropout", "nonlinearity", "loss", "augment")
    for key, value in earlier_values(settings).items():
        if key in keys and getattr(settings, key) not in (value, None):
            usual = make_task(type(task), dataclasses.replace(settings, **{key: value}), data_dir)
            if loss_program(usual) == loss_program(task):
                raise InputError(
                    f"{key} has no effect here: the net and the loss of {type(task).__name__} do "
                    "not read it."
                )


@cache
def _announce(warning: str) -> None:
    print(f"Warning: {warning}.", file=sys.stderr)
