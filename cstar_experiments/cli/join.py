"""`cstar-join`: fits a new sub-model to a few examples, and leaves the run's own as they are."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cstar_experiments.cli.run_arguments import add_run, loaded
from cstar_experiments.data.labelled.array_files import read_examples
from cstar_experiments.data.labelled.class_folders import labelled_files
from cstar_experiments.errors import InputError, without_traceback


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="cstar-join", description=__doc__)
    add_run(parser)
    add = parser.add_argument
    add("examples", type=Path, help="a folder for each class, an .npz with x and y, or a table")
    add("--name", required=True, help="the newcomer is saved as RUN/joined/NAME.npz")
    add("--dataset", help="whose classes it has, if the run had several data sets")
    arguments = parser.parse_args(argv)
    trained = loaded(arguments)
    x, y = _examples(arguments.examples.expanduser())
    joined = trained.join(x, y, name=arguments.name, dataset=arguments.dataset)
    print(f"Wrote {joined.file}, which cstar-predict and cstar-export take in place of a run.")


def _examples(place: Path) -> tuple[Any, Any]:
    if not place.exists():
        raise InputError(f"There is no {place}.")
    if place.is_dir():
        return labelled_files(place)
    return read_examples(place) if place.suffix.lower() == ".npz" else (place, None)
