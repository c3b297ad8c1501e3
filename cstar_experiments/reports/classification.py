"""Tables 1 to 3 beside the paper's, and the demo."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports import paper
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
from cstar_experiments.reports.paper import DATASETS
from cstar_experiments.reports.pivot import Columns, Place, label, pivot, places
from cstar_experiments.reports.plots import NET_COLOURS, curve, panels
from cstar_experiments.reports.variants import CALIBRATED, Variant, typed, variants

PAIR = ("diagonal", "matrix")
TRIO = ("diagonal", "block_diagonal", "matrix")
#: One plain MLP on all the subsets, which the paper does not have.
POOLED = "real"
METRICS = ("average", "ensemble")
SPREAD = "Ours is the mean ± the standard deviation over n seeds."
PAPER_SPREAD = (
    f"{SPREAD} Sub-model sd is the standard deviation over a net's sub-models. The paper does not "
    "say what its ± is."
)
FITTED = " The commutative MNIST and Fashion-MNIST cells of Table 1 were used in that fit."


def table1_variants(records: Sequence[Record]) -> list[Variant]:
    """Tuned nets of several widths share a variant, so that they can be compared."""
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
            present | set(paper.TABLE1),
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
    published = paper.TABLE1.get((place["dataset"], place["submodels"]), ())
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
            chosen = typed({key: settings[key] for key in keys if key in settings})
            theirs = dict(zip(PAIR, paper.TABLE1.get((dataset, submodels), ())[::2], strict=False))
            scores = [mean_of(cell, metric) for metric in METRICS]
            row = [*(label(*setting) for setting in place.items()), parameters_of(cell)]
            rows.append([*row, chosen, *scores, Estimate(*theirs[net]) if net in theirs else None])
    headers = ["Data set", "Sub-models", "Net", "Width", "Parameters", "Trained with"]
    return Table(
        variant.title("Table 1: average and ensemble test accuracy"),
        [*headers, "Average", "Ensemble", "Paper's average, at width 128"],
        rows,
        [SPREAD, *variant.notes()],
    )


def table2_width(settings: Mapping[str, Any]) -> dict[str, int]:
    return {"width": 8 if settings["algebra"] == "matrix" else 128}


def table2(records: Sequence[Record]) -> Iterator[Table]:
    for variant in variants(records, ("dataset", "algebra"), table2_width):
        nets = variant.values("algebra", PAIR)
        rows = pivot(
            variant,
            places(dataset=variant.values("dataset", DATASETS)),
            "algebra",
            nets,
            lambda place, cells: _cells(cells, "average", paper.TABLE2.get(place["dataset"], {})),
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
    """An early best point shows that a net overfits."""
    for net in PAIR:
        spans = []
        for dataset in variant.values("dataset", DATASETS):
            cell = variant.cell({"dataset": dataset, "algebra": net})
            if steps := sorted({r.details["best_step"] for r in cell if "best_step" in r.details}):
                ends = " to ".join(f"{step:,}" for step in sorted({steps[0], steps[-1]}))
                spans.append(f"{ends} on {label('dataset', dataset)}")
        if spans:
            yield f"{label('algebra', net)}: the seeds' best points are at step {'; '.join(spans)}."


def table3_variants(records: Sequence[Record]) -> list[Variant]:
    return variants(records, ("algebra",), lambda settings: {"algebra.blocks": (5, 5, 5)})


def table3(records: Sequence[Record]) -> Iterator[Table]:
    for variant in table3_variants(records):
        own = variant.shared.get("dataset.parts") or variant.values("dataset") or DATASETS
        nets = {net: variant.cell({"algebra": net}) for net in variant.values("algebra", TRIO)}
        rows = []
        for dataset in own:  # One run holds all of them, so they are no settings to pivot on.
            theirs = dict(zip(TRIO, paper.TABLE3.get(dataset, ()), strict=False))
            rows.append([label("dataset", dataset), *_cells(nets, "average", theirs, dataset)])
        yield Table(
            variant.title("Table 3: average test accuracy with three data sets in one net"),
            ["Data set", *_headers(nets, "average")],
            rows,
            _notes(variant, FITTED),
        )


def demo(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in variants(records, ("algebra",)):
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
        yield Table(title, headers, rows, [SPREAD, *variant.notes()])
        if "groups" in details:
            yield _by_group(title, cells, "rmse" if "target" in details else "accuracy")
        if variant.cells:
            figure, axes = panels(f"{title} during training", columns=2, sharey=True)
            for panel, metric in zip(axes.flat, [m for m in columns if "r2" not in m], strict=True):
                for net in filter(cells.get, cells):
                    curve(
                        panel, cells[net], metric, label("algebra", net), color=NET_COLOURS.get(net)
                    )
                plain = " of the sub-models" * (columns[metric] in ("Average", "Ensemble"))
                panel.set_title(columns[metric] + plain, fontsize=10)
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
    return Table(f"{title}, by group", headers, rows, [SPREAD])


def pair_entries(nets: Columns, metric: str) -> list[Cell]:
    """Each net's score, then noncommutative minus commutative."""
    scores = [mean_of(cell, metric) for cell in nets.values()]
    return [*scores, gain(nets["matrix"], nets["diagonal"], metric)]


def accuracies(record: Record, dataset: str | None) -> list[float]:
    """Of the sub-models that trained on `dataset`, or of all."""
    return [s["accuracy"] for s in record.details["submodels"] if dataset in (None, s["dataset"])]


def _is_fair(settings: Mapping[str, Any]) -> bool:
    return settings.get("protocol") == "fair"


def _headers(nets: Iterable[str], metric: str) -> list[str]:
    spread = ["Sub-model sd"] * (metric == "average")
    beside = {net: () if net == POOLED else ("Paper", "Difference", *spread) for net in nets}
    return [header for net in nets for header in (label("algebra", net), *beside[net])]


def _cells(
    nets: Columns, metric: str, theirs: Mapping[str, Any], dataset: str | None = None
) -> list[Cell]:
    """Each net beside the paper's; with `dataset`, of the sub-models that trained on it."""
    row: list[Cell] = []
    for net, seeds in nets.items():
        scores = [accuracies(record, dataset) for record in seeds]
        means = map(statistics.fmean, scores)
        ours = Estimate.over_seeds(means) if dataset else mean_of(seeds, metric)
        spreads = [statistics.stdev(each) for each in scores if len(each) > 1]
        spread = [Estimate(statistics.fmean(spreads)) if spreads else None] * (metric == "average")
        published = Estimate(*theirs[net]) if net in theirs else None
        row += [ours] if net == POOLED else [*beside_paper(ours, published), *spread]
    return row


def _notes(variant: Variant, fitted: str, metric: str = "average") -> list[str]:
    # The experiment's default is calibrated, so a table with no runs yet says so too.
    notes = variant.notes(CALIBRATED + fitted) or [CALIBRATED + fitted]
    return [PAPER_SPREAD if metric == "average" else SPREAD, *notes]


REPORTS = {
    "demo": Report("demo", demo),
    "table1": Report("table1", table1),
    "table2": Report("table2", table2),
    "table3": Report("table3", table3),
}
