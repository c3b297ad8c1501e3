"""A ranked table and a plot for any sweep."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from cstar_experiments.errors import InputError, unknown
from cstar_experiments.reports.items import Cell, Estimate, Figure, Table, mean_of
from cstar_experiments.reports.plots import COLOURS, panels, plain
from cstar_experiments.reports.variants import caveats, data_versions, shown, typed
from cstar_experiments.training.records import Record, lower_is_better

MOST_DOTS = 30


class Group(NamedTuple):
    settings: dict[str, Any]
    seeds: list[Record]
    score: Estimate


def compare(records: Sequence[Record], metric: str | None = None) -> Iterator[Table | Figure]:
    """For each experiment: the keys that vary, and their combinations from best to worst."""
    experiments = defaultdict(list)
    for record in records:
        if metric is None or metric in record.metrics:
            experiments[record.settings["experiment"]].append(record)
    if not records:
        raise InputError("There are no finished runs to compare.")
    if not experiments:
        raise unknown("metric", str(metric), {name for r in records for name in r.metrics})
    for experiment, runs in sorted(experiments.items()):
        shared = [name for name in runs[0].metrics if all(name in r.metrics for r in runs)]
        # Choosing among settings is a job for validation data, where there is any.
        ranking = metric or min(shared, key=lambda name: not name.startswith("val_"))
        others = [name for name in shared if name not in (ranking, "parameters")][:4]
        groups = _ranked(runs, ranking)
        rows: list[list[Cell]] = [
            [
                rank,
                *map(shown, g.settings.values()),
                g.score,
                *(mean_of(g.seeds, name, _style(name)) for name in others),
            ]
            for rank, g in enumerate(groups, 1)
        ]
        scales = sorted({r.settings.get("scale", "paper") for r in runs})
        reduced = "" if scales == ["paper"] else f" (scale={','.join(scales)})"
        title = f"{experiment}{reduced}, ranked by {ranking}"
        notes = ["Mean ± standard deviation over n seeds.", *caveats(runs)]
        if not ranking.startswith("val_"):
            notes.append("This is not a validation metric: set val_size to choose settings.")
        yield Table(title, ["Rank", *groups[0].settings, ranking, *others], rows, notes)
        yield Figure(title, _plot(title, groups, ranking), caveats(runs))


def _ranked(runs: Sequence[Record], metric: str) -> list[Group]:
    versions = data_versions(runs)
    settings = [
        r.settings | {"revision": r.provenance.get("revision"), "data": versions[r.folder]}
        for r in runs
    ]
    keys = [key for key in dict.fromkeys(k for s in settings for k in s) if key != "seed"]
    varying = [key for key in keys if len({s.get(key) for s in settings}) > 1]
    cells: dict[Any, dict[int, Record]] = defaultdict(dict)
    for record, own in zip(runs, settings, strict=True):
        cells[tuple(map(own.get, varying))].setdefault(record.settings["seed"], record)
    groups = [
        Group(
            dict(zip(varying, values, strict=True)),
            list(seeds.values()),
            mean_of(seeds.values(), metric, _style(metric)),
        )
        for values, seeds in cells.items()
    ]
    return sorted(groups, key=lambda g: g.score.value or 0, reverse=not lower_is_better(metric))


def _style(metric: str) -> str:
    return ".3g" if lower_is_better(metric) else ".3f"


def _plot(title: str, groups: Sequence[Group], metric: str) -> Any:
    """Lines along the numeric key with the most values, or else the best groups as dots."""
    values = {key: {group.settings[key] for group in groups} for key in groups[0].settings}
    numeric = [k for k in values if all(type(value) in (int, float) for value in values[k])]
    across = max(numeric, key=lambda key: len(values[key]), default=None)
    lines = defaultdict(list)
    for group in groups:
        lines[typed({k: v for k, v in group.settings.items() if k != across})].append(group)
    if across and len(lines) <= min(len(COLOURS), len(groups) / 2):
        figure, axes = panels(title, size=(7, 4))
        _lines(axes[0, 0], lines, across)
        axes[0, 0].set_ylabel(metric)
        return figure
    best = groups[:MOST_DOTS]
    labels = [plain(typed(group.settings)[:90] or "all runs") for group in best]
    size = (5 + 0.07 * max(map(len, labels)), 1 + 0.25 * len(best))
    figure, axes = panels(title + (f", best {MOST_DOTS}" if best != groups else ""), size=size)
    means, spreads = _points(best)
    axes[0, 0].errorbar(means, range(len(best)), xerr=spreads, fmt="o", capsize=3)
    axes[0, 0].set_yticks(range(len(best)), labels, fontsize=8)
    axes[0, 0].set(xlabel=metric, ylim=(len(best) - 0.5, -0.5))
    return figure


def _lines(axes: Axes, lines: dict[str, list[Group]], across: str) -> None:
    for label, line in sorted(lines.items()):
        line = sorted(line, key=lambda group: group.settings[across])
        places = [group.settings[across] for group in line]
        axes.errorbar(places, *_points(line), marker="o", capsize=3, label=plain(label))
        if 0 < 8 * places[0] <= places[-1]:
            axes.set_xscale("log")
    axes.set_xlabel(across)
    if len(lines) > 1:
        axes.legend(frameon=False, fontsize=8)


def _points(groups: Sequence[Group]) -> tuple[list[Any], list[float]]:
    return [g.score.value for g in groups], [g.score.spread or 0 for g in groups]
