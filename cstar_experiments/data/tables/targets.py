"""A table's target column, as classes or as values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.targets import guess_target_kind, label_type_of
from cstar_experiments.data.tables.cells import GAPS, NO_NUMBER, UNKNOWN, Table, tidy
from cstar_experiments.data.tables.column_kinds import cell_kind
from cstar_experiments.data.tables.files import PARQUET_SUFFIXES
from cstar_experiments.data.tables.inputs import checked_categories, checked_numbers
from cstar_experiments.errors import InputError

#: These mark a missing label. "None" does not: among diagnoses or defects, it is a real class.
NO_CLASS = (GAPS | UNKNOWN) - {"None"}


class Targets(NamedTuple):
    #: For each split, each row's value or its position among the classes; NaN if it has none.
    by_split: dict[str, np.ndarray]
    classes: tuple[str, ...] = ()
    label_type: str = "str"


def read_targets(tables: Mapping[str, Table], keys: LabelledDataset, remarks: list[str]) -> Targets:
    """Reads each split's target column, as values or as classes.

    `dataset.predict` decides which. Without it, text is classes and numbers are guessed at.
    """
    first, name, predict = tables["train"], str(keys.target), keys.predict
    exact = name in (keys.categorical or ())
    kind = "classes" if exact and not predict else predict
    is_numeric = not first.cells(name).is_text.any() and cell_kind(first, name) == "numbers"
    if kind == "values" or (not kind and cell_kind(first, name) == "numbers"):
        advice = "" if predict else ", or pass dataset.predict=classes"
        values = {split: table.numbers(name, advice) for split, table in tables.items()}
        if (kind or _target_kind(first, name, values["train"], remarks)) == "values":
            return Targets(values | {"train": checked_numbers(first, name, remarks)})
    gaps = NO_NUMBER if is_numeric else NO_CLASS
    if is_numeric and not exact and not _has_two_spellings(first, name):
        tables = {
            split: replace(table, frame=table.frame[[]].assign(**{name: table.numbers(name)}))
            for split, table in tables.items()
        }
    found = tables["train"].categories(name, exact, gaps=gaps)
    classes = checked_categories(first, name, found, remarks)
    remarks += [
        f"{one} is taken as a class (if it marks a gap, list it in dataset.missing)"
        for one in classes
        if one in NO_NUMBER and keys.missing is None
    ]
    positions = {}
    for split, table in tables.items():
        codes = table.positions(name, classes, gaps)
        if (codes == -2).any():
            raise table.refusal(name, (codes == -2).argmax(), "is a class without training rows")
        is_empty = table.labels(name, gaps)[0] < 0
        positions[split] = np.where(is_empty, np.nan, codes)
    # Text has no types, but Parquet says that its "1" is not a number.
    is_parquet = str(first.source).lower().endswith(PARQUET_SUFFIXES)
    is_text = is_parquet and any(isinstance(cell, str) for cell in first.cells(name).cells)
    return Targets(positions, tuple(classes), "str" if is_text else label_type_of(classes))


def _target_kind(table: Table, name: str, column: np.ndarray, remarks: list[str]) -> str:
    known = column[~np.isnan(column)]
    if not (kind := guess_target_kind(known)):
        raise InputError(
            f"{table.source}: '{name}' holds {len(np.unique(known)):,} different whole numbers, "
            "which may be classes or amounts. Say which with dataset.predict=classes or "
            "dataset.predict=values."
        )
    if not (known % 1).any():
        other = "classes" if kind == "values" else "values"
        remarks.append(f"whole numbers taken as {kind} (or pass dataset.predict={other})")
    return kind


def _has_two_spellings(table: Table, name: str) -> bool:
    """Whether two codes are equal as numbers, as 01 and 1 or 1.1 and 1.10 are. 1.0 is just 1."""
    found = table.cells(name)
    filled = ~np.isnan(found.values)
    spellings = {tidy(str(cell).replace(",", ".")).lstrip("+") for cell in found.cells[filled]}
    return len(spellings) > len(np.unique(found.values[filled]))
