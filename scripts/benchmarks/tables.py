"""Reading a large table, from its file to a net's inputs and the digest that names a run."""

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


ROWS = [
    Row(
        "csv",
        "Read, split and encode a CSV of a million rows by 50 columns",
        Side("ours", ours),
        Side("pandas.read_csv alone", plain_pandas),
    )
]
