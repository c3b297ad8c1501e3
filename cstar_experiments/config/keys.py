"""Which of a config's keys a run reads, and what is said of the others."""

import inspect
import re
import sys
from collections.abc import Iterable, Mapping, Set
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from yaml import safe_load

from cstar_experiments.config.values import names
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.records.sources import imported
from cstar_experiments.settings import MODEL_KEYS, Options, Training
from cstar_experiments.tasks.parts.composed import ComposedTask
from cstar_experiments.training.task import Task

#: The choices that every record names.
CHOICES = ("experiment", "protocol", "scale")
#: Keys that shape the package's own nets, and that a user's model reads only if it says so.
NET_KEYS = {*MODEL_KEYS, "init", "method", "activation", "parameters", "constant_bias", "penalty"}


def used_keys(kind: type[Task], cfg: Any, raw: Mapping[str, Any]) -> set[str]:
    """The top-level keys that this task's run reads, directly or through `${...}` in `raw`."""
    own = set(names(kind.settings_type))
    idle = kind.settings_type.idle(cfg)
    if cfg.get("init_from"):
        idle = idle | {"init"}
    if issubclass(kind, ComposedTask) and "model" in own and "_target_" in cfg.model:
        # Only the model knows whether it has hidden units.
        idle = idle - {"nonlinearity", "dropout"}
        idle |= _idle_for_model(cfg.model, own)
    sweeping = {"grid", "own_data_grid"}
    used = {*CHOICES, "task", *sweeping, *names(Options), *names(Training), *own} - idle
    referred = re.findall(r"\${(?:[\w.]+:)?(\w+)", str([raw.get(key) for key in used]))
    return used | (raw.keys() & referred)


def _idle_for_model(model: Any, task_keys: set[str]) -> set[str]:
    """The keys of our nets that a user's model has no field for, or that its own file sets."""
    fields = inspect.signature(imported("model", model._target_)).parameters
    taken = {key for key in MODEL_KEYS if key in fields and key not in model}
    if "submodels" in task_keys or "set_size" in task_keys:
        taken.add("algebra")  # The task itself reads it.
    if "nonlinearity" in taken:
        taken.add("slope")
    return {*NET_KEYS, "slope"} - taken


def refuse_unused(typed: Iterable[str], used: Set[str], experiment: str) -> None:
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


def warn_of_unused(raw: Mapping[str, Any], used: Set[str]) -> None:
    """The same for a user's YAML files, which may hold keys for other cells or other programs."""
    defaults, ours = _packaged("config.yaml"), _packaged("experiment/*.yaml")
    for key in sorted(raw.keys() - used - ours.keys() - {"algebra_name", "search", "tuned"}):
        if key not in defaults or (defaults[key] == "null" and raw[key] is not None):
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
