"""Data for a net that has been trained before: its inputs and outputs must mean what they did."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.array_inputs import ArrayInputs
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import Inputs
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.row_splits import SeenRows
from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.data.naming import listed
from cstar_experiments.data.tables.cells import name_key
from cstar_experiments.errors import InputError


@dataclass(frozen=True)
class StoredRun:
    """What a finished run's folder says of its data."""

    config: Mapping[str, Any]
    details: Mapping[str, Any]
    #: Of its data sets, by name.
    fingerprints: Mapping[str, str]
    #: Whether it read a built-in set, and not a `dataset.path`.
    is_built_in: bool
    #: None for a run that has no `rows.npz`.
    seen: SeenRows | None

    @property
    def inputs(self) -> Inputs | None:
        """The run's encoding, or None if its record has none."""
        return Inputs.from_record(self.details) if "inputs" in self.details else None

    def dataset_key(self, key: str) -> Any:
        """The run's value of `dataset.<key>`, or None."""
        return (self.config.get("dataset") or {}).get(key)

    def aligned(self, examples: Examples, name: str) -> Examples:
        """Reorders the columns, classes and groups of `examples` to match this run's, by name.

        `name` is the data set's. Columns that the run did not read are dropped, with a remark.
        """
        stored = self.inputs and self.inputs.columns
        if stored and examples.inputs.layout:
            if unread := _not_in(examples.inputs.layout.names, stored.names):
                examples = examples.with_remarks(f"ignored {listed(unread)}, as the stored net did")
            examples = replace(examples, inputs=examples.inputs.with_columns(stored))
        by_set = self.details.get("classes", {})
        theirs = by_set.get(name) or next(iter(by_set.values()), ())
        if examples.classes:
            classes, places = aligned_names(examples.classes, theirs)
            examples = replace(examples, classes=classes, targets=places[examples.targets])
        if examples.groups:
            groups, places = aligned_names(examples.groups, self.details.get("groups", ()))
            examples = replace(examples, groups=groups, owners=places[examples.owners])
        return examples

    def encoding(
        self, examples: Examples, keys: LabelledDataset
    ) -> tuple[Inputs | None, Target | None]:
        """Returns the encodings of inputs and target that a warm start keeps; None to fit anew.

        The weights suit the scales that they were trained at, so feature vectors keep them. Images
        are always brought to [0, 1], and another target has its own units.
        """
        inputs, layout = self.inputs, examples.inputs.layout
        if not inputs or not inputs.are_rows or inputs.eight_bit:
            return None, None
        if inputs.columns and layout:
            read_as = {key: getattr(layout, key) for key in ("decimal", "encoding", "headers")}
            read_as |= {"missing": layout.missing, "group": layout.group}
            inputs = replace(inputs, columns=replace(inputs.columns, **read_as))
        is_same_target = name_key(self.dataset_key("target")) == name_key(keys.target)
        target = Target.from_record(self.details) if is_same_target else None
        fits = target and not examples.classes and len(target.mean) == examples.targets.shape[1]
        return inputs, target if fits else None

    def check(self, examples: Examples, keys: LabelledDataset) -> None:
        """Refuses a warm start on other inputs than this run had, or with keys it would ignore."""
        inputs, ours = self.inputs, examples.inputs.layout
        if not inputs or not inputs.are_rows:
            return
        theirs, start = inputs.columns, "The run that init_from names"
        if bool(theirs) != bool(ours):
            raise InputError(
                f"{start} read {'a table' if theirs else 'arrays'}, and {examples.source} is not "
                "of that kind, so their inputs cannot be matched by name."
            )
        if keys.scaling not in (None, self.dataset_key("scaling")):
            raise InputError(f"{start} decides the scaling. Leave dataset.scaling out.")
        if not (theirs and ours):
            assert isinstance(examples.inputs, ArrayInputs)
            if examples.inputs.unfitted.shape != inputs.shape:
                raise InputError(f"{start} takes rows of {inputs.shape[1]} values.")
            return
        if lost := _not_in(theirs.names, ours.offered):
            raise InputError(f"{start} reads {listed(lost)}, which {examples.source} lacks.")
        if doubtful := _not_in(theirs.names, ours.names):
            raise InputError(
                f"{start} reads {listed(doubtful)}, which is ignored here as a counter, an "
                "identifier or a date. If it is none of these, name it in dataset.keep."
            )
        if new := _not_in(ours.names, theirs.offered or theirs.names):
            raise InputError(f"{start} has no input for {listed(new)}. Add it to dataset.ignore.")
        categorical = _not_in(keys.categorical or (), [*theirs.categories, keys.target, keys.group])
        if overruled := _not_in(keys.keep or (), theirs.names) + categorical:
            raise InputError(
                f"{start} read {listed(overruled)} in another way. Leave it out of dataset.keep "
                "and dataset.categorical."
            )


def aligned_names(names: Sequence[str], theirs: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Reorders `names` to match `theirs`. Returns the new list, and each name's position in it.

    Names match exactly, or else ignoring case. The others fill the positions that are left. Lists
    of different lengths stay as they are, since the weights then do not fit anyway.

    >>> aligned_names(["b", "c", "d"], ["a", "b", "c"])[0]
    ['d', 'b', 'c']
    """
    if len(names) != len(theirs):
        return list(names), np.arange(len(names))
    places: dict[str, int] = {}
    for spelling in (str, str.casefold, lambda name: ""):
        free: dict[str, list[int]] = {}
        for place in sorted(set(range(len(theirs))) - set(places.values())):
            free.setdefault(spelling(theirs[place]), []).append(place)
        for name in names:
            if name not in places and free.get(spelling(name)):
                places[name] = free[spelling(name)].pop(0)
    return sorted(names, key=places.__getitem__), np.array([places[name] for name in names])


def _not_in(names: Iterable[str], others: Iterable[str | None]) -> list[str]:
    keys = set(map(name_key, others))
    return [name for name in names if name_key(name) not in keys]
