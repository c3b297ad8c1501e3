"""The main results in one picture: our match with the paper, its Table 2, and our own nets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from cstar_experiments.records.record import Record
from cstar_experiments.reports.experiments import rotations
from cstar_experiments.reports.experiments.classification import (
    PAIR,
    PAPER_TABLE1,
    PAPER_TABLE2,
    PAPER_TABLE3,
    TRIO,
    accuracies,
    table2_width,
    table3_blocks,
)
from cstar_experiments.reports.experiments.sharing import ARMS, SHIFTS, sharing_settings
from cstar_experiments.reports.items import Estimate, Figure, Report, Table
from cstar_experiments.reports.pivot import DATASETS, label
from cstar_experiments.reports.plots import COLOURS, NET_COLOURS, panels
from cstar_experiments.reports.variants import CALIBRATED, Variant, records_of, variants

#: For each table, our mean and the paper's value in each cell.
Match = dict[str, list[tuple[float, float]]]
NEAR = 0.02
RIVALS = {"diagonal": COLOURS[0], "real": "0.6", "fedavg_tuned": COLOURS[4], "hub": COLOURS[2]}


def overview(records: Sequence[Record]) -> Iterator[Table | Figure]:
    records = [record for record in records if record.config.get("scale") == "paper"]
    match = {table: cells for table, cells in _match(records).items() if cells}
    table2, shifts = _table2(records), _shifts(records)
    errors = rotations.mean_errors(records_of("rotations", records))
    if not match:
        return
    drawn: list[Callable[[Axes], None]] = [partial(_scatter, match=match)]
    notes = [CALIBRATED]
    if table2:
        drawn.append(partial(_bars, groups=table2, title="Table 2: mean of three data sets"))
    if shifts:
        drawn.append(partial(_bars, groups=shifts, title="Our hubs: 100 sub-models, by shift"))
        notes.append("The hubs are on Kuzushiji-MNIST.")
    if errors:
        drawn.append(partial(_errors, errors=errors))
        notes.append("The rotated digits are a stand-in: MNIST as we rotated it.")
    rows_of_panels = 2 if len(drawn) == 4 else 1
    figure, axes = panels("The main results", rows_of_panels, len(drawn) // rows_of_panels)
    for panel, draw in zip(axes.flat, drawn, strict=True):
        draw(panel)
    yield Figure("The main results", figure, notes)
    gaps = {table: [abs(ours - theirs) for ours, theirs in own] for table, own in match.items()}
    rows = [
        (table, len(own), sum(gap <= NEAR for gap in own), Estimate(max(own)))
        for table, own in gaps.items()
    ]
    headers = ["Table", "Cells", f"Within {NEAR}", "Largest gap"]
    yield Table("Our average accuracies beside the paper's", headers, rows, [CALIBRATED])


def _main_variant(records: Sequence[Record], experiment: str, protocol: str, *axes: str) -> Variant:
    """The first variant of the paper's own nets: tuned under `fair`, and otherwise calibrated."""
    own = [r for r in records_of(experiment, records) if r.config["protocol"] == protocol]
    own = [r for r in own if "coupling" not in r.settings]
    own = [r for r in own if (r.searched if protocol == "fair" else _is_calibrated(r))]
    usual = table2_width if experiment == "table2" else table3_blocks
    return variants(own, ("dataset", "algebra", *axes), usual)[0]


def _is_calibrated(record: Record) -> bool:
    return record.settings.get("init") == "calibrated"


def _mean(cell: Sequence[Record], dataset: str | None = None) -> float:
    return fmean(fmean(accuracies(record, dataset)) for record in cell)


def _match(records: Sequence[Record]) -> Match:
    first = _main_variant(records, "table1", "paper", "submodels")
    second, third = (_main_variant(records, name, "paper") for name in ("table2", "table3"))
    return {
        "Table 1": [
            (_mean(cell), theirs[0])
            for (dataset, d), values in PAPER_TABLE1.items()
            for net, theirs in zip(PAIR, values[::2], strict=True)
            if (cell := first.cell({"dataset": dataset, "submodels": d, "algebra": net}))
        ],
        "Table 2": [
            (_mean(cell), theirs[0])
            for dataset, values in PAPER_TABLE2.items()
            for net, theirs in values.items()
            if (cell := second.cell({"dataset": dataset, "algebra": net}))
        ],
        "Table 3": [
            (_mean(cell, dataset), theirs[0])
            for dataset, values in PAPER_TABLE3.items()
            for net, theirs in zip(TRIO, values, strict=True)
            if (cell := third.cell({"dataset": "mnist_family", "algebra": net}))
        ],
    }


def _table2(records: Sequence[Record]) -> dict[str, dict[str, float]]:
    """Mean accuracy by source and net. Empty unless both protocols have all their cells."""
    groups = {"The paper": {n: fmean(own[n][0] for own in PAPER_TABLE2.values()) for n in PAIR}}
    for protocol, name in (("paper", "Ours,\ncalibrated"), ("fair", "Ours,\nboth tuned")):
        variant = _main_variant(records, "table2", protocol)
        cells = {
            n: [variant.cell({"dataset": d, "algebra": n}) for d in PAPER_TABLE2] for n in PAIR
        }
        if not all(map(all, cells.values())):
            return {}
        groups[name] = {net: fmean(map(_mean, own)) for net, own in cells.items()}
    return groups


def _shifts(records: Sequence[Record]) -> dict[str, dict[str, float]]:
    settings, groups = sharing_settings(records_of("sharing", records)), {}
    for shift in SHIFTS:
        arms = settings.get(("disjoint", DATASETS["kmnist"], shift, 100), {})
        if all(ARMS[arm] in arms for arm in RIVALS):
            scores = {arm: [r.metrics["average"] for r in arms[ARMS[arm]]] for arm in RIVALS}
            groups[shift] = {arm: fmean(own) for arm, own in scores.items()}
    return groups


def _scatter(axes: Axes, match: Match) -> None:
    axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8, zorder=0)
    for (table, cells), marker in zip(match.items(), "os^", strict=False):
        ours, theirs = zip(*cells, strict=True)
        axes.plot(theirs, ours, marker, color="black", mfc="none", markersize=5, label=table)
    axes.set(xlabel="The paper", ylabel="Ours, calibrated", xlim=(0, 1), ylim=(0, 1))
    axes.set_title("Each cell's accuracy beside the paper's", fontsize=10)
    axes.legend(frameon=False, fontsize=8)


def _bars(axes: Axes, groups: Mapping[str, Mapping[str, float]], title: str) -> None:
    nets = list(next(iter(groups.values())))
    for number, net in enumerate(nets):
        places = np.arange(len(groups)) + 0.8 * (number + 0.5) / len(nets) - 0.4
        name, colour = (
            (ARMS[net], RIVALS[net]) if "hub" in nets else (label("algebra", net), NET_COLOURS[net])
        )
        heights = [scores[net] for scores in groups.values()]
        axes.bar(places, heights, 0.8 / len(nets), color=colour, label=name)
    axes.set_xticks(range(len(groups)), list(groups))
    axes.set_yticks(np.linspace(0, 1, 6))
    axes.set(ylim=(0, 1.08), ylabel="Average test accuracy")
    axes.set_title(title, fontsize=10)
    axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper center")


def _errors(axes: Axes, errors: Mapping[str, float]) -> None:
    names = {group: rotations.NETS.get(group, group) for group in errors}
    bars = axes.bar(
        list(names.values()), list(errors.values()), 0.6, color=COLOURS[2], label="Ours"
    )
    axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
    theirs = {names[group]: e for group, e in rotations.PUBLISHED.items() if group in names}
    axes.plot(list(theirs), list(theirs.values()), "kD", label="Cohen and Welling")
    axes.set_ylabel("Test error in percent; lower is better")
    axes.set_title("Group convolution: rotated digits (stand-in)", fontsize=10)
    axes.legend(frameon=False, fontsize=8)


REPORTS = {"overview": Report(None, overview)}
