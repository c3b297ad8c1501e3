"""Tables: reading a large one, and a whole run with the default settings."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row, Side, Timed

COUNT, NUMBERS, TEXTS = 1_000_000, 45, 4


def table_file() -> Path:
    """Written once, in parts, so that writing it adds nothing to the peak memory."""
    import numpy as np
    import pyarrow
    from pyarrow.csv import WriteOptions, write_csv

    from cstar_experiments.records.files import replacing
    from cstar_experiments.settings import cache_dir

    path, size = cache_dir() / "bench" / f"table-{COUNT}.csv", 50_000
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        with replacing(path) as file:
            for start in range(0, COUNT, size):
                part = {f"x{i}": rng.normal(size=size).round(4) for i in range(NUMBERS)}
                words = ["red", "green", "blue", "grey"]
                part |= {f"t{i}": rng.choice(words, size) for i in range(TEXTS)}
                part["label"] = rng.choice(["yes", "no"], size)
                write_csv(pyarrow.table(part), file, WriteOptions(include_header=not start))
    return path


def ours() -> Timed:
    from cstar_experiments.data.labelled.encoded import encoded
    from cstar_experiments.data.labelled.keys import LabelledDataset
    from cstar_experiments.data.labelled.readers import read_path
    from cstar_experiments.data.labelled.row_splits import split_rows
    from cstar_experiments.data.scaling import Scaling

    path, keys = table_file(), LabelledDataset(name="custom", target="label")

    def read() -> str:
        examples = read_path(path, keys)
        return encoded(examples, split_rows(examples, 0), Scaling()).fingerprint

    return Timed(read)


def plain_pandas() -> Timed:
    import pandas

    path = table_file()
    return Timed(lambda: pandas.read_csv(path))


def default_run(rows: int) -> Timed:
    """From start to exit, with an empty cache of compiled programs."""
    import numpy as np
    import pandas

    folder, x = tempfile.TemporaryDirectory(), np.random.default_rng(0).normal(size=(rows, 11))
    frame = pandas.DataFrame(x[:, 1:]).add_prefix("x").assign(y=x[:, 1] * x[:, 2] > x[:, 0])
    frame.to_csv(Path(folder.name, "table.csv"), index=False)

    def call() -> None:
        with tempfile.TemporaryDirectory() as runs:
            keys = ["dataset.path=table.csv", "dataset.target=y", f"runs_dir={runs}"]
            subprocess.run(
                [sys.executable, "-m", "cstar_experiments.train", *keys],
                cwd=folder.name,
                env=os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{runs}/.compiled"},
                check=True,
                capture_output=True,
            )

    return Timed(call)


def twenty_seconds() -> Timed:
    """A fixed budget, as a side of its own."""
    return Timed(lambda: time.sleep(0.2), factor=100)


ROWS = [
    Row(
        "table-run",
        "A default run on 1,000 rows, start to exit",
        Side("cstar-train", default_run, {"rows": 1000}),
        Side("20 seconds", twenty_seconds),
        1,
    ),
    Row(
        "table-run-growth",
        "A default run on 10,000 rows, start to exit",
        Side("cstar-train", default_run, {"rows": 10_000}),
        Side("1,000 rows", default_run, {"rows": 1000}),
        0.1,
    ),
    Row(
        "csv",
        "Read, split and encode a CSV of a million rows by 50 columns",
        Side("ours", ours),
        Side("pandas.read_csv alone", plain_pandas),
    ),
]
