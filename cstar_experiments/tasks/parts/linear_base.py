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


def with_share(base: Base, share: float) -> Base:
    """With only this share of the net's outputs."""
    return {**base, "scale": base["scale"] * np.float32(share)}


def trusted_share(gains: np.ndarray) -> float:
    """How much of the net to keep, given how much it lowers each validation row's loss.

    On a few rows, the best of many points may beat the base by chance. So as in the James-Stein
    estimator, the share is 1 − 1/t² for a mean gain of t standard errors, and 0 below one.

    >>> [round(trusted_share(np.array([gain - 1, gain + 1])), 2) for gain in (-3, 1, 2, 10)]
    [0.0, 0.0, 0.75, 0.99]
    """
    if len(gains) < 2 or not gains.mean() > 0:
        return 0.0
    return max(0.0, float(1 - gains.var(ddof=1) / len(gains) / gains.mean() ** 2))


def _base(kernel: np.ndarray, bias: np.ndarray) -> Base:
    arrays = {"kernel": kernel, "bias": bias, "scale": NET_SCALE}
    return {name: jnp.asarray(array, jnp.float32) for name, array in arrays.items()}
