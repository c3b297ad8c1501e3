"""Writes splits of the heart disease data, each as a folder with train.csv and test.csv.

It prints the folders as a sweep's `dataset.path` takes them.
"""

import argparse
from pathlib import Path

from cstar_experiments.data.tables.heart import read_heart, split_heart
from cstar_experiments.errors import without_traceback
from cstar_experiments.settings import default_data_dir


@without_traceback(OSError)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a folder split-SEED for each seed")
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--data-dir", type=Path, default=default_data_dir())
    arguments = parser.parse_args()
    frame = read_heart(arguments.data_dir.expanduser())
    folders = {seed: arguments.out.expanduser() / f"split-{seed}" for seed in arguments.seeds}
    for seed, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in zip(("train", "test"), split_heart(frame, seed), strict=True):
            rows.to_csv(folder / f"{name}.csv", index=False)
    print(",".join(map(str, folders.values())))


if __name__ == "__main__":
    main()
