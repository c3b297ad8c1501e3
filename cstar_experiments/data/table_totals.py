"""The row of totals that a spreadsheet may end in."""

import re
from dataclasses import replace

import numpy as np

from cstar_experiments.data.table_cells import Table, written

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def without_totals(table: Table, labelled_only: bool = False) -> Table:
    """The table without a last row that sums up the others.

    A word such as "sum" may be a category, so the numbers have to bear it out. With
    `labelled_only`, the numbers alone do not suffice either.
    """
    if len(table) < 4:
        return table
    last = table.frame.iloc[-1]
    labels = [name for name, cell in last.items() if _TOTAL.fullmatch(written(cell))]
    if labelled_only and not labels:
        return table
    sums, means, beyond, numeric = 0, 0, 0, 0
    for name in last.index:
        if not isinstance(last[name], str | float | int | np.number):
            continue
        found = table.cells(name)
        values = np.append(found.values, np.nan)[found.codes]
        total, rest = values[-1], values[:-1][np.isfinite(values[:-1])]
        if name in labels and 2 * len(rest) > len(table):
            sums += 2  # A word among numbers is no category.
        if np.isfinite(total) and len(rest) > 1:
            numeric += 1
            sums += bool(total not in rest and np.isclose(rest.sum(), total, rtol=1e-4))
            means += bool(total not in rest and np.isclose(rest.mean(), total, rtol=1e-3))
            beyond += bool(total > rest.max() + np.ptp(rest) > rest.max())
    if labels:
        is_total = sums > 0 or 2 * max(means, beyond) > numeric
    else:
        is_total = sums > max(1, numeric / 2)
    if not is_total:
        return table
    remark = f"passed over the totals in row {last.name}"
    return replace(table, frame=table.frame.iloc[:-1], remarks=[*table.remarks, remark])
