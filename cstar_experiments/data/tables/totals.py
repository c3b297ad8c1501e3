"""The row of totals that a spreadsheet may end in."""

import re
from dataclasses import replace

import numpy as np

from cstar_experiments.data.tables.cells import Table, written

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
    # For each number in the last row: that, and the numbers above it.
    pairs, has_word_among_numbers = [], False
    for name in last.index:
        if not isinstance(last[name], str | float | int | np.number):
            continue
        values = table.cells(name).by_row
        above = values[:-1][np.isfinite(values[:-1])]
        if name in labels and 2 * len(above) > len(table):
            has_word_among_numbers = True
        if np.isfinite(values[-1]) and len(above) > 1:
            pairs.append((values[-1], above))
    new = [(number, above) for number, above in pairs if number not in above]
    sums = sum(np.isclose(above.sum(), number, rtol=1e-4) for number, above in new)
    means = sum(np.isclose(above.mean(), number, rtol=1e-3) for number, above in new)
    outliers = sum(number - above.max() > np.ptp(above) > 0 for number, above in new)
    if labels:
        is_total = has_word_among_numbers or sums > 0 or max(means, outliers) > len(pairs) / 2
    else:
        is_total = sums > max(1, len(pairs) / 2)
    if not is_total:
        return table
    remark = f"passed over the totals in row {last.name}"
    return replace(table, frame=table.frame.iloc[:-1], remarks=[*table.remarks, remark])
