"""What was read of a labelled set, as one line and as a sheet of samples."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.encoded import LabelledSet, Split
from cstar_experiments.data.labelled.inputs import Inputs, scaled
from cstar_experiments.data.naming import WORDS, listed, number_of
from cstar_experiments.data.sampling import Strata, sample
from cstar_experiments.errors import InputError

#: On a sheet: the images side by side, and the rows and columns shown of a table.
_ACROSS, _ROWS, _COLUMNS = 10, 6, 8


def describe_set(data: LabelledSet) -> str:
    """Says in one line what was read: sizes, scaling, target, groups, and all remarks."""
    inputs = data.inputs
    sizes = {name: len(split.labels) for name, split in data.splits.items()}
    if held := len(data.held):
        sizes |= {"train": sizes["train"] - held, "val": held}
    counts = [f"{size:,} {WORDS[name]}" for name, size in sizes.items()]
    items = f"images of {' × '.join(map(str, data.shape))}"
    if inputs.columns and inputs.are_rows:
        text = len(inputs.columns.categories)
        items = f"rows of {number_of(len(inputs.columns.names) - text, 'number')}"
        if text:
            items += f" and {number_of(text, 'text column')}"
        if text or inputs.columns.gapped:
            items += f" ({number_of(data.shape[1], 'input')})"
    elif inputs.are_rows:
        items = f"rows of {number_of(data.shape[1], 'number')}"
    parts = [f"{', '.join(counts[:-1])} and {counts[-1]} {items}, {_describe_scaling(inputs)}"]
    if data.target:
        values = data.target.in_units(data.train.labels)
        pairs = zip(values.mean(0), values.std(0), strict=True)
        parts.append(f"regression on values of {listed(f'{m:.4g} ± {s:.4g}' for m, s in pairs)}")
    else:
        parts.append(f"{len(data.classes):,} classes ({listed(data.classes, 10)})")
    if data.groups:
        rows = np.bincount(np.delete(data.groups.owners["train"], data.held))
        span = " to ".join(f"{count:,}" for count in sorted({rows.min(), rows.max()}))
        names = data.groups.names
        parts.append(f"{number_of(len(names), 'group')} ({listed(names)}) of {span} training rows")
    side = math.isqrt(data.shape[1])
    if inputs.are_rows and side >= 8 and side**2 == data.shape[1]:
        parts.append(f"if the rows are images, pass dataset.shape=[{side},{side}]")
    if inputs.columns and inputs.columns.gapped:
        parts.append(f"being empty is an input in {listed(inputs.columns.gapped)}")
    return "; ".join([*parts, *data.remarks, *filter(None, [data.overlap])]) + "."


def _describe_scaling(inputs: Inputs) -> str:
    if not (inputs.mean and inputs.scale):
        return f"divided by {inputs.divisor:g}"
    factors = set(inputs.scale) - {1.0}
    if any(inputs.mean) or len(factors) > 1:
        return "standardised by column"
    return f"divided by {factors.pop():g}" if factors else "as they are"


def draw_samples(data: LabelledSet, path: Path) -> None:
    """Writes a PNG of some items of each split as the net gets them, with their labels."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    are_rows = data.inputs.are_rows
    lines = [1 if are_rows or name != "train" else 3 for name in data.splits]
    # A name may hold a dollar sign, or letters that the font lacks.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        height = sum(lines) * (2.1 if are_rows else 1.4) + 0.3 * len(lines)
        figure = Figure(figsize=(12, height), layout="constrained")
        panels = figure.subfigures(len(lines), squeeze=False, height_ratios=np.add(lines, 0.2))
        for panel, (name, split), count in zip(
            panels.flat, data.splits.items(), lines, strict=True
        ):
            title = f"{WORDS[name].capitalize()}: {len(split.labels):,}"
            if are_rows and len(_column_names(data.inputs)) > _COLUMNS:
                title += f" (the first {_COLUMNS} columns)"
            panel.suptitle(title, fontweight="bold")
            if are_rows:
                _draw_rows(panel, data, split, _ROWS)
            else:
                _draw_pictures(panel, data, split, count * _ACROSS)
        try:
            figure.savefig(path, format="png", dpi=100)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _shown_items(data: LabelledSet, split: Split, count: int) -> dict[int, str]:
    """Items with their labels: the classes in turn, so that a rare one is seen too."""
    if data.target:
        items = sample(Strata.of(np.zeros(len(split.labels), int)), count)
        values = data.target.in_units(split.labels[items])[:, :2]
        return {i: ", ".join(f"{v:.5g}" for v in own) for i, own in zip(items, values, strict=True)}
    pools = [np.flatnonzero(split.labels == label) for label in np.unique(split.labels)[:count]]
    turns = [pool[turn] for turn in range(count) for pool in pools if turn < len(pool)]
    return {item: data.classes[split.labels[item]] for item in turns[:count]}


def _draw_pictures(panel: Any, data: LabelledSet, split: Split, count: int) -> None:
    grid = panel.add_gridspec(count // _ACROSS, _ACROSS)
    chosen = _shown_items(data, split, count)
    pictures = scaled(split.items[list(chosen)])
    low = min(pictures.min(), 0)
    for place, (picture, label) in enumerate(zip(pictures, chosen.values(), strict=True)):
        shown = picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]
        axes = panel.add_subplot(grid[place], xticks=[], yticks=[])
        shown = ((shown - low) / (1 - low)).clip(0, 1)
        axes.imshow(shown, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(label[:16], fontsize=9)


def _draw_rows(panel: Any, data: LabelledSet, split: Split, count: int) -> None:
    """Draws some rows of a table, converted back to the file's units."""
    inputs, names = data.inputs, _column_names(data.inputs)[:_COLUMNS]
    meanings = inputs.columns.inputs() if inputs.columns else [(name, "") for name in names]
    cells, gapped = [], len(inputs.columns.gapped) if inputs.columns else 0
    for item, label in _shown_items(data, split, count).items():
        row = scaled(split.items[item]).ravel()
        # Rounding hides what float32 has added to a zero.
        row = (row * np.array(inputs.scale or inputs.divisor) + np.array(inputs.mean or 0)).round(5)
        shown = dict.fromkeys(names, "")
        for place, ((name, category), value) in enumerate(zip(meanings, row, strict=False)):
            if name in shown and place >= len(meanings) - gapped:
                shown[name] = (shown[name] or "filled") if value else ""
            elif name in shown and (value or not category):
                shown[name] = category[:16] or f"{value:z.5g}"
        cells.append([label[:16], *shown.values()])
    axes = panel.add_subplot()
    axes.axis("off")
    headers = ["to predict", *(name[:16] for name in names)]
    table = axes.table(
        cells, colLabels=headers, colColours=["0.9"] * len(headers), bbox=(0, 0, 1, 1)
    )
    table.auto_set_font_size(False)
    table.set_fontsize(9)


def _column_names(inputs: Inputs) -> list[str]:
    return list(inputs.columns.names) if inputs.columns else list(map(str, range(inputs.shape[1])))
