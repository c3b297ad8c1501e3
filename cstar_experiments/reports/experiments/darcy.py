"""Darcy flow: each net's error as more of the input is hidden, and the fields as pictures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cstar_experiments.data.functions.encoding import LONG_GAPS
from cstar_experiments.records.record import Record
from cstar_experiments.reports.fields import fields
from cstar_experiments.reports.items import (
    SPREAD,
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.variants import Variant, variants

AXES = ("model", "algebra", "fill", "lr", "depth", "dataset.hidden", "dataset.hidden_in")
NETS = ("Fourier net", "Fourier net, interpolated first", "U-Net", "Multiplication operators")
ERROR = "An error is ‖prediction − u‖ / ‖u‖ in L², averaged over the test functions."
GRIDS = "Every net trained on the coarser grid. With nothing hidden, interpolating changes nothing."
MINUTES = "The minutes are those of each net's fastest run, since other work slows some."
#: By the share of the input that is hidden and where, and then by net: the runs of all seeds.
Cells = dict[tuple[float, str], dict[str, Sequence[Record]]]


def darcy(records: Sequence[Record]) -> Iterator[Table | Figure]:
    for variant in variants(records, AXES, _usual_revision):
        if not variant.cells:
            continue
        cells = _cells(variant)
        found = {name for nets in cells.values() for name in nets}
        names = [name for name in NETS if name in found] + sorted(found - set(NETS))
        yield _table(variant, cells, names)
        rows = {f"Hidden: {_gaps(*gaps).lower()}": nets for gaps, nets in cells.items()}
        yield from fields(variant, rows, names)


def _usual_revision(settings: Mapping[str, Any]) -> dict[str, int]:
    tells_gaps = settings.get("dataset.hidden") and settings.get("fill") != "linear"
    return {"revision": 1 + (LONG_GAPS if tells_gaps else 0)}


def _cells(variant: Variant) -> Cells:
    cells: Cells = defaultdict(dict)
    for seeds in variant.cells:
        settings = seeds[0].settings
        hidden = settings.get("dataset.hidden", 0)
        nets = cells[hidden, settings.get("dataset.hidden_in", "points") if hidden else ""]
        name = _name(seeds[0])
        if name in nets:
            name += f" (lr={settings['lr']:g} depth={settings['depth']})"
        nets[name] = seeds
    return dict(sorted(cells.items(), key=lambda item: (item[0][1] == "block", item[0][0])))


def _name(record: Record) -> str:
    name = "Fourier net"
    if record.settings.get("model") == "cnn":
        name = "U-Net"
    elif record.settings["algebra"] == "multiplication_operators":
        name = "Multiplication operators"
    return f"{name}, interpolated first" if record.settings.get("fill") == "linear" else name


def _gaps(hidden: float, where: str) -> str:
    if not hidden:
        return "Nothing"
    return f"{100 * hidden:g} %, {'in one block' if where == 'block' else 'at random'}"


def _table(variant: Variant, cells: Cells, names: Sequence[str]) -> Table:
    points = variant.records[0].details["points"]
    rows: list[list[Cell]] = []
    for split, metric in (("test", "mean_error"), ("fine", "fine_mean_error")):
        if split in points:
            for gaps, nets in cells.items():
                errors = [mean_of(nets.get(name, ()), metric, ".4f") for name in names]
                rows.append([points[split], _gaps(*gaps), *errors])
    runs = [[run for nets in cells.values() for run in nets.get(name, ())] for name in names]
    first = [next(nets[name] for nets in cells.values() if name in nets) for name in names]
    minutes = [min(map(_training_seconds, own)) / 60 for own in runs]
    rows.append(["", "Parameters", *map(parameters_of, first)])
    rows.append(["", "Minutes of training", *(Estimate(time, style=".1f") for time in minutes)])
    notes = [f"{ERROR} {SPREAD}", GRIDS, MINUTES, *variant.notes()]
    headers = ["Points a side", "Hidden", *names]
    return Table(variant.title("Darcy flow: test error"), headers, rows, notes)


def _training_seconds(run: Record) -> float:
    return run.provenance["steps"] * (run.provenance.get("step_seconds") or 0)


REPORTS = {"darcy": Report("darcy", darcy)}
