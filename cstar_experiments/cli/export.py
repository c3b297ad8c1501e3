"""`cstar-export`: saves one sub-model of a finished run as an .npz that NumPy alone evaluates."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.cli.run_arguments import add_run, loaded
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.inference.export import (
    export,
)


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="cstar-export", description=__doc__)
    add_run(parser)
    parser.add_argument("--submodel", required=True, metavar="J", help="from 0, or a group's name")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz to write")
    arguments = parser.parse_args(argv)
    if arguments.output.suffix.lower() != ".npz":
        raise InputError(f"--output is {arguments.output}, but must end in .npz.")
    trained = loaded(arguments)
    submodel = trained.submodel_number(arguments.submodel)
    count = export(trained, submodel, arguments.output)
    print(f"Wrote sub-model {submodel}, with {count:,} weights, to {arguments.output}.")
