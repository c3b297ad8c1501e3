"""What lies behind Table 2's gap: the partners' data, and the baseline's initialisation."""

from collections.abc import Iterator, Sequence

from cstar_experiments.reports import paper
from cstar_experiments.reports.classification import PAIR, SPREAD, table2_width
from cstar_experiments.reports.items import Cell, Estimate, Report, Table, gain, mean_of
from cstar_experiments.reports.paper import DATASETS
from cstar_experiments.reports.plots import NETS
from cstar_experiments.reports.variants import Variant, variants
from cstar_experiments.training.records import Record

PARTNERS = {
    "disjoint": "Subsets of their own",
    "shared": "The same subset",
    "shuffled": "Shuffled labels",
    "dirichlet": "Skewed subsets",
}
BIASES = {"once": "Once", "per_input": "Per input"}


def controls(records: Sequence[Record]) -> Iterator[Table]:
    for variant in variants(records, ("dataset", "partition", "algebra"), table2_width):
        rows: list[list[Cell]] = []
        present = variant.values("partition")
        for dataset in _datasets(variant):
            for partition in (name for name in PARTNERS if name in present):
                place = {"dataset": dataset, "partition": partition}
                alone, together = (variant.cell(place | {"algebra": net}) for net in PAIR)
                scores = [mean_of(cell, "average") for cell in (alone, together)]
                label = [DATASETS.get(dataset, dataset), PARTNERS[partition]]
                rows.append([*label, *scores, gain(together, alone, "average")])
        notes = [
            f"{SPREAD} Difference is noncommutative minus commutative, seed by seed.",
            "With the same subset, a sub-model's partners bring no new data. With shuffled labels "
            "they bring wrong data, and only the one sub-model with true labels is scored.",
        ]
        if rows:
            title = variant.title("Controls: test accuracy by what the partners train on")
            headers = ["Data set", "Partners", *(NETS[net] for net in PAIR), "Difference"]
            yield Table(title, headers, rows, [*notes, *variant.notes()])


def sensitivity(records: Sequence[Record]) -> Iterator[Table]:
    axes = ("bias", "power", "gain")
    for variant in variants(records, ("dataset", *axes)) if records else []:
        datasets = _datasets(variant)
        rows: list[list[Cell]] = []
        for place in sorted({tuple(r.settings[key] for key in axes) for r in variant.records}):
            settings = dict(zip(axes, place, strict=True))
            cells = [variant.cell(settings | {"dataset": dataset}) for dataset in datasets]
            label = [BIASES[place[0]], f"{place[1]:g}", f"{place[2]:g}"]
            rows.append([*label, *(mean_of(cell, "average") for cell in cells)])
        for net in PAIR:
            published = [paper.TABLE2.get(dataset, {}).get(net) for dataset in datasets]
            label = [f"Paper, {NETS[net].lower()}", "", ""]
            rows.append([*label, *(Estimate(*pair) if pair else None for pair in published)])
        notes = [
            f"{SPREAD} A weight's variance is gain / (inputs × d^power), and biases start at zero.",
            "The paper's equations add a bias once, and its Listing 1 once per input.",
            *variant.notes("Gain 4 and power 2 are calibrated: fitted to the paper's accuracies."),
        ]
        title = variant.title("Sensitivity: average test accuracy in Table 2's setting")
        headers = ["Bias", "Power", "Gain", *(DATASETS.get(name, name) for name in datasets)]
        yield Table(title, headers, rows, notes)


def _datasets(variant: Variant) -> list[str]:
    """Those that have runs, in the paper's order."""
    return sorted(variant.values("dataset"), key=variant.values("dataset", DATASETS).index)


REPORTS = {
    "controls": Report("controls", controls),
    "sensitivity": Report("sensitivity", sensitivity),
}
