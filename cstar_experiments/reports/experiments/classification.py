"""Classification by sub-models: Tables 1 to 3 beside the paper's, Figure 1, and the demo."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    beside_paper,
    gain,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.own_tables import is_on_table, own_tables
from cstar_experiments.reports.pivot import (
    DATASETS,
    Columns,
    Place,
    label,
    pivot,
    places,
    row_labels,
)
from cstar_experiments.reports.plots import NET_COLOURS, curve, panels, plain
from cstar_experiments.reports.variants import CALIBRATED, Variant, as_overrides, variants

PAIR = ("diagonal", "matrix")
TRIO = ("diagonal", "block_diagonal", "matrix")
#: One plain MLP on all the subsets, which the paper does not have.
POOLED = "real"
METRICS = ("average", "ensemble")
OUR_SPREAD = "Ours is the mean ± the standard deviation over n seeds."
PAPER_SPREAD = (
    f"{OUR_SPREAD} Sub-model sd is the standard deviation over a net's sub-models. The paper does "
    "not say what its ± is."
)
FITTED = " The commutative MNIST and Fashion-MNIST cells of Table 1 were used in that fit."

# The accuracies in Tables 1 to 3 of Hataya and Hashimoto (arXiv:2302.01191), each with its ±.

#: By data set and sub-models: commutative average and ensemble, then the noncommutative ones.
PAPER_TABLE1 = {
    ("mnist", 5): ((0.963, 0.003), (0.970, 0.001), (0.970, 0.002), (0.976, 0.001)),
    ("mnist", 10): ((0.937, 0.004), (0.950, 0.000), (0.956, 0.002), (0.969, 0.000)),
    ("mnist", 20): ((0.898, 0.007), (0.914, 0.002), (0.937, 0.002), (0.957, 0.001)),
    ("mnist", 40): ((0.605, 0.007), (0.795, 0.010), (0.906, 0.004), (0.938, 0.001)),
    ("kmnist", 5): ((0.837, 0.003), (0.871, 0.001), (0.859, 0.003), (0.888, 0.002)),
    ("kmnist", 10): ((0.766, 0.008), (0.793, 0.004), (0.815, 0.007), (0.859, 0.002)),
    ("kmnist", 20): ((0.674, 0.011), (0.710, 0.001), (0.758, 0.007), (0.817, 0.001)),
    ("kmnist", 40): ((0.453, 0.026), (0.532, 0.004), (0.682, 0.008), (0.767, 0.001)),
    ("fashion_mnist", 5): ((0.862, 0.001), (0.873, 0.001), (0.868, 0.002), (0.882, 0.001)),
    ("fashion_mnist", 10): ((0.839, 0.003), (0.850, 0.001), (0.852, 0.004), (0.871, 0.001)),
    ("fashion_mnist", 20): ((0.790, 0.010), (0.796, 0.002), (0.832, 0.005), (0.858, 0.000)),
    ("fashion_mnist", 40): ((0.650, 0.018), (0.674, 0.001), (0.810, 0.005), (0.841, 0.000)),
}

PAPER_TABLE2 = {
    "mnist": {"diagonal": (0.155, 0.04), "matrix": (0.779, 0.02)},
    "kmnist": {"diagonal": (0.140, 0.03), "matrix": (0.486, 0.02)},
    "fashion_mnist": {"diagonal": (0.308, 0.05), "matrix": (0.673, 0.02)},
}

#: By data set: commutative, block-diagonal, noncommutative.
PAPER_TABLE3 = {
    "mnist": ((0.956, 0.002), (0.969, 0.002), (0.970, 0.002)),
    "kmnist": ((0.745, 0.004), (0.778, 0.006), (0.796, 0.008)),
    "fashion_mnist": ((0.768, 0.007), (0.807, 0.006), (0.822, 0.002)),
}

FIGURE1_NOTE = (
    "This figure is ours: the paper's Figure 1 is a diagram, with no measurement. "
    "Entry (j, m) is the root mean square of the trained weights from sub-model m's hidden units "
    "to sub-model j's next layer, for the first seed. Grey entries are a sub-model's own weights, "
    "and white ones do not exist."
)


def table1_variants(records: Sequence[Record]) -> list[Variant]:
    """Under the fair protocol the width is an axis too, so that widths can be compared."""
    axes = ("dataset", "submodels", "algebra")
    tuned = [record for record in records if _is_fair(record.settings)]
    others = [record for record in records if not _is_fair(record.settings)]
    found = variants(others, axes) + variants(tuned, (*axes, "width"))
    return [variant for variant in found if variant.cells] or found[:1]


def table1(records: Sequence[Record]) -> Iterator[Table]:
    for variant in table1_variants(records):
        if _is_fair(variant.shared):
            yield _tuned_table1(variant)
            continue
        nets = variant.values("algebra", PAIR)
        present = {(r.settings["dataset"], r.settings["submodels"]) for r in variant.records}
        order = sorted(
            present | set(PAPER_TABLE1),
            key=lambda place: (variant.values("dataset", DATASETS).index(place[0]), place[1]),
        )
        cells = [{"dataset": dataset, "submodels": submodels} for dataset, submodels in order]
        for metric in METRICS:
            rows = pivot(variant, cells, "algebra", nets, partial(_table1_entries, metric))
            yield Table(
                variant.title(f"Table 1: {metric} test accuracy"),
                ["Data set", "Sub-models", *_headers(nets, metric)],
                rows,
                _notes(variant, FITTED, metric),
            )


def _table1_entries(metric: str, place: Place, nets: Columns) -> list[Cell]:
    published = PAPER_TABLE1.get((place["dataset"], place["submodels"]), ())
    theirs = dict(zip(PAIR, published[METRICS.index(metric) :: 2], strict=False))
    return _cells(nets, metric, theirs)


def _tuned_table1(variant: Variant) -> Table:
    """One row for each cell that has run."""
    orders = {"dataset": DATASETS, "submodels": (), "algebra": PAIR, "width": ()}
    rows: list[list[Cell]] = []
    for place in places(**{key: variant.values(key, order) for key, order in orders.items()}):
        if cell := variant.cell(place):
            dataset, submodels, net, _ = place.values()
            settings, keys = cell[0].settings, dict.fromkeys(["init", "lr", *cell[0].searched])
            chosen = as_overrides({key: settings[key] for key in keys if key in settings})
            theirs = dict(zip(PAIR, PAPER_TABLE1.get((dataset, submodels), ())[::2], strict=False))
            scores = [mean_of(cell, metric) for metric in METRICS]
            row = [*row_labels(place), parameters_of(cell)]
            rows.append([*row, chosen, *scores, Estimate(*theirs[net]) if net in theirs else None])
    headers = ["Data set", "Sub-models", "Net", "Width", "Parameters", "Trained with"]
    return Table(
        variant.title("Table 1: average and ensemble test accuracy"),
        [*headers, "Average", "Ensemble", "Paper's average, at width 128"],
        rows,
        [OUR_SPREAD, *variant.notes()],
    )


def table2_width(settings: Mapping[str, Any]) -> dict[str, int]:
    """The paper's widths, at which the two nets have about equally many parameters."""
    return {"width": 8 if settings["algebra"] == "matrix" else 128}


def table2(records: Sequence[Record]) -> Iterator[Table]:
    for variant in variants(records, ("dataset", "algebra"), table2_width):
        nets = variant.values("algebra", PAIR)
        rows = pivot(
            variant,
            places(dataset=variant.values("dataset", DATASETS)),
            "algebra",
            nets,
            lambda place, cells: _cells(cells, "average", PAPER_TABLE2.get(place["dataset"], {})),
        )
        sizes = {
            f"{label('algebra', r.settings['algebra'])}: width {r.settings['width']}, "
            f"{r.metrics['parameters']:,} parameters."
            for r in variant.records
        }
        fitted = f"{FITTED} The loss's reduction was fitted to this table."
        yield Table(
            variant.title("Table 2: average test accuracy with little data"),
            ["Data set", *_headers(nets, "average")],
            rows,
            [*sorted(sizes), *_best_steps(variant), *_notes(variant, fitted)],
        )


def _best_steps(variant: Variant) -> Iterator[str]:
    """Notes on the steps of the best validation scores. An early one shows that a net overfits."""
    for net in PAIR:
        spans = []
        for dataset in variant.values("dataset", DATASETS):
            cell = variant.cell({"dataset": dataset, "algebra": net})
            if steps := sorted({r.details["best_step"] for r in cell if "best_step" in r.details}):
                ends = " to ".join(f"{step:,}" for step in sorted({steps[0], steps[-1]}))
                spans.append(f"{ends} on {label('dataset', dataset)}")
        if spans:
            joined = "; ".join(spans)
            yield f"{label('algebra', net)}: the seeds' best checkpoints are at step {joined}."


def table3_blocks(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The paper's block-diagonal net has five sub-models for each data set."""
    return {"algebra.blocks": (5, 5, 5)}


def table3_variants(records: Sequence[Record]) -> list[Variant]:
    return variants(records, ("algebra",), table3_blocks)


def table3(records: Sequence[Record]) -> Iterator[Table]:
    for variant in table3_variants(records):
        own = variant.shared.get("dataset.parts") or variant.values("dataset") or DATASETS
        nets = {net: variant.cell({"algebra": net}) for net in variant.values("algebra", TRIO)}
        rows = []
        for dataset in own:  # One run holds all data sets, so `pivot` cannot make these rows.
            theirs = dict(zip(TRIO, PAPER_TABLE3.get(dataset, ()), strict=False))
            rows.append([label("dataset", dataset), *_cells(nets, "average", theirs, dataset)])
        yield Table(
            variant.title("Table 3: average test accuracy with three data sets in one net"),
            ["Data set", *_headers(nets, "average")],
            rows,
            _notes(variant, FITTED),
        )


def demo(records: Sequence[Record]) -> Iterator[Table | Figure]:
    yield from own_tables(records)
    others = [record for record in records if not is_on_table(record)]
    if records and not others:
        return
    for variant in variants(others, ("algebra",)):
        cells = {net: variant.cell({"algebra": net}) for net in variant.values("algebra", PAIR)}
        details = variant.records[0].details if variant.cells else {}
        score, columns = _demo_columns(details)
        rows: list[list[Cell]] = [
            [
                label("algebra", net),
                *(mean_of(cell, m, ".4g" if "rmse" in m else ".3f") for m in columns),
                parameters_of(cell),
            ]
            for net, cell in cells.items()
        ]
        title = variant.title(f"Test {score} on {variant.shared.get('dataset', 'digits')}")
        headers = ["Net", *columns.values(), "Parameters"]
        yield Table(title, headers, rows, [OUR_SPREAD, *variant.notes()])
        if "groups" in details:
            yield _by_group(title, cells, "rmse" if "target" in details else "accuracy")
        if variant.cells:
            figure, axes = panels(f"{title} during training", columns=2, sharey=True)
            for panel, metric in zip(axes.flat, [m for m in columns if "r2" not in m], strict=True):
                for net in filter(cells.get, cells):
                    curve(
                        panel, cells[net], metric, label("algebra", net), color=NET_COLOURS.get(net)
                    )
                heading = columns[metric]
                if heading in ("Average", "Ensemble"):
                    heading += " of the sub-models"
                panel.set_title(heading, fontsize=10)
            axes[0, 0].set_ylabel(f"{score.capitalize()}, mean ± sd over seeds")
            axes[0, 0].legend(frameon=False)
            yield Figure(f"{title} during training", figure)


def _demo_columns(details: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
    """What is scored, and the header of each metric."""
    grouped = "groups" in details
    alone = "Own sub-model" if grouped else "Average"
    if "target" not in details:
        return "accuracy", {"average": alone, "ensemble": "Ensemble"}
    kinds = {"": alone, "ensemble_": "Ensemble"} if grouped else {"average_": alone, "": "Ensemble"}
    scores = {"rmse": "RMSE", "r2": "R²"}
    return "error", {p + m: f"{kind} {s}" for p, kind in kinds.items() for m, s in scores.items()}


def _by_group(title: str, nets: Columns, score: str) -> Table:
    rows: list[list[Cell]] = []
    style = ".4g" if score == "rmse" else ".3f"
    for number, group in enumerate(next(filter(None, nets.values()))[0].details["submodels"]):
        each = [[r.details["submodels"][number].get(score) for r in cell] for cell in nets.values()]
        scores = [Estimate.over_seeds(own, style) if score in group else None for own in each]
        rows.append([group["group"], group["test_rows"], *scores])
    headers = ["Group", "Test rows", *(f"{label('algebra', net)} {score}" for net in nets)]
    return Table(f"{title}, by group", headers, rows, [OUR_SPREAD])


def pair_entries(nets: Columns, metric: str) -> list[Cell]:
    """Each net's score, then noncommutative minus commutative."""
    scores = [mean_of(cell, metric) for cell in nets.values()]
    return [*scores, gain(nets["matrix"], nets["diagonal"], metric)]


def accuracies(record: Record, dataset: str | None) -> list[float]:
    """The test accuracy of each sub-model that trained on `dataset`; with None, of every one."""
    return [s["accuracy"] for s in record.details["submodels"] if dataset in (None, s["dataset"])]


def _is_fair(settings: Mapping[str, Any]) -> bool:
    return settings.get("protocol") == "fair"


def _headers(nets: Iterable[str], metric: str) -> list[str]:
    spread = ["Sub-model sd"] if metric == "average" else []
    beside = {net: () if net == POOLED else ("Paper", "Difference", *spread) for net in nets}
    return [header for net in nets for header in (label("algebra", net), *beside[net])]


def _cells(
    nets: Columns, metric: str, theirs: Mapping[str, Any], dataset: str | None = None
) -> list[Cell]:
    """Each net's score beside the paper's. With `dataset`, only its sub-models are averaged."""
    row: list[Cell] = []
    for net, seeds in nets.items():
        scores = [accuracies(record, dataset) for record in seeds]
        means = map(statistics.fmean, scores)
        ours = Estimate.over_seeds(means) if dataset else mean_of(seeds, metric)
        if net == POOLED:
            row.append(ours)
            continue
        row += beside_paper(ours, Estimate(*theirs[net]) if net in theirs else None)
        if metric == "average":
            spreads = [statistics.stdev(each) for each in scores if len(each) > 1]
            row.append(Estimate(statistics.fmean(spreads)) if spreads else None)
    return row


def _notes(variant: Variant, fitted: str, metric: str = "average") -> list[str]:
    # The experiment's default is calibrated, so a table with no runs yet says so too.
    notes = variant.notes(CALIBRATED + fitted) or [CALIBRATED + fitted]
    return [PAPER_SPREAD if metric == "average" else OUR_SPREAD, *notes]


def figure1(records: Sequence[Record]) -> Iterator[Figure]:
    """Figure 1's idea from trained weights: how strongly each sub-model draws on each other one."""
    for variant in table3_variants([r for r in records if "interaction" in r.details]):
        cells = {net: variant.cell({"algebra": net}) for net in ("block_diagonal", "matrix")}
        maps = {net: np.array(c[0].details["interaction"]) for net, c in cells.items() if c}
        if not maps:
            continue
        sets = [
            one["dataset"] for one in next(filter(None, cells.values()))[0].details["submodels"]
        ]
        own = np.eye(len(sets), dtype=bool)
        others = {net: np.ma.masked_array(m, own | (m == 0)) for net, m in maps.items()}
        values = np.concatenate([shown.compressed() for shown in others.values()])
        if not len(values):
            continue
        names = [plain(label("dataset", name)) for name in dict.fromkeys(sets)]
        centres = (np.arange(len(names)) + 0.5) * len(sets) / len(names) - 0.5
        title = variant.title("How strongly each sub-model draws on the others")
        figure, axes = panels(title, columns=len(maps), size=(4.8, 4.3))
        for panel, (net, shown) in zip(axes.flat, others.items(), strict=True):
            panel.imshow(np.ma.masked_array(own, ~own), cmap="Greys", vmin=0, vmax=3)
            image = panel.imshow(shown, vmin=values.min(), vmax=values.max())
            panel.set(
                title=label("algebra", net), xlabel="Draws on sub-model m", ylabel="Sub-model j"
            )
            panel.set_xticks(centres, names, fontsize=8)
            panel.set_yticks(centres, names, fontsize=8, rotation=90, va="center")
        figure.colorbar(image, ax=axes, shrink=0.8, label="Root mean square of the weights")
        yield Figure(title, figure, [FIGURE1_NOTE, *variant.notes()])


REPORTS = {
    "demo": Report("demo", demo),
    "figure1": Report("table3", figure1),
    "table1": Report("table1", table1),
    "table2": Report("table2", table2),
    "table3": Report("table3", table3),
}
