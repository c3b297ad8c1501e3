"""The items of one labelled set or several, as a task draws on them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from cstar_experiments.data.copies import joined
from cstar_experiments.data.labelled.encoded import LabelledSet, Split
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import Purpose, data_notes, load_labelled
from cstar_experiments.data.labelled.row_splits import SeenRows
from cstar_experiments.data.labelled.summary import describe_set
from cstar_experiments.data.sampling import Strata, interleaved, sample
from cstar_experiments.errors import InputError

#: A point of the learning curve scores at most this many items of a split.
CURVE_ITEMS = 1000


class Part(NamedTuple):
    """One data set. Its items are rows of `Splits.items` and `Splits.labels`."""

    name: str
    #: The sub-models that train on it.
    submodels: slice
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Splits:
    """One data set or several, with all their items numbered as the rows of one array.

    `items()` and `labels` hold the items, and `parts` says which belong to each set and split.
    """

    def __init__(self, loaded: Sequence[tuple[LabelledDataset, LabelledSet]]) -> None:
        self.sets = {one.name: data for one, data in loaded}
        self.notes = [note for pair in loaded for note in data_notes(*pair)]
        if len({(data.shape, len(data.classes)) for data in self.sets.values()}) > 1:
            raise InputError(f"{', '.join(self.sets)} differ in image size or number of classes.")
        self.first = first = loaded[0][1]
        if len(self.sets) > 1:
            self._check_combinable()
        self.labels = np.concatenate([split.labels for split in self._all_splits()])
        self.nbytes = sum(split.items.nbytes for split in self._all_splits())
        self.strata = Strata.of(np.zeros(len(self.labels), int) if first.target else self.labels)
        self.owners = None
        if first.groups:
            self.owners = np.concatenate([first.groups.owners[split] for split in first.splits])
            self.strata = self.strata._replace(groups=self.owners)
        #: Whether a sample that has been drawn differs from that of a run without a `rows.npz`.
        #: The data's fingerprint does not show this, so the run's revision has to.
        self.is_revised = False
        self._sources = {one.name: one.path or one.name for one, _ in loaded}

    @classmethod
    def read(cls, dataset: LabelledDataset, data_dir: Path, purpose: Purpose | None = None) -> Self:
        names = getattr(dataset, "parts", ())
        if len(set(names)) < len(names):
            raise InputError("dataset.parts names a data set twice.")
        root = dataset.path
        each = [replace(dataset, name=name, path=root and root / name) for name in names]
        return cls([(one, load_labelled(one, data_dir, purpose)) for one in each or [dataset]])

    def about(self) -> dict[str, Any]:
        """All that a net and its predictions need to know of the data, as JSON values."""
        sets = self.sets.items()
        about: dict[str, Any] = {"classes": {name: list(data.classes) for name, data in sets}}
        about["label_types"] = {name: data.label_type for name, data in sets if data.classes}
        if overlaps := [data.overlap for _, data in sets if data.overlap]:
            about["overlap"] = "; ".join(overlaps)
        return about | self.first.meanings()

    def summary(self) -> str:
        """Says in one line what was read of each set."""
        return " ".join(
            f"{self._sources[n]}: {describe_set(data)}" for n, data in self.sets.items()
        )

    def seen(self) -> SeenRows:
        """The digests of all sets' training and validation rows, for a run to store."""
        each = [data.seen() for data in self.sets.values()]
        return SeenRows(joined(one.trained for one in each), joined(one.validated for one in each))

    def items(self) -> np.ndarray:
        """All items' inputs, in the order of `labels`: uint8 if every set is, or else float32."""
        arrays = [split.items for split in self._all_splits()]
        mixed = len({array.dtype for array in arrays}) > 1
        return np.concatenate([scaled(array) if mixed else array for array in arrays])

    @cached_property
    def flat_items(self) -> np.ndarray:
        """As `items`, but scaled and flattened: rows × inputs."""
        return scaled(self.items()).reshape(len(self.labels), -1)

    def parts(self, test_size: int | None = None, each: int = 1) -> list[Part]:
        """Returns a `Part` for each set, with `each` sub-models.

        Its test items are a stratified sample of `test_size`, or all of them.
        """
        parts, start = [], 0
        for number, (name, data) in enumerate(self.sets.items()):
            ends = start + np.cumsum([len(split.labels) for split in data.splits.values()])
            pool, test = np.arange(start, ends[0]), np.arange(ends[0], ends[1])
            if data.val:
                val = self._shuffled(np.arange(ends[1], ends[2]))
            elif len(val := pool[data.held]):
                self._note_if_revised(val, self._shuffled(pool))
            if test_size and test_size < len(test):
                # A user's test split may be sorted, by a class or by a value.
                preferred = test if data.is_test_drawn else self._shuffled(test)
                test = self._note_if_revised(self._stratified_prefix(preferred, test_size), test)
            members = slice(number * each, (number + 1) * each)
            parts.append(Part(name, members, np.delete(pool, data.held), val, test))
            start = ends[-1]
        return parts

    def sample(self, items: np.ndarray, count: int) -> np.ndarray:
        """Returns a shuffled, stratified sample of `count` of the `items`."""
        shuffled = self._shuffled(items)
        return self._note_if_revised(self._stratified_prefix(shuffled, count), shuffled)

    def scored(self, part: Part, curve: bool) -> dict[str, np.ndarray]:
        """Returns the items to score, by the prefix of their metrics: "" for test, or "val_".

        For the learning `curve`, each is a fixed sample of at most `CURVE_ITEMS`.
        """
        test, val = part.test, part.val
        if curve:
            test, val = self._evenly_spaced(test), self._stratified_prefix(val, CURVE_ITEMS)
        return {"": test, "val_": val} if len(val) else {"": test}

    def check_best_point(self, part: Part) -> None:
        """Updates `is_revised` for a run whose `keep_best` depends on the curve's sample."""
        self._note_if_revised(self._stratified_prefix(part.val, CURVE_ITEMS), part.val)

    def _check_combinable(self) -> None:
        for name, data in self.sets.items():
            if data.target or data.groups or data.inputs.columns or data.inputs.mean:
                raise InputError(f"dataset.parts takes classified images, which {name} is not.")
            if bool(data.val) != bool(self.first.val):
                raise InputError(f"Only some of {', '.join(self.sets)} have a validation split.")

    def _shuffled(self, items: np.ndarray) -> np.ndarray:
        return items[interleaved(self.strata.take(items))]

    def _stratified_prefix(self, items: np.ndarray, count: int) -> np.ndarray:
        """The first `count` items, or as near to those as a sample in proportion can be."""
        if count >= len(items):
            return items
        return items[sample(self.strata.take(items), count, np.arange(len(items)))]

    def _note_if_revised(self, chosen: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Returns `chosen`. Sets `is_revised` unless it is a prefix of `order`.

        Runs without a `rows.npz` always took that prefix.
        """
        if not np.array_equal(chosen, order[: len(chosen)]):
            self.is_revised = True
        return chosen

    def _evenly_spaced(self, items: np.ndarray) -> np.ndarray:
        """Every n-th item, as in the published curves.

        If the labels repeat in step with n, so that a class would get under half its share, a
        stratified sample is taken instead.
        """
        spacing, labels = -(-len(items) // CURVE_ITEMS), self.strata.take(items).cells()
        shares = np.bincount(labels) / spacing
        if (np.bincount(labels[::spacing], minlength=len(shares)) >= shares // 2).all():
            return items[::spacing]
        return self._stratified_prefix(self._shuffled(items), CURVE_ITEMS)

    def _all_splits(self) -> list[Split]:
        return [split for data in self.sets.values() for split in data.splits.values()]
