"""Controls for Tables 1 and 2: does the lead come from the data, the net or the initialisation?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports.experiments.classification import OUR_SPREAD, PAIR, PAPER_TABLE2
from cstar_experiments.reports.items import Cell, Estimate, Report, Table, mean_of, parameters_of
from cstar_experiments.reports.pivot import Place, label, places, present, row_labels
from cstar_experiments.reports.variants import Variant, variants
from cstar_experiments.reports.verdicts import ACCURACY, lead

PLACE = ("dataset", "submodels", "partition")
AXES = (*PLACE, "algebra", "model", "width")
MODEL_SUFFIXES = {"cstar": "", "skips": ", with skips"}


def controls(records: Sequence[Record]) -> Iterator[Table]:
    """Accuracy by what the other sub-models train on, with the noncommutative net's lead."""
    for variant in variants(_with_table1_runs(records), AXES):
        every = places(**{key: present(variant, key) for key in PLACE})
        rows = [row for place in every for row in _rivals(variant, place)]
        notes = [
            f"{OUR_SPREAD} Lead is the noncommutative net's over that row's net, seed by seed, "
            "with its 95 % interval.",
            "With the same subset, a sub-model's partners bring no new data. With shuffled labels "
            "they bring wrong data, and only the one sub-model with true labels is scored.",
        ]
        if rows:
            title = variant.title("Controls: test accuracy by what the partners train on")
            headers = ["Data set", "Sub-models", "Partners", "Net", "Width", "Parameters"]
            yield Table(title, [*headers, "Average", "Lead"], rows, [*notes, *variant.notes()])


def _with_table1_runs(records: Sequence[Record]) -> list[Record]:
    """The controls, and those of Table 1's runs that have a control's data and settings."""

    def where(record: Record) -> tuple[Any, Any]:
        return record.settings["dataset"], record.settings["submodels"]

    own = {record.folder for record in records if record.config["experiment"] == "controls"}
    alike = [replace(r, config=r.config | {"experiment": "controls"}) for r in records]
    kept = []
    for variant in variants(alike, AXES):
        controlled = {where(record) for record in variant.records if record.folder in own}
        kept += [record for record in variant.records if where(record) in controlled]
    return kept


def _rivals(variant: Variant, place: Place) -> Iterator[list[Cell]]:
    """A row for the noncommutative net at `place`, and then one for each other net, by size."""
    cells = [cell for cell in variant.cells if place.items() <= cell[0].settings.items()]
    ours = [cell for cell in cells if cell[0].settings["algebra"] == "matrix"]
    others = [cell for cell in cells if cell not in ours]
    for cell in ours + sorted(others, key=lambda cell: cell[0].metrics["parameters"]):
        settings = cell[0].settings
        model = MODEL_SUFFIXES.get(settings["model"], f", {settings['model']}")
        compared = len(ours) == 1 and cell in others
        yield [
            *row_labels(place),
            label("algebra", settings["algebra"]) + model,
            settings["width"],
            parameters_of(cell),
            mean_of(cell, "average"),
            lead(ours[0], cell, "average", ACCURACY) if compared else "",
        ]


def sensitivity(records: Sequence[Record]) -> Iterator[Table]:
    """Table 2's accuracy under each initialisation that the paper could have meant."""
    if not records:
        return
    axes = ("dataset", "bias", "power", "gain", "draw")
    for variant in variants(records, axes):
        datasets = present(variant, "dataset")
        cells = {(_initialisation(c[0]), c[0].settings["dataset"]): c for c in variant.cells}
        rows: list[list[Cell]] = []
        for init in sorted({init for init, _ in cells}):
            bias, as_equinox, power, gain = init
            variance = ["Equinox's default", ""] if as_equinox else [f"{power:g}", f"{gain:g}"]
            scores = [mean_of(cells.get((init, name), ()), "average") for name in datasets]
            rows.append([label("bias", bias), *variance, *scores])
        for net in PAIR:
            published = [PAPER_TABLE2.get(dataset, {}).get(net) for dataset in datasets]
            names = [f"Paper, {label('algebra', net).lower()}", "", ""]
            rows.append([*names, *(Estimate(*pair) if pair else None for pair in published)])
        notes = [
            f"{OUR_SPREAD} A weight's variance is gain / (inputs × d^power), and biases start at "
            "zero.",
            "Equinox, the paper's library, draws weights and biases from U(±1/√inputs).",
            "The paper's equations add a bias once, and its Listing 1 once per input.",
            *variant.notes("Gain 4 and power 2 are calibrated: fitted to the paper's accuracies."),
        ]
        title = variant.title("Sensitivity: average test accuracy in Table 2's setting")
        headers = ["Bias", "Power", "Gain", *(label("dataset", name) for name in datasets)]
        yield Table(title, headers, rows, notes)


def _initialisation(record: Record) -> tuple[str, bool, float, float]:
    settings = record.settings
    return settings["bias"], "draw" in settings, settings["power"], settings["gain"]


REPORTS = {
    "controls": Report("controls", controls),
    "sensitivity": Report("sensitivity", sensitivity),
}
