"""Labelled data as it was read: before it is split, and before anything is fitted to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from cstar_experiments.data.copies import RowDigests, array_digests, scrambled, text_digests
from cstar_experiments.data.labelled.inputs import Inputs
from cstar_experiments.data.sampling import Strata
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.data.tables.columns import Columns


class RawInputs(Protocol):
    """The inputs of all rows, from a table or from arrays."""

    @property
    def layout(self) -> Columns | None:
        """For a table, the columns that may be inputs."""

    @property
    def are_real_rows(self) -> bool:
        """Whether the items are vectors of real features, and not images or complex numbers."""

    def digests(self) -> np.ndarray:
        """One for each row, of the values that the net is to see."""

    def columns(self) -> Iterator[np.ndarray]:
        """Each input's values, in any form that keeps equal ones equal."""

    def with_columns(self, stored: Columns) -> "RawInputs":
        """The same rows of a table, with a stored run's columns as the inputs."""

    def fitted(self, rows: np.ndarray, scaling: Scaling, remarks: list[str]) -> Inputs:
        """Fits an encoding to the training `rows`, and adds what it decided to `remarks`."""

    def encoded(self, inputs: Inputs, remarks: list[str]) -> np.ndarray:
        """All rows as tasks hold them: items × height × width × channels."""


@dataclass(frozen=True, kw_only=True)
class Examples:
    """What every reader returns: raw inputs and targets, with the splits that the files had.

    The user's splits are concatenated in the order of `sizes`, and rows are numbered through all.
    """

    source: object
    #: The number of rows in each of the user's splits. `train` is first, and may be the only one.
    sizes: Mapping[str, int]
    inputs: RawInputs
    #: Positions in `classes`; or, if there are none, rows × outputs in their own units.
    targets: np.ndarray
    classes: Sequence[str] = ()
    #: What the file held the classes as: `int`, `float`, `bool` or `str`.
    label_type: str = "str"
    groups: Sequence[str] = ()
    #: Each row's position in `groups`.
    owners: np.ndarray | None = None
    #: A number for each row, which all rows of one patient, say, share.
    subjects: np.ndarray | None = None
    #: Inputs that are monotonic in a file that is sorted by its target, and so give it away.
    leaky_columns: Sequence[str] = ()
    #: What was decided or ignored, in a phrase each.
    remarks: tuple[str, ...] = ()

    def rows(self, split: str) -> np.ndarray:
        """The numbers of a split's rows, which are none if the user's data lacks that split."""
        names = np.repeat(np.arange(len(self.sizes)), list(self.sizes.values()))
        place = list(self.sizes).index(split) if split in self.sizes else -1
        return np.flatnonzero(names == place)

    @property
    def outputs(self) -> int:
        """The number of values to predict for each row, which is 0 for classes."""
        return 0 if self.classes else self.targets.shape[1]

    @cached_property
    def strata(self) -> Strata:
        zeros = np.zeros(len(self.targets), int)
        classes = self.targets if self.classes else zeros
        return Strata(classes, zeros if self.owners is None else self.owners)

    @cached_property
    def digests(self) -> RowDigests:
        if self.classes:
            rest = text_digests(self.classes)[self.targets]
        else:
            rest = array_digests(self.targets)
        if self.groups:
            rest = scrambled(rest) + text_digests(self.groups)[self.owners]
        inputs = self.inputs.digests()
        return RowDigests(inputs, scrambled(inputs) + rest)

    def with_remarks(self, *remarks: str) -> Self:
        return replace(self, remarks=(*self.remarks, *remarks))

    def with_class_names(self, classes: Sequence[str]) -> Self:
        """Returns a copy whose classes have these names, in the same order."""
        return replace(self, classes=tuple(classes), label_type="str")
