"""Five charged particles: our nets and their rivals, beside the published errors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np
from matplotlib.ticker import NullFormatter

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    SPREAD,
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.plots import COLOURS, error_bars, panels, plain
from cstar_experiments.reports.variants import as_overrides, variants

#: The nets differ by design in these, and so do the two budgets in their steps.
NET_AXES = ("model", "algebra", "algebra.", "mirrors", "rotate", "width", "depth")
AXES = (*NET_AXES, "lr", "weight_decay", "steps", "train_size", "own_scalars", "huber_delta")
ALGEBRAS = {"clifford": "Clifford", "matrix": "Matrix", "quaternion": "Quaternion"}
RIVALS = {"egnn": "EGNN", "message_mlp": "MLP"}
#: Test errors on 3,000 training systems, and the most steps that the source allows.
PUBLISHED: dict[str, tuple[float, int | None]] = {
    "EGNN": (0.0070, None),
    "SEGNN": (0.0043, None),
    "PONITA": (0.0043, None),
    "Multivector Neurons": (0.0035, 131_072),
}
SOURCES = (
    "Published figures are those in the READMEs of PONITA and of Multivector Neurons. The "
    "validation and test systems differ by about 0.0003, and other papers may have drawn their "
    "own, so a smaller lead over a published figure proves nothing."
)
TIME = "Minutes are of one run, with compiling and scoring."
PATHS = (
    "The first three test systems, seen along the third axis. The net predicts only where a "
    "particle ends, so its dashed path is straight. Orange is a positive charge, and blue negative."
)
SHORTEST = "At each size, a net's run with the fewest steps counts."
STYLE = ".3g"


def nbody(records: Sequence[Record]) -> Iterator[Table | Figure]:
    if not records:
        return
    for variant in variants(records, AXES):
        cells = sorted(variant.cells, key=lambda cell: (-_train(cell), _name(cell), -_steps(cell)))
        is_charged = "examples" in cells[0][0].details
        largest = [cell for cell in cells if _train(cell) == _train(cells[0])]
        rows = [_row(cell) for cell in largest]
        notes = [SPREAD, TIME, *variant.notes()]
        if is_charged and _train(cells[0]) == 3000:
            rows += _references(cells[0][0])
            notes.insert(2, SOURCES)
        title = variant.title(f"Mean squared error, with {_train(cells[0]):,} training clouds")
        headers = ["Net", "Parameters", "Steps", "Minutes", "Validation", "Test", "Rotated test"]
        yield Table(title, headers, rows, notes)
        if len(largest) < len(cells):
            yield from _by_size(variant.title("Test error by the number of training clouds"), cells)
        if is_charged:
            # By validation, so that the picture is not of the luckiest run.
            best = min(variant.records, key=lambda run: run.metrics.get("val_mse", np.inf))
            title = variant.title(f"True paths and predictions: {_name([best])}")
            yield Figure(title, _paths(title, best.details["examples"]), [PATHS])


def _name(cell: Sequence[Record]) -> str:
    settings = cell[0].settings
    if settings["model"] in RIVALS:
        name = RIVALS[settings["model"]]
    else:
        name = f"{ALGEBRAS.get(settings['algebra'], settings['algebra'])} net"
    keys = ("mirrors", "own_scalars", "huber_delta")
    if options := {key: settings[key] for key in keys if settings.get(key) is not None}:
        name += f" ({as_overrides(options)})"
    return f"{name}, with random rotations" if settings["rotate"] else name


def _train(cell: Sequence[Record]) -> int:
    return cell[0].details["train_clouds"]


def _steps(cell: Sequence[Record]) -> int:
    return cell[0].settings["steps"]


def _row(cell: Sequence[Record]) -> list[Cell]:
    minutes = Estimate(median(run.provenance["seconds"] for run in cell) / 60, style=".1f")
    scores = [
        mean_of(cell, metric, STYLE) if metric in cell[0].metrics else None
        for metric in ("val_mse", "mse", "rotated_mse")
    ]
    return [_name(cell), parameters_of(cell), _steps(cell), minutes, *scores]


def _references(run: Record) -> list[list[Cell]]:
    """The rows of the answers that need no net, and of the published nets."""
    errors: dict[str, tuple[float, int | None]] = {
        "Staying put": (run.details["staying_mse"], None),
        "Straight on, for a fitted time": (run.details["straight_mse"], None),
        **{f"{name}, published": published for name, published in PUBLISHED.items()},
    }
    return [
        [name, None, steps, None, None, Estimate(error, style=STYLE), None]
        for name, (error, steps) in errors.items()
    ]


def _by_size(title: str, cells: Sequence[Sequence[Record]]) -> Iterator[Table | Figure]:
    """Of each net that has been run at several sizes: its shortest run at each."""
    lines: dict[str, dict[int, Estimate]] = defaultdict(dict)
    for cell in sorted(cells, key=lambda cell: (_train(cell), _steps(cell))):
        lines[_name(cell)].setdefault(_train(cell), mean_of(cell, "mse", STYLE))
    lines = {net: scores for net, scores in lines.items() if len(scores) > 1}
    sizes = sorted({size for scores in lines.values() for size in scores})
    if not lines:
        return
    rows: list[list[Cell]] = [[net, *map(scores.get, sizes)] for net, scores in lines.items()]
    yield Table(title, ["Net", *(f"{size:,} clouds" for size in sizes)], rows, [SPREAD, SHORTEST])
    figure, ((axes,),) = panels(title, size=(6.5, 3.6))
    for name, scores in lines.items():
        axes.errorbar(list(scores), *error_bars(scores.values()), marker="o", label=plain(name))
    axes.set(xscale="log", xlabel="Training clouds", ylabel="Test error")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    figure.legend(frameon=False, fontsize=8, loc="outside right center")
    yield Figure(title, figure, [SPREAD])


def _paths(title: str, examples: dict[str, Any]) -> Any:
    systems = list(
        zip(examples["charges"], examples["paths"], examples["predictions"], strict=True)
    )
    figure, (axes,) = panels(title, columns=len(systems), size=(3.3, 3.3))
    for panel, (charges, paths, ends) in zip(axes, systems, strict=True):
        for charge, path, end in zip(charges, np.swapaxes(paths, 0, 1), ends, strict=True):
            colour = COLOURS[1] if charge > 0 else COLOURS[0]
            panel.plot(*path[:, :2].T, color=colour, marker="o", markevery=[0], ms=4, label="True")
            straight = np.transpose([path[0, :2], end[:2]])
            panel.plot(*straight, "k--x", lw=0.7, markevery=[1], ms=4, label="Predicted")
        panel.set_aspect("equal", adjustable="datalim")
    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles[:2], labels[:2], frameon=False, loc="outside lower center", ncols=2)
    return figure


REPORTS = {"nbody": Report("nbody", nbody)}
