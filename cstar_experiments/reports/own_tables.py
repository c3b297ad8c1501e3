"""Runs on a user's table: every net beside the baselines, which to use, and each group's score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from cstar_experiments.records.data_labels import data_labels
from cstar_experiments.records.record import Record
from cstar_experiments.records.table_scores import BASELINE_NAMES, HEADERS
from cstar_experiments.reports.items import SPREAD, Cell, Estimate, Figure, Table
from cstar_experiments.reports.plots import curve, panels, plain
from cstar_experiments.reports.variants import WITHIN_CELL, as_overrides, caveats

#: By coupling, or by algebra where the coupling is dense.
NET_NAMES = {
    "diagonal": "Separate nets",
    "real": "Pooled net",
    "indicator": "Pooled net, told the group",
    "fedavg": "FedAvg",
    "fedavg_tuned": "FedAvg, fine-tuned",
    "trunk": "Shared trunk",
    "matrix": "Paper's net",
    "ring": "Ring",
    "mixture": "Mixture",
    "hub": "Hubs",
}
#: Runs that differ in one of these have other baselines or other test rows.
SPLIT_KEYS = ("scale", "train_size", "val_size", "test_size", "class_weights")
METHOD = (
    "The baselines are scikit-learn's, on the same encoded columns, with the group as an input. "
    "They are validated after a fit to the training rows, and tested after a fit to the validation "
    "rows too. The linear model's penalty is chosen by cross-validation."
)


class Entrant(NamedTuple):
    """A net or a baseline."""

    name: str
    #: For each seed, the metrics, and under `groups` each group's score.
    scores: Sequence[Mapping[str, Any]]
    #: None for a baseline.
    runs: Sequence[Record] = ()

    def mean(self, metric: str) -> Estimate | None:
        if metric not in self.scores[0]:
            return None
        return self._estimate([seed[metric] for seed in self.scores], "rmse" in metric)

    def of_group(self, number: int) -> Estimate | None:
        values = [seed["groups"][number] for seed in self.scores]
        return None if None in values else self._estimate(values, "rmse" in self.scores[0])

    def _estimate(self, values: Sequence[float], has_units: bool) -> Estimate:
        style = ".4g" if has_units else ".3f"
        return Estimate.over_seeds(values, style) if self.runs else Estimate(values[0], style=style)


def is_on_table(record: Record) -> bool:
    return "table" in record.details


def own_tables(records: Sequence[Record]) -> Iterator[Table | Figure]:
    """The report on those of the records that were trained on a table."""
    labels = data_labels(records)
    splits: dict[Any, list[Record]] = defaultdict(list)
    for record in filter(is_on_table, records):
        own = {key: record.settings.get(key) for key in SPLIT_KEYS}
        splits[labels[record.folder], str(record.provenance["data"]), *own.items()].append(record)
    for (name, _, *settings), runs in splits.items():
        others = [key[2:] for key in splits if key[0] == name]
        distinct = {k: v for k, v in settings if not all((k, v) in other for other in others)}
        yield from _one_split(f"{name} ({as_overrides(distinct)})" if distinct else name, runs)


def entrants(runs: Sequence[Record]) -> list[Entrant]:
    """The baselines, simplest first, and then a net for each combination of settings."""
    cells: dict[str, dict[frozenset, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        left_out = (*WITHIN_CELL, *run.searched)
        settings = frozenset(item for item in run.settings.items() if item[0] not in left_out)
        cells[_net_name(run)][settings].append(run)
    baselines = runs[0].details["table"]["baselines"]
    found = [
        Entrant(label, [baselines[key]])
        for key, label in BASELINE_NAMES.items()
        if key in baselines
    ]
    for name in sorted(cells):
        common = frozenset.intersection(*cells[name])
        for settings, seeds in cells[name].items():
            distinct = as_overrides(dict(sorted(settings - common)))
            scores = [run.metrics | run.details["table"]["net"] for run in seeds]
            found.append(Entrant(f"{name} ({distinct})" if distinct else name, scores, seeds))
    return found


def chosen(models: Sequence[Entrant]) -> Entrant | None:
    """By the validation loss alone, or None if there is none."""
    loss = _validation_loss(models)
    if not all(loss in model.scores[0] for model in models):
        return None

    def handicapped(model: Entrant) -> float:
        margin = _margin(model.runs[0]) if model.runs else 0
        return fmean(seed[loss] for seed in model.scores) * (1 + margin)

    return min(models, key=handicapped)


def _margin(run: Record) -> float:
    """The share by which a net's validation loss has to beat a baseline's. It is the best of many
    points and nets, and so too low by an amount that falls with the root of the table's rows.
    """
    return 2 / sum(run.details["table"]["train_rows"]) ** 0.5


def _net_name(run: Record) -> str:
    key = run.settings.get("coupling") or run.settings.get("algebra") or run.settings["model"]
    name = NET_NAMES.get(key, key) if "submodels" in run.details else f"Net ({key})"
    return f"{name} on a linear base" if run.settings.get("linear_base") else name


def _validation_loss(models: Sequence[Entrant]) -> str:
    loss = next(name for name in ("rmse", "weighted_nll", "nll") if name in models[0].scores[0])
    return f"val_{loss}"


def _one_split(data: str, runs: Sequence[Record]) -> Iterator[Table | Figure]:
    models, details = entrants(runs), runs[0].details
    best, loss = chosen(models), _validation_loss(models)
    metrics = [name for name in HEADERS if name in models[0].scores[0]]
    headers = ["Model", *(HEADERS[name] for name in metrics), "Validation loss"]
    rows: list[list[Cell]] = [[m.name, *map(m.mean, [*metrics, loss])] for m in models]
    advice = "No rows were held out to choose a model by. Set val_size."
    if best:
        advice = (
            f"Use: {best.name}. That goes by {loss} alone, and a net has to be "
            f"{_margin(runs[0]):.1%} better than the baselines on so many rows."
        )
    yield Table(f"Test scores on {data}", headers, rows, [advice, METHOD, SPREAD, *caveats(runs)])
    nets = [model for model in models if model.runs]
    if "groups" in details:
        yield from _group_tables(data, models, details)
    if "confusion" in details["table"]:
        yield _confusion(data, chosen(nets) or nets[0])
    yield _curves(data, nets, loss if best else loss.removeprefix("val_"))


def _group_tables(
    data: str, models: Sequence[Entrant], details: Mapping[str, Any]
) -> Iterator[Table]:
    names, sizes = details["groups"], details["table"]
    score = "RMSE" if "target" in details else "accuracy"
    worst_of = max if "target" in details else min
    summaries: list[list[Cell]] = []
    for model in models:
        each = {n: found for n in range(len(names)) if (found := model.of_group(n))}
        worst = worst_of(each, key=lambda number: each[number].value or 0)
        mean = Estimate(fmean(found.value or 0 for found in each.values()), style=each[worst].style)
        summaries.append([model.name, mean, names[worst], sizes["test_rows"][worst], each[worst]])
    headers = ["Model", "Mean over groups", "Worst group", "Its test rows", f"Its {score}"]
    note = "The mean counts each group once. A group with few test rows is often worst by chance."
    yield Table(f"The groups' test {score} on {data}", headers, summaries, [note])
    rows: list[list[Cell]] = [
        [name, sizes["train_rows"][n], sizes["test_rows"][n], *(m.of_group(n) for m in models)]
        for n, name in enumerate(names)
    ]
    headers = ["Group", "Training rows", "Test rows", *(model.name for model in models)]
    yield Table(f"Test {score} on {data}, by group", headers, rows, [SPREAD])


def _confusion(data: str, net: Entrant) -> Table:
    run = min(net.runs, key=lambda run: run.config["seed"])
    (classes,), counts = run.details["classes"].values(), run.details["table"]["confusion"]
    headers = ["True class", *(f"Predicted {name}" for name in classes)]
    rows = [[name, *row] for name, row in zip(classes, counts, strict=True)]
    note = f"Test rows, as answered by: {net.name}, seed {run.config['seed']}."
    return Table(f"Confusion matrix on {data}", headers, rows, [note])


def _curves(data: str, nets: Sequence[Entrant], metric: str) -> Figure:
    title = f"Training on {data}"
    figure, axes = panels(title, size=(7, 4.3))
    for net in nets:
        curve(axes[0, 0], net.runs, metric, plain(net.name))
    axes[0, 0].set_ylabel(f"{metric}, mean ± sd over seeds")
    axes[0, 0].legend(frameon=False, fontsize=8)
    return Figure(title, figure)
