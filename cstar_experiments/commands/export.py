"""`cstar-export`: saves one sub-model of a finished run as an .npz that NumPy alone evaluates."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.commands.trained import Trained
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.nets.standalone import as_arrays

FORMAT = 1


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="cstar-export", description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--submodel", type=int, required=True, metavar="J", help="counted from 0")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz to write")
    arguments = parser.parse_args(argv)
    if arguments.output.suffix.lower() != ".npz":
        raise InputError(f"--output is {arguments.output}, but must end in .npz.")
    trained = Trained(arguments.run)
    skips = trained.weights(trained.choose(arguments.submodel))
    arrays = as_arrays(skips)
    stored: dict[str, Any] = {"format": FORMAT, "kind": trained.kind, "depth": len(skips)}
    stored |= {"slope": trained.config["slope"], **_context(trained, arguments.submodel), **arrays}
    with trained.writing(arguments.output) as file:
        np.savez(file, **stored)
    count = sum(array.size for array in arrays.values())
    print(f"Wrote sub-model {arguments.submodel}, with {count:,} weights, to {arguments.output}.")


def _context(trained: Trained, submodel: int) -> dict[str, Any]:
    """What gives the net's inputs and outputs their meaning."""
    if trained.kind == "classifier":
        return {"classes": trained.classes(submodel), "image_shape": trained.details["image_shape"]}
    own = trained.submodels[submodel]
    context = {"name": own["name"], "frequencies": trained.details["frequencies"]}
    if trained.kind == "object":
        context |= {key: own["stage"][key] for key in ("near", "far")}
        context |= {key: trained.config[key] for key in ("density", "samples")}
    return context
