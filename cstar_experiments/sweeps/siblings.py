"""Checking a sweep's cells, once for all those that differ only in their seed or a rate."""

import json
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, get_type_hints

from omegaconf import DictConfig, OmegaConf
from pydantic import TypeAdapter

from cstar_experiments.config.cells import build_run
from cstar_experiments.config.keys import used_keys
from cstar_experiments.settings import REGULARISERS, Training
from cstar_experiments.sweeps.grids import Cell, Grid
from cstar_experiments.sweeps.searched_keys import searched_keys
from cstar_experiments.training.estimates import check
from cstar_experiments.training.run import Run

#: In the package's own tasks, these change neither the data nor any shape.
NUMBERS = ("seed", "lr", "clip_norm", "slope", "alpha", *({*REGULARISERS} - {"schedule"}))


def family(cell: Cell) -> tuple:
    """What siblings share. Zero turns some keys off, and so takes them out of the hash."""
    numbers = {key: _number(cell[key]) for key in cell.keys() & NUMBERS}
    kinds = {key: key == "seed" or n > 0 for key, n in numbers.items() if n is not None}
    return tuple((cell | kinds).items())


@dataclass
class Checked:
    """A cell that has been composed, and is built and measured when that is needed."""

    cell: Cell
    cfg: DictConfig
    here: bool

    @cached_property
    def used(self) -> set[str]:
        return used_keys(self.cfg)

    @cached_property
    def run(self) -> Run:
        return build_run(self.cfg)

    @cached_property
    def work(self) -> float:
        return check(self.run, self.here)

    @cached_property
    def searched(self) -> tuple[list[str], list[str]]:
        return searched_keys(self.cfg, self.used, {key.lstrip("+") for key in self.cell})

    @cached_property
    def speaks_for_siblings(self) -> bool:
        """A user's task, or a key that refers to one of `NUMBERS`, may do anything with it."""
        references = re.findall(r"\${[^}]*", str(OmegaConf.to_container(self.cfg)))
        referred = set(re.findall(r"\w+", " ".join(references)))
        return "task" not in self.run.config and referred.isdisjoint(NUMBERS)


class Checker:
    """Keeps the last family alone, since a task holds its data. So give it siblings in turn."""

    def __init__(self, grid: Grid, here: bool) -> None:
        self._grid, self._here = grid, here
        self._family: tuple | None = None

    def first(self, cell: Cell) -> Checked:
        """The cell that stands for this one's family."""
        if family(cell) != self._family:
            self._first = Checked(cell, self._grid.compose(cell), self._here)
            self._family = family(cell)
        return self._first

    def run(self, cell: Cell) -> tuple[Run, Checked]:
        """The cell's run, of which only the name and the state hold; and whose work it has."""
        first = self.first(cell)
        config = dict(first.run.config)
        kind: Any = type(first.run.task.settings)
        config.pop("variant", None)
        try:
            for key in cell.keys() & NUMBERS & config.keys():
                if (number := _number(cell[key])) is not None:
                    config[key] = _adapter(kind, key).validate_python(number)
            if first.speaks_for_siblings:
                return replace(first.run, config=config).settled(), first
        except ValueError:
            pass  # The whole check says what is wrong.
        own = Checked(cell, self._grid.compose(cell), self._here)
        return own.run, own


def _number(text: str) -> float | None:
    return json.loads(text) if re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?(e-?\d+)?", text) else None


@cache
def _adapter(kind: type, key: str) -> TypeAdapter:
    hints = (get_type_hints(each, include_extras=True) for each in (kind, Training))
    return TypeAdapter(next(known[key] for known in hints if key in known))
