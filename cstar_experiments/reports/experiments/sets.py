"""Nets on sets: each one's test score, size and time, by data set."""

from collections.abc import Iterator, Sequence
from statistics import median

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    SPREAD,
    Cell,
    Estimate,
    Report,
    Table,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.variants import variants

RIVALS = {"deepset_mlp": "DeepSet", "set_attention": "Self-attention"}
TIME = "A step's time is the median over the seeds, on whatever else the machine was doing."


def sets(records: Sequence[Record]) -> Iterator[Table]:
    for variant in variants(records, ("model", "algebra", "algebra.")):
        if not variant.cells:
            continue
        metric, score = (
            ("r2", "R²") if "target" in variant.records[0].details else ("accuracy",) * 2
        )
        rows = [_row(cell, metric) for cell in sorted(variant.cells, key=_name)]
        headers = ["Net", "Width", "Parameters", "Learning rate", "Step, ms", f"Test {score}"]
        notes = [SPREAD, TIME, *variant.notes()]
        if (readings := variant.records[0].details.get("summed_readings")) is not None:
            notes.insert(0, f"Adding up the digits that the CNN reads has an R² of {readings:.3f}.")
        yield Table(variant.title("Nets on sets"), headers, rows, notes)


def _name(cell: Sequence[Record]) -> str:
    settings = cell[0].settings
    return RIVALS.get(settings["model"]) or f"Hecke, order {settings['algebra.order']}"


def _row(cell: Sequence[Record], metric: str) -> list[Cell]:
    seconds = median(run.provenance.get("step_seconds") or 0 for run in cell)
    size: list[Cell] = [cell[0].details["width"], parameters_of(cell)]
    pace = [Estimate(cell[0].settings["lr"], style="g"), Estimate(1000 * seconds, style=".1f")]
    return [_name(cell), *size, *pace, mean_of(cell, metric)]


REPORTS = {"sets": Report("sets", sets)}
