"""`cstar-data`: fetches the data sets ahead of time, for machines with no network.
`cstar-data inspect PATH` shows what would be read of your own data."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import data_notes, load_labelled
from cstar_experiments.data.labelled.sources import OFFICIAL
from cstar_experiments.errors import InputError, unknown, without_traceback
from cstar_experiments.settings import default_data_dir


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if list(argv[:1]) == ["inspect"]:
        from cstar_experiments.cli.inspection import inspect

        return inspect(argv[1:])
    parser = argparse.ArgumentParser(prog="cstar-data", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OFFICIAL), help="default: all three")
    parser.add_argument("--data-dir", type=Path, default=default_data_dir())
    arguments = parser.parse_args(argv)
    if misspelt := [name for name in arguments.names if name not in OFFICIAL]:
        raise unknown("data set", misspelt[0], OFFICIAL)
    folder = arguments.data_dir.expanduser()
    failures = []
    for name in arguments.names:
        dataset = LabelledDataset(name=name)
        try:
            data = load_labelled(dataset, folder)
        except InputError as error:
            failures.append(str(error))
            continue
        sizes = f"{len(data.train.labels):,} training and {len(data.test.labels):,} test images"
        print(f"{name}: {sizes} under {folder}.", *data_notes(dataset, data))
    if failures:
        raise InputError("\n".join(failures))
