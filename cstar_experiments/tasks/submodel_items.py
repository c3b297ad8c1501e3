"""How many training items each sub-model gets, and which."""

from typing import Any

import numpy as np

from cstar_experiments.data.labelled.splits import Part, Splits
from cstar_experiments.errors import InputError

#: Balanced subsets have to keep this share of the items.
_LEAST_KEPT = 0.8


def balanced_limit(settings: Any, splits: Splits, parts: list[Part]) -> tuple[int, int, str]:
    """The usual and the largest number of images of each class in a subset, and what limits it."""
    s, classes = settings, len(splits.first.classes)
    each = s.submodels // len(parts)
    smallest, name, label = min(
        (int(count), part.name, label)
        for part in parts
        for label, count in enumerate(np.bincount(splits.labels[part.train], None, classes))
    )
    scarce = f"class '{splits.sets[name].classes[label]}' of {name} has only {smallest} images"
    scarce += " to train on" + (f" after val_size={s.val_size}" if s.val_size else "")
    most = smallest if s.partition == "shared" else smallest // each
    if most == 0:
        raise InputError(f"There are {each} sub-models, but {scarce}. Lower submodels.")
    return max(smallest // each, 1), most, scarce


def items_per_class(settings: Any, splits: Splits, parts: list[Part]) -> int:
    """The images of each class in a balanced subset."""
    s, (usual, most, scarce) = settings, balanced_limit(settings, splits, parts)
    if s.train_size is None:
        return usual
    least = s.submodels * len(splits.first.classes)
    if not 1 <= s.train_size // least <= most:
        raise InputError(
            f"train_size is {s.train_size}, but must be from {least} to {most * least}: every "
            f"sub-model takes at least one image of each class, and {scarce}."
        )
    return s.train_size // least


def _is_lopsided(settings: Any, splits: Splits, part: Part) -> bool:
    """Whether balanced subsets would throw away much of the data, and its class shares."""
    if settings.train_size or settings.partition != "disjoint":
        return False
    counts = np.bincount(splits.labels[part.train])
    return bool(counts.min() * len(counts) < _LEAST_KEPT * counts.sum())


def own_rows(settings: Any, splits: Splits, part: Part) -> list[np.ndarray] | None:
    """Each sub-model's group, or its share of all rows with the classes as common as they are.
    None for data that takes balanced subsets."""
    s, data, train = settings, splits.first, part.train
    if s.partition != "disjoint" and data.groups:
        raise InputError(f"dataset.group shares out the rows, so partition={s.partition} cannot.")
    if s.partition in ("dirichlet", "shuffled"):
        if data.target:
            raise InputError(f"partition={s.partition} needs classes, and this target has values.")
        return None
    if len(splits.sets) > 1:
        return None
    if not (data.target or data.groups or data.are_measurements):
        if not _is_lopsided(s, splits, part):
            return None
        splits.is_revised = True
    shared = s.partition == "shared"
    count = len(train)
    if s.train_size:
        count = s.train_size // s.submodels if shared else s.train_size
    if count > len(train) or count < (1 if shared else s.submodels):
        raise InputError(
            f"There are {len(train)} rows to train on and {s.submodels} sub-models"
            + (
                f", so train_size cannot be {s.train_size}."
                if s.train_size
                else ". Lower submodels."
            )
        )
    train = splits.sample(train, count)
    if data.groups and splits.owners is not None:
        rows = [train[splits.owners[train] == number] for number in range(s.submodels)]
        if empty := [
            name for name, own in zip(data.groups.names, rows, strict=True) if not len(own)
        ]:
            raise InputError(f"val_size and train_size leave group '{empty[0]}' no training rows.")
        return rows
    train = np.random.default_rng([s.seed, 0]).permutation(train)
    train = train[np.argsort(splits.strata.classes[train], kind="stable")]
    return [train if shared else train[start :: s.submodels] for start in range(s.submodels)]
