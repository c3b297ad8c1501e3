"""From a table's columns to a net's inputs. A run stores this, and prediction repeats it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.naming import listed, number_of
from cstar_experiments.data.scaling import FARTHEST
from cstar_experiments.data.tables.cells import Table
from cstar_experiments.data.tables.files import (
    Reading,
    from_frame,
    may_be_table,
    read_table,
    without_totals,
)
from cstar_experiments.errors import InputError

#: Each input's mean and scale.
Standard = tuple[Sequence[float], Sequence[float]]


@dataclass(frozen=True)
class Columns:
    """A column of numbers is one input, and a column of text has an input for each category."""

    names: Sequence[str]
    #: The categories of each column of text, in the order of their one-hot inputs.
    categories: Mapping[str, Sequence[str]]
    group: str | None = None
    #: The numeric columns that had empty cells. Each has an extra input, 1 where it is filled.
    gapped: Sequence[str] = ()
    #: The `gapped` columns with a single value, like a tick box. They have only the extra input.
    ticked: Sequence[str] = ()

    # The rest says how to read another table like the training one.
    decimal: str = ""
    encoding: str | None = None
    missing: Sequence[str] | None = None
    #: The names of a file without a header: with the target, and without it.
    headers: Sequence[Sequence[str]] = ()
    #: `names` with the columns that were ignored, in the file's order.
    offered: Sequence[str] = ()
    #: `cells.VERSION` when the run was trained. Records that lack it have version 1.
    version: int = 1

    def meaning(self) -> dict[str, Any]:
        """The fields that enter the data's fingerprint: not those about the file's format."""
        stored = asdict(self)
        further = [key for key in ("gapped", "ticked") if stored[key]]
        return {key: stored[key] for key in ("names", "categories", "group", *further)}

    def inputs(self) -> list[tuple[str, str]]:
        """Each input's column and category, which is empty for a number. `gapped` come last."""
        valued = [name for name in self.names if name not in self.ticked]
        values = [(name, one) for name in valued for one in self.categories.get(name, [""])]
        return values + [(name, "") for name in self.gapped]

    def encode(self, table: Table, standard: Standard | None) -> tuple[np.ndarray, int, int]:
        """Returns float32 rows × inputs, and the counts of empty cells and unknown categories.

        With a `standard`, numbers are scaled and empty ones become 0. Without one, they are pixels:
        they stay as they are, and none may be empty.
        """
        width = len(self.inputs())
        means, scales = standard or (np.zeros(width), np.ones(width))
        x = np.zeros((width, len(table)), np.float32)
        place, empty, unknown = 0, 0, 0
        for name in self.names:
            if name in self.categories:
                found = table.positions(name, self.categories[name])
                x[place + found[found >= 0], np.flatnonzero(found >= 0)] = 1
                empty, unknown = empty + (found == -1).sum(), unknown + (found == -2).sum()
                place += len(self.categories[name])
                continue
            values = table.numbers(name)
            gaps = np.isnan(values)
            if gaps.any() and not standard:
                raise table.refusal(name, gaps.argmax(), "is an empty pixel")
            empty += gaps.sum()
            if name in self.gapped:
                x[width - len(self.gapped) + list(self.gapped).index(name)] = ~gaps
            if name not in self.ticked:
                values = np.where(gaps, 0, (values - means[place]) / scales[place])
                if (far := abs(values) > FARTHEST).any():
                    raise table.refusal(name, far.argmax(), "is far beyond the training values")
                x[place], place = values, place + 1
        return np.ascontiguousarray(x.T), int(empty), int(unknown)

    def table(self, raw: Any) -> Table | None:
        """Converts a frame, a table's path, a dictionary of columns or an array of rows.

        Returns None for anything else, such as images.
        """
        import pandas

        if isinstance(raw, Table):
            return raw
        files = raw if isinstance(raw, list | tuple) else [raw]
        if len(files) and all(isinstance(file, str | Path) for file in files):
            path = Path(files[0]).expanduser()
            if len(files) > 1 or not may_be_table(path):
                return None
            return without_totals(read_table(path, self._reading()), labelled_only=True)
        try:
            if not isinstance(raw, pandas.DataFrame | Mapping):
                if np.ndim(raw) > 2:
                    return None
                raw = pandas.DataFrame(raw if isinstance(raw, list) else np.asarray(raw))
                if isinstance(raw.columns, pandas.RangeIndex):
                    is_whole = raw.shape[1] == len(self.offered)
                    raw.columns = list(self.offered if is_whole else self.names)
            frame = pandas.DataFrame(raw)
        except ValueError as error:
            raise InputError(
                f"This run takes a table, or rows of these {len(self.names)} columns in order: "
                f"{listed(self.names, 60)}."
            ) from error
        if not len(frame):
            raise InputError("The table has no rows.")
        return from_frame("The table", frame, self._reading())

    def prepare(self, table: Table, standard: Standard | None) -> np.ndarray:
        """Encodes new rows, and warns of unknown categories and of gaps that training lacked."""
        x, _, unknown = self.encode(table, standard)
        plain = [name for name in self.names if name not in {*self.categories, *self.gapped}]
        empty = sum(int(np.isnan(table.numbers(name)).sum()) for name in plain)
        if remarks := [*table.remarks, *gap_remarks(empty, unknown)]:
            print(f"Warning: {table.source}: {'; '.join(remarks)}.", file=sys.stderr)
        return x

    def _reading(self) -> Reading:
        return Reading(
            wanted=self.names,
            text=[*self.categories, *filter(None, [self.group])],
            headers=self.headers,
            usual_decimal=self.decimal,
            encoding=self.encoding,
            missing=self.missing,
            version=self.version,
        )


def gap_remarks(empty: int, unknown: int) -> list[str]:
    """Remarks on the empty cells and unknown categories that `Columns.encode` counted."""
    remarks = [f"filled {number_of(empty, 'empty cell')}"] if empty else []
    if unknown:
        cells = number_of(unknown, "cell")
        remarks.append(f"{cells} with a category that training lacks, taken as empty")
    return remarks
