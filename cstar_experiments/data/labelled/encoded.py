"""Labelled data in the one form that tasks read, whatever file it came from."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from cstar_experiments.data.copies import RowDigests, joined
from cstar_experiments.data.labelled.array_inputs import take
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import Inputs, resized
from cstar_experiments.data.labelled.keys import LabelledDataset as LabelledDataset
from cstar_experiments.data.labelled.row_splits import RowSplit, SeenRows
from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.data.naming import listed
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require

_TEST_SPLIT_REMARK = "a fifth is held out as the test split"


class Split(NamedTuple):
    """The inputs and targets of one split, as tasks hold them."""

    #: items × height × width × channels: uint8, or float32 that is already scaled. A row of a
    #: table has height 1 and one channel.
    items: np.ndarray
    #: int32 positions in `LabelledSet.classes`; or items × outputs, in standard units.
    labels: np.ndarray


class Groups(NamedTuple):
    names: Sequence[str]
    #: For each split, each item's position in `names`.
    owners: Mapping[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class LabelledSet:
    """A data set that has been split and encoded. It is cached, so do not change its arrays."""

    #: Includes the `held` items, although the encoding was not fitted to them.
    train: Split
    test: Split
    #: Empty for a regression, which has a `target`.
    classes: tuple[str, ...]
    #: The encoding that turned the file's values into these arrays.
    inputs: Inputs
    #: The set's own validation split.
    val: Split | None = None
    target: Target | None = None
    groups: Groups | None = None
    #: What was decided, filled in or ignored, in a phrase each.
    remarks: tuple[str, ...] = ()
    #: The positions in `train` of the items that are held out for validation.
    held: np.ndarray
    #: Whether the test split was drawn here, so that any prefix of it is a random sample.
    is_test_drawn: bool
    #: As in `Examples` and `RowSplit`.
    label_type: str
    overlap: str
    #: Computes the digests of the training and validation rows, which a finished run stores.
    seen: Callable[[], SeenRows]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.items.shape[1:]

    @property
    def are_measurements(self) -> bool:
        """Whether the items are rows whose columns have scales of their own, unlike pixels."""
        return bool(self.inputs.mean) and self.inputs.are_rows

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "test": self.test} | ({"val": self.val} if self.val else {})

    @cached_property
    def digests(self) -> tuple[str, ...]:
        """Four digests: of the training inputs and labels, then of the test inputs and labels."""
        return tuple(_digest(array) for array in (*self.train, *self.test))

    @cached_property
    def fingerprint(self) -> str:
        """16 hex digits that identify the encoded data. They are part of a run's hash."""
        arrays = [*(self.val or ()), *(self.groups.owners.values() if self.groups else ())]
        parts = [*self.digests, *map(_digest, arrays)]
        # Standardised data looks the same in any units, but predicting from it does not.
        inputs = self.inputs
        if self.target or inputs.mean or inputs.columns or inputs.unused or inputs.is_complex:
            meanings = self.meanings()
            if self.inputs.columns:
                meanings["inputs"]["columns"] = self.inputs.columns.meaning()
            parts.append(json.dumps(meanings))
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]

    def meanings(self) -> dict[str, Any]:
        """What a record keeps of the inputs, the target and the groups."""
        found = self.inputs.for_record() | ({"target": asdict(self.target)} if self.target else {})
        return found | ({"groups": list(self.groups.names)} if self.groups else {})


def encoded(
    examples: Examples,
    split: RowSplit,
    scaling: Scaling,
    inputs: Inputs | None = None,
    target: Target | None = None,
    earlier: SeenRows | None = None,
) -> LabelledSet:
    """Fits the encoding to the training rows, and applies it to all.

    Args:
        examples: The data.
        split: Which rows go where.
        scaling: What decides their scale.
        inputs: A stored net's encoding, which takes the place of a fitted one.
        target: The same for the values to predict.
        earlier: The rows that this net has seen.
    """
    remarks = [*examples.remarks, *split.remarks]
    if "test" not in examples.sizes:
        remarks.insert(0, _TEST_SPLIT_REMARK)
    inputs = inputs or examples.inputs.fitted(split.train, scaling, remarks)
    x, y = examples.inputs.encoded(inputs, remarks), examples.targets
    if examples.classes:
        y = y.astype(np.int32)
    else:
        target = target or Target.fitted(examples.source, y[split.train], scaling)
        y = target.standard(y)

    rows, held = {"train": split.train, "test": split.test}, split.val[:0]
    if "val" in examples.sizes:
        rows["val"] = split.val
    else:
        rows["train"] = np.union1d(split.train, split.val)
        held = np.searchsorted(rows["train"], split.val)
    made = {name: Split(take(x, own), take(y, own)) for name, own in rows.items()}
    groups = None
    if examples.owners is not None:
        owners = {name: examples.owners[own].astype(np.int32) for name, own in rows.items()}
        groups = Groups(list(examples.groups), owners)
        if untested := np.setdiff1d(owners["train"], owners["test"]).tolist():
            remarks.append(f"no test rows for {listed(groups.names[one] for one in untested)}")
    return LabelledSet(
        train=made["train"],
        test=made["test"],
        val=made.get("val"),
        classes=tuple(examples.classes),
        inputs=inputs,
        target=target,
        groups=groups,
        remarks=tuple(remarks),
        held=held,
        is_test_drawn="test" not in examples.sizes,
        label_type=examples.label_type,
        overlap=split.overlap,
        seen=partial(_seen_rows, examples, inputs, split, earlier),
    )


def resized_set(data: LabelledSet, resolution: int | None, source: object) -> LabelledSet:
    """Returns the set with every image cropped and resized to `resolution`, if that is given."""
    if resolution is None:
        return data
    if data.inputs.are_rows and (resolution > 1 or data.shape[1] > 1):
        raise InputError(
            f"dataset.resolution resizes images, but {source} holds rows. If they are "
            "pixels, give dataset.shape=[height,width] too."
        )
    count = sum(len(split.labels) for split in data.splits.values())
    each = resolution**2 * data.shape[2] * data.train.items.itemsize
    require(3 * count * each, f"{count:,} images of that size", "Lower dataset.resolution")
    train, test, *val = (
        Split(np.stack([resized(image, resolution) for image in images]), labels)
        for images, labels in data.splits.values()
    )
    inputs = replace(data.inputs, shape=train.items.shape[1:], resolution=resolution)
    return replace(data, train=train, test=test, val=val[0] if val else None, inputs=inputs)


def _seen_rows(
    examples: Examples, inputs: Inputs, split: RowSplit, earlier: SeenRows | None = None
) -> SeenRows:
    """The digests of the training and validation rows, joined to the `earlier` ones.

    They cover only the columns that the net reads, since a warm start from it will compare those.
    """
    layout = examples.inputs.layout
    if inputs.columns and layout and inputs.columns.names != layout.names:
        examples = replace(examples, inputs=examples.inputs.with_columns(inputs.columns))
    own = SeenRows(examples.digests.take(split.train), examples.digests.take(split.val))
    if earlier is None:
        return own
    return SeenRows(*(_union(*pair) for pair in zip(earlier, own, strict=True)))


def _union(first: RowDigests, second: RowDigests) -> RowDigests:
    return joined([first, second.take(~second.among(first, by_chance=True))])


def _digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.data)
    return digest.hexdigest()[:12]
