"""Checking a config's keys: which of them a run reads, and their values against their types."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from omegaconf import DictConfig, OmegaConf
from pydantic import TypeAdapter, ValidationError
from yaml import safe_load

from cstar_experiments.errors import InputError, unknown
from cstar_experiments.records.sources import imported
from cstar_experiments.settings import MODEL_KEYS, Options, Training
from cstar_experiments.tasks.net_task import NetTask
from cstar_experiments.training.task import Task

T = TypeVar("T")
#: The choices that every record names.
CHOICES = ("experiment", "protocol", "scale")
#: Keys that shape the package's own nets, and that a user's model reads only if it says so.
NET_KEYS = {*MODEL_KEYS, "init", "method", "activation", "parameters", "constant_bias", "penalty"}

hints: Any = cache(get_type_hints)
_adapter: Any = cache(TypeAdapter)


def task_class(path: Any) -> type[Task]:
    kind = imported("task", str(path))
    if not (inspect.isclass(kind) and issubclass(kind, Task) and hasattr(kind, "settings_type")):
        raise InputError(f"task is {path}, which is not a subclass of Task with a settings_type.")
    if inspect.isabstract(kind):
        raise InputError(
            f"task is {path}, which lacks {', '.join(sorted(kind.__abstractmethods__))}."
        )
    return kind


def names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def values_of(cfg: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """The config's values for a dataclass. Null stands for the default of a key that has one."""
    values = {}
    for field in dataclasses.fields(kind):
        required = field.default is field.default_factory is dataclasses.MISSING
        nullable = type(None) in get_args(hints(kind)[field.name])
        if field.name in cfg and ((value := cfg[field.name]) is not None or required or nullable):
            is_node = OmegaConf.is_config(value)
            values[field.name] = OmegaConf.to_container(value, resolve=True) if is_node else value
    return values


def validated(kind: type[T], values: Mapping[str, Any]) -> T:
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(str(part) for part in error["loc"] if re.fullmatch(r"\w+", str(part)))
        if error["type"] == "is_instance_of":
            name = getattr(error["input"], "name", error["input"])
            message = f"This experiment cannot use the {key} '{name}'."
        elif error["type"] == "missing":
            owner = f"the chosen {error['loc'][0]}" if "." in key else "its YAML file"
            message = f"This experiment needs {key}, which {owner} lacks."
        else:
            rule = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
            message = f"{key} is {error['input']!r}, but {rule[0].lower()}{rule[1:]}."
        raise InputError(message) from invalid


def plain(value: Any) -> Any:
    """Settings as JSON values, without their paths and what builds a model."""
    if dataclasses.is_dataclass(value):
        kept = [name for name in names(value) if not _is_path(value, name) and name != "build"]
        return {name: plain(getattr(value, name)) for name in kept}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if key != "path"}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def paths_in(settings: Any) -> dict[str, Path]:
    """The paths that `plain` leaves out, by key."""
    found = {}
    for name in names(settings):
        if isinstance(value := getattr(settings, name), Path):
            found[name] = value
        elif dataclasses.is_dataclass(value):
            found |= {f"{name}.{key}": path for key, path in paths_in(value).items()}
    return found


def used_keys(cfg: Any) -> set[str]:
    """The top-level keys that this config's run reads, directly or through `${...}`."""
    raw: Any = OmegaConf.to_container(cfg)
    kind = task_class(cfg.task)
    own = set(names(kind.settings_type))
    idle = kind.settings_type.idle(cfg) | ({"init"} if cfg.get("init_from") else set())
    if issubclass(kind, NetTask) and "model" in own and "_target_" in cfg.model:
        taken = {*inspect.signature(imported("model", cfg.model._target_)).parameters} - {
            *cfg.model
        }
        taken |= {"algebra"} if "submodels" in own or "set_size" in own else set()
        idle = idle - {"nonlinearity", "dropout"} | NET_KEYS - (taken & {*MODEL_KEYS})
        idle |= set() if "nonlinearity" in taken else {"slope"}
    used = {*CHOICES, "task", "grid", *names(Options), *names(Training), *own} - idle
    referred = re.findall(r"\${(?:[\w.]+:)?(\w+)", str([raw.get(key) for key in used]))
    return used | (raw.keys() & referred)


def refuse_unused(typed: Iterable[str], used: set[str], experiment: str) -> None:
    """A key that was typed and would be ignored is a mistake."""
    for override in typed:
        key = re.split(r"[=.@/]", override.lstrip("+~"))[0]
        if key not in used and key != "hydra":
            if override.startswith("+") and key not in _packaged("config.yaml"):
                raise unknown("key", key, used)
            raise InputError(
                f"{key} has no effect here: experiment={experiment} does not use it with this "
                "algebra, model and other settings. Leave it out."
            )


def warn_of_unused(cfg: DictConfig, used: set[str]) -> None:
    """The same for a user's YAML files, which may hold keys for other cells or other programs."""
    raw: Any = OmegaConf.to_container(cfg)
    unset, ours = _packaged("config.yaml"), _packaged("experiment/*.yaml")
    for key in sorted(raw.keys() - used - ours.keys() - {"algebra_name", "search", "tuned"}):
        if key not in unset or (unset[key] == "null" and raw[key] is not None):
            print(f"Warning: the config sets {key}, which nothing reads.", file=sys.stderr)


def is_as_packaged(cfg: Any, key: str) -> bool:
    """Whether a key has the value that config.yaml gives it."""
    return cfg.get(key) == safe_load(_packaged("config.yaml")[key])


@cache
def _packaged(pattern: str) -> dict[str, str]:
    """The top-level keys of the package's config files, with the start of their values."""
    found = Path(str(files("cstar_experiments.conf"))).glob(pattern)
    text = "".join(path.read_text("utf-8") for path in found)
    groups = dict.fromkeys(("dataset", "algebra", "model"), "")
    return groups | dict(re.findall(r"(?m)^(\w+): ?(\S*)", text))


def _is_path(settings: Any, name: str) -> bool:
    hint = hints(type(settings))[name]
    return Path in (hint, *get_args(hint))
