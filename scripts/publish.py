"""Copies finished runs' records, without their weights, into results/records.

A search's trials go into one file."""

import argparse
import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.records.identity import digest
from cstar_experiments.records.record import HISTORY, RESULT, TRIALS, Record, finished_runs
from cstar_experiments.reports.experiments.search import LENGTH, SEARCHED

RECORDS = Path(__file__).parents[1] / "results" / "records"


@without_traceback(OSError)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument(
        "--pictures", nargs="+", default=[], help="data sets whose images may be published"
    )
    arguments = parser.parse_args()
    records = [r for r in finished_runs(arguments.runs) if r.config["scale"] != "smoke"]
    for record in records:
        if (record.provenance["commit"] or "-dirty").endswith("-dirty"):
            raise InputError(f"{record.folder} was not trained by committed code.")
    publish_trials([record for record in records if record.trial])
    for record in (record for record in records if not record.trial):
        target = RECORDS / record.config["experiment"] / record.folder.name
        target.mkdir(parents=True, exist_ok=True)
        for name in (RESULT, HISTORY):
            shutil.copyfile(record.folder / name, target / name)
        if record.settings.get("dataset") in arguments.pictures:
            shutil.copytree(record.folder / "pictures", target / "pictures", dirs_exist_ok=True)
    print(f"Published {len(records)} records. `make report` rebuilds the tables from them.")


def publish_trials(trials: Sequence[Record]) -> None:
    """Adds each search's trials to its one file, in the order of their names."""
    searches = defaultdict(list)
    for trial in trials:
        cell = {key: value for key, value in trial.settings.items() if key not in SEARCHED + LENGTH}
        label = trial.folder.name.rpartition("-seed")[0]
        name = f"{label}-{digest([cell, trial.provenance['data']])}{TRIALS}"
        searches[RECORDS / trial.config["experiment"] / name].append(trial)
    for path, found in searches.items():
        earlier = path.read_text("utf-8").splitlines() if path.exists() else []
        runs = {run["name"]: run for run in map(json.loads, earlier)}
        for trial in found:
            stored = json.loads((trial.folder / RESULT).read_bytes())
            runs[trial.folder.name] = {
                "name": trial.folder.name,
                **stored,
                "history": trial.history(),
            }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{json.dumps(runs[name])}\n" for name in sorted(runs)), "utf-8")


if __name__ == "__main__":
    main()
