"""What a net is to predict: classes, or values that it learns in standard units."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cstar_experiments.data.naming import WORDS
from cstar_experiments.data.scaling import FARTHEST, Scaling, moments
from cstar_experiments.errors import InputError

#: Up to this many different whole numbers are classes.
FEW_CLASSES = 20
#: More of them are values if each has fewer items than this, on average.
_ITEMS_PER_CLASS = 5


@dataclass(frozen=True)
class Target:
    """For each output of a regression, what is subtracted from it and what it is divided by."""

    mean: Sequence[float]
    scale: Sequence[float]

    @classmethod
    def from_record(cls, details: Mapping[str, Any]) -> Self | None:
        """Restores the scaling from a record's details. None for a classifier."""
        return cls(**details["target"]) if "target" in details else None

    @classmethod
    def fitted(cls, source: object, train: np.ndarray, scaling: Scaling) -> Self:
        """Fits the scaling to the training targets, rows × outputs. Refuses a constant target."""
        name, varies = scaling.of_columns(source, "targets", train), np.ptp(train, axis=0) > 0
        if not (varies.all() if name == "columns" else varies.any()):
            raise InputError(f"In {source}, the target is the same for all training examples.")
        return cls(*moments(train, name))

    def standard(self, values: np.ndarray) -> np.ndarray:
        """Converts values in their own units to the standardised float32 that a net learns."""
        values = (values - np.array(self.mean)) / np.array(self.scale)
        if (abs(values) > FARTHEST).any():
            raise InputError("A value to predict lies far beyond those of the training rows.")
        return values.astype(np.float32, "C")

    def in_units(self, outputs: np.ndarray) -> np.ndarray:
        """Converts a net's outputs back to the data's units."""
        return outputs * np.array(self.scale) + np.array(self.mean)


def guess_target_kind(numbers: np.ndarray) -> str | None:
    """Returns `classes` or `values` for a numeric target, or None if it could be either."""
    if (numbers % 1).any():
        return "values"
    distinct = len(np.unique(numbers))
    if distinct <= FEW_CLASSES:
        return "classes"
    return "values" if len(numbers) < _ITEMS_PER_CLASS * distinct else None


def label_type_of(classes: Sequence[str]) -> str:
    """The name of the type that pandas would give these classes, if that keeps their spelling.

    >>> [label_type_of(names) for names in (["0", "1"], ["01", "1"], ["FALSE", "TRUE"])]
    ['int', 'str', 'bool']
    """
    if sorted(name.casefold() for name in classes) == ["false", "true"]:
        return "bool"
    for kind in (int, float):
        with suppress(ValueError):
            if all(str(kind(name)).removesuffix(".0") == name for name in classes):
                return kind.__name__
    return "str"


def typed(classes: Sequence[str], label_type: str) -> list[Any]:
    """Converts the classes' names back to the type that they had in the data's file."""
    if label_type == "bool":
        return [name.casefold() in ("true", "1") for name in classes]
    return list(map({"int": int, "float": float, "str": str}[label_type], classes))


def as_classes(
    source: object, labels: Mapping[str, np.ndarray], names: Sequence[str] = ()
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """Returns each split's labels as int32 positions among the classes, and the classes' names.

    The classes are the training split's, sorted. Any other in a later split is refused. If `names`
    is given, the labels are positions in it.
    """

    def named(found: np.ndarray) -> list[str]:
        return [names[label] if names else str(label) for label in found]

    classes = {name: place for place, name in enumerate(named(np.unique(labels["train"])))}
    if len(classes) < 2:
        raise InputError(f"The training data in {source} has only one class.")
    positions = {}
    for split, y in labels.items():
        seen, codes = np.unique(y, return_inverse=True)
        if unseen := [name for name in named(seen) if name not in classes]:
            is_number = unseen[0].lstrip("-").isdecimal()
            hint = " If the labels are amounts, pass dataset.predict=values." if is_number else ""
            raise InputError(
                f"In {source}, the {WORDS[split]} class '{unseen[0]}' has no training images or "
                f"rows.{hint}"
            )
        positions[split] = np.array([classes[name] for name in named(seen)], np.int32)[codes]
    return positions, tuple(classes)
