"""The look that all plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cstar_experiments.records.frames import printable
from cstar_experiments.records.record import Record
from cstar_experiments.reports.pivot import LABELS

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
NET_COLOURS = dict(zip(LABELS["algebra"], COLOURS, strict=False))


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


def curve(axes: Axes, seeds: Sequence[Record], metric: str, label: str, **style: Any) -> None:
    """One cell's curve: the mean over seeds, in a band of one standard deviation."""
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
