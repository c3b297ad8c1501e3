"""Run records as a pandas frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cstar_experiments.records.data_labels import data_labels
from cstar_experiments.records.identity import flatten
from cstar_experiments.records.record import Record, finished_runs
from cstar_experiments.settings import Training, earlier_values

if TYPE_CHECKING:
    import pandas


def read_runs(runs_dir: str | Path = "runs") -> "pandas.DataFrame":
    """One row for each finished run at any depth under `runs_dir`.

    The columns are `folder`, `data`, `trial`, the settings as one types them, the metrics and
    `seconds`. A setting that has a metric's name, as `loss` does, is under `config.loss`.
    """
    import pandas

    records = finished_runs(Path(runs_dir).expanduser())
    settings, labels = full_settings(records), data_labels(records)
    rows = [
        {"folder": record.folder, "data": labels[record.folder], "trial": record.trial}
        | own
        | record.metrics
        | {"seconds": record.provenance.get("seconds")}
        for record, own in zip(records, settings, strict=True)
    ]
    rows = [{key: printable(value) for key, value in row.items()} for row in rows]
    return pandas.DataFrame(rows, columns=None if rows else ["folder", "data", "trial"])


def printable(value: Any) -> Any:
    """A file's name that is not UTF-8 comes with surrogates, which cannot be written."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def full_settings(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Each run's settings, with those at their earlier value. A run that is older than a key gets
    the value that a newer run of its experiment and model implies."""
    loop = flatten(earlier_values(Training()))
    implied: dict[Any, dict[str, Any]] = {}
    whole = [flatten(record.config, implied=True) for record in records]
    kinds = [(own["experiment"], own.get("model")) for own in whole]
    for record, own, kind in zip(records, whole, kinds, strict=True):
        implied.setdefault(kind, {}).update(
            {k: own[k] for k in own.keys() - record.settings.keys()}
        )
    for own, kind in zip(whole, kinds, strict=True):
        known = loop | implied[kind]
        own |= {k: v for k, v in sorted(known.items()) if k.split(".")[0] not in own}
    metrics = {name for record in records for name in record.metrics}
    return [{f"config.{k}" if k in metrics else k: v for k, v in own.items()} for own in whole]
