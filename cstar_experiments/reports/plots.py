"""What the figures share: colours, panels, learning curves, and grids of a run's images."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from cstar_experiments.records.frames import printable
from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import Estimate
from cstar_experiments.reports.pivot import LABELS

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
NET_COLOURS = dict(zip(LABELS["algebra"], COLOURS, strict=False))
TRUTH, PREDICTION = "pictures/truth.png", "pictures/prediction.png"
TURNTABLE = "pictures/turntable.gif"


def panels(
    title: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.6, 3.4), **kw: Any
) -> tuple[Figure, np.ndarray]:
    """A titled figure with a rows × columns array of axes, each `size` inches."""
    width = max(columns * size[0], 5.5)
    figure = Figure((width, rows * size[1] + 0.5), layout="constrained")
    figure.suptitle(plain(textwrap.fill(title, int(11 * width))), fontsize=11)
    axes = figure.subplots(rows, columns, squeeze=False, **kw)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return figure, axes


def panel_grid(
    title: str, count: int, size: tuple[float, float], **kw: Any
) -> tuple[Figure, np.ndarray]:
    """As `panels`, for `count` plots in rows of up to three. The spare axes are hidden."""
    columns = min(count, 3)
    figure, axes = panels(title, math.ceil(count / columns), columns, size, **kw)
    for panel in axes.flat[count:]:
        panel.set_axis_off()
    return figure, axes


def error_bars(scores: Iterable[Estimate]) -> tuple[list[Any], list[float]]:
    """The means and the standard deviations, as `Axes.errorbar` takes them."""
    scores = list(scores)
    return [score.value for score in scores], [score.spread or 0 for score in scores]


def curve(axes: Axes, seeds: Sequence[Record], metric: str, label: str, **style: Any) -> None:
    """Draws `metric` against the step: the mean over seeds, in a band of one standard deviation."""
    histories = [record.history() for record in seeds]
    steps = [point["step"] for point in histories[0]]
    values = np.array([[point[metric] for point in history] for history in histories])
    mean = values.mean(axis=0)
    (line,) = axes.plot(steps, mean, label=plain(label), **style)
    if len(seeds) > 1:
        spread = values.std(axis=0, ddof=1)
        axes.fill_between(steps, mean - spread, mean + spread, fc=line.get_color(), alpha=0.2)
    axes.set_xlabel("Step")


def plain(text: str) -> str:
    """Keeps Matplotlib from reading a user's text as mathematics."""
    return printable(text).replace("$", r"\$")


def runs_with_images(cells: Mapping[str, Sequence[Record]]) -> dict[str, Record]:
    """For each cell, the first run that has its images. A published run may have none."""
    kept = {name: [r for r in cell if (r.folder / TRUTH).is_file()] for name, cell in cells.items()}
    return {name: runs[0] for name, runs in kept.items() if runs}


def tiles(record: Record, file: str) -> np.ndarray:
    """An image file of a run, cut into an array (views, sub-models, height, width, 3)."""
    side = record.settings["resolution"]
    with Image.open(record.folder / file) as picture:
        pixels = np.asarray(picture.convert("RGB"))
    return pixels.reshape(len(pixels) // side, side, -1, side, 3).swapaxes(1, 2)


def truth_and_predictions(runs: Mapping[str, Record]) -> dict[str, np.ndarray]:
    """The `tiles` of the ground truth, and then those of each run's prediction, by label."""
    truth = {"Ground truth": tiles(next(iter(runs.values())), TRUTH)}
    return truth | {label: tiles(run, PREDICTION) for label, run in runs.items()}


def image_grid(
    title: str, rows: Mapping[str, Sequence[np.ndarray]], columns: Sequence[str]
) -> Figure:
    """A grid of images with labelled rows and columns. Each row has an image for each column."""
    figure, axes = panels(title, len(rows), len(columns), size=(1.35, 1.4))
    for line, (name, pictures) in zip(axes, rows.items(), strict=True):
        line[0].set_ylabel(plain(textwrap.fill(name, 16)), fontsize=9)
        for panel, picture in zip(line, pictures, strict=True):
            panel.imshow(picture, interpolation="nearest")
            panel.set(xticks=[], yticks=[])
            panel.spines[:].set_visible(False)
    for panel, name in zip(axes[0], columns, strict=True):
        panel.set_title(plain(textwrap.fill(name, 18, max_lines=2, placeholder="…")), fontsize=8)
    return figure
