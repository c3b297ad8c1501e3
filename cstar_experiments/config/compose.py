"""The config as Hydra composed it, read-only, with what was typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from cstar_experiments.config.arguments import CONFIGS, group_files, parsed, prepared
from cstar_experiments.config.components import task_class
from cstar_experiments.config.keys import used_keys
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.records.sources import look_in
from cstar_experiments.training.task import Task


@dataclass(frozen=True)
class Composed:
    """A config before anything is known of its data. `spec.resolve` takes it from here."""

    #: Plain values, whose references such as `${submodels}` are not resolved.
    raw: Mapping[str, Any]
    #: The command line's `key=value` arguments; in a sweep, with those of the grid.
    overrides: tuple[str, ...]

    @classmethod
    def of(cls, cfg: DictConfig, runtime: DictConfig, overrides: Sequence[str]) -> Self:
        """From Hydra's config and its `hydra.runtime`.

        What a user's files leave unnamed is named after those files, and the modules in and beside
        a --config-dir become importable.
        """
        own = [Path(s.path) for s in runtime.config_sources if s.provider == "command-line"]
        look_in(folder for place in own for folder in (place, place.parent))
        raw: Any = OmegaConf.to_container(cfg)
        raw.pop("hydra", None)
        _name_after_files(raw, runtime.choices)
        return cls(raw, tuple(overrides))

    @cached_property
    def config(self) -> Any:
        """The values with their references resolved, as far as they are read."""
        return OmegaConf.create(dict(self.raw), flags={"readonly": True})

    @cached_property
    def typed(self) -> frozenset[str]:
        """The keys that the overrides set, such as `lr` and `dataset.path`."""
        return frozenset(override.partition("=")[0].lstrip("+") for override in self.overrides)

    @cached_property
    def task_class(self) -> type[Task]:
        return task_class(self.config.task)

    @cached_property
    def used(self) -> frozenset[str]:
        """The top-level keys that its run reads."""
        return frozenset(used_keys(self.task_class, self.config, self.raw))


def compose(*overrides: str, config_dir: str | Path | None = None) -> Composed:
    """The config of one cell, for the arguments that `cstar-train` would take."""
    arguments = parsed(prepared(overrides))
    if arguments.multirun:
        raise InputError(
            "run trains one configuration. Call it in a loop, or sweep with cstar-train -m."
        )
    # Hydra's public compose keeps one global state, which the caller's own program may be using.
    places = create_config_search_path(CONFIGS)
    if folder := config_dir or arguments.config_dir:
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"There is no config folder {folder}.")
        place = f"file://{Path(folder).expanduser().absolute()}"
        places.prepend("command-line", place, SearchPathQuery(provider="schema"))
    cfg = ConfigLoaderImpl(places).load_configuration("config", arguments.overrides, RunMode.RUN)
    return Composed.of(cfg, cfg.hydra.runtime, arguments.overrides)


def _name_after_files(raw: dict[str, Any], files: Any) -> None:
    """`files` has the chosen file of each config group."""
    if isinstance(raw.get("experiment"), dict):
        raise InputError(
            f"experiment/{files.experiment}.yaml must begin with '# @package _global_'."
        )
    raw.setdefault("experiment", files.experiment)
    raw.setdefault("algebra_name", files.algebra)
    for group in ("dataset", "model", "optimizer"):
        if isinstance(raw.get(group), dict) and files.get(group):
            raw[group].setdefault("name", files[group])
    if (coupling := files.get("coupling")) is None:
        return
    if not isinstance(raw.get("coupling"), dict):  # Hydra passes over an optional group's typo.
        raise unknown("coupling", coupling, group_files("coupling"))
    if coupling == "auto" and raw["algebra_name"] != "matrix":
        del raw["coupling"]
    elif "_target_" in raw["coupling"]:
        raw["coupling"].setdefault("name", "hub" if coupling == "auto" else coupling)
