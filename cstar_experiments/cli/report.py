"""`cstar-report`: tables and figures from run records. It trains nothing."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.errors import InputError, unknown, without_traceback
from cstar_experiments.records.record import finished_runs
from cstar_experiments.reports.catalogue import all_reports, built, built_all, built_comparison
from cstar_experiments.reports.formats import as_caption, as_text
from cstar_experiments.reports.items import Table
from cstar_experiments.reports.status import status
from cstar_experiments.reports.writing import write, write_all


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
        made = built_all(offered, records)
        print(f"Wrote {write_all(made, records, out)}, with {', '.join(sorted(made))}.")
        return
    if name == "compare":
        items = built_comparison(records, arguments.metric)
    else:
        items = built(offered[name], records)
    if not items:
        has_target = offered[name].experiment and not arguments.module
        hint = f" `make {name}` trains them." if has_target else ""
        raise InputError(f"{runs} has no finished runs for {name}.{hint}")
    for item in items:
        print(as_text(item) if isinstance(item, Table) else as_caption(item), end="\n\n")
    print("Wrote", ", ".join(map(str, write(name, items, out))))
