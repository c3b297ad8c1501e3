"""The sum of digits: Table 4, Figures 5 and 9, and larger sets."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    SPREAD,
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    beside_paper,
    mean_of,
    paired,
    parameters_of,
)
from cstar_experiments.reports.pivot import LABELS, Columns, Place, label, pivot, places
from cstar_experiments.reports.plots import COLOURS, curve, panel_grid, panels, plain
from cstar_experiments.reports.variants import Variant, variants
from cstar_experiments.reports.verdicts import STEPS_RULE, steps_saved

MODELS = LABELS["model"]
MODEL_COLOURS = dict(zip(MODELS, (COLOURS[i] for i in (0, 2, 1, 3)), strict=True))
#: Table 4 of Hataya and Hashimoto, by training sets, for the first three of `MODELS`.
PAPER = {
    1000: ((0.408, 0.014), (0.571, 0.021), (0.783, 0.016)),
    5000: ((0.731, 0.026), (0.811, 0.007), (0.922, 0.003)),
    10000: ((0.867, 0.021), (0.836, 0.009), (0.943, 0.005)),
    50000: ((0.933, 0.005), (0.862, 0.002), (0.971, 0.001)),
}
#: The training sets of Figures 5 and 9.
FIGURE_SETS = 10000
BANDS = "Lines are means and bands one standard deviation over seeds, on at most 1,000 test sets."
OUR_CHOICES = (
    "The feature CNN and the calibrated initialisation, here U(±1/√fan_in), are our choices: the "
    "paper gives neither, so its values are a guide and not a target."
)
EXTRA = "DeepSet + MLP has half of its layers after the pooling, and is not in the paper."


def table4(records: Sequence[Record]) -> Iterator[Table]:
    for variant in table4_variants(records):
        task = (variant.shared.get("dataset", "mnist"), variant.shared.get("set_size", 3))
        published = PAPER if task == ("mnist", 3) else {}
        compared = list(MODELS)[:3] if published else []
        sizes_run = places(train_size=sorted(variant.values("train_size", published)))
        models = variant.values("model", MODELS)
        rows = pivot(variant, sizes_run, "model", models, partial(_table4_entries, compared))
        headers = ["Training sets"]
        for model in models:
            headers.append(label("model", model))
            if model in compared:
                headers += ["Paper", "Difference"]
        counts = {r.settings["model"]: r.metrics["parameters"] for r in variant.records}
        sizes = [f"{name} {counts[model]:,}" for model, name in MODELS.items() if model in counts]
        notes = [SPREAD, EXTRA]
        if variant.cells:
            details = variant.records[0].details
            notes += [
                f"Parameters: {'; '.join(sizes)}.",
                f"The CNN reads {details['cnn_accuracy']:.3f} of the test images correctly. Adding "
                f"up its readings would score {details['summed_readings']:.3f}, and always "
                f"answering the commonest sum {details['commonest_sum']:.3f}.",
            ]
        title = variant.title("Table 4: test accuracy on the sum of digits")
        yield Table(title, headers, rows, [*notes, *variant.notes(OUR_CHOICES)])


def _table4_entries(compared: Sequence[str], place: Place, models: Columns) -> Iterator[Cell]:
    theirs = dict(zip(compared, PAPER.get(place.get("train_size", 0), ()), strict=False))
    for model, cell in models.items():
        ours = mean_of(cell, "accuracy")
        paper = Estimate(*theirs[model]) if model in theirs else None
        yield from beside_paper(ours, paper) if model in compared else [ours]


def figure5(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in table4_variants(records):
        sizes = variant.values("train_size")
        if FIGURE_SETS in sizes:
            yield _curves(variant, "Figure 5: test accuracy", "train_size", [FIGURE_SETS])
        if others := [size for size in sizes if size != FIGURE_SETS]:
            yield _curves(variant, "Figure 5 with other numbers of sets", "train_size", others)
        if sizes:
            yield _speeds(variant, "train_size", "Training sets")


def figure9(records: Sequence[Record]) -> Iterator[Table | Figure]:
    fixed = [record for record in records if "lr" not in record.searched]
    found = [variant for variant in _variants(fixed, "lr") if variant.cells]
    swept = [variant for variant in found if len(variant.values("lr")) > 1]
    for variant in swept or found:
        rates = variant.values("lr")
        yield _curves(variant, "Figure 9: test accuracy over learning rates", "lr", rates)
        models = variant.values("model", MODELS)
        rows = pivot(variant, places(lr=rates), "model", models, partial(_table4_entries, ()))
        title = variant.title("Final test accuracy over learning rates")
        notes = [SPREAD, *variant.notes(OUR_CHOICES)]
        yield Table(title, ["Learning rate", *(label("model", m) for m in models)], rows, notes)
        yield _speeds(variant, "lr", "Learning rate")


def set_sizes(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in _variants(records, "set_size", "algebra.degree"):
        if not variant.cells:
            continue
        title = variant.title("Sets of different sizes")
        figure, axes = panels(title, columns=2)
        rows: list[list[Any]] = []
        for model in variant.values("model", MODELS):
            name = label("model", model)
            own: list[list[Any]] = [
                [size, name, mean_of(cell, "accuracy"), _milliseconds(cell), parameters_of(cell)]
                for size in variant.values("set_size")
                if (cell := variant.cell({"set_size": size, "model": model}))
            ]
            for panel, column in zip(axes.flat, (2, 3), strict=True):
                known = [row for row in own if row[column].value is not None]
                points = [(row[0], row[column].value, row[column].spread or 0) for row in known]
                if points:
                    style = {"marker": "o", "capsize": 3, "color": MODEL_COLOURS.get(model)}
                    panel.errorbar(*zip(*points, strict=True), label=name, **style)
                panel.set(xlabel="Digits in a set", xticks=variant.values("set_size"))
            rows += own
        axes[0, 0].set_ylabel("Test accuracy")
        axes[0, 1].set(ylabel="Milliseconds per training step", yscale="log")
        axes[0, 1].legend(frameon=False)
        notes = [
            f"{SPREAD} A run's time is the median over its compiled calls, by the clock.",
            "Widths are the same at every size, so only at size 3 do the parameter counts match.",
            *variant.notes(OUR_CHOICES),
        ]
        headers = ["Set size", "Net", "Test accuracy", "ms per step", "Parameters"]
        yield Table(title, headers, sorted(rows, key=lambda row: row[0]), notes)
        if len(variant.values("set_size")) > 1:
            yield Figure(title, figure, notes)


def _variants(records: Sequence[Record], *axes: str) -> list[Variant]:
    return variants(
        records, ("model", *axes), lambda run: {"width": 32 if run["model"] == "cstar" else 96}
    )


def table4_variants(records: Sequence[Record]) -> Iterator[Variant]:
    """The variants by number of training sets, without those that only change the learning rate.

    Figure 9's runs are such variants. They belong to the same experiment, but have their own table.
    """
    found = _variants(records, "train_size")
    kept: list[dict[str, Any]] = []
    for variant in sorted(found, key=lambda variant: variant.shared.get("lr") != 1e-3):
        rest = {key: value for key, value in variant.shared.items() if key != "lr"}
        if rest not in kept or variant.values("train_size") != [FIGURE_SETS]:
            kept.append(rest)
            yield variant


def _curves(variant: Variant, text: str, key: str, values: Sequence[Any]) -> Figure:
    title = variant.title(text)
    size = (4.2, 3.2) if len(values) > 1 else (6.5, 4)
    figure, axes = panel_grid(title, len(values), size, sharey=True)
    lines = {}
    for panel, value in zip(axes.flat, values, strict=False):
        for model in variant.values("model", MODELS):
            if cell := variant.cell({key: value, "model": model}):
                name = label("model", model)
                curve(panel, cell, "accuracy", name, color=MODEL_COLOURS.get(model), linewidth=1.2)
                lines[name] = panel.lines[-1]
        panel.set_title(plain(f"{key}={value}"), fontsize=10)
        panel.locator_params("x", nbins=5)
    for panel in axes[:, 0]:
        panel.set_ylabel("Test accuracy")
    axes.flat[-1].legend(lines.values(), lines, frameon=False, loc="lower right")
    return Figure(title, figure, [BANDS, EXTRA, *variant.notes(OUR_CHOICES)])


def _speeds(variant: Variant, key: str, header: str) -> Table:
    def entries(place: Place, models: Columns) -> Iterator[Cell]:
        for cell in models.values():
            pairs = paired(variant.cell({**place, "model": "cstar"}), cell)
            yield Estimate.over_seeds((steps_saved("accuracy", *pair) for pair in pairs), ",.0f")

    rivals = [model for model in variant.values("model", MODELS) if model != "cstar"]
    rows = pivot(variant, places(**{key: variant.values(key)}), "model", rivals, entries)
    return Table(
        variant.title("Steps that the group net saves"),
        [header, *(f"Against {label('model', model)}" for model in rivals)],
        rows,
        [SPREAD, f"{STEPS_RULE} A point scores 1,000 test sets.", *variant.notes(OUR_CHOICES)],
    )


def _milliseconds(seeds: Sequence[Record]) -> Estimate:
    """The time of a step. A run that took all its steps in the call that compiled is left out."""
    times = filter(None, (record.provenance["step_seconds"] for record in seeds))
    return Estimate.over_seeds((1000 * seconds for seconds in times), ".2f")


REPORTS = {
    "table4": Report("table4", table4),
    "figure5": Report("table4", figure5),
    "figure9": Report("table4", figure9),
    "set-sizes": Report("set_sizes", set_sizes),
}
