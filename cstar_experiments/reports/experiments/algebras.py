"""One classifier per algebra, and Table 1 with convolutional sub-models."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports.experiments.classification import METRICS, PAIR, pair_entries
from cstar_experiments.reports.items import (
    PAIRED_SPREAD,
    Cell,
    Figure,
    Report,
    Table,
    gain,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.own_tables import own_tables
from cstar_experiments.reports.pivot import Columns, Place, label, pivot, places
from cstar_experiments.reports.plots import COLOURS, panels, plain
from cstar_experiments.reports.variants import Variant, as_overrides, variants

MODELS = {"cstar": "Dense", "cstar_conv": "Convolutional"}
LAWS = {"commutative": "commutative", "associative": "associative", "cstar": "C*"}
REAL = "real"
EQUAL_WIDTH = ["Model", "Algebra", "Real units", "Its net", "Real net", "Minus real"]
EQUAL_WIDTH += ["Its parameters", "The real net's"]
ONE_RATE = "All algebras share one learning rate, which was not tuned for any of them."

#: For each algebra's label and each model, one record per seed.
Nets = dict[str, dict[str, Sequence[Record]]]


def algebras(records: Sequence[Record]) -> Iterator[Table | Figure]:
    """Each algebra's test score, beside real nets of equal parameters and of equal width."""
    yield from own_tables(records)
    for variant in variants(records, ("model", "algebra", "algebra.", "wide_as")):
        nets = _by_algebra(variant)
        models = variant.values("model")
        real = nets.get(REAL, {})
        regression = any("target" in record.details for record in variant.records)
        metric, style = ("rmse", ".4g") if regression else ("accuracy", ".3f")
        word = "RMSE" if regression else "accuracy"
        rows = []
        for name, cells in nets.items():
            row: list[Cell] = [name, None, None]
            if about := next(iter(cells.values()))[0].details.get("algebra"):
                laws = ", ".join(word for law, word in LAWS.items() if about["laws"][law])
                row = [name, about["dim"], laws or "none of these"]
            for model in models:
                seeds = cells.get(model, ())
                lead = gain(seeds, real.get(model, ()), metric)
                row.append(mean_of(seeds, metric, style))
                if regression:
                    row.append(mean_of(seeds, "r2"))
                row += [None if cells is real else lead, parameters_of(seeds)]
            rows.append(row)
        headers = ["Algebra", "Dimension", "Laws"]
        extra = ["R²"] if regression else []
        for model in models:
            headers += [MODELS.get(model, model), *extra, "Minus real", "Parameters"]
        title = variant.title(f"Test {word} by algebra{_on(variant)}")
        untuned = [ONE_RATE] if "lr" in variant.shared else []
        notes = [PAIRED_SPREAD, *untuned, *variant.notes()]
        if nets or not variant.cells:
            yield Table(title, headers, rows, notes)
        if controls := [cell for cell in variant.cells if _is_control(cell[0])]:
            yield Table(
                variant.title(f"Test {word} against a real net of equal width{_on(variant)}"),
                EQUAL_WIDTH,
                list(_at_equal_width(nets, controls, metric, style)),
                notes,
            )
        if nets:
            yield Figure(title, _dots(title, nets, models, metric), [PAIRED_SPREAD])


def _at_equal_width(
    nets: Nets, controls: Sequence[Sequence[Record]], metric: str, style: str
) -> Iterator[list[Cell]]:
    """Rows that compare each real control with the nets that have as many real units per layer."""
    for control in sorted(controls, key=lambda c: (c[0].settings["model"], _units(c[0]))):
        model, units = control[0].settings["model"], _units(control[0])
        own = {name: cells[model] for name, cells in nets.items() if model in cells}
        alike = {name: seeds for name, seeds in own.items() if _units(seeds[0]) == units}
        for name, seeds in (alike or {"": ()}).items():
            yield [
                MODELS[model],
                name,
                ", ".join(map(str, units)),
                mean_of(seeds, metric, style),
                mean_of(control, metric, style),
                gain(seeds, control, metric),
                parameters_of(seeds),
                parameters_of(control),
            ]


def _is_control(record: Record) -> bool:
    return record.settings.get("wide_as") is not None


def _units(record: Record) -> list[int]:
    """The real numbers in each hidden layer, at one position."""
    entry = 2 if record.settings.get("algebra.field") == "complex" else 1
    return [entry * record.details["algebra"]["dim"] * w for w in record.details["widths"] or ()]


def convolutional(records: Sequence[Record]) -> Iterator[Table]:
    """Commutative against noncommutative convolutional sub-models, by their number."""
    for variant in variants(records, ("submodels", "algebra")):
        nets, cells = variant.values("algebra", PAIR), places(submodels=variant.values("submodels"))
        each = [pivot(variant, cells, "algebra", nets, partial(_entries, m)) for m in METRICS]
        rows = [row for pair in zip(*each, strict=True) for row in pair]
        names = [label("algebra", net) for net in nets]
        yield Table(
            variant.title(f"Test accuracy of convolutional sub-models{_on(variant)}"),
            ["Sub-models", "Score", *names, "Difference", *(f"{n} parameters" for n in names)],
            rows,
            [f"{PAIRED_SPREAD} It is noncommutative minus commutative.", *variant.notes()],
        )


def _entries(metric: str, place: Place, nets: Columns) -> list[Cell]:
    return [metric, *pair_entries(nets, metric), *map(parameters_of, nets.values())]


def _by_algebra(variant: Variant) -> Nets:
    """The cells that are not controls: the real net first, and then by the algebra's dimension."""
    nets: Nets = defaultdict(dict)
    cells = [cell for cell in variant.cells if not _is_control(cell[0])]
    firsts = [cell[0] for cell in cells]
    for cell in sorted(cells, key=lambda cell: _order(cell[0])):
        nets[_label(cell[0], firsts)][cell[0].settings["model"]] = cell
    return nets


def _order(record: Record) -> tuple[bool, int, str]:
    dim = record.details.get("algebra", {}).get("dim", 0)
    return not _is_real(record), dim, _name(record).casefold()


def _is_real(record: Record) -> bool:
    return record.settings.get("algebra") == _name(record) == REAL


def _name(record: Record) -> str:
    if "algebra" not in record.details:
        return "the model's own"
    entries = ", complex entries" if record.settings.get("algebra.field") == "complex" else ""
    return record.details["algebra"]["name"] + entries


def _label(record: Record, records: Sequence[Record]) -> str:
    """Its algebra's name, and the settings that tell it from others of that name."""
    name = _name(record)
    namesakes = [other.settings for other in records if _name(other) == name]
    apart = {
        key: value
        for key, value in record.settings.items()
        if key.split(".")[0] == "algebra"
        and (name == REAL or any(other.get(key) != value for other in namesakes))
    }
    return f"{name} ({as_overrides(apart)})" if apart and not _is_real(record) else name


def _on(variant: Variant) -> str:
    dataset = variant.shared.get("dataset")
    return f" on {label('dataset', dataset)}" if dataset else ""


def _dots(title: str, nets: Nets, models: Sequence[str], metric: str) -> Any:
    size = (4.2, 1 + 0.24 * len(nets))
    figure, axes = panels(title, columns=len(models), size=size, sharey=True, sharex=True)
    for panel, model in zip(axes.flat, models, strict=True):
        for place, (name, cells) in enumerate(nets.items()):
            if model in cells:
                score = mean_of(cells[model], metric)
                colour = COLOURS[1] if name == REAL else COLOURS[0]
                panel.errorbar(score.value, place, xerr=score.spread, fmt="o", color=colour)
                if name == REAL:
                    panel.axvline(score.value, color=colour, linewidth=0.8)
        panel.set_title(plain(MODELS.get(model, model)), fontsize=10)
        panel.set_xlabel(f"{'RMSE' if metric == 'rmse' else 'Accuracy'}, mean ± sd over seeds")
        panel.grid(axis="y", alpha=0.25)
    axes[0, 0].set_yticks(range(len(nets)), [plain(name[:60]) for name in nets], fontsize=9)
    axes[0, 0].set_ylim(len(nets) - 0.5, -0.5)
    return figure


REPORTS = {
    "algebras": Report("algebras", algebras),
    "convolutional": Report("convolutional", convolutional),
}
