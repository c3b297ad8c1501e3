"""What the tasks on labelled data share: its keys, reading it, and its description."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import Inputs, scaled
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import Purpose
from cstar_experiments.data.labelled.row_splits import SeenRows, ValSize
from cstar_experiments.data.labelled.splits import CURVE_ITEMS, Part, Splits
from cstar_experiments.data.labelled.stored_runs import StoredRun
from cstar_experiments.data.labelled.targets import Target, typed
from cstar_experiments.errors import InputError
from cstar_experiments.layers.dropout import coarse_mask
from cstar_experiments.records.record import read_record
from cstar_experiments.records.weights import load_rows
from cstar_experiments.settings import (
    Augment,
    ClassLoss,
    Count,
    CountOrShare,
    DropRate,
    EpochSettings,
    NetSettings,
    added,
)
from cstar_experiments.tasks.parts.augmentation import augmented
from cstar_experiments.tasks.parts.composed import DataInfo, ModelPart
from cstar_experiments.tasks.parts.models import AUGMENT, INPUT_DROPOUT, class_errors, value_errors
from cstar_experiments.training.task import Params

#: The entries of a record's details that `Description` needs.
DESCRIPTION_KEYS = frozenset({"image_shape", "classes"})
#: Added to the revision of a run whose samples of rows have been corrected. No other correction
#: adds as much, so that their sums differ.
SAMPLES_IN_PROPORTION = 10


@dataclass(frozen=True, kw_only=True)
class LabelledSettings(NetSettings, EpochSettings):
    dataset: LabelledDataset
    batch_size: Count
    val_size: CountOrShare
    test_size: Count | None
    loss: ClassLoss = added("cross_entropy")
    augment: Augment = added(())
    input_dropout: DropRate = added(0.0)
    #: The folder that `init_from` names. The spec sets it.
    source_run: Path | None = None
    #: The run's own folder, which `load` sets where it needs the data as that run had it.
    replayed_run: Path | None = None

    @classmethod
    def derived_from(cls, examples: Examples) -> dict[str, Any]:
        """The values that a user's data gives to keys which are left unset."""
        return {}


@dataclass(frozen=True)
class Description:
    """All that a net needs to know of labelled data."""

    inputs: Inputs
    #: For each data set, its classes as text. Empty for values.
    class_names: Mapping[str, Sequence[str]]
    #: For each data set, its classes as its file held them, which is how `predict` answers.
    labels: Mapping[str, Sequence[Any]]
    #: The units of the values to predict, or None for classes.
    target: Target | None
    groups: Sequence[str]

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From `Splits.about`, or from a record's details, which hold that."""
        names, types = stored["classes"], stored.get("label_types", {})
        labels = {dataset: typed(own, types.get(dataset, "str")) for dataset, own in names.items()}
        inputs, target = Inputs.from_record(stored), Target.from_record(stored)
        return cls(inputs, names, labels, target, stored.get("groups", ()))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one item: height, width, channels. A row of n values has the shape (1, n, 1)."""
        return self.inputs.shape

    @property
    def outputs(self) -> int:
        """The number of classes, or of values to predict."""
        return len(self.target.mean if self.target else next(iter(self.class_names.values())))

    def errors(self, loss: str, outputs: Array, labels: Array) -> Array:
        """The net's errors under the `loss` key, with an axis for its outputs last."""
        return (value_errors if self.target else class_errors)(loss, outputs, labels)


class LabelledModel(ModelPart):
    """A model from labelled items to a score for each class, or to values."""

    description: Description
    #: The axes of a set's members, for a model that takes sets of items.
    set_shape: tuple[int, ...] = ()

    @abstractmethod
    def on_encoded(self, params: Params) -> Callable[[Array], Array]:
        """A function that JAX can trace, from encoded items to items × sub-models × outputs."""


def read_splits(
    settings: LabelledSettings,
    data_dir: Path,
    takes_tables: bool = False,
    val_size: ValSize | None = None,
) -> Splits:
    """Reads, splits and encodes the `dataset`, and refuses keys that do not suit it.

    Args:
        takes_tables: Whether the task takes tables, groups and values, besides classified images.
        val_size: What to hold out, if not the key of that name.
    """
    purpose = Purpose(
        settings.val_size if val_size is None else val_size,
        own_model=bool(getattr(getattr(settings, "model", None), "build", None)),
        warm_start=stored_run(settings.source_run),
        replayed=stored_run(settings.replayed_run),
    )
    splits = Splits.read(settings.dataset, data_dir, purpose)
    data = splits.first
    if not takes_tables and (data.target or data.groups or data.are_measurements):
        raise InputError(
            f"This experiment takes images in classes, with no groups, but read {splits.summary()}"
        )
    if data.target and settings.loss == "cross_entropy":
        raise InputError(
            "loss=cross_entropy is for classes, but this target has values. Pass "
            "loss=squared or loss=huber, or dataset.predict=classes."
        )
    if settings.augment and min(data.shape[:2]) == 1:
        raise InputError(f"augment is for images, but the examples have shape {data.shape}.")
    return splits


def stored_run(folder: Path | None) -> StoredRun | None:
    if folder is None:
        return None
    record, rows = read_record(folder), load_rows(folder)
    is_users = "source" in record.provenance or record.settings.get("dataset") == "custom"
    return StoredRun(
        record.config,
        record.details,
        record.provenance.get("data", {}),
        is_built_in=not is_users,
        seen=SeenRows.from_arrays(rows) if rows and "trained" in rows else None,
    )


def divided_sets(settings: LabelledSettings, splits: Splits, submodels: int = 1) -> list[Part]:
    """Each data set's training, validation and test items, and its share of the sub-models."""
    sets = splits.parts(settings.test_size, submodels)
    if settings.keep_best:
        for part in sets:
            splits.check_best_point(part)
    return sets


def labelled_info(splits: Splits, remarks: Sequence[str] = (), revision: int = 0) -> DataInfo:
    """Call it once all samples are drawn, since they count towards the revision.

    Args:
        remarks: Sentences to follow the summary of what was read.
        revision: What the task's own corrections add.
    """
    return DataInfo(
        fingerprints={name: data.fingerprint for name, data in splits.sets.items()},
        names={name: data.classes for name, data in splits.sets.items()},
        notes=splits.notes,
        summary=" ".join([splits.summary(), *remarks]),
        extra_revision=revision + (SAMPLES_IN_PROPORTION if splits.is_revised else 0),
    )


def split_remarks(settings: LabelledSettings, splits: Splits, sets: Sequence[Part]) -> list[str]:
    """For the summary: where other items are scored than the keys or the files suggest."""
    remarks = []
    if settings.val_size and splits.first.val:
        remarks.append("Its own validation split serves in place of val_size.")
    scored = sum(len(part.test) for part in sets)
    if scored < sum(len(data.test.labels) for data in splits.sets.values()):
        remarks.append(f"test_size scores a sample of {scored:,}.")
    return remarks


def best_point_revision(settings: LabelledSettings, sets: Sequence[Part]) -> int:
    """1 where `keep_best` goes by a sample of the validation items. In runs without this, the
    sample's classes were out of proportion."""
    is_sampled = any(len(part.val) > CURVE_ITEMS for part in sets)
    return 1 if settings.keep_best and is_sampled else 0


def training_batch(
    settings: LabelledSettings, shape: Sequence[int], arrays: Any, rows: Array, key: Array
) -> tuple[Array, Array]:
    """These rows' inputs, scaled and augmented, and their labels. Items may be flattened."""
    items, labels = arrays
    x = scaled(items[rows])
    if settings.augment:
        images = x.reshape(-1, *shape)
        x = augmented(images, settings.augment, jax.random.fold_in(key, AUGMENT)).reshape(x.shape)
    if settings.input_dropout:
        x *= coarse_mask(jax.random.fold_in(key, INPUT_DROPOUT), settings.input_dropout, x.shape)
    return x, labels[rows]


def outputs_on(net: Callable[[Any], Any], items: Any, rows: np.ndarray, chunk: int) -> np.ndarray:
    """`net` on these rows of `items`, a chunk at a time."""
    if jax.default_backend() == "cpu":
        items = np.asarray(items)  # NumPy gathers rows without compiling.
    return in_chunks(lambda some: net(items[some]), rows, chunk)
