"""Neural representations of images and chairs: Table 5, and Figures 2 to 4 and 6 to 8."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.pivot import LABELS, net_label
from cstar_experiments.reports.plots import (
    TRUTH,
    TURNTABLE,
    curve,
    image_grid,
    panels,
    runs_with_images,
    tiles,
    truth_and_predictions,
)
from cstar_experiments.reports.variants import Variant, variants
from cstar_experiments.reports.verdicts import DECIBELS, lead

Cells = Mapping[str, Sequence[Record]]

PAIR = LABELS["algebra"]["diagonal"], LABELS["algebra"]["matrix"]
#: Table 5 of Hataya and Hashimoto.
PAPER = dict(zip(PAIR, [(18.40, 4.30), (25.22, 1.45)], strict=True))
DB = ".2f"
#: The most sub-models that a figure shows side by side.
MOST_COLUMNS = 12
PSNR_SPREAD = (
    "PSNR in dB: the mean ± the standard deviation over n seeds. Difference is noncommutative "
    "minus commutative, seed by seed."
)
BANDS = "Lines are means over sub-models and seeds; bands are one standard deviation over seeds."
CALIBRATED = (
    "The initialisation is calibrated: it was fitted to the paper's classification accuracies, and "
    "is not known to be the authors'. It starts the commutative net with small weights, which may "
    "account for part of a gap; init=standard does not."
)
CONTROL_NOTES = (
    "PSNR in dB: the mean ± the standard deviation over n seeds. Lead is the noncommutative net's "
    "over that row's net, seed by seed, with its 95 % interval.",
    "A net with skips is a separate MLP, in which a layer reads the input and all earlier layers.",
)


def training(
    records: Sequence[Record], name: str, dataset: str, marks: int
) -> Iterator[Table | Figure]:
    """PSNR against steps, and the first image at `marks` evenly spaced points of training."""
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
        yield Table(title, ["Step", *_headers(cells)], rows, [PSNR_SPREAD, *notes])
        yield from _lead_table(variant, cells, name, notes)

        if runs := runs_with_images(cells):
            strips = {
                label: [tiles(run, run.history()[point]["snapshot"])[0, 0] for point in points]
                + [tiles(run, TRUTH)[0, 0]]
                for label, run in runs.items()
            }
            columns = [*(f"Step {steps[point]:,}" for point in points), "Ground truth"]
            title = variant.title(f"{name}: the first image during training")
            yield Figure(title, image_grid(title, strips, columns), [_seeds(runs), *notes])


def fitted(
    records: Sequence[Record], name: str, dataset: str, counterpart: str
) -> Iterator[Table | Figure]:
    """Every image at the end of training, and its PSNR.

    Runs on `counterpart` belong to another figure, and are shown only if there are no others.
    """
    own = [record for record in records if record.settings["dataset"] != counterpart]
    for variant, cells in _groups(own or records, dataset):
        headers = ["Image", *_headers(cells)]
        title = variant.title(f"{name}: PSNR of each image")
        yield Table(title, headers, _psnr_rows(cells), [PSNR_SPREAD, *variant.notes(CALIBRATED)])
        yield from _side_by_side(variant, cells, f"{name}: the images after training")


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
        notes = [PSNR_SPREAD, "Only views that were held out of training are scored."]
        if variant.shared["dataset"] != "custom":
            summary["Paper, on its own chairs"] = [
                Estimate(*PAPER[label], style=DB) if label in PAPER else None for label in cells
            ]
            notes.append("The paper does not say what its ± is.")
        headers = ["Object", *_headers(cells), "All white"]
        blanks = [None] * (len(headers) - len(cells) - 1)
        rows += [[name, *row, *blanks] for name, row in summary.items()]
        title = variant.title("Table 5: PSNR on unseen poses")
        yield Table(
            title, headers, rows, [*notes, *_empty_render_notes(cells), *variant.notes(CALIBRATED)]
        )
        yield from _lead_table(variant, cells, "Table 5", variant.notes(CALIBRATED))


def figure4(records: Sequence[Record]) -> Iterator[Figure]:
    for variant, cells in _groups(records, "chairs"):
        yield from _side_by_side(variant, cells, "Figure 4: each object from an unseen pose")
        for label, run in runs_with_images(cells).items():
            notes = [
                _seeds({label: run}),
                *_empty_render_notes({label: [run]}),
                *variant.notes(CALIBRATED),
            ]
            yield Figure(variant.title(f"Turntable: {label}"), run.folder / TURNTABLE, notes)


def figure8(records: Sequence[Record]) -> Iterator[Figure]:
    for variant, cells in _groups(records, "chairs"):
        if runs := runs_with_images(cells):
            rows = {
                label: list(views[:, 0]) for label, views in truth_and_predictions(runs).items()
            }
            columns = [f"Held-out view {view + 1}" for view in range(len(rows["Ground truth"]))]
            title = variant.title("Figure 8: the first object from unseen poses")
            notes = [_seeds(runs), *_empty_render_notes(cells), *variant.notes(CALIBRATED)]
            yield Figure(title, image_grid(title, rows, columns), notes)


def _groups(records: Sequence[Record], dataset: str) -> Iterator[tuple[Variant, Cells]]:
    """Each variant with its cells by label, controls last. Variants on `dataset` come first.

    Their titles always name the data set and the density function.
    """
    records, controls = split_controls(records)
    found = [variant for variant in variants(records, ("algebra", "algebra.")) if variant.cells]
    for variant in sorted(found, key=lambda variant: variant.shared["dataset"] != dataset):
        distinct = {"dataset": variant.shared["dataset"], **variant.distinct}
        if "density" in variant.shared:
            distinct["density"] = variant.shared["density"]
        labelled = {net_label(cell[0]): cell for cell in variant.cells}
        order = [*(label for label in PAIR if label in labelled), *sorted(labelled.keys() - PAIR)]
        own = [control for cell in variant.cells for control in controls.get(cell[0].folder, ())]
        cells = {label: labelled[label] for label in order} | {_control_label(c[0]): c for c in own}
        yield replace(variant, cells=[*variant.cells, *own], distinct=distinct), cells


def _side_by_side(variant: Variant, cells: Cells, title: str) -> Iterator[Figure]:
    if runs := runs_with_images(cells):
        rows = {
            label: list(views[0, :MOST_COLUMNS])
            for label, views in truth_and_predictions(runs).items()
        }
        names = [one["name"] for one in _submodels(variant.records[0])]
        notes = [_seeds(runs), *_empty_render_notes(cells), *variant.notes(CALIBRATED)]
        if len(names) > MOST_COLUMNS:
            notes.insert(0, f"The first {MOST_COLUMNS} of {len(names)} sub-models.")
        title = variant.title(title)
        yield Figure(title, image_grid(title, rows, names[:MOST_COLUMNS]), notes)


def _headers(cells: Cells) -> list[str]:
    return [*cells, "Difference"] if cells.keys() >= set(PAIR) else [*cells]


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


def _empty_render_notes(cells: Cells) -> list[str]:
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


def split_controls(
    records: Sequence[Record],
) -> tuple[list[Record], dict[Path, list[Sequence[Record]]]]:
    """Separates the controls, which are commutative nets of another width or with skips.

    Returns the other runs, and the controls' cells by the folder of the first run of the
    noncommutative cell that they test. A sweep with several noncommutative cells has no controls.
    """
    found = {}
    for family in variants(records, ("algebra", "algebra.", "width", "model")):
        ours = [cell[0] for cell in family.cells if cell[0].settings["algebra"] == "matrix"]
        if len(ours) == 1:
            cells = [cell for cell in family.cells if _is_control(cell[0], ours[0])]
            found[ours[0].folder] = sorted(cells, key=lambda cell: cell[0].metrics["parameters"])
    taken = {run.folder for cells in found.values() for cell in cells for run in cell}
    return [record for record in records if record.folder not in taken], found


def _control_label(record: Record) -> str:
    net = "With skips" if record.settings.get("model") == "skips" else "Commutative"
    return f"{net}, width {record.settings['width']}"


def _lead_table(variant: Variant, cells: Cells, name: str, notes: Sequence[str]) -> Iterator[Table]:
    """The noncommutative net's lead over each other net, if one of them is a control."""
    if all(net == net_label(cell[0]) for net, cell in cells.items()):
        return
    ours = cells[LABELS["algebra"]["matrix"]]
    rows: list[list[Cell]] = [
        [
            net,
            parameters_of(cell),
            mean_of(cell, "psnr", ".2f"),
            "" if cell is ours else lead(ours, cell, "psnr", DECIBELS, ".2f"),
        ]
        for net, cell in cells.items()
    ]
    title = variant.title(f"{name}: the lead over controls")
    yield Table(title, ["Net", "Parameters", "PSNR", "Lead"], rows, [*CONTROL_NOTES, *notes])


def _is_control(record: Record, ours: Record) -> bool:
    differs = any(record.settings.get(key) != ours.settings.get(key) for key in ("width", "model"))
    return differs and record.settings["algebra"] == "diagonal"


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
