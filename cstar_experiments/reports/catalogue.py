"""The reports that there are, and making one."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Sequence

from cstar_experiments import reports
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import Record
from cstar_experiments.records.sources import imported
from cstar_experiments.reports.items import Figure, Report, Table
from cstar_experiments.reports.variants import records_of

MOST_FIGURES = 30
#: Our report of the first experiment also reads the runs of the second, which it tests.
TESTED = {"controls": "table1"}
UNREADABLE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def all_reports(modules: Iterable[str] = ()) -> dict[str, Report]:
    """The package's, and those of a user's `modules`."""
    found: dict[str, Report] = {}
    for module in pkgutil.iter_modules(reports.__path__, f"{reports.__name__}."):
        found |= getattr(importlib.import_module(module.name), "REPORTS", {})
    for name in modules:
        own = getattr(imported("--module", name.removesuffix(".py")), "REPORTS", None)
        if not isinstance(own, dict):
            raise InputError(f"{name} needs a dictionary REPORTS, with a Report for each name.")
        found |= own
    return found


def built(report: Report, records: Sequence[Record]) -> list[Table | Figure]:
    tested = records_of(TESTED[report.experiment], records) if report.experiment in TESTED else []
    records = records_of(report.experiment, records) if report.experiment else records
    if report not in all_reports().values():
        return bounded(report.build(records))
    # A user's task may run under one of our experiments, and record other things.
    usable = [r for r in [*records, *tested] if "task" not in r.config or "algebra" in r.config]
    return of_readable(report.build, usable)


def of_readable(
    build: Callable[[Sequence[Record]], Iterable[Table | Figure]], records: Sequence[Record]
) -> list[Table | Figure]:
    """What `build` makes of the records, less those that lack or garble what it reads."""

    def fault(some: list[Record]) -> Exception | None:
        try:
            bounded(build(some))
        except UNREADABLE as error:
            return None if isinstance(error, InputError) else error
        return None

    def joined(kept: list[Record], more: list[Record]) -> list[Record]:
        if not more or not (error := fault(kept + more)):
            return kept + more
        if half := len(more) // 2:
            return joined(joined(kept, more[:half]), more[half:])
        said = f"left out {more[0].folder}, whose record this report cannot read ({error!r})."
        print(f"Warning: {said}", file=sys.stderr)
        return kept

    try:
        return bounded(build(records))
    except InputError:
        raise
    except UNREADABLE:
        return bounded(build(joined([], sorted(records, key=lambda r: "task" in r.config))))


def bounded(items: Iterable[Table | Figure]) -> list[Table | Figure]:
    """A report draws as it goes, so it is stopped at its first figure too many."""
    kept: list[Table | Figure] = []
    for item in items:
        if isinstance(item, Figure) and sum(isinstance(k, Figure) for k in kept) == MOST_FIGURES:
            said = (
                f"A report has at most {MOST_FIGURES} figures. This one stops before: {item.title}."
            )
            print(f"Warning: {said}", file=sys.stderr)
            return [*kept, Table("Left out", ["Note"], [[said]], ["compare ranks every run."])]
        kept.append(item)
    return kept
