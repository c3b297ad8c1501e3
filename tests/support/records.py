"""Records made for a test, and the sheets that reports make of them."""

import csv
import io
import json

from support.stored import FIXTURE

(STORED,) = FIXTURE.glob("finished/*/result.json")
CELL = {"experiment": "table1", "submodels": 5, "init": "calibrated", "dataset": {"name": "mnist"}}


def store(runs, average, data="one", metrics=(), provenance=(), **config):
    record = json.loads(STORED.read_bytes())
    record["config"] |= CELL | config
    record["metrics"]["average"] = average
    record["metrics"] |= metrics
    record["provenance"] |= {"data": {"mnist": data}, **dict(provenance)}
    folder = runs / f"run{len(list(runs.glob('run*')))}"
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(record))
    return folder


def sheet(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))
