"""Functions on a rectangle as pictures: an input, its true output, and each net's error."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import Figure
from cstar_experiments.reports.plots import TRUTH, image_grid
from cstar_experiments.reports.variants import Variant

NOTE = (
    "Gaps are white. An error is red where the net is too high and blue where it is too low, and "
    "is darkest from a tenth of the truth's range on. The runs are the first seed's."
)


def fields(
    variant: Variant, rows: Mapping[str, Mapping[str, Sequence[Record]]], names: Sequence[str]
) -> Iterator[Figure]:
    """`rows` has, by label, the runs of some of the named nets. The first net's output is shown."""
    pictures = {}
    for label, nets in rows.items():
        runs = [nets[name][0] if name in nets else None for name in names]
        if runs[0] and (runs[0].folder / TRUTH).is_file():
            shown = [_picture(runs[0], name) for name in ("input", "truth", "prediction")]
            pictures[label] = [*shown, *(_picture(run, "difference") for run in runs)]
    if pictures:
        title = variant.title("The first test function")
        columns = ["Input", "Truth", names[0], *(f"Error of {name}" for name in names)]
        yield Figure(title, image_grid(title, pictures, columns), [NOTE, *variant.notes()])


def _picture(run: Record | None, name: str) -> np.ndarray:
    """White if there is none."""
    if run is None or not (file := run.folder / f"pictures/{name}.png").is_file():
        return np.ones((1, 1, 3))
    with Image.open(file) as picture:
        return np.asarray(picture.convert("RGB"))
