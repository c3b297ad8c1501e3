"""From a composed config to a checked run. Nothing below this module sees Hydra."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from hydra.errors import InstantiationException
from hydra.utils import get_class, instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import TypeAdapter, ValidationError

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.settings import Options, Search, default_data_dir
from cstar_experiments.training.run import Run

T = TypeVar("T")
#: The choices that every record names.
CHOICES = ("experiment", "protocol", "scale")


def build_run(cfg: DictConfig) -> Run:
    """Checks the settings and reads the data. Raises `InputError` for what is wrong with them."""
    task_type: Any = get_class(cfg.task)
    options = _validated(Options, _values(cfg, Options))
    options = dataclasses.replace(options, runs_dir=options.runs_dir.expanduser().absolute())
    if options.runs_dir.exists() and not options.runs_dir.is_dir():
        raise InputError(f"runs_dir is {options.runs_dir}, which is not a folder.")
    values = _values(cfg, task_type.settings_type)
    if (dataset := values.get("dataset")) and dataset.get("path"):
        dataset["path"] = Path(str(dataset["path"])).expanduser()
        # A set that comes with a package has no files for a path to replace.
        if dataset["name"] in ("digits", "photos", "simple_chairs"):
            dataset["name"] = "custom"
    try:
        if "algebra" in values:
            values["algebra"] = _algebra(cfg)
        settings = _validated(task_type.settings_type, values)
        task = task_type(settings, (options.data_dir or default_data_dir()).expanduser())
    except AlgebraError as error:
        raise InputError(str(error)) from error
    if settings.keep_best and not task.validation_metrics:
        raise InputError(
            "keep_best=true, which protocol=fair sets, needs validation data. Set val_size, or "
            "val_views for chairs."
        )
    config = {key: cfg[key] for key in CHOICES} | _plain(settings)
    if "algebra" in values:
        config["algebra"] = _algebra_record(cfg, values)
    if cfg.trial:
        config["trial"] = True
    if cfg.tuned:
        config["search"] = {key: getattr(search_of(cfg), key) for key in ("seed", *cfg.tuned)}
    return Run(task, config, options)


def search_of(cfg: DictConfig) -> Search:
    return _validated(_Searching, _values(cfg, _Searching)).search


@dataclasses.dataclass
class _Searching:
    """Puts `search.` before the key that an error names."""

    search: Search


def used_keys(cfg: DictConfig) -> set[str]:
    """The top-level keys that this config's run reads, directly or through `${...}`."""
    raw: Any = OmegaConf.to_container(cfg)
    task_type: Any = get_class(cfg.task)
    used = {*CHOICES, "task", "grid", *_names(Options), *_names(task_type.settings_type)}
    return used | {
        name for key in used for name in re.findall(r"\${(?:[\w.]+:)?(\w+)", str(raw.get(key)))
    }


def refuse_unused(typed: Iterable[str], used: set[str], experiment: str) -> None:
    """A key that was typed and would be ignored is a mistake."""
    for override in typed:
        key = re.split(r"[=.@/]", override.lstrip("+~"))[0]
        if key not in used and key != "hydra":
            if override.startswith("+"):
                raise unknown("key", key, used)
            raise InputError(
                f"{key} has no effect here: experiment={experiment} does not use it with this "
                "algebra and model. Leave it out."
            )


def _names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def _values(cfg: DictConfig, kind: Any) -> dict[str, Any]:
    values = {name: cfg[name] for name in _names(kind) if name in cfg}
    return {
        name: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        for name, value in values.items()
    }


_adapter: Any = cache(TypeAdapter)


def _validated(kind: type[T], values: Mapping[str, Any]) -> T:
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(str(part) for part in error["loc"] if re.fullmatch(r"\w+", str(part)))
        if error["type"] == "is_instance_of":
            message = f"This experiment cannot use the algebra '{error['input'].name}'."
        elif error["type"] == "missing":
            message = f"This experiment needs {key}, which the chosen {error['loc'][0]} lacks."
        else:
            rule = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
            message = f"{key} is {error['input']!r}, but {rule[0].lower()}{rule[1:]}."
        raise InputError(message) from invalid


def _algebra(cfg: DictConfig) -> Any:
    try:
        return instantiate(cfg.algebra, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while isinstance(cause, InstantiationException) and cause.__cause__:
            cause = cause.__cause__
        raise InputError(str(cause)) from error


def _algebra_record(cfg: DictConfig, values: Mapping[str, Any]) -> dict[str, Any]:
    """Its name and arguments, but for those that only repeat another setting."""
    raw: Any = OmegaConf.to_container(cfg.algebra)
    resolved: Any = OmegaConf.to_container(cfg.algebra, resolve=True)
    repeats = [f"${{{name}}}" for name in values]
    own = {key: value for key, value in resolved.items() if raw[key] not in repeats}
    own.pop("_target_")
    record = _plain(own) | {"name": cfg.algebra_name}
    table = values["algebra"].fingerprint
    return record | ({"table": table} if table else {})


def _plain(value: Any) -> Any:
    """Settings as JSON values, without their paths."""
    if dataclasses.is_dataclass(value):
        hints = get_type_hints(type(value))
        kept = [name for name in _names(value) if Path not in (hints[name], *get_args(hints[name]))]
        return {name: _plain(getattr(value, name)) for name in kept}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if key != "path"}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
