"""`cstar-join`: fits a new sub-model to a few examples, and leaves the run's own as they are."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.cli.run_arguments import add_run, loaded
from cstar_experiments.errors import without_traceback
from cstar_experiments.inference.joining import examples_at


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
    x, y = examples_at(arguments.examples.expanduser())
    joined = trained.join(x, y, name=arguments.name, dataset=arguments.dataset)
    print(f"Wrote {joined.file}, which cstar-predict and cstar-export take in place of a run.")
