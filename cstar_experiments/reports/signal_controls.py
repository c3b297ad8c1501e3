"""The controls of pictures and chairs: commutative nets of another width, or with skips."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cstar_experiments.records.record import Record
from cstar_experiments.reports.arms import lead
from cstar_experiments.reports.items import Cell, Table, mean_of, parameters_of
from cstar_experiments.reports.pivot import label, net_label
from cstar_experiments.reports.variants import Variant, variants
from cstar_experiments.reports.verdicts import DECIBELS

Runs = Sequence[Record]
NOTES = (
    "PSNR in dB: the mean ± the standard deviation over n seeds. Lead is the noncommutative net's "
    "over that row's net, seed by seed, with its 95 % interval.",
    "A net with skips is a separate MLP, in which a layer reads the input and all earlier layers.",
)


def set_apart(records: Sequence[Record]) -> tuple[list[Record], dict[Path, list[Runs]]]:
    """The runs that are no controls; and by the folder of a noncommutative cell's first run, its
    controls. A sweep that has noncommutative nets of several widths has none."""
    found = {}
    for family in variants(records, ("algebra", "algebra.", "width", "model")):
        ours = [cell[0] for cell in family.cells if cell[0].settings["algebra"] == "matrix"]
        if len(ours) == 1:
            cells = [cell for cell in family.cells if _is_control(cell[0], ours[0])]
            found[ours[0].folder] = sorted(cells, key=lambda cell: cell[0].metrics["parameters"])
    taken = {run.folder for cells in found.values() for cell in cells for run in cell}
    return [record for record in records if record.folder not in taken], found


def control_label(record: Record) -> str:
    net = "With skips" if record.settings.get("model") == "skips" else "Commutative"
    return f"{net}, width {record.settings['width']}"


def leads(
    variant: Variant, cells: Mapping[str, Runs], name: str, notes: Sequence[str]
) -> Iterator[Table]:
    """The noncommutative net's lead over each other net, if one of them is a control."""
    if all(net == net_label(cell[0]) for net, cell in cells.items()):
        return
    ours = cells[label("algebra", "matrix")]
    rows: list[list[Cell]] = [
        [
            net,
            parameters_of(cell),
            mean_of(cell, "psnr", ".2f"),
            "" if cell is ours else lead(ours, cell, "psnr", DECIBELS, ".2f"),
        ]
        for net, cell in cells.items()
    ]
    title = variant.title(f"{name}: the lead over controls")
    yield Table(title, ["Net", "Parameters", "PSNR", "Lead"], rows, [*NOTES, *notes])


def _is_control(record: Record, ours: Record) -> bool:
    differs = any(record.settings.get(key) != ours.settings.get(key) for key in ("width", "model"))
    return differs and record.settings["algebra"] == "diagonal"
