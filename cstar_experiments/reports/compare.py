"""A table and a plot for any sweep, ranked by a validation score where there is one."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from cstar_experiments.errors import InputError, unknown
from cstar_experiments.records.data_labels import data_labels
from cstar_experiments.records.frames import full_settings
from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    MOST_FIGURES,
    SPREAD,
    Cell,
    Estimate,
    Figure,
    Table,
    mean_of,
)
from cstar_experiments.reports.plots import COLOURS, error_bars, panels, plain
from cstar_experiments.reports.variants import as_overrides, caveats, natural_order, setting_text

MOST_DOTS = 30
#: A label in a plot has at most so many lines of so many characters. A line's height is in inches.
LABEL_LINES, LABEL_WIDTH, LINE_HEIGHT = 4, 80, 0.15


class Group(NamedTuple):
    """The runs with one combination of the settings that vary, which make one row."""

    settings: dict[str, Any]
    seeds: list[Record]
    score: Estimate


def compare(records: Sequence[Record], metric: str | None = None) -> Iterator[Table | Figure]:
    """For each experiment and data set, a table and a plot of the settings that vary, best first.

    Rows are ranked by `metric`, or by default by each run's validation score. Runs that have
    neither are listed unranked. Trials of searches are left out.
    """
    records = [record for record in records if not record.trial]
    if not records:
        raise InputError("There are no finished runs to compare, apart from a search's trials.")
    labels = data_labels(records)
    tables: dict[Any, dict[str | None, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        if metric is None or metric in record.metrics:
            place = record.settings["experiment"], labels[record.folder]
            tables[place][metric or record.objective].append(record)
    if not tables:
        raise unknown("metric", str(metric), {name for r in records for name in r.metrics})
    plots = 0
    for (experiment, data), by_metric in sorted(tables.items()):
        name = experiment if data == experiment else f"{experiment} on {data}"
        for ranking in sorted(by_metric, key=lambda name: (name is None, name)):
            # Runs that cannot be ranked have a plot only where no others have one.
            plotted = bool(ranking or len(by_metric) == 1)
            if plotted:
                plots += 1
            runs = by_metric[ranking]
            yield from _items(name, runs, ranking, plotted, plots <= MOST_FIGURES)


def _items(
    name: str, runs: Sequence[Record], ranking: str | None, plotted: bool, has_room: bool
) -> Iterator[Table | Figure]:
    """With no metric for a `ranking`, the rows stay in the order of their settings."""
    shared = [key for key in runs[0].metrics if all(key in r.metrics for r in runs)]
    metric = ranking or shared[0]
    declared = runs[0].metric(metric)
    styles = {key: ".3g" if runs[0].metric(key).better == "lower" else ".3f" for key in shared}
    others = [key for key in shared if key not in (metric, "parameters")][:4]
    groups = _groups(runs, metric, styles[metric])
    if ranking:
        groups.sort(key=lambda group: -declared.sign() * (group.score.value or 0))
    headers = [*groups[0].settings, metric, *others]
    rows: list[list[Cell]] = [
        [
            *map(setting_text, group.settings.values()),
            group.score,
            *(mean_of(group.seeds, key, styles[key]) for key in others),
        ]
        for group in groups
    ]
    scales = sorted({r.settings.get("scale", "paper") for r in runs})
    title = name + ("" if scales == ["paper"] else f" (scale={','.join(scales)})")
    if ranking:
        title += f", ranked by {metric}"
        headers, rows = ["Rank", *headers], [[rank, *row] for rank, row in enumerate(rows, 1)]
        notes = [f"{SPREAD} {declared.better.capitalize()} {metric} ranks first."]
        if declared.split != "val":
            notes.append(f"{metric} is not a validation metric: set val_size to choose settings.")
    else:
        title += ", runs without validation data"
        notes = [SPREAD, "They are not ranked: set val_size to choose settings."]
    if plotted and not has_room:
        notes.append(f"It has no plot, since a report has at most {MOST_FIGURES} figures.")
    yield Table(title, headers, rows, [*notes, *caveats(runs)])
    if plotted and has_room:
        yield Figure(title, _plot(title, groups, metric), caveats(runs))


def _groups(runs: Sequence[Record], metric: str, style: str) -> list[Group]:
    settings = [
        own | {"revision": record.provenance.get("revision")}
        for record, own in zip(runs, full_settings(runs), strict=True)
    ]

    def combinations(*keys: str) -> int:
        return len({tuple(map(own.get, keys)) for own in settings})

    keys = [key for key in dict.fromkeys(k for own in settings for k in own) if key != "seed"]
    varying = [key for key in keys if combinations(key) > 1]
    # optimizer.b1, say, adds nothing if it only follows the optimizer.
    varying = [
        key
        for key in varying
        if (group := key.split(".")[0]) == key or combinations(group, key) > combinations(group)
    ]
    cells: dict[Any, dict[int, Record]] = defaultdict(dict)
    for record, own in zip(runs, settings, strict=True):
        cells[tuple(map(own.get, varying))].setdefault(record.settings["seed"], record)
    return [
        Group(
            dict(zip(varying, values, strict=True)),
            list(cells[values].values()),
            mean_of(cells[values].values(), metric, style),
        )
        for values in sorted(cells, key=lambda values: list(map(natural_order, values)))
    ]


def _plot(title: str, groups: Sequence[Group], metric: str) -> Any:
    """Lines along the numeric key with the most values, or else the first groups as dots."""
    values = {key: {group.settings[key] for group in groups} for key in groups[0].settings}
    numeric = [k for k in values if all(type(value) in (int, float) for value in values[k])]
    across = max(numeric, key=lambda key: len(values[key]), default=None)
    lines = defaultdict(list)
    for group in groups:
        lines[as_overrides({k: v for k, v in group.settings.items() if k != across})].append(group)
    if across and len(lines) <= min(len(COLOURS), len(groups) / 2):
        legend = sum(len(_label(text).splitlines()) for text in lines)
        figure, axes = panels(title, size=(7, 4 + LINE_HEIGHT * legend))
        _lines(axes[0, 0], lines, across)
        axes[0, 0].set_ylabel(metric)
        if len(lines) > 1:
            figure.legend(loc="outside lower center", frameon=False, fontsize=8)
        return figure
    first = groups[:MOST_DOTS]
    labels = [_label(as_overrides(group.settings) or "all runs") for group in first]
    row = 0.1 + LINE_HEIGHT * max(len(label.splitlines()) for label in labels)
    size = (5 + 0.07 * min(max(map(len, labels)), LABEL_WIDTH), 1 + row * len(first))
    figure, axes = panels(title + (f", first {MOST_DOTS}" if first != groups else ""), size=size)
    means, spreads = error_bars(group.score for group in first)
    axes[0, 0].errorbar(means, range(len(first)), xerr=spreads, fmt="o", capsize=3)
    axes[0, 0].set_yticks(range(len(first)), labels, fontsize=8)
    axes[0, 0].set(xlabel=metric, ylim=(len(first) - 0.5, -0.5))
    return figure


def _lines(axes: Axes, lines: dict[str, list[Group]], across: str) -> None:
    for label, line in sorted(lines.items()):
        line = sorted(line, key=lambda group: group.settings[across])
        places = [group.settings[across] for group in line]
        means, spreads = error_bars(group.score for group in line)
        axes.errorbar(places, means, spreads, marker="o", capsize=3, label=_label(label))
        if 0 < 8 * places[0] <= places[-1]:
            axes.set_xscale("log")
    axes.set_xlabel(plain(across))


def _label(settings: str) -> str:
    return "\n".join(map(plain, textwrap.wrap(settings, LABEL_WIDTH, max_lines=LABEL_LINES)))
