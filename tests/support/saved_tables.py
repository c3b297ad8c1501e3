"""One table, and reading it back from a file."""

import numpy as np
import pandas as pd

from cstar_experiments.data.labelled.loading import LabelledDataset, load_labelled

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "price": RNG.uniform(900, 9000, 40).round(2),
        "city": np.resize(["Köln", "New York", "Oslo"], 40),
        "change": RNG.normal(0, 3, 40).round(1),
        "label": np.resize(["good", "poor"], 40),
    }
)
CLEAN = FRAME.to_csv(index=False)


def load(path, content=None, **keys):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_labelled(
        LabelledDataset(name="custom", path=path, **{"target": "label"} | keys), path
    )


def pair(folder, train, test, **keys):
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "Test.csv", index=False)
    return load(folder, **keys)
