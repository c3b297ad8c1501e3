"""A table's input columns, and fitting their encoding to the training rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cstar_experiments.data.copies import number_bits, scrambled, text_digests
from cstar_experiments.data.labelled.inputs import Inputs
from cstar_experiments.data.naming import listed
from cstar_experiments.data.scaling import FARTHEST, Scaling, moments
from cstar_experiments.data.tables.cells import Table, name_key, tidy
from cstar_experiments.data.tables.column_kinds import likely_missing_mark, may_be_date_serials
from cstar_experiments.data.tables.columns import Columns, gap_remarks
from cstar_experiments.data.tables.files import check_size
from cstar_experiments.errors import InputError

#: The limit for a column of text, and for the classes.
MAX_CATEGORIES = 1000
_ADVICE = ", or name the column in dataset.categorical or dataset.ignore"


@dataclass(frozen=True)
class TableInputs:
    """The `RawInputs` of one table for each of the user's splits, the training one first."""

    tables: Sequence[Table]
    #: The columns that may be inputs. Those of text need not have their categories yet.
    layout: Columns
    #: `dataset.categorical` and `dataset.keep`.
    exact: Collection[str] = ()
    kept: Collection[str] = ()
    are_real_rows = True

    def digests(self) -> np.ndarray:
        """One digest for each row, which does not depend on the order of the columns."""
        salts = text_digests(map(name_key, self.layout.names))
        total = np.zeros(sum(map(len, self.tables)), np.uint64)
        for salt, column in zip(salts, self.columns(), strict=True):
            total += scrambled(column + salt)
        return total

    def columns(self) -> Iterator[np.ndarray]:
        for name in self.layout.names:
            yield np.concatenate([self._column_bits(table, name) for table in self.tables])

    def with_columns(self, stored: Columns) -> "TableInputs":
        tables = [replace(table, version=stored.version) for table in self.tables]
        return replace(self, tables=tables, layout=stored)

    def fitted(self, rows: np.ndarray, scaling: Scaling, remarks: list[str]) -> Inputs:
        """Fits categories, means and scales to the training `rows`.

        Columns that are empty or constant in those rows are dropped.
        """
        table, by_column = self.tables[0], scaling.name in (None, "columns")
        categories, numbers, gapped, ticked = {}, {}, [], []
        passed: dict[str, list[str]] = {"empty": [], "constant": []}
        for name in self.layout.names:
            if name in self.layout.categories:
                found = table.categories(name, name in self.exact, rows)
                is_empty, is_constant = not found, len(found) == 1
                has_gaps = (table.labels(name)[0][rows] < 0).any()
            else:
                values = _training_values(table, name, rows, remarks)
                is_empty, has_gaps = not len(values), len(values) < len(rows)
                # Constant columns are kept under a shared scale: they may be coordinates, which
                # would vary once the data is rotated.
                is_constant = by_column and not is_empty and values.min() == values.max()
            if is_empty:
                passed["empty"].append(name)
            elif is_constant and not has_gaps:
                passed["constant"].append(name)
            elif name in self.layout.categories:
                categories[name] = checked_categories(table, name, found, remarks)
            else:
                if has_gaps:
                    gapped.append(name)
                if is_constant:
                    ticked.append(name)
                else:
                    numbers[name] = values
        remarks += [f"ignored {listed(each)} ({why})" for why, each in passed.items() if each]
        names = [name for name in self.layout.names if name in {*categories, *numbers, *ticked}]
        if useless := [name for name in self.kept if name not in names]:
            raise InputError(
                f"dataset.keep names {listed(useless)}, but {table.source} has it empty or "
                "constant in the training rows, so nothing can be learnt from it."
            )
        if not names:
            raise InputError(f"{table.source} has no column to predict from. {'; '.join(remarks)}")
        columns = replace(
            self.layout, names=names, categories=categories, gapped=gapped, ticked=ticked
        )
        mean, scale = _means_and_scales(columns, numbers, scaling)
        check_size(table.source, sum(map(len, self.tables)), len(mean), "inputs")
        return Inputs((1, len(mean), 1), eight_bit=False, mean=mean, scale=scale, columns=columns)

    def encoded(self, inputs: Inputs, remarks: list[str]) -> np.ndarray:
        assert inputs.columns and inputs.mean and inputs.scale
        parts = [inputs.columns.encode(table, (inputs.mean, inputs.scale)) for table in self.tables]
        remarks += gap_remarks(*np.sum([counts for _, *counts in parts], axis=0))
        return np.concatenate([x for x, *_ in parts]).reshape(-1, *inputs.shape)

    def _column_bits(self, table: Table, name: str) -> np.ndarray:
        if name not in self.layout.categories:
            return number_bits(table.numbers(name, _ADVICE))
        codes, texts = table.labels(name)
        return text_digests([*(tidy(text).casefold() for text in texts), ""])[codes]


def checked_categories(
    table: Table, name: str, found: Mapping[str, Sequence[str]], remarks: list[str]
) -> list[str]:
    """Returns the names of the categories `found`, and remarks on merged spellings."""
    if len(found) > MAX_CATEGORIES:
        raise InputError(
            f"{table.source}: column '{name}' has {len(found):,} different values, and the limit "
            f"is {MAX_CATEGORIES:,}. Merge rare ones, or leave it out with dataset.ignore."
        )
    if merged := [" = ".join(spellings) for spellings in found.values() if len(spellings) > 1]:
        remarks.append(f"in {name}, {listed(merged, 3)}")
    return list(found)


def checked_numbers(
    table: Table, name: str, remarks: list[str], advice: str = _ADVICE
) -> np.ndarray:
    """As `Table.numbers`, but refuses huge outliers and likely marks of missing values."""
    column = table.numbers(name, advice)
    values = column[~np.isnan(column)]
    if not len(values):
        return column
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    if high > low and (far := abs(column - middle) > FARTHEST * (high - low)).any():
        fault = "dwarfs all the others. Correct it, or list it in dataset.missing"
        raise table.refusal(name, far.argmax(), fault)
    if table.missing is None and (mark := likely_missing_mark(values)) is not None:
        fault = (
            f"repeats far from all other values. If it marks a gap, pass dataset.missing=[{mark:g}]"
            "; if it is a measurement, dataset.missing=[NA]"
        )
        raise table.refusal(name, (column == mark).argmax(), fault)
    if may_be_date_serials(values):
        remarks.append(f"{name} is read as numbers (if they are dates, name it in dataset.ignore)")
    return column


def _training_values(table: Table, name: str, rows: np.ndarray, remarks: list[str]) -> np.ndarray:
    values = checked_numbers(table, name, remarks)[rows]
    return values[~np.isnan(values)]


def _means_and_scales(
    columns: Columns, numbers: Mapping[str, np.ndarray], scaling: Scaling
) -> tuple[list[float], list[float]]:
    """Each input's mean and scale. One-hot and indicator inputs are left unscaled."""
    each = {name: (float(values.mean()), float(values.std())) for name, values in numbers.items()}
    if numbers and scaling.name in ("shared", "none"):
        (mean,), (scale,) = moments(np.concatenate(list(numbers.values()))[:, None], scaling.name)
        each = dict.fromkeys(numbers, (mean, scale))
    inputs = columns.inputs()
    valued = inputs[: len(inputs) - len(columns.gapped)]
    pairs = [each.get(name, (0.0, 1.0)) for name, _ in valued] + [(0.0, 1.0)] * len(columns.gapped)
    return [mean for mean, _ in pairs], [scale for _, scale in pairs]
