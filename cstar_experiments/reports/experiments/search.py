"""The trials of the hyperparameter searches, for any experiment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import Cell, Estimate, Report, Table
from cstar_experiments.reports.pivot import label
from cstar_experiments.reports.variants import (
    Variant,
    as_overrides,
    caveats,
    natural_order,
    variants,
)
from cstar_experiments.settings import REGULARISERS

SEARCHED = ("init", "lr", *REGULARISERS)
#: The keys by which a search shortens a trial.
LENGTH = ("steps", "curve_points", "warmup_steps")
NOTES = (
    "Each row is one trial's score at its best validation checkpoint, on the search's own seed. An "
    "image has nothing held out, so its score is that of the fit.",
    "A trial is chosen if a finished run has its settings. One that diverged is not listed.",
)


def search(records: Sequence[Record]) -> Iterator[Table]:
    chosen = {_hyperparameters(record) for record in records if record.searched}
    trials = defaultdict(list)
    for record in records:
        if record.trial:
            metric = record.objective or "psnr"
            kind = (record.config.get(key, "paper") for key in ("experiment", "scale", "protocol"))
            trials[*kind, metric].append(record)
    for (experiment, scale, protocol, metric), runs in sorted(trials.items()):
        keys = [key for key in SEARCHED if len({run.settings.get(key) for run in runs}) > 1]
        arms = sorted(variants(runs, (*SEARCHED, *LENGTH)), key=_order)
        rows = [
            [name, *row]
            for arm, name in zip(arms, _names(arms), strict=True)
            for row in _rows(arm, keys, metric, chosen)
        ]
        title = Variant([], {"scale": scale, "protocol": protocol}, {}).title(
            f"Trials of {experiment}: {metric}"
        )
        minutes = sum(record.provenance["seconds"] for record in runs) / 60
        notes = [*NOTES, *caveats(runs, "init=calibrated was fitted to the paper's accuracies.")]
        notes.append(f"{len(runs)} trials, {minutes:,.1f} minutes.")
        yield Table(title, ["Configuration", "Steps", *keys, "Score", "Chosen"], rows, notes)


def _rows(arm: Variant, keys: Sequence[str], metric: str, chosen: set) -> Iterator[list[Cell]]:
    """One row for each trial: shorter trials first, and the best of each length last."""

    def order(run: Record) -> tuple[int, float]:
        return run.provenance["steps"], run.metric(metric).sign() * run.metrics[metric]

    for run in sorted(arm.records, key=order):
        yield [
            run.provenance["steps"],
            *(label(key, run.config[key]) if key in run.config else None for key in keys),
            Estimate(run.metrics[metric], style="#.4g"),
            "yes" if _hyperparameters(run) in chosen else "",
        ]


def _names(arms: Sequence[Variant]) -> list[str]:
    """For each searched cell, the settings in which it differs from another."""
    common = set.intersection(*({*arm.shared.items()} for arm in arms))
    return [
        as_overrides({k: v for k, v in arm.shared.items() if (k, v) not in common}) for arm in arms
    ]


def _hyperparameters(record: Record) -> frozenset[tuple[str, Any]]:
    """The settings and data that a trial shares with the final runs, if it was chosen."""
    own = {k: v for k, v in record.settings.items() if k.split(".")[0] not in ("search", "trial")}
    data = str(record.provenance.get("data"))
    return frozenset((own | {"seed": None, "data": data}).items())


def _order(arm: Variant) -> list[tuple[str, tuple]]:
    first = sorted(arm.shared, key=lambda key: key not in ("dataset", "train_size", "submodels"))
    return [(key, natural_order(arm.shared[key])) for key in first]


REPORTS = {"search": Report(None, search)}
