"""Predictors whose sub-models do not all answer the same question."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.data.naming import number_of
from cstar_experiments.data.tables.cells import name_key
from cstar_experiments.data.tables.columns import Columns
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.training.task import Predictor, chosen


def answers(outputs: np.ndarray, target: Target | None) -> np.ndarray:
    """A net's outputs, sub-models × items × outputs, as scores or as values in their units."""
    if (overflown := ~np.isfinite(outputs).all((0, 2))).any():
        raise InputError(f"Example {overflown.argmax()} is so large that the net overflows.")
    return target.in_units(outputs) if target else outputs


@dataclass(frozen=True, kw_only=True)
class Ensembles(Predictor):
    """Classifiers, with an ensemble for each data set."""

    #: Each data set's classes, and a row of its sub-models.
    names: Mapping[str, Sequence[Any]]
    members: np.ndarray
    #: Those of a row that the ensemble listens to.
    voters: slice
    #: Whether each sub-model has a task of its own, so that they have no ensemble.
    apart: bool = False

    def __post_init__(self) -> None:
        if len(self.names) == 1:
            object.__setattr__(self, "classes", *self.names.values())

    def scores(
        self, x: Any, submodel: int | None = None, dataset: str | None = None, **options: Any
    ) -> np.ndarray:
        if self.apart and submodel is None:
            raise InputError("Each sub-model had a shift of its own, so choose a submodel.")
        row = self.members[list(self.names).index(self.dataset(submodel, dataset))]
        listened = row[self.voters] if submodel is None else [submodel]
        return self.outputs(x, **options)[listened].mean(0)

    def predict(
        self, x: Any, submodel: int | None = None, dataset: str | None = None, **options: Any
    ) -> np.ndarray:
        best = self.scores(x, submodel, dataset, **options).argmax(-1)
        return np.array(self.names[self.dataset(submodel, dataset)])[best]

    def dataset(self, submodel: int | None, name: str | None = None) -> str:
        """The one data set that fits what is given."""
        if name is not None and name not in self.names:
            raise unknown("dataset", name, self.names)
        holds = map(np.any, np.isin(self.members, chosen(submodel, self.members.size)))
        found = [one for one, held in zip(self.names, holds, strict=True) if held]
        if name is None and len(found) > 1:
            raise InputError(f"Choose one of {', '.join(found)} with dataset=, or a submodel.")
        if name is not None and name not in found:
            raise InputError(f"Sub-model {submodel} was trained on {found[0]}, not on {name}.")
        return name or found[0]


@dataclass(frozen=True)
class Rows(Predictor):
    """Classes or values. Where there are groups, a row is answered by its group's sub-model."""

    groups: Sequence[str] = ()
    columns: Columns | None = None

    def number(self, submodel: int | str | None) -> int | None:
        """A sub-model's number, given that or its group's name."""
        if not isinstance(submodel, str):
            return submodel
        if not self.groups:
            raise InputError(f"submodel is '{submodel}', but this run's sub-models have no names.")
        alike = [name for name in self.groups if name_key(name) == name_key(submodel)]
        if submodel not in self.groups and len(alike) != 1:
            raise unknown("group", submodel, self.groups)
        return list(self.groups).index(submodel if submodel in self.groups else alike[0])

    def scores(self, x: Any, submodel: int | str | None = None, **options: Any) -> np.ndarray:
        if submodel is not None or not (self.groups and self.columns and self.columns.group):
            return super().scores(x, self.number(submodel), **options)
        table, name = self.columns.table(x), self.columns.group
        if table is None or not table.find(name):
            raise InputError(
                f"Each {name} has a sub-model of its own. Give a table with the column '{name}', "
                "or choose a submodel."
            )
        owners, outputs = table.positions(name, self.groups, ()), self.outputs(table, **options)
        if strangers := int((owners < 0).sum()):
            print(
                f"Warning: {table.source}: the mean of all sub-models answers "
                f"{number_of(strangers, 'row')} whose {name} is empty or was not trained on.",
                file=sys.stderr,
            )
        own = outputs[owners.clip(0), np.arange(len(owners))]
        return np.where(owners[:, None] < 0, outputs.mean(0), own)

    def predict(self, x: Any, submodel: int | str | None = None, **options: Any) -> np.ndarray:
        """A single target has no axis of its own, as in the user's file."""
        answers = super().predict(x, self.number(submodel), **options)
        return answers[:, 0] if answers.shape[1:] == (1,) else answers


@dataclass(frozen=True)
class Signals(Predictor):
    """Each sub-model draws a picture or an object of its own, so they have no mean."""

    def scores(self, x: Any, submodel: int | None = None, **options: Any) -> np.ndarray:
        outputs = self.outputs(x, **options)
        return outputs if submodel is None else outputs[chosen(submodel, len(outputs))[0]]
