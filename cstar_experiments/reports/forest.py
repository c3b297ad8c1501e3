"""Every measured difference with its interval, under both protocols, in one plot."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, StrMethodFormatter

from cstar_experiments.reports.evidence import Claim, Evidence
from cstar_experiments.reports.items import Figure
from cstar_experiments.reports.plots import COLOURS, plain
from cstar_experiments.reports.verdicts import interval

#: For each protocol: its name, its colour, and its offset within a row.
STYLES = {
    "paper": ("Paper protocol, calibrated", COLOURS[0], -0.17),
    "fair": ("Fair protocol, tuned", COLOURS[1], 0.17),
}
#: Accuracies differ by 0.001 to 0.6, so their axis is logarithmic past this.
LINEAR = 0.01
#: In rows: the room for a panel's title and axis.
MARGIN = 2.6
NOTE = (
    "Right of the line favours the claim. A bar is a 95 % interval over seeds. Axes of accuracy "
    f"are linear within ±{LINEAR} and logarithmic outside."
)


def forest(found: Mapping[Claim, Sequence[Evidence]]) -> Figure:
    rows = {claim: [*dict.fromkeys(one.place for one in own)] for claim, own in found.items()}
    # The claims about Tables 1 to 3 stand on the left.
    tables = [claim for claim in rows if claim.experiments[0] in ("table1", "table2", "table3")]
    columns = [own for own in (tables, [claim for claim in rows if claim not in tables]) if own]
    tallest = max(sum(len(rows[claim]) + MARGIN for claim in own) for own in columns)
    figure = matplotlib.figure.Figure(
        (6.5 * len(columns), 0.22 * tallest + 1), layout="constrained"
    )
    for part, own in zip(
        figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True
    ):
        heights = [len(rows[claim]) for claim in own]
        panels = part.subplots(len(own), 1, squeeze=False, height_ratios=heights)
        for axes, claim in zip(panels.flat, own, strict=True):
            _panel(axes, claim, rows[claim], found[claim])
    keys = [Line2D([], [], color=c, marker="o", label=name) for name, c, _ in STYLES.values()]
    keys.append(Line2D([], [], color="grey", marker="o", mfc="w", ls="", label="Too few seeds"))
    if any(one.empty for own in found.values() for one in own):
        keys.append(Line2D([], [], color="grey", marker="x", ls="", label="An empty render"))
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    return Figure("Every difference, with its interval", figure, [NOTE])


def _panel(axes: Axes, claim: Claim, places: list[str], evidence: Sequence[Evidence]) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for one in (one for one in evidence if one.protocol in STYLES):
        _, colour, offset = STYLES[one.protocol]
        row, ends = places.index(one.place) + offset, interval(one.differences)
        axes.plot(ends or [], [row, row] if ends else [], color=colour)
        marker, fill = "x" if one.empty else "o", colour if ends else "w"
        axes.plot(fmean(one.differences), row, marker, color=colour, mfc=fill, markersize=5)
    if claim.unit:
        axes.locator_params("x", nbins=5)
    else:
        axes.set_xscale("symlog", linthresh=LINEAR)
        axes.set_xlim(-1, 1)
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    stand_in = ", stand-in data" * any("stand-in data" in one.limits for one in evidence)
    title = f"{claim.text} ({claim.unit.strip() or 'accuracy'}{stand_in})"
    axes.set_title(title, fontsize=9, fontweight="bold", loc="right")
    axes.set_yticks(range(len(places)), [f"  {plain(place[:70])}" for place in places])
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.tick_params(labelsize=8, left=False)
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right", "left"]].set_visible(False)
