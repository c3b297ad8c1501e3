"""Between plain config values and the dataclasses of settings."""

import dataclasses
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from omegaconf import OmegaConf
from pydantic import TypeAdapter, ValidationError

from cstar_experiments.errors import InputError

T = TypeVar("T")
hints: Any = cache(get_type_hints)
_adapter: Any = cache(TypeAdapter)


def names(kind: Any) -> list[str]:
    """A dataclass's keys."""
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
    """The dataclass with these values, or an `InputError` that names the first wrong one."""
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


def _is_path(settings: Any, name: str) -> bool:
    hint = hints(type(settings))[name]
    return Path in (hint, *get_args(hint))
