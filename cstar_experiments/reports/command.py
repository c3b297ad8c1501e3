"""`cstar-report`: tables and figures from run records. It trains nothing."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments import reports
from cstar_experiments.errors import InputError, unknown, without_traceback
from cstar_experiments.reports.compare import compare
from cstar_experiments.reports.formats import as_text
from cstar_experiments.reports.items import Figure, Report, Table
from cstar_experiments.reports.page import page
from cstar_experiments.reports.status import status
from cstar_experiments.reports.variants import records_of
from cstar_experiments.reports.writing import write
from cstar_experiments.training.records import RESULT, Record, read_record, run_folders


@without_traceback(OSError)
def main(argv: Sequence[str] | None = None) -> None:
    offered = all_reports()
    names = [*sorted(offered), "compare", "status", "all"]
    parser = argparse.ArgumentParser(prog="cstar-report", description=__doc__)
    parser.add_argument("name", help=", ".join(names))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="default: runs")
    parser.add_argument("--out", type=Path, help="default: reports, in the runs' folder")
    parser.add_argument("--metric", help="what compare ranks by")
    arguments = parser.parse_args(argv)
    name, runs = arguments.name, arguments.runs.expanduser()
    out = (arguments.out or runs / "reports").expanduser()
    if name not in names:
        raise unknown("report", name, names)
    if arguments.metric and name != "compare":
        raise InputError("Only compare takes --metric.")
    if name == "status":
        print(as_text(status(runs)))
        return
    records = finished_runs(runs)
    if name == "all":
        _write_all(offered, records, out)
        return
    items = list(
        compare(records, arguments.metric) if name == "compare" else built(offered[name], records)
    )
    if not items:
        hint = f" `make {name}` trains them." if offered[name].experiment else ""
        raise InputError(f"{runs} has no finished runs for {name}.{hint}")
    for item in items:
        print(as_text(item) if isinstance(item, Table) else _caption(item), end="\n\n")
    print("Wrote", ", ".join(map(str, write(name, items, out)[1])))


def all_reports() -> dict[str, Report]:
    found: dict[str, Report] = {}
    for module in pkgutil.iter_modules(reports.__path__, f"{reports.__name__}."):
        found |= getattr(importlib.import_module(module.name), "REPORTS", {})
    return found


def built(report: Report, records: Sequence[Record]) -> list[Table | Figure]:
    return list(
        report.build(records_of(report.experiment, records) if report.experiment else records)
    )


def finished_runs(runs_dir: Path) -> list[Record]:
    records = []
    for folder in run_folders(runs_dir):
        if (folder / RESULT).exists():
            try:
                records.append(read_record(folder))
            except InputError as error:
                print(f"Warning: left out a run. {error}", file=sys.stderr)
    return records


def _write_all(offered: dict[str, Report], records: Sequence[Record], out: Path) -> None:
    present = {None} | {record.config["experiment"] for record in records}
    made = {name: built(r, records) for name, r in offered.items() if r.experiment in present}
    texts = {name: write(name, items, out)[0] for name, items in made.items() if items}
    if not texts:
        raise InputError("There are no finished runs to report on.")
    (out / "README.md").write_text(page(texts, records), encoding="utf-8")
    print(f"Wrote {out / 'README.md'}, with {', '.join(sorted(texts))}.")


def _caption(figure: Figure) -> str:
    return "\n".join([f"Figure: {figure.title}", *figure.notes])
