"""Rotated pictures: the plain net, p4 and p4m, beside Cohen and Welling's errors."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.ticker import FixedLocator, NullFormatter, StrMethodFormatter

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    PAIRED_SPREAD,
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    beside_paper,
    paired,
    parameters_of,
)
from cstar_experiments.reports.pivot import label
from cstar_experiments.reports.plots import COLOURS, panels, plain
from cstar_experiments.reports.variants import Variant, variants

#: The label of the net over each algebra: the plane group that it is equivariant to.
NETS = {"real": "Plain CNN", "C_4": "p4", "D_4": "p4m"}
#: Test errors in percent on rotated MNIST.
PUBLISHED = {"real": 5.03, "C_4": 2.28}
#: The nets differ by design in their epochs and dropout, so those are columns.
AXES = ("algebra", "algebra.", "epochs", "dropout", "search.dropout")
SOURCE = "Published: Cohen and Welling, arXiv:1602.07576, who did not run p4m on this."


def rotations(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in variants(records, AXES):
        cells = sorted(variant.cells, key=_order)
        plains = [cell for cell in cells if cell[0].details["group"] == "real"]
        dataset = variant.shared.get("dataset", "mnist")
        published = PUBLISHED if dataset == "mnist" else {}
        rows: list[list[Cell]] = []
        for cell in cells:
            group, settings = cell[0].details["group"], cell[0].settings
            pairs = paired(cell, plains[0]) if len(plains) == 1 and group != "real" else []
            theirs = Estimate(published[group], style=".2f") if group in published else None
            rows.append(
                [
                    NETS.get(group, group),
                    cell[0].details["width"],
                    parameters_of(cell),
                    None if settings.get("steps") else settings["epochs"],
                    f"{_dropout(cell):g}",
                    *beside_paper(Estimate.over_seeds(map(_error, cell), ".2f"), theirs),
                    Estimate.over_seeds((_error(a) - _error(b) for a, b in pairs), "z.2f")
                    if pairs
                    else None,
                ]
            )
        name = "images" if dataset == "custom" else label("dataset", dataset)
        title = variant.title(f"Test error on rotated {name}, in percent")
        headers = ["Net", "Channels", "Parameters", "Epochs", "Dropout", "Ours", "Published"]
        source = [SOURCE] if published else []
        notes = [PAIRED_SPREAD, *source, *variant.notes()]
        yield Table(title, [*headers, "Difference", "Minus plain"], rows, notes)
        if cells:
            yield Figure(title, _curves(title, variant, published), [PAIRED_SPREAD])


def mean_errors(records: Sequence[Record]) -> dict[str, float]:
    """By group, the test error on MNIST in percent, from the untuned variant that ranks first."""
    own = [r for r in records if r.settings["dataset"] == "mnist" and not r.searched]
    cells = sorted(variants(own, AXES)[0].cells, key=lambda cell: (_order(cell)[0], len(cell)))
    return {c[0].details["group"]: fmean(map(_error, c)) for c in cells}


def _error(record: Record) -> float:
    return 100 * (1 - record.metrics["accuracy"])


def _dropout(cell: Sequence[Record]) -> float:
    return cell[0].config["dropout"]


def _order(cell: Sequence[Record]) -> tuple[Any, ...]:
    group, settings = cell[0].details["group"], cell[0].settings
    return [*NETS, group].index(group), group, settings["epochs"], _dropout(cell)


def _curves(title: str, variant: Variant, published: dict[str, float]) -> Any:
    figure, ((axes,),) = panels(title, size=(6, 3.6))
    groups = [cell[0].details["group"] for cell in variant.cells]
    for number, cell in enumerate(sorted(variant.cells, key=_order)):
        group, settings = cell[0].details["group"], cell[0].settings
        name, colour = NETS.get(group, group), COLOURS[number % len(COLOURS)]
        if groups.count(group) > 1:
            name += f", {settings['epochs']} epochs, dropout {_dropout(cell):g}"
        histories = [record.history() for record in cell]
        errors = [[100 * (1 - point["accuracy"]) for point in history] for history in histories]
        steps = [point["step"] for point in histories[0]]
        axes.plot(steps, np.mean(errors, 0), color=colour, label=plain(name))
        if group in published:
            axes.axhline(published[group], color=colour, ls=":", label=f"{name}, published")
    axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.set_major_locator(FixedLocator([0, 0.5, 1, 2, 3, 5, 10, 20, 50, 100]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Step", ylabel="Error on a test sample, mean over seeds")
    figure.legend(frameon=False, fontsize=8, loc="outside right center")
    return figure


REPORTS = {"rotations": Report("rotations", rotations)}
