"""One sub-model of a finished run as an .npz that NumPy alone evaluates. See docs/trained.md."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args

import flax.linen as nn
import numpy as np

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.data.scenes.placement import Placement
from cstar_experiments.errors import InputError
from cstar_experiments.inference.loading import Trained
from cstar_experiments.layers.activations import nonlinearity
from cstar_experiments.nets.couplings import CoupledNet
from cstar_experiments.nets.standalone import as_arrays, folded, standalone
from cstar_experiments.nets.submodel_methods import SkipLayer
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.records.files import writing
from cstar_experiments.records.sources import is_outside
from cstar_experiments.settings import Nonlinearity
from cstar_experiments.tasks.parts.drawing import Stage
from cstar_experiments.tasks.parts.linear_base import LINEAR_BASE, Base
from cstar_experiments.tasks.parts.signals import FieldModel
from cstar_experiments.tasks.parts.submodels import SubmodelModel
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


def export(trained: Trained, submodel: int, path: Path) -> int:
    """Writes the sub-model, and returns the number of its weights."""
    net = _net(trained)
    skips = _folded(net, trained.params, chosen(submodel, sum(net.blocks())))
    weights = as_arrays(skips)
    if base := trained.params.get(LINEAR_BASE):
        weights |= _on_base(base, submodel, weights, len(skips) - 1)
    stored = {"depth": len(skips), **_function(net.activation), **weights}
    stored |= _context(trained, submodel)
    if stored["format"] > FORMAT:
        stored.setdefault("nonlinearity", "leaky_relu")
    with writing(path, trained.record.folder) as file:
        np.savez(file, **stored)
    return sum(array.size for array in weights.values())


def _on_base(base: Base, submodel: int, weights: Mapping[str, Any], last: int) -> dict[str, Any]:
    """The last layer with the linear base in it. The first rows of its kernel read the input."""
    kernel, bias = (np.array(base["scale"] * weights[f"{n}_{last}"]) for n in ("kernel", "bias"))
    kernel[: len(base["kernel"])] += base["kernel"]
    return {f"kernel_{last}": kernel, f"bias_{last}": bias + base["bias"][submodel]}


def _net(trained: Trained) -> SubmodelMLP | CoupledNet:
    net = trained.model.net if isinstance(trained.model, SubmodelModel | FieldModel) else None
    if (
        not isinstance(net, SubmodelMLP | CoupledNet)
        or getattr(net, "shape", None)  # It is convolutional.
        or is_outside(type(net))
        or trained.has_own_predictor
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
    """The entries that name the net's activation, which has to be one of JAX's own functions."""
    slope = {nn.relu: 0.0, nn.leaky_relu: 0.01}.get(activation)
    if isinstance(activation, partial) and activation.func is nn.leaky_relu:
        slope = activation.keywords.get("negative_slope", 0.01)
    if slope is not None:
        return {"format": LEAKY_FORMAT, "slope": float(slope)}
    for name in get_args(Nonlinearity):
        if activation is nonlinearity(name):
            return {"format": FORMAT, "nonlinearity": name}
    names = ", ".join(get_args(Nonlinearity))
    raise InputError(f"Only these functions of jax.nn are exported, unwrapped: {names}.")


def _context(trained: Trained, submodel: int) -> dict[str, Any]:
    """What gives the net's inputs and outputs their meaning."""
    config, details = trained.record.config, trained.record.details
    own = details["submodels"][submodel]
    if isinstance(trained.model, SubmodelModel):
        classes = details["classes"][own["dataset"]]
        kind = {"kind": "classifier", "classes": classes} if classes else {"kind": "regressor"}
        return (
            kind | {"image_shape": details["image_shape"]} | _raw(trained, trained.model, submodel)
        )
    context = {"kind": "picture", "name": own["name"], "frequencies": details["frequencies"]}
    if "stage" in own:
        context |= {"kind": "object", **{key: own["stage"][key] for key in ("near", "far")}}
        context |= {key: config[key] for key in ("density", "samples")}
        if (placement := Stage.from_record(own["stage"]).placement) != Placement():
            context |= {"format": PLACED_FORMAT, **asdict(placement)}
    return context


def _raw(trained: Trained, model: SubmodelModel, submodel: int) -> dict[str, Any]:
    """What is done to raw rows and to the outputs. Nothing for a classifier of images in [0, 1]."""
    inputs, target = model.description.inputs, model.description.target
    if inputs.is_complex:
        raise InputError("An .npz export takes real inputs, and this run's are complex.")
    is_encoded = target or inputs.mean or inputs.columns or inputs.unused
    is_digits = trained.record.settings["dataset"] == "digits"
    if not is_encoded and (inputs.eight_bit or inputs.divisor == 1 or is_digits):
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
    if model.description.groups and not model.is_pooled:
        found["group"] = model.description.groups[submodel]
    return found
