"""One classifier per algebra, and Table 1 with convolutional sub-models."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cstar_experiments.reports.items import Cell, Estimate, Figure, Report, Table, gain, mean_of
from cstar_experiments.reports.paper import DATASETS
from cstar_experiments.reports.plots import COLOURS, NETS, panels, plain
from cstar_experiments.reports.variants import Variant, typed, variants
from cstar_experiments.training.records import Record

MODELS = {"cstar": "Dense", "cstar_conv": "Convolutional"}
LAWS = {"commutative": "commutative", "associative": "associative", "cstar": "C*"}
REAL = "real"
PAIR = ("diagonal", "matrix")
SPREAD = "Mean ± standard deviation over n seeds. A difference pairs its two nets by seed."

#: For each algebra's label and each model, one record per seed.
Nets = dict[str, dict[str, Sequence[Record]]]


def algebras(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in variants(records, ("model", "algebra", "algebra.")):
        nets = _by_algebra(variant)
        models = [model for model in MODELS if model in variant.values("model")]
        real = nets.get(REAL, {})
        rows = []
        for label, cells in nets.items():
            about = next(iter(cells.values()))[0].details["algebra"]
            laws = ", ".join(word for law, word in LAWS.items() if about["laws"][law])
            row: list[Cell] = [label, about["dim"], laws or "none of these"]
            for model in models:
                seeds = cells.get(model, ())
                lead = gain(seeds, real.get(model, ()), "accuracy")
                row += [mean_of(seeds, "accuracy"), None if cells is real else lead, _size(seeds)]
            rows.append(row)
        headers = ["Algebra", "Dimension", "Laws"]
        headers += [h for model in models for h in (MODELS[model], "Minus real", "Parameters")]
        title = variant.title(f"Test accuracy by algebra{_on(variant)}")
        shared = "All algebras share one learning rate, which was not tuned for any of them."
        untuned = [shared] * ("lr" in variant.shared)
        yield Table(title, headers, rows, [SPREAD, *untuned, *variant.notes()])
        if nets:
            yield Figure(title, _dots(title, nets, models), [SPREAD])


def convolutional(records: Sequence[Record]) -> Iterator[Table]:
    for variant in variants(records, ("submodels", "algebra")):
        nets, rows = variant.values("algebra", PAIR), []
        for submodels in variant.values("submodels"):
            cells = [variant.cell({"submodels": submodels, "algebra": net}) for net in nets]
            for metric in ("average", "ensemble"):
                row: list[Cell] = [submodels, metric, *(mean_of(cell, metric) for cell in cells)]
                rows.append([*row, gain(cells[1], cells[0], metric), *map(_size, cells)])
        names = [NETS[net] for net in nets]
        yield Table(
            variant.title(f"Test accuracy of convolutional sub-models{_on(variant)}"),
            ["Sub-models", "Score", *names, "Difference", *(f"{n} parameters" for n in names)],
            rows,
            [f"{SPREAD} It is noncommutative minus commutative.", *variant.notes()],
        )


def _by_algebra(variant: Variant) -> Nets:
    """The real net first, then by dimension."""
    nets: Nets = defaultdict(dict)
    firsts = [cell[0] for cell in variant.cells]
    for cell in sorted(variant.cells, key=lambda cell: _order(cell[0])):
        nets[_label(cell[0], firsts)][cell[0].settings["model"]] = cell
    return nets


def _order(record: Record) -> tuple[bool, int, str]:
    return not _is_real(record), record.details["algebra"]["dim"], _name(record).casefold()


def _is_real(record: Record) -> bool:
    return record.settings["algebra"] == _name(record) == REAL


def _name(record: Record) -> str:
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
    return f"{name} ({typed(apart)})" if apart and not _is_real(record) else name


def _size(seeds: Sequence[Record]) -> Cell:
    return Estimate(seeds[0].metrics["parameters"], style=",.0f") if seeds else None


def _on(variant: Variant) -> str:
    dataset = variant.shared.get("dataset")
    return f" on {DATASETS.get(dataset, dataset)}" if dataset else ""


def _dots(title: str, nets: Nets, models: Sequence[str]) -> Any:
    size = (4.2, 1 + 0.24 * len(nets))
    figure, axes = panels(title, columns=len(models), size=size, sharey=True, sharex=True)
    for panel, model in zip(axes.flat, models, strict=True):
        for place, (label, cells) in enumerate(nets.items()):
            if model in cells:
                score = mean_of(cells[model], "accuracy")
                colour = COLOURS[label == REAL]
                panel.errorbar(score.value, place, xerr=score.spread, fmt="o", color=colour)
                if label == REAL:
                    panel.axvline(score.value, color=colour, linewidth=0.8)
        panel.set_title(MODELS[model], fontsize=10)
        panel.set_xlabel("Accuracy, mean ± sd over seeds")
        panel.grid(axis="y", alpha=0.25)
    axes[0, 0].set_yticks(range(len(nets)), [plain(label[:60]) for label in nets], fontsize=9)
    axes[0, 0].set_ylim(len(nets) - 0.5, -0.5)
    return figure


REPORTS = {
    "algebras": Report("algebras", algebras),
    "convolutional": Report("convolutional", convolutional),
}
