"""Finding the reports, and building them from the records that they can read."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from cstar_experiments.errors import InputError
from cstar_experiments.records.record import Record
from cstar_experiments.records.sources import imported
from cstar_experiments.reports import claims, experiments
from cstar_experiments.reports.compare import compare
from cstar_experiments.reports.items import MOST_FIGURES, Figure, Report, Table
from cstar_experiments.reports.variants import fits_its_report, records_of

#: The report of a key's experiment also reads the runs of its value, which it is a control for.
TESTED = {"controls": "table1"}
#: What a report raises on a record that lacks an entry, or holds one of the wrong kind.
UNREADABLE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def all_reports(modules: Iterable[str] = ()) -> dict[str, Report]:
    """By name, the `REPORTS` of every module in `claims`, in `experiments` and in `modules`.

    A user's `modules` come last, so their reports replace ours of the same name.
    """
    found: dict[str, Report] = {}
    for package in (claims, experiments):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            found |= getattr(importlib.import_module(module.name), "REPORTS", {})
    for name in modules:
        own = getattr(imported("--module", name.removesuffix(".py")), "REPORTS", None)
        if not isinstance(own, dict):
            raise InputError(f"{name} needs a dictionary REPORTS, with a Report for each name.")
        found |= own
    return found


def built(report: Report, records: Sequence[Record]) -> list[Table | Figure]:
    """A report's tables and figures. `records` may hold the runs of other experiments too.

    Our own reports skip the records that they cannot read. Errors in a user's report are raised.
    """
    tested = records_of(TESTED[report.experiment], records) if report.experiment in TESTED else []
    records = records_of(report.experiment, records) if report.experiment else records
    if report not in all_reports().values():
        return bounded(report.build(records))
    # A user's task may run under one of our experiments, and record other things.
    usable = [r for r in [*records, *tested] if "task" not in r.config or "algebra" in r.config]
    return of_readable(report.build, usable)


def built_all(
    offered: Mapping[str, Report], records: Sequence[Record]
) -> dict[str, list[Table | Figure]]:
    """By name, every report that has something to show. Runs that none covers go to `compare`."""
    present = {None} | {record.config["experiment"] for record in records}
    made = {name: built(r, records) for name, r in offered.items() if r.experiment in present}
    covered = {report.experiment for report in offered.values()}
    uncovered = [
        r
        for r in records
        if r.config["experiment"] not in covered or "task" in r.config or not fits_its_report(r)
    ]
    if others := [record for record in uncovered if not record.trial]:
        made["compare"] = built_comparison(others)
    if not any(made.values()):
        raise InputError("There are no finished runs to report on.")
    return {name: items for name, items in made.items() if items}


def built_comparison(records: Sequence[Record], metric: str | None = None) -> list[Table | Figure]:
    """The tables and figures of `compare`, for the records that it can read."""
    return of_readable(partial(compare, metric=metric), records)


def of_readable(
    build: Callable[[Sequence[Record]], Iterable[Table | Figure]], records: Sequence[Record]
) -> list[Table | Figure]:
    """What `build` yields for the records, leaving out with a warning those that make it fail.

    The failing records are found by bisection, so `build` may be called many times.
    """

    def fault(some: list[Record]) -> Exception | None:
        try:
            bounded(build(some))
        except UNREADABLE as error:
            return None if isinstance(error, InputError) else error
        return None

    def readable(kept: list[Record], more: list[Record]) -> list[Record]:
        if not more or not (error := fault(kept + more)):
            return kept + more
        if half := len(more) // 2:
            return readable(readable(kept, more[:half]), more[half:])
        warning = f"left out {more[0].folder}, whose record this report cannot read ({error!r})."
        print(f"Warning: {warning}", file=sys.stderr)
        return kept

    try:
        return bounded(build(records))
    except InputError:
        raise
    except UNREADABLE:
        return bounded(build(readable([], sorted(records, key=lambda r: "task" in r.config))))


def bounded(items: Iterable[Table | Figure]) -> list[Table | Figure]:
    """The items up to the first figure past `MOST_FIGURES`, with a note in place of the rest.

    Reports are generators, so the later figures are never drawn.
    """
    kept: list[Table | Figure] = []
    for item in items:
        if isinstance(item, Figure) and sum(isinstance(k, Figure) for k in kept) == MOST_FIGURES:
            warning = (
                f"A report has at most {MOST_FIGURES} figures. This one stops before: {item.title}."
            )
            print(f"Warning: {warning}", file=sys.stderr)
            return [*kept, Table("Left out", ["Note"], [[warning]], ["compare ranks every run."])]
        kept.append(item)
    return kept
