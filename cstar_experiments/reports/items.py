"""What a report is made of: tables, figures, and means over seeds."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cstar_experiments.records.record import Record

if TYPE_CHECKING:
    import matplotlib.figure

MOST_FIGURES = 30
#: Notes that tell a table's reader what an `Estimate` shows.
SPREAD = "Mean ± standard deviation over n seeds."
PAIRED_SPREAD = f"{SPREAD} A difference pairs its two nets by seed."


@dataclass(frozen=True)
class Estimate:
    """A number in a table, printed as `0.960 ± 0.010 (n=3)`.

    In CSV, the standard deviation `spread` and the `count` of seeds get columns of their own.
    """

    #: None for a cell that has not been run.
    value: float | None
    spread: float | None = None
    count: int | None = None
    #: The format specification of the value and the spread.
    style: str = ".3f"

    @staticmethod
    def over_seeds(values: Iterable[float], style: str = ".3f") -> "Estimate":
        """The mean and the sample standard deviation of one value for each seed.

        A single value has no spread, and no values print as "not run".
        """
        seeds = list(values)
        if not seeds:
            return Estimate(None, count=0)
        spread = statistics.stdev(seeds) if len(seeds) > 1 else None
        return Estimate(statistics.fmean(seeds), spread, len(seeds), style)

    def minus(self, other: "Estimate | None") -> "Estimate | None":
        """The signed difference of the values, without a spread; None if either is missing."""
        if self.value is None or other is None or other.value is None:
            return None
        return Estimate(self.value - other.value, style=f"+z{self.style}")

    def __str__(self) -> str:
        if self.value is None:
            return "not run"
        spread = "" if self.spread is None else f" ± {self.spread:{self.style}}"
        count = "" if self.count is None else f" (n={self.count})"
        return f"{self.value:{self.style}}{spread}{count}"


class Link(str):
    """A cell's text, which in Markdown leads to `target`."""

    target: str

    def __new__(cls, text: str, target: str) -> "Link":
        link = super().__new__(cls, text)
        link.target = target
        return link


#: None leaves a cell empty. Text is escaped for each format.
Cell = str | int | Estimate | None


class Table(NamedTuple):
    """A table that is printed as text, and written as Markdown, LaTeX and CSV.

    Each row has one entry for each header: a string, an integer, an `Estimate` such as `mean_of`
    returns, or None for an empty cell. Give plain text, since each format escapes it. `notes` are
    sentences to print below the table.

    >>> table = Table("Accuracy", ["Net", "Test"], [["MLP", Estimate.over_seeds([0.95, 0.97])]])
    >>> print(table.rows[0][1])
    0.960 ± 0.014 (n=2)
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()


class Figure(NamedTuple):
    """A plot or an image file, shown in the report's Markdown with `notes` below it."""

    title: str
    #: A figure to save as a PNG, or a picture file to copy.
    content: "matplotlib.figure.Figure | Path"
    notes: Sequence[str] = ()


class Report(NamedTuple):
    """A function from finished runs to tables and figures, and the experiment that it reads.

    A module offers its reports in a dictionary `REPORTS`, whose keys are the names that
    `cstar-report` takes. The modules of `reports/experiments` are found automatically, and your own
    is named with `--module`.

    Attributes:
        experiment: `build` gets this experiment's finished runs, without the trials of
            hyperparameter searches. With None it gets every finished run, trials included.
        build: Yields the tables and figures in the order in which they are shown. It may be
            given no records. `variants` sorts them into the sets that belong in one table.
    """

    experiment: str | None
    build: Callable[[Sequence[Record]], Iterable[Table | Figure]]


def mean_of(records: Iterable[Record], metric: str, style: str = ".3f") -> Estimate:
    """The mean and standard deviation of `metric` over runs, usually the seeds of one cell.

    `style` is a format specification. With no runs, the result prints as "not run".
    """
    return Estimate.over_seeds((record.metrics[metric] for record in records), style)


def parameters_of(seeds: Sequence[Record]) -> Estimate | None:
    """The parameter count of the net that these runs share, or None if there are no runs."""
    return Estimate(seeds[0].metrics["parameters"], style=",.0f") if seeds else None


def paired(ours: Iterable[Record], theirs: Iterable[Record]) -> list[tuple[Record, Record]]:
    """The pairs (our run, their run) that have the same seed. Other runs are left out."""
    by_seed = {record.config["seed"]: record for record in theirs}
    return [(r, by_seed[r.config["seed"]]) for r in ours if r.config["seed"] in by_seed]


def differences(ours: Iterable[Record], theirs: Iterable[Record], metric: str) -> list[float]:
    """Our `metric` minus theirs, for each seed that both have."""
    return [a.metrics[metric] - b.metrics[metric] for a, b in paired(ours, theirs)]


def gain(ours: Iterable[Record], theirs: Iterable[Record], metric: str) -> Estimate | None:
    """The mean and standard deviation of the `differences`, or None if no seed is shared."""
    gains = differences(ours, theirs, metric)
    return Estimate.over_seeds(gains, "z.3f") if gains else None


def beside_paper(ours: Estimate, paper: Estimate | None) -> list[Cell]:
    """Three cells: our value, the paper's, and the difference."""
    return [ours, paper, ours.minus(paper)]
