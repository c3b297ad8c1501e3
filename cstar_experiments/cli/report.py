"""`cstar-report`: tables and figures from run records. It trains nothing."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cstar_experiments.errors import InputError, unknown, without_traceback
from cstar_experiments.records.record import Record, finished_runs
from cstar_experiments.reports.catalogue import all_reports, built, of_readable
from cstar_experiments.reports.compare import compare
from cstar_experiments.reports.formats import as_text
from cstar_experiments.reports.items import Figure, Report, Table
from cstar_experiments.reports.page import page
from cstar_experiments.reports.status import status
from cstar_experiments.reports.variants import fits_its_report
from cstar_experiments.reports.writing import write


@without_traceback(OSError)
def main(argv: Sequence[str] | None = None) -> None:
    general = ["compare", "status", "all"]
    parser = argparse.ArgumentParser(prog="cstar-report", description=__doc__)
    parser.add_argument("name", help=", ".join([*sorted(all_reports()), *general]))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="default: runs")
    parser.add_argument("--out", type=Path, help="default: reports, in the runs' folder")
    parser.add_argument("--metric", help="what compare ranks by")
    parser.add_argument("--module", action="append", default=[], help="yours, with REPORTS")
    arguments = parser.parse_args(argv)
    offered = all_reports(arguments.module)
    names = [*offered, *general]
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
    ranking = partial(compare, metric=arguments.metric)
    items = of_readable(ranking, records) if name == "compare" else built(offered[name], records)
    if not items:
        hint = (
            f" `make {name}` trains them."
            if offered[name].experiment and not arguments.module
            else ""
        )
        raise InputError(f"{runs} has no finished runs for {name}.{hint}")
    for item in items:
        print(as_text(item) if isinstance(item, Table) else _caption(item), end="\n\n")
    print("Wrote", ", ".join(map(str, write(name, items, out)[1])))


def _write_all(offered: dict[str, Report], records: Sequence[Record], out: Path) -> None:
    present = {None} | {record.config["experiment"] for record in records}
    made = {name: built(r, records) for name, r in offered.items() if r.experiment in present}
    covered = {report.experiment for report in offered.values()}
    own = [
        r
        for r in records
        if r.config["experiment"] not in covered or "task" in r.config or not fits_its_report(r)
    ]
    if others := [record for record in own if not record.trial]:
        made["compare"] = of_readable(compare, others)
    if not (made := {name: items for name, items in made.items() if items}):
        raise InputError("There are no finished runs to report on.")
    for name, items in made.items():
        write(name, items, out)
    (out / "README.md").write_text(page(made, records), encoding="utf-8")
    print(f"Wrote {out / 'README.md'}, with {', '.join(sorted(made))}.")


def _caption(figure: Figure) -> str:
    return "\n".join([f"Figure: {figure.title}", *figure.notes])
