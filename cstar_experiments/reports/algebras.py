"""One classifier per algebra, and Table 1 with convolutional sub-models."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cstar_experiments.reports.items import Cell, Estimate, Figure, Report, Table, mean_of
from cstar_experiments.reports.paper import DATASETS
from cstar_experiments.reports.plots import COLOURS, NETS, panels, plain
from cstar_experiments.reports.variants import Variant, typed, variants
from cstar_experiments.training.records import Record

MODELS = {"cstar": "Dense", "cstar_conv": "Convolutional"}
LAWS = {"commutative": "commutative", "associative": "associative", "cstar": "C*"}
PAIR = ("diagonal", "matrix")
SPREAD = "Mean ± standard deviation over n seeds. A difference pairs its two nets by seed."

#: For each algebra's label and each model, one record per seed.
Nets = dict[str, dict[str, Sequence[Record]]]


def algebras(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in variants(records, ("model", "algebra", "algebra.")):
        nets = _by_algebra(variant)
        models = [model for model in MODELS if model in variant.values("model")]
        real = nets.get("real", {})
        rows = []
        for label, cells in nets.items():
            about = next(iter(cells.values()))[0].details["algebra"]
            laws = ", ".join(word for law, word in LAWS.items() if about["laws"][law])
            row: list[Cell] = [label, about["dim"], laws or "none of these"]
            for model in models:
                seeds = cells.get(model, ())
                gain = _difference(seeds, real.get(model, ()), "accuracy")
                row += [mean_of(seeds, "accuracy"), None if cells is real else gain, _size(seeds)]
            rows.append(row)
        headers = ["Algebra", "Dimension", "Laws"]
        headers += [h for model in models for h in (MODELS[model], "Minus real", "Parameters")]
        title = variant.title(f"Test accuracy by algebra{_on(variant)}")
        shared = "All algebras share one learning rate, which was not tuned for any of them."
        yield Table(title, headers, rows, [SPREAD, shared, *variant.notes()])
        if nets:
            yield Figure(title, _dots(title, nets, models), [SPREAD])


def convolutional(records: Sequence[Record]) -> Iterator[Table]:
    for variant in variants(records, ("submodels", "algebra")):
        nets, rows = variant.values("algebra", PAIR), []
        for submodels in variant.values("submodels"):
            cells = [variant.cell({"submodels": submodels, "algebra": net}) for net in nets]
            for metric in ("average", "ensemble"):
                row: list[Cell] = [submodels, metric, *(mean_of(cell, metric) for cell in cells)]
                rows.append([*row, _difference(cells[1], cells[0], metric), *map(_size, cells)])
        names = [NETS[net] for net in nets]
        yield Table(
            variant.title(f"Test accuracy of convolutional sub-models{_on(variant)}"),
            ["Sub-models", "Score", *names, "Difference", *(f"{n} parameters" for n in names)],
            rows,
            [f"{SPREAD} It is noncommutative minus commutative.", *variant.notes()],
        )


def _by_algebra(variant: Variant) -> Nets:
    """The real net first, then by dimension. Algebras of one name are told apart by settings."""
    found: dict[tuple[Any, ...], dict[str, Sequence[Record]]] = defaultdict(dict)
    for cell in variant.cells:
        settings, about = cell[0].settings, cell[0].details["algebra"]
        own = typed({key: v for key, v in settings.items() if key.split(".")[0] == "algebra"})
        name = about["name"] + ", complex entries" * (settings.get("algebra.field") == "complex")
        baseline = settings["algebra"] == name == "real"
        found[not baseline, about["dim"], name.casefold(), name, own][settings["model"]] = cell
    names = Counter(["real", *(name for other, _, _, name, _ in found if other)])
    return {
        f"{name} ({own})" if other and names[name] > 1 else name: cells
        for (other, _, _, name, own), cells in sorted(found.items())
    }


def _difference(ours: Sequence[Record], theirs: Sequence[Record], metric: str) -> Cell:
    a, b = ({r.settings["seed"]: r.metrics[metric] for r in cell} for cell in (ours, theirs))
    paired = [a[seed] - b[seed] for seed in a if seed in b]
    return Estimate.over_seeds(paired, "z.3f") if paired else None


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
                colour = COLOURS[label == "real"]
                panel.errorbar(score.value, place, xerr=score.spread, fmt="o", color=colour)
                if label == "real":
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
