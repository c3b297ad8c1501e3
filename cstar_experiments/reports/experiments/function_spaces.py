"""Nets over functions and over operators, and the universality theorem."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from cstar_experiments.records.record import Record
from cstar_experiments.reports.fields import fields
from cstar_experiments.reports.items import (
    SPREAD,
    Cell,
    Figure,
    Report,
    Table,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.pivot import net_label
from cstar_experiments.reports.plots import NET_COLOURS, curve, error_bars, panels, plain
from cstar_experiments.reports.variants import Variant, setting_text, variants

LABELS = {
    "diagonal": "Diagonal, nearest sub-model",
    "functions": "C(Z)",
    "multiplication_operators": "Multiplication",
    "integral_operators": "Multiplication + kernel",
}


def functions(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant, nets in _nets(records):
        title = variant.title("Test accuracy on rotated digits")
        low, high = variant.shared["interval"]
        trained = np.linspace(low, high, variant.shared["submodels"])
        z = variant.shared["z"]
        rows: list[list[Cell]] = [
            [
                label,
                mean_of(seeds, "trained_accuracy"),
                mean_of(seeds, "accuracy"),
                parameters_of(seeds),
            ]
            for label, seeds in nets.items()
        ]
        scored = "Halfway between them" if z is None else f"At z={setting_text(z)}"
        notes = [
            f"{SPREAD} The training angles are {', '.join(f'{a:g}' for a in trained)} degrees.",
            "With 1 term, the C(Z) net is one plain MLP for all angles. Where two diagonal "
            "sub-models are equally near, their accuracies are averaged.",
            *variant.notes(),
        ]
        yield Table(title, ["Net", "At the training angles", scored, "Parameters"], rows, notes)

        figure, ((panel,),) = panels(title, size=(8, 4.2))
        for angle in trained:
            panel.axvline(angle, color="0.85", linewidth=1)
        for label, seeds in nets.items():
            angles = seeds[0].details["z"]
            values = np.array([record.details["accuracies"] for record in seeds])
            mean, spread = values.mean(0), values.std(0, ddof=1 if len(seeds) > 1 else 0)
            panel.plot(angles, mean, label=plain(label))
            panel.fill_between(angles, mean - spread, mean + spread, alpha=0.2)
        panel.set(xlabel="z in degrees; grey lines are the training angles", ylabel="Test accuracy")
        if len(trained) <= 13:
            panel.set_xticks(trained)
        figure.legend(frameon=False, loc="outside lower center", ncols=min(len(nets), 4))
        yield Figure(title, figure, notes)


def operators(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant, nets in _nets(records):
        title = variant.title("Relative L² error of a learnt map between functions")
        details = variant.records[0].details
        points = details["points"]
        grids = {"error": f"Training grid, {points['test']} points"}
        if "fine" in points:
            grids["fine_error"] = f"Finer grid, {points['fine']} points"
        rows: list[list[Cell]] = [
            [label, *(mean_of(seeds, metric, ".4f") for metric in grids), parameters_of(seeds)]
            for label, seeds in nets.items()
        ]
        notes = [
            f"{SPREAD} Errors are on test functions; every net trained on the first grid only.",
            f"A least-squares affine map has an error of {details['affine_error']:.4f}.",
            *variant.notes(),
        ]
        yield Table(title, ["Weights", *grids.values(), "Parameters"], rows, notes)
        if not (examples := details.get("examples")):
            yield from fields(variant, {"": nets}, list(nets)[::-1])
            continue

        title = variant.title("Test error during training, and outputs for test functions")
        columns = 1 + len(examples["outputs"])
        figure, (axes,) = panels(title, columns=columns, size=(3.3, 3.2))
        for label, seeds in nets.items():
            curve(axes[0], seeds, "error", label)
            for panel, values in zip(
                axes[1:], seeds[0].details["examples"]["predictions"], strict=True
            ):
                panel.plot(examples["grid"], values)
        axes[0].set(yscale="log", ylabel="Test error")
        for number, (panel, truth) in enumerate(zip(axes[1:], examples["outputs"], strict=True)):
            panel.plot(examples["grid"], truth, "k:", label=None if number else "Truth")
            panel.set(xlabel="s", ylabel=f"Output for test function {number + 1}")
        figure.legend(frameon=False, loc="outside lower center", ncols=3)
        first = "The outputs are the first seed's, on the finest grid."
        yield Figure(title, figure, [first, *variant.notes()])


def universality(records: Sequence[Record]) -> Iterator[Table | Figure]:
    if not records:
        return
    for variant in variants(records, ("algebra", "algebra.", "width")):
        title = variant.title("Relative error of the shallow net against its width")
        nets: dict[str, dict[int, Sequence[Record]]] = defaultdict(dict)
        for seeds in sorted(variant.cells, key=lambda seeds: seeds[0].settings["algebra"]):
            nets[net_label(seeds[0])][seeds[0].settings["width"]] = seeds
        widths = variant.values("width")
        rows: list[list[Cell]] = [
            [width, *(mean_of(cells.get(width, ()), "error") for cells in nets.values())]
            for width in widths
        ]
        notes = [f"{SPREAD} The error is the root mean square over that of the target."]
        figure, ((panel,),) = panels(title, size=(6, 4))
        for label, cells in nets.items():
            record = next(iter(cells.values()))[0]
            colour = NET_COLOURS.get(record.settings["algebra"])
            means, spreads = error_bars(mean_of(cells[width], "error") for width in sorted(cells))
            panel.errorbar(sorted(cells), means, spreads, fmt="o-", color=colour, label=label)
            if floor := record.details["floor"]:
                panel.axhline(floor, color=colour, linestyle=":", label=f"{label}: its floor")
                notes.append(
                    f"{label}: a row of the output sees only some rows of the input, and the best "
                    f"possible prediction from those has an error of {floor:.3f}."
                )
        panel.set(xscale="log", yscale="log", xlabel="Width", ylabel="Relative test error")
        panel.set_xticks(widths, map(str, widths))
        panel.set_xticks([], minor=True)
        panel.legend(frameon=False)
        yield Table(title, ["Width", *nets], rows, [*notes, *variant.notes()])
        yield Figure(title, figure, [*notes, *variant.notes()])


def _nets(records: Sequence[Record]) -> Iterator[tuple[Variant, dict[str, Sequence[Record]]]]:
    """Each variant with its cells by label, the commutative or plainest net first."""

    def order(seeds: Sequence[Record]) -> tuple[int, int]:
        name, terms = seeds[0].settings["algebra"], seeds[0].settings.get("algebra.terms", 0)
        return [*LABELS, name].index(name), terms

    if not records:
        return
    axes = ("algebra", "algebra.terms", "algebra.basis", "algebra.field", "algebra.interval")
    for variant in variants(records, axes):
        intervals = set(variant.values("algebra.interval")) - {None}
        nets = {}
        for seeds in sorted(variant.cells, key=order):
            settings = seeds[0].settings
            label = LABELS.get(settings["algebra"], settings["algebra"])
            if settings.get("model") == "cnn":
                label = "U-Net"
            elif terms := settings.get("algebra.terms"):
                basis = " cosine" if settings.get("algebra.basis") == "cosine" else ""
                label += f", {terms}{basis} {'terms' if terms > 1 else 'term'}"
                if len(intervals) > 1:
                    label += f" on {setting_text(settings['algebra.interval'])}"
            nets[label] = seeds
        yield variant, nets


REPORTS = {
    "functions": Report("functions", functions),
    "operators": Report("operators", operators),
    "universality": Report("universality", universality),
}
