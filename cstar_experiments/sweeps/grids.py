"""The cells of a sweep: an experiment's grid, narrowed or extended by the command line."""

import copy
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from cstar_experiments.config.compose import Composed
from cstar_experiments.errors import InputError

MAX_CELLS = 100_000
#: A cell's overrides: for each key, with its `+` if it has one, the value in Hydra's syntax.
Cell = dict[str, str]


def overrides_of(cell: Cell) -> list[str]:
    return [f"{key}={value}" for key, value in cell.items()]


class Grid:
    """The cells of one command, and the config of each."""

    def __init__(self, loader: ConfigLoader, config: DictConfig, arguments: Sequence[str]) -> None:
        self._loader, self._config = loader, config
        self._parser = OverridesParser.create(config_loader=loader)
        self._parsed = cache(self._parser.parse_override)
        self._groups = set(loader.list_groups(""))
        self._composed: dict[Any, tuple[DictConfig, DictConfig]] = {}
        self._cells: dict[Any, Composed] = {}
        parsed = self._parser.parse_overrides(list(arguments))
        self._typed = {override.get_key_element(): _values(override) for override in parsed}
        if math.prod(map(len, self._typed.values())) > MAX_CELLS:
            raise InputError(f"A sweep is limited to {MAX_CELLS:,} runs.")
        if len(self._typed.get("experiment", ())) > 1:
            raise InputError("Sweep one experiment at a time: each has a grid of its own.")

    def cells(self) -> list[Cell]:
        cells = []
        for typed in _combinations(self._typed):
            for part in _narrowed(_parts(self._experiments_grid(typed)), typed):
                cells += [cell | typed for cell in _combinations(part)]
        return cells

    def _experiments_grid(self, typed: Cell) -> Any:
        """A scale's preset may change the grid, so it is read for each choice of groups."""
        choices = {key: typed[key] for key in typed if key.lstrip("+") in self._groups}
        grids = {key: typed[key] for key in typed if "grid" in key.split(".")[0]}
        config = self.compose(choices | grids).config
        grid = config.grid
        is_grid_typed = any(key.lstrip("+").startswith("grid") for key in typed)
        if "dataset.path" in typed and not is_grid_typed and config.own_data_grid is not None:
            grid = config.own_data_grid
        return OmegaConf.to_container(grid or OmegaConf.create(), resolve=True)

    def compose(self, cell: Cell) -> Composed:
        """Composing is slow, so cells that differ only in plain values share one composition."""
        if (whole := tuple(cell.items())) not in self._cells:
            self._cells[whole] = self._compose(cell)
        return self._cells[whole]

    def _compose(self, cell: Cell) -> Composed:
        plain = {key for key in cell if key.lstrip("+~").split("@")[0] not in self._groups}
        shape = tuple((key, None if key in plain else value) for key, value in cell.items())
        if shape not in self._composed:
            composed = self._loader.load_sweep_config(self._config, overrides_of(cell))
            own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
            self._composed[shape] = own, composed.hydra.runtime
        shared, runtime = self._composed[shape]
        cfg = copy.deepcopy(shared)
        for override in map(self._parsed, overrides_of(cell)):
            if override.get_key_element() in plain:
                OmegaConf.update(cfg, override.key_or_group, override.value(), force_add=True)
        return Composed.of(cfg, runtime, overrides_of(cell))


def _values(override: Override) -> list[str]:
    if override.is_delete():
        raise InputError(f"{override.input_line}: a sweep cannot delete keys.")
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} needs hydra/sweeper=optuna.")
    values = override.sweep_string_iterator()
    return [value for value, _ in zip(values, range(MAX_CELLS + 1), strict=False)]


def _parts(grid: Any) -> list[dict[str, list[str]]]:
    parts = grid if isinstance(grid, list) else [grid]
    if not all(isinstance(p, dict) and all(isinstance(v, list) for v in p.values()) for p in parts):
        raise InputError("grid must map keys to lists of values, or be a list of such grids.")
    return [{key: list(map(as_typed, values)) for key, values in part.items()} for part in parts]


def as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _narrowed(parts: list[dict[str, list[str]]], typed: Cell) -> Iterator[dict[str, list[str]]]:
    """A typed value keeps the parts that list it. If none does, it replaces theirs."""
    for key, value in typed.items():
        if any(value in part.get(key, ()) for part in parts):
            parts = [part for part in parts if value in part.get(key, (value,))]
    for part in parts:
        replaced = [key for key in typed if typed[key] not in part.get(key, (typed[key],))]
        # algebra.degree, say, belongs to the algebra that has just been replaced.
        yield {
            key: values
            for key, values in part.items()
            if key not in typed and key.split(".")[0] not in replaced
        }


def _combinations(lists: Mapping[str, list[str]]) -> Iterator[Cell]:
    if empty := [key for key, values in lists.items() if not values]:
        raise InputError(f"{empty[0]} has no values to sweep over.")
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))
