"""`cstar-export`: saves a finished run's net as an ONNX graph, or one sub-model as an .npz that
NumPy alone evaluates."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.cli.run_arguments import add_run, loaded
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.inference.export import export
from cstar_experiments.inference.onnx_export import export_onnx


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="cstar-export", description=__doc__)
    add_run(parser)
    parser.add_argument("--submodel", metavar="J", help="from 0, or a group's name")
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .onnx or an .npz")
    arguments = parser.parse_args(argv)
    output, typed = arguments.output, arguments.submodel
    if output.suffix.lower() not in (".npz", ".onnx"):
        raise InputError(f"--output is {output}, but must end in .npz or .onnx.")
    trained = loaded(arguments)
    submodel = None if typed is None else trained.submodel_number(typed)
    if output.suffix.lower() == ".onnx":
        shape = ", ".join(map(str, export_onnx(trained, submodel, output)))
        print(f"Wrote {output}, which takes float32 x of shape (batch, {shape}) and gives scores.")
    elif submodel is None:
        raise InputError("An .npz holds one sub-model. Choose it with --submodel.")
    else:
        count = export(trained, submodel, output)
        print(f"Wrote sub-model {submodel}, with {count:,} weights, to {output}.")
