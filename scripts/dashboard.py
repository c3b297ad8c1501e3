"""Saves a W&B report of the finished runs: plots of the runs that can be compared, and tables."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as reports
from wandb_workspaces import expr

from cstar_experiments.errors import InputError, RunError, without_traceback
from cstar_experiments.records.data_labels import data_labels
from cstar_experiments.records.record import Record, finished_runs
from cstar_experiments.reports.catalogue import all_reports, built
from cstar_experiments.reports.formats import as_markdown, markdown_text
from cstar_experiments.reports.items import Table
from cstar_experiments.reports.variants import as_overrides

TABLES = ("table1", "table2", "table3", "table4", "table5")
#: Runs share a panel if they agree in their data and in these, which set the problem.
PROBLEM = (
    *("experiment", "scale", "protocol", "submodels", "partition", "shift", "set_size"),
    *("train_size", "val_size", "test_size", "resolution", "dataset.resolution"),
)
#: A cell's seeds share a job type.
BY_CELL: dict[str, Any] = {
    "groupby": reports.Metric("JobType"),
    "groupby_aggfunc": "mean",
    "groupby_rangefunc": "stddev",
}
PANELS_IN_ROW = 3


def report(entity: str, project: str, records: Sequence[Record]) -> reports.Report:
    blocks: list[Any] = [
        reports.MarkdownBlock(as_markdown(item))
        for name in TABLES
        for item in built(all_reports()[name], records)
        if isinstance(item, Table)
    ]
    for title, runs in comparisons(records).items():
        named = expr.Metric("Name").isin([run.folder.name for run in runs])
        chosen = reports.Runset(filters=expr.And(named), groupby=["jobType"])
        heading = reports.MarkdownBlock(f"## {markdown_text(title)}")
        blocks += [heading, reports.PanelGrid([chosen], panels=_panels(runs))]
    return reports.Report(project, entity, "C*-algebra nets", blocks=blocks, width="fluid")


def comparisons(records: Sequence[Record]) -> dict[str, list[Record]]:
    """The runs of each problem, under its settings. A search's trials are in none."""
    labels, found = data_labels(records), defaultdict(list)
    for record in (record for record in records if not record.trial):
        problem = {key: record.settings[key] for key in PROBLEM if record.settings.get(key)}
        found[f"{labels[record.folder]}: {as_overrides(problem)}"].append(record)
    return dict(sorted(found.items()))


def _panels(runs: Sequence[Record]) -> list[Any]:
    points = {name: value for run in runs for name, value in run.history()[-1].items()}
    pictures = [name for name, value in points.items() if isinstance(value, str)]
    final = dict.fromkeys(name for run in runs for name in run.metrics if name != "loss")
    # W&B shows ten runs unless it is told otherwise.
    shown: dict[str, Any] = BY_CELL | {"max_runs_to_show": len(runs)}
    panels: list[Any] = [
        *(
            reports.BarPlot(
                title=name, metrics=[f"final/{name}"], max_bars_to_show=len(runs), **shown
            )
            for name in final
        ),
        *(
            reports.LinePlot(title=f"{name} in training", y=[name], log_y=name == "loss", **shown)
            for name in points
            if name not in ("step", *pictures)
        ),
    ]
    if any((run.folder / "pictures/prediction.png").exists() for run in runs):
        pictures += ["final/truth", "final/prediction"]
    panels += [reports.MediaBrowser(title=name, media_keys=[name]) for name in pictures]
    for number, panel in enumerate(panels):
        row, column = divmod(number, PANELS_IN_ROW)
        panel.layout = reports.Layout(column * panel.layout.w, row * panel.layout.h)
    return panels


@without_traceback(OSError, wandb.Error)
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--entity", help="default: that of your W&B login")
    parser.add_argument("--project", default="cstar-experiments")
    parser.add_argument("--dry-run", action="store_true", help="list the plots; needs no account")
    arguments = parser.parse_args(argv)
    if not (records := finished_runs(arguments.runs)):
        raise InputError(f"{arguments.runs} has no finished runs to plot.")
    if arguments.dry_run:
        for title, runs in comparisons(records).items():
            print(f"{title}: {len(_panels(runs))} panels of {len(runs)} runs")
        return
    entity = arguments.entity or wandb.Api(timeout=15).default_entity
    if not entity:
        raise RunError("Your W&B account has no default entity; pass --entity.")
    report(entity, arguments.project, records).save()


if __name__ == "__main__":
    main()
