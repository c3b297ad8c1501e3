"""`cstar-export`: saves one sub-model of a finished run as an .npz that NumPy alone evaluates."""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import jax.numpy as jnp
import numpy as np

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.cli.run_arguments import add_run, loaded, submodel_number
from cstar_experiments.data.labelled.inputs import Inputs
from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.data.scenes.placement import Placement
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.inference.loading import Trained
from cstar_experiments.inference.output_files import writing
from cstar_experiments.layers.activations import nonlinearity
from cstar_experiments.nets.couplings import CoupledNet
from cstar_experiments.nets.couplings.folding import folded
from cstar_experiments.nets.standalone import as_arrays, standalone
from cstar_experiments.nets.submodel_methods import SkipLayer
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.records.sources import is_outside
from cstar_experiments.settings import Nonlinearity
from cstar_experiments.tasks.classification import Classification
from cstar_experiments.tasks.parts.drawing import Stage
from cstar_experiments.tasks.representation import Representation
from cstar_experiments.training.task import chosen

#: Format 1 has a leaky ReLU. Format 2 names another function, and is written only for those.
LEAKY_FORMAT, FORMAT = 1, 2
#: Format 3 holds what is done to raw rows and to the outputs, and format 4 how an object was
#: moved. A reader of the earlier formats, which would miss that, stops at the number.
RAW_FORMAT, PLACED_FORMAT = 3, 4
#: Format 5 is format 3 with the marks of `dataset.missing`.
MARKED_FORMAT = 5
#: As an input's scale, this turns any number into 0. With minus it as the mean, into 1.
VAST = 1e200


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
    arguments.submodel = submodel_number(trained, arguments.submodel)
    net = _net(trained)
    skips = _folded(net, trained.params, chosen(arguments.submodel, sum(net.blocks())))
    arrays = as_arrays(skips)
    stored = {"depth": len(skips), **_function(net.activation), **arrays}
    stored |= _context(trained, arguments.submodel)
    if stored["format"] > FORMAT:
        stored.setdefault("nonlinearity", "leaky_relu")
    with writing(arguments.output, trained.record.folder) as file:
        np.savez(file, **stored)
    count = sum(array.size for array in arrays.values())
    print(f"Wrote sub-model {arguments.submodel}, with {count:,} weights, to {arguments.output}.")


def _net(trained: Trained) -> SubmodelMLP | CoupledNet:
    task = trained.task
    net = task.net if isinstance(task, Classification | Representation) else None
    if (
        not isinstance(net, SubmodelMLP | CoupledNet)
        or getattr(net, "shape", None)
        or is_outside(type(net))
        or is_outside(type(task).predictor)
    ):
        raise InputError(
            f"{trained.record.folder} is not a run of our MLP over diagonal, block-diagonal or "
            "full matrices, so it has no sub-models to export. cstar-predict can use it."
        )
    return net


def _folded(net: SubmodelMLP | CoupledNet, params: Any, one: Sequence[int]) -> list[SkipLayer]:
    if isinstance(net, SubmodelMLP):
        return standalone(net, params, one)
    try:
        return folded(net, params, *one)
    except AlgebraError as error:
        raise InputError(f"{error} cstar-predict can use it.") from error


def _function(activation: Callable) -> dict[str, Any]:
    """Names the net's own function by its values, since a subclass may have set any."""
    z = jnp.sinh(jnp.linspace(-8, 8, 321))
    slope = float(f"{-activation(jnp.float32(-1)):.7g}")
    for name in get_args(Nonlinearity):
        if np.allclose(activation(z), nonlinearity(name, slope)(z), rtol=1e-5, atol=1e-6):
            leaky = {"format": LEAKY_FORMAT, "slope": slope}
            return leaky if name == "leaky_relu" else {"format": FORMAT, "nonlinearity": name}
    raise InputError(f"Only these functions are exported: {', '.join(get_args(Nonlinearity))}.")


def _context(trained: Trained, submodel: int) -> dict[str, Any]:
    """What gives the net's inputs and outputs their meaning."""
    config, details = trained.record.config, trained.record.details
    own = details["submodels"][submodel]
    if isinstance(trained.task, Classification):
        classes = details["classes"][own["dataset"]]
        kind = {"kind": "classifier", "classes": classes} if classes else {"kind": "regressor"}
        return kind | {"image_shape": details["image_shape"]} | _raw(trained, submodel)
    context = {"kind": "picture", "name": own["name"], "frequencies": details["frequencies"]}
    if "stage" in own:
        context |= {"kind": "object", **{key: own["stage"][key] for key in ("near", "far")}}
        context |= {key: config[key] for key in ("density", "samples")}
        if (placement := Stage.from_record(own["stage"]).placement) != Placement():
            context |= {"format": PLACED_FORMAT, **asdict(placement)}
    return context


def _raw(trained: Trained, submodel: int) -> dict[str, Any]:
    """Nothing for a classifier of pictures in [0, 1], which the earlier formats describe."""
    details = trained.record.details
    inputs, target = Inputs.from_record(details), Target.from_record(details)
    built_in = trained.record.settings["dataset"] == "digits"
    if not (target or inputs.mean or inputs.columns or inputs.unused) and (
        inputs.eight_bit or inputs.divisor == 1 or built_in
    ):
        return {}
    size = math.prod(inputs.shape)
    mean = np.array(inputs.mean or [0.0] * size)
    scale = np.array(inputs.scale or [inputs.divisor or 1.0] * size, float)
    scale[list(inputs.unused)] = VAST
    if inputs.columns and (gapped := len(inputs.columns.gapped)):
        mean[-gapped:], scale[-gapped:] = -VAST, VAST
    found: dict[str, Any] = {
        "format": RAW_FORMAT,
        "input_mean": mean,
        "input_scale": scale,
        "output_mean": target.mean if target else 0.0,
        "output_scale": target.scale if target else 1.0,
    }
    if inputs.columns and not inputs.resolution:
        order = np.arange(size)
        if inputs.channels == "first":
            order = order.reshape(inputs.shape[2], -1).T.ravel()
        found["columns"], found["categories"] = np.array(inputs.columns.inputs())[order].T
        if inputs.columns.missing:
            found |= {"format": MARKED_FORMAT, "missing": inputs.columns.missing}
    if "groups" in details and not getattr(trained.task, "pooled", False):
        found["group"] = details["groups"][submodel]
    return found
