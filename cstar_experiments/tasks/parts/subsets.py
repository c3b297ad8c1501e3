"""The data part for sub-models: which training items each of them gets."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from cstar_experiments.algebras import Real
from cstar_experiments.data.batches import epoch_steps, shuffled_batches, unequal_batches
from cstar_experiments.data.labelled.splits import Part, Splits
from cstar_experiments.data.naming import listed
from cstar_experiments.data.partitions import subsets
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.parts.composed import DataPart
from cstar_experiments.tasks.parts.labelled import (
    best_point_revision,
    divided_sets,
    labelled_info,
    split_remarks,
    training_batch,
)

#: Balanced subsets have to keep this share of the items. Otherwise all rows are shared out.
LEAST_KEPT = 0.8


def net_count(settings: Any, data_sets: int) -> int:
    """One net for each sub-model. Over the reals, one for each data set, on all its subsets."""
    return data_sets if isinstance(settings.algebra, Real) else settings.submodels


class SubsetData(DataPart):
    """Each sub-model has a subset of its own. A batch is (inputs, labels): nets × items × ….

    Images get balanced `subsets`, as in the paper. A table, values, groups and imbalanced classes
    get `shares` of all rows, in which the classes are as common as they are.

    Args:
        images: The size of each balanced subset, in the place of `train_size`.
    """

    def __init__(self, settings: Any, splits: Splits, images: int | None = None) -> None:
        s = self.settings = settings
        self.splits, self.description, self.memory = splits, splits.about(), 2 * splits.nbytes
        if isinstance(s.algebra, Real) and s.partition == "shuffled":
            raise InputError("algebra=real pools the subsets, so it has no partners to shuffle.")
        if s.submodels % len(splits.sets):
            raise InputError(f"submodels must be a multiple of the {len(splits.sets)} data sets.")
        self.nets = net_count(s, len(splits.sets))
        self.sets = divided_sets(s, splits, self.nets // len(splits.sets))
        self.shares = None if images else _shares(s, splits, self.sets[0])
        if self.shares:
            sizes = list(map(len, self.shares))
            per_epoch = max(1, max(sizes) // s.batch_size)
        else:
            self.per_class = _items_per_class(s, splits, self.sets, images)
            sizes = [self.per_class * len(splits.first.classes)] * s.submodels
            per_epoch = epoch_steps(sizes[0], s.batch_size, "training images per sub-model")
        self.per_epoch, self.steps = per_epoch, s.length(per_epoch)
        #: Each sub-model's weight in the loss, and each class's. None is equal weights.
        self.group_weights: np.ndarray | None = None
        if s.group_weights == "rows" and splits.first.groups:
            self.group_weights = np.array(sizes, np.float32) / np.float32(np.mean(sizes))
        self.class_weights = self._class_weights() if s.class_weights else None
        remarks = split_remarks(s, splits, self.sets) + self._size_remarks(sizes)
        revision = 0 if images else best_point_revision(s, self.sets)
        self.info = labelled_info(splits, remarks, revision)

    @property
    def is_validated(self) -> bool:
        return any(len(part.val) for part in self.sets) or bool(self.settings.val_size)

    @cached_property
    def subsets(self) -> np.ndarray:
        """The balanced subsets: sub-models × items."""
        s, labels = self.settings, self.splits.labels
        rng = np.random.default_rng([s.seed, 0])
        draw = partial(subsets, partition=s.partition, alpha=s.alpha, rng=rng)
        each = s.submodels // len(self.sets)
        rows = [part.train[draw(labels[part.train], each, self.per_class)] for part in self.sets]
        return np.concatenate(rows).astype(np.int32)

    @cached_property
    def trained_rows(self) -> np.ndarray:
        """Every item that some sub-model trains on."""
        return np.unique(np.concatenate(self.shares or self.subsets))

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """All items, flattened. Under `partition=shuffled`, only the first sub-model of each data
        set has true labels."""
        items, labels = self.splits.items(), self.splits.labels.copy()
        if self.settings.partition == "shuffled":
            rng = np.random.default_rng([self.settings.seed, 2])
            for part in self.sets:
                partners = self.subsets[part.submodels][1:]
                labels[partners] = rng.permuted(labels[partners], axis=1)
        return items.reshape(len(items), -1), labels

    def draw(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        if self.shares:
            rows = unequal_batches(self.shares, s.batch_size, s.seed, start, count)
        else:
            rows = shuffled_batches(self.subsets, s.batch_size, s.seed, start, count)
        return rows.reshape(count, self.nets, -1)

    def batch(self, arrays: Any, drawn: Array, key: Array) -> tuple[Array, Array]:
        return training_batch(self.settings, self.splits.first.shape, arrays, drawn, key)

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self.splits.seen().arrays()

    def _class_weights(self) -> tuple[float, ...]:
        """Scaled so that the training items' weights average 1."""
        classes, given = self.splits.first.classes, self.settings.class_weights
        counts = np.bincount(self.splits.labels[self.trained_rows], minlength=len(classes))
        weights = 1 / np.maximum(counts, 1) if given == "balanced" else np.array(given)
        if len(weights) != len(classes):
            raise InputError(f"class_weights needs a number for each of {listed(classes, 20)}.")
        return tuple((weights / np.average(weights, weights=counts)).tolist())

    def _size_remarks(self, sizes: Sequence[int]) -> list[str]:
        """How many items are trained on, where that is not each of them once."""
        if self.settings.partition == "shared":
            return [f"All sub-models train on the same {sizes[0]:,} of the training examples."]
        if sum(sizes) == sum(len(part.train) for part in self.sets):
            return []
        is_balanced = not self.shares and self.settings.partition != "dirichlet"
        how = ", equally many of each class" if is_balanced else ""
        return [f"The sub-models train on {sum(sizes):,} of the training examples{how}."]


class _RarestClass(NamedTuple):
    items: int
    dataset: str
    label: int


def _items_per_class(s: Any, splits: Splits, sets: Sequence[Part], images: int | None) -> int:
    """The images of each class in a balanced subset. The rarest class limits them."""
    classes, each = len(splits.first.classes), s.submodels // len(sets)
    rarest = min(
        _RarestClass(int(count), part.name, label)
        for part in sets
        for label, count in enumerate(np.bincount(splits.labels[part.train], minlength=classes))
    )
    name = splits.sets[rarest.dataset].classes[rarest.label]
    scarce = f"class '{name}' of {rarest.dataset} has only {rarest.items} images to train on"
    if s.val_size:
        scarce += f" after val_size={s.val_size}"
    most = rarest.items if s.partition == "shared" else rarest.items // each
    if most == 0:
        raise InputError(f"There are {each} sub-models, but {scarce}. Lower submodels.")
    if images:
        key, wanted, least = "images", images, classes
    elif s.train_size:
        key, wanted, least = "train_size", s.train_size, s.submodels * classes
    else:
        return max(rarest.items // each, 1)
    if not 1 <= wanted // least <= most:
        raise InputError(
            f"{key} is {wanted}, but must be from {least} to {most * least}: every sub-model takes "
            f"at least one image of each class, and {scarce}."
        )
    return wanted // least


def _shares(s: Any, splits: Splits, part: Part) -> list[np.ndarray] | None:
    """Each sub-model's group, or its share of all rows. None where balanced subsets serve."""
    data = splits.first
    if s.partition != "disjoint" and data.groups:
        raise InputError(f"dataset.group shares out the rows, so partition={s.partition} cannot.")
    if s.partition in ("dirichlet", "shuffled"):
        if data.target:
            raise InputError(f"partition={s.partition} needs classes, and this target has values.")
        return None
    if len(splits.sets) > 1:
        return None
    are_images = not (data.target or data.groups or data.are_measurements)
    shares_all = s.partition == "shared" and not s.train_size and s.submodels > 1
    are_shared_rows = shares_all and data.inputs.are_rows
    if are_images and not are_shared_rows and not _is_lopsided(s, splits.labels[part.train]):
        return None
    # Runs without this revision cut such images to their rarest class, and gave sub-models that
    # share their rows only the share of one.
    splits.is_revised |= are_images or shares_all

    train = splits.sample(part.train, _row_count(s, len(part.train)))
    if data.groups and splits.owners is not None:
        rows = [train[splits.owners[train] == number] for number in range(s.submodels)]
        for name, own in zip(data.groups.names, rows, strict=True):
            if not len(own):
                raise InputError(f"val_size and train_size leave group '{name}' no training rows.")
        return rows
    train = _by_class(train, splits, s.seed)
    if s.partition == "shared":
        return [train] * s.submodels
    return [train[start :: s.submodels] for start in range(s.submodels)]


def _by_class(rows: np.ndarray, splits: Splits, seed: int) -> np.ndarray:
    """Shuffled within each class, so that dealing them out in turn keeps the classes' shares."""
    rows = np.random.default_rng([seed, 0]).permutation(rows)
    return rows[np.argsort(splits.strata.classes[rows], kind="stable")]


def _is_lopsided(s: Any, labels: np.ndarray) -> bool:
    """Whether balanced subsets would throw away much of the data unasked."""
    if s.train_size or s.partition != "disjoint":
        return False
    counts = np.bincount(labels)
    return bool(counts.min() * len(counts) < LEAST_KEPT * counts.sum())


def _row_count(s: Any, offered: int) -> int:
    """How many different rows the sub-models train on."""
    count, least = s.train_size or offered, s.submodels
    if s.partition == "shared":
        count, least = s.train_size // s.submodels if s.train_size else offered, 1
    if not least <= count <= offered:
        remedy = (
            f", so train_size cannot be {s.train_size}." if s.train_size else ". Lower submodels."
        )
        raise InputError(
            f"There are {offered} rows to train on and {s.submodels} sub-models{remedy}"
        )
    return count
