"""A table of patients from several sites, and the runs on it."""

import numpy as np
import pandas as pd

#: The settings that the changelog gives for the former defaults on a table.
FORMER = (
    "linear_base=false partition=disjoint group_weights=equal depth=4 loss=squared penalty=0.5 "
    "weight_decay=0 lr=3e-3 schedule=constant batch_size=32 epochs=60 val_size=0 best_by=accuracy "
    "curve_points=10 coupling=dense"
)
TINY = "width=6 depth=2 steps=150 lr=3e-2 curve_points=1 batch_size=8"
RUNS = {
    "values": f"dataset.target=price dataset.ignore=[ward,sick] submodels=2 val_size=10 {TINY}",
    "groups": f"dataset.target=sick dataset.group=ward dataset.ignore=price {TINY} "
    "val_size=0 weight_decay=0 coupling=hub",
}


def patients(count, seed):
    """Wards a and b have opposite rules, and ward c has one class."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"dose": rng.choice([300, 700], count) + rng.normal(0, 30, count)})
    frame["drug"] = rng.choice(["old", "new"], count)
    frame["ward"] = np.resize([*"aaaaaaaabbbbc"], count)
    sick = ((frame.dose > 500) == (frame.ward == "a")) | (frame.ward == "c")
    price = 1000 + 0.5 * frame.dose + 80 * (frame.drug == "new")
    return frame.assign(sick=np.where(sick, "yes", "no"), price=price)


TRAIN, TEST = patients(78, 0), patients(12, 1)


def written(folder):
    folder.mkdir()
    TRAIN.to_csv(folder / "train.csv", index=False, sep=";", decimal=",")
    TEST.to_parquet(folder / "test.parquet")
    return f"dataset.path={folder}"
