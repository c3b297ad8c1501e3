"""Checking a sweep's cells, once for each family: the cells that differ only in `NUMBERS`."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from cstar_experiments.config.compose import Composed
from cstar_experiments.config.keys import is_as_packaged
from cstar_experiments.config.runs import build_run
from cstar_experiments.config.spec import Spec, resolve
from cstar_experiments.config.values import names
from cstar_experiments.errors import InputError
from cstar_experiments.settings import REGULARISERS, Training
from cstar_experiments.sweeps.grids import Cell, Grid, as_typed
from cstar_experiments.training.estimates import Needs, check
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
    """A cell that is resolved, built and measured as far as that is needed."""

    grid: Grid
    cell: Cell
    #: Whether it is to train on this machine, and so has to fit it.
    here: bool

    @property
    def composed(self) -> Composed:
        return self.grid.compose(self.cell)

    @cached_property
    def spec(self) -> Spec:
        return resolve(self.composed)

    @cached_property
    def run(self) -> Run:
        return build_run(self.spec)

    @cached_property
    def needs(self) -> Needs:
        return check(self.run, self.here)

    @cached_property
    def tuned(self) -> list[str]:
        """The keys that its search's winner counts as searched.

        A typed key is not, nor is a regulariser that a YAML file sets. One that the net lacks is,
        although no trial varies it, so that all nets share a table.
        """
        spec, search = self.spec, self.spec.search
        if search is None:
            return []
        tuned: list[str] = [key for key in ("init", "lr") if key in spec.used - spec.typed]
        if not search.wide:
            return tuned
        for key in REGULARISERS:
            values = getattr(search, key)
            is_open = key not in spec.typed and is_as_packaged(self.composed.config, key)
            if values and is_open and self._optimiser_takes(key, values[0]):
                tuned.append(key)
        return tuned

    @cached_property
    def speaks_for_siblings(self) -> bool:
        """A user's task, or a key that refers to one of `NUMBERS`, may do anything with it."""
        references = re.findall(r"\${[^}]*", str(self.composed.raw))
        referred = set(re.findall(r"\w+", " ".join(references)))
        return "task" not in self.run.config and referred.isdisjoint(NUMBERS)

    def _optimiser_takes(self, key: str, value: Any) -> bool:
        """A user's optimiser may have a decay of its own, or follow no schedule."""
        if key in names(Training):
            try:
                build_run(resolve(self.grid.compose(self.cell | {key: as_typed(value)})))
            except InputError:
                return False
        return True


class Checker:
    """Keeps the last family alone, since a task holds its data. So give it siblings in turn."""

    def __init__(self, grid: Grid, here: bool) -> None:
        self._grid, self._here = grid, here
        self._family: tuple | None = None

    def first(self, cell: Cell) -> Checked:
        """The cell that stands for this one's family."""
        if family(cell) != self._family:
            self._first, self._family = Checked(self._grid, cell, self._here), family(cell)
        return self._first

    def locate(self, cell: Cell) -> tuple[Path, Checked]:
        """The cell's folder, and a checked cell that has its data, its options and its needs."""
        first = self.first(cell)
        if first.speaks_for_siblings:
            kind: Any = first.spec.task_class.settings_type
            typed = {
                key: _number(cell[key]) for key in cell.keys() & NUMBERS & first.run.config.keys()
            }
            with suppress(ValueError):  # The whole check, below, says what is wrong.
                numbers = {
                    key: _adapter(kind, key).validate_python(number)
                    for key, number in typed.items()
                    if number is not None
                }
                return first.run.folder_with(numbers), first
        own = Checked(self._grid, cell, self._here)
        return own.run.folder, own


def _number(text: str) -> float | None:
    return json.loads(text) if re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?(e-?\d+)?", text) else None


@cache
def _adapter(kind: type, key: str) -> TypeAdapter:
    hints = (get_type_hints(each, include_extras=True) for each in (kind, Training))
    return TypeAdapter(next(known[key] for known in hints if key in known))
