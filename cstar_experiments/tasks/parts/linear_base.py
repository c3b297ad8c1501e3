"""A fixed linear model to which a net adds its outputs, so that training starts from that model."""

from collections.abc import Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.tasks.parts import baselines

#: The collection of a run's weights that holds it. It is not trained.
LINEAR_BASE = "linear_base"
#: The factor on the net's outputs. It is small, so that the initial net hardly changes the answers.
NET_SCALE = 0.2
Base = Mapping[str, Array]


def empty_base(inputs: int, outputs: int, nets: int) -> Base:
    return _base(np.zeros((inputs, outputs)), np.zeros((nets, outputs)))


def fitted_base(sample: baselines.Sample, loss: str, nets: int) -> Base:
    """With an intercept for each of the `nets`, which is its group's if there are groups."""
    if sample.has_classes and loss != "cross_entropy":
        sample = replace(sample, y=np.eye(sample.outputs, dtype=np.float32)[sample.y])
    if sample.groups != nets:
        sample = replace(sample, owners=np.zeros_like(sample.owners), groups=1)
    kernel, bias = baselines.linear(sample)
    return _base(kernel, np.broadcast_to(bias, (nets, sample.outputs)))


def on_base(base: Base | None, x: Array, outputs: Array) -> Array:
    """The answers for x, nets × items × inputs, given the net's `outputs`."""
    if base is None:
        return outputs
    return x @ base["kernel"] + base["bias"][:, None] + base["scale"] * outputs


def _base(kernel: np.ndarray, bias: np.ndarray) -> Base:
    arrays = {"kernel": kernel, "bias": bias, "scale": NET_SCALE}
    return {name: jnp.asarray(array, jnp.float32) for name, array in arrays.items()}
