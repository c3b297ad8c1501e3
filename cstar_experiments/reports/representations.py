"""Pictures and chairs: Table 5, and Figures 2 to 4 and 6 to 8."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import Cell, Estimate, Figure, Report, Table, mean_of
from cstar_experiments.reports.pivot import LABELS, net_label
from cstar_experiments.reports.plots import curve, panels
from cstar_experiments.reports.sheets import PREDICTION, TRUTH, TURNTABLE, pictured, sheet, tiles
from cstar_experiments.reports.signal_controls import control_label, leads, set_apart
from cstar_experiments.reports.variants import Variant, variants

Cells = Mapping[str, Sequence[Record]]

PAIR = LABELS["algebra"]["diagonal"], LABELS["algebra"]["matrix"]
#: Table 5 of Hataya and Hashimoto.
PAPER = dict(zip(PAIR, [(18.40, 4.30), (25.22, 1.45)], strict=True))
DB = ".2f"
#: The most sub-models that a figure shows side by side.
MOST_COLUMNS = 12
SPREAD = (
    "PSNR in dB: the mean ± the standard deviation over n seeds. Difference is noncommutative "
    "minus commutative, seed by seed."
)
BANDS = "Lines are means over sub-models and seeds; bands are one standard deviation over seeds."
CALIBRATED = (
    "The initialisation is calibrated: it was fitted to the paper's classification accuracies, and "
    "is not known to be the authors'. It starts the commutative net with small weights, which may "
    "account for part of a gap; init=standard does not."
)


def training(
    records: Sequence[Record], name: str, dataset: str, marks: int
) -> Iterator[Table | Figure]:
    """PSNR against steps, and the first picture at `marks` of them."""
    for variant, cells in _groups(records, dataset):
        notes = variant.notes(CALIBRATED)
        title = variant.title(f"{name}: PSNR during training")
        figure, axes = panels(title, size=(6, 3.6))
        for label, cell in cells.items():
            curve(axes[0, 0], cell, "psnr", label)
        axes[0, 0].set_ylabel("PSNR (dB)")
        axes[0, 0].legend(frameon=False)
        yield Figure(title, figure, [BANDS, *notes])

        curves = {label: [run.history() for run in cell] for label, cell in cells.items()}
        steps = [point["step"] for point in variant.records[0].history()]
        points = sorted({-(-len(steps) * mark // marks) - 1 for mark in range(1, marks + 1)})
        rows: list[list[Cell]] = []
        for point in points:
            scores = {label: [one[point]["psnr"] for one in curves[label]] for label in cells}
            rows.append([steps[point], *_compared(cells, scores)])
        yield Table(title, ["Step", *_headers(cells)], rows, [SPREAD, *notes])
        yield from leads(variant, cells, name, notes)

        if runs := pictured(cells):
            strips = {
                label: [tiles(run, run.history()[point]["snapshot"])[0, 0] for point in points]
                + [tiles(run, TRUTH)[0, 0]]
                for label, run in runs.items()
            }
            columns = [*(f"Step {steps[point]:,}" for point in points), "Ground truth"]
            title = variant.title(f"{name}: the first picture during training")
            yield Figure(title, sheet(title, strips, columns), [_seeds(runs), *notes])


def fitted(
    records: Sequence[Record], name: str, dataset: str, counterpart: str
) -> Iterator[Table | Figure]:
    """Every picture at the end of training. The other figure has the `counterpart` data set."""
    own = [record for record in records if record.settings["dataset"] != counterpart]
    for variant, cells in _groups(own or records, dataset):
        headers = ["Picture", *_headers(cells)]
        title = variant.title(f"{name}: PSNR of each picture")
        yield Table(title, headers, _psnr_rows(cells), [SPREAD, *variant.notes(CALIBRATED)])
        yield from _side_by_side(variant, cells, f"{name}: the pictures after training")


def table5(records: Sequence[Record]) -> Iterator[Table]:
    for variant, cells in _groups(records, "chairs"):
        first = variant.records[0]
        white = [*(one["white_psnr"] for one in _submodels(first)), first.metrics["white_psnr"]]
        rows = [
            [*row, Estimate(score, style=DB)]
            for row, score in zip(_psnr_rows(cells), white, strict=True)
        ]
        summary: dict[str, list[Cell]] = {
            "Gain over all white": [
                mean_of(cell, "psnr", DB).minus(Estimate(white[-1])) for cell in cells.values()
            ],
            "Sd over objects": [_spread_over_objects(cell) for cell in cells.values()],
            "Empty renders": [
                f"{len(_empty(cell))} of {len(cell) * len(_submodels(first))}"
                for cell in cells.values()
            ],
        }
        notes = [SPREAD, "Only views that were held out of training are scored."]
        if variant.shared["dataset"] != "custom":
            summary["Paper, on its own chairs"] = [
                Estimate(*PAPER[label], style=DB) if label in PAPER else None for label in cells
            ]
            notes.append("The paper does not say what its ± is.")
        headers = ["Object", *_headers(cells), "All white"]
        rows += [
            [name, *row, *[None] * len(headers)][: len(headers)] for name, row in summary.items()
        ]
        title = variant.title("Table 5: PSNR on unseen poses")
        yield Table(title, headers, rows, [*notes, *_flags(cells), *variant.notes(CALIBRATED)])
        yield from leads(variant, cells, "Table 5", variant.notes(CALIBRATED))


def figure4(records: Sequence[Record]) -> Iterator[Figure]:
    for variant, cells in _groups(records, "chairs"):
        yield from _side_by_side(variant, cells, "Figure 4: each object from an unseen pose")
        for label, run in pictured(cells).items():
            notes = [_seeds({label: run}), *_flags({label: [run]}), *variant.notes(CALIBRATED)]
            yield Figure(variant.title(f"Turntable: {label}"), run.folder / TURNTABLE, notes)


def figure8(records: Sequence[Record]) -> Iterator[Figure]:
    for variant, cells in _groups(records, "chairs"):
        if runs := pictured(cells):
            rows = {label: list(views[:, 0]) for label, views in _with_truth(runs).items()}
            columns = [f"Held-out view {view + 1}" for view in range(len(rows["Ground truth"]))]
            title = variant.title("Figure 8: the first object from unseen poses")
            notes = [_seeds(runs), *_flags(cells), *variant.notes(CALIBRATED)]
            yield Figure(title, sheet(title, rows, columns), notes)


def _groups(records: Sequence[Record], dataset: str) -> Iterator[tuple[Variant, Cells]]:
    """The variants, `dataset` first and and their nets. A title names the data set and density."""
    records, controls = set_apart(records)
    found = [variant for variant in variants(records, ("algebra", "algebra.")) if variant.cells]
    for variant in sorted(found, key=lambda variant: variant.shared["dataset"] != dataset):
        distinct = {"dataset": variant.shared["dataset"], **variant.distinct}
        if "density" in variant.shared:
            distinct["density"] = variant.shared["density"]
        labelled = {net_label(cell[0]): cell for cell in variant.cells}
        order = [*(label for label in PAIR if label in labelled), *sorted(labelled.keys() - PAIR)]
        own = [control for cell in variant.cells for control in controls.get(cell[0].folder, ())]
        cells = {label: labelled[label] for label in order} | {control_label(c[0]): c for c in own}
        yield replace(variant, cells=[*variant.cells, *own], distinct=distinct), cells


def _side_by_side(variant: Variant, cells: Cells, title: str) -> Iterator[Figure]:
    if runs := pictured(cells):
        rows = {label: list(views[0, :MOST_COLUMNS]) for label, views in _with_truth(runs).items()}
        names = [one["name"] for one in _submodels(variant.records[0])]
        notes = [_seeds(runs), *_flags(cells), *variant.notes(CALIBRATED)]
        if len(names) > MOST_COLUMNS:
            notes.insert(0, f"The first {MOST_COLUMNS} of {len(names)} sub-models.")
        title = variant.title(title)
        yield Figure(title, sheet(title, rows, names[:MOST_COLUMNS]), notes)


def _with_truth(runs: Mapping[str, Record]) -> dict[str, np.ndarray]:
    truth = {"Ground truth": tiles(next(iter(runs.values())), TRUTH)}
    return truth | {label: tiles(run, PREDICTION) for label, run in runs.items()}


def _headers(cells: Cells) -> list[str]:
    return [*cells, *["Difference"] * (cells.keys() >= set(PAIR))]


def _compared(cells: Cells, scores: Mapping[str, Sequence[float]]) -> list[Cell]:
    """Each net's score, given one per run; then noncommutative minus commutative, seed by seed."""
    row: list[Cell] = [Estimate.over_seeds(scores[label], DB) for label in cells]
    if cells.keys() >= set(PAIR):
        base, other = (
            {run.settings["seed"]: s for run, s in zip(cells[label], scores[label], strict=True)}
            for label in PAIR
        )
        differences = [other[seed] - base[seed] for seed in base if seed in other]
        row.append(Estimate.over_seeds(differences, DB))
    return row


def _psnr_rows(cells: Cells) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for j, one in enumerate(_submodels(next(iter(cells.values()))[0])):
        scores = {net: [_submodels(run)[j]["psnr"] for run in cell] for net, cell in cells.items()}
        rows.append([one["name"], *_compared(cells, scores)])
    means = {net: [run.metrics["psnr"] for run in cell] for net, cell in cells.items()}
    return [*rows, ["Mean", *_compared(cells, means)]]


def _spread_over_objects(cell: Sequence[Record]) -> Cell:
    scores = [[one["psnr"] for one in _submodels(run)] for run in cell]
    if len(scores[0]) < 2:
        return None
    return Estimate(statistics.fmean(map(statistics.stdev, scores)), style=DB)


def _empty(cell: Sequence[Record]) -> list[str]:
    return [
        f"{one['name']} at seed {run.settings['seed']}"
        for run in cell
        for one in _submodels(run)
        if one.get("empty")
    ]


def _flags(cells: Cells) -> list[str]:
    return [
        f"{label}: the render is empty for {', '.join(empty)}. Its score counts in the means; "
        "density=softplus cannot die as relu does."
        for label, cell in cells.items()
        if (empty := _empty(cell))
    ]


def _seeds(runs: Mapping[str, Record]) -> str:
    each = [f"{label}, seed {run.settings['seed']}" for label, run in runs.items()]
    return f"Shown: {'; '.join(each)}."


def _submodels(record: Record) -> list[dict[str, Any]]:
    return record.details["submodels"]


REPORTS = {
    "figure2": Report("image2d", partial(training, name="Figure 2", dataset="ukiyoe", marks=5)),
    "figure3": Report(
        "image2d", partial(fitted, name="Figure 3", dataset="afhq", counterpart="ukiyoe")
    ),
    "figure6": Report(
        "image2d", partial(fitted, name="Figure 6", dataset="ukiyoe", counterpart="afhq")
    ),
    "figure7": Report("figure7", partial(training, name="Figure 7", dataset="afhq", marks=10)),
    "table5": Report("table5", table5),
    "figure4": Report("table5", figure4),
    "figure8": Report("table5", figure8),
}
