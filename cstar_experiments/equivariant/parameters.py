"""Each layer's parameters: their names, shapes and initialisers, for linen and NNX alike."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jax import Array
from jax.nn.initializers import ones, zeros
from jax.typing import DTypeLike

from cstar_experiments.algebras.base import check_count
from cstar_experiments.equivariant.symmetry import Symmetry, check_symmetry
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.layers.operands import check_heads

#: By name, in the order in which they draw their keys: an initialiser and a shape.
Parameters = dict[str, tuple[Callable[..., Array], tuple[int, ...]]]


def dense(symmetry: Symmetry, inputs: int, features: int, use_bias: bool = True) -> Parameters:
    """The kernel starts so that each component of the output has the input's variance."""
    _check(symmetry, inputs)
    check_count("features", features)
    adapted = symmetry.adapted
    # The variance that all maps together bring to each coordinate, and then to each map's target.
    arriving = np.square(adapted.maps).sum((0, 2))
    gains = np.array([arriving[matrix.any(1)].mean() for matrix in adapted.maps])
    variance = 1 / (inputs * gains[:, None, None])
    found: Parameters = {"kernel": (partial(_random, variance), (len(gains), inputs, features))}
    if use_bias:
        found["bias"] = (zeros, (len(adapted.invariants), features))
    return found


def product(symmetry: Symmetry, inputs: int, features: int, use_bias: bool = True) -> Parameters:
    found = dense(symmetry, inputs, features, use_bias)
    if inputs != features:
        found["left_kernel"] = found["kernel"]
    components = len(symmetry.adapted.components)
    return found | {
        "right_kernel": found["kernel"],
        "damping": (zeros, (components, features)),
        "path_weights": (partial(_random, 1 / components), (len(symmetry.paths), features)),
    }


def gate(symmetry: Symmetry, features: int) -> Parameters:
    _check(symmetry, features)
    shape = (len(symmetry.adapted.components), features)
    return {"scale": (ones, shape), "bias": (zeros, shape)}


def norm(symmetry: Symmetry, features: int) -> Parameters:
    _check(symmetry, features)
    return {"scale": (ones, (features,))}


def attention(
    symmetry: Symmetry, features: int, num_heads: int, use_bias: bool = True
) -> Parameters:
    output = dense(symmetry, features, features, use_bias)
    check_heads(features, num_heads)
    return dict.fromkeys(("query_kernel", "key_kernel", "value_kernel"), output["kernel"]) | output


def _check(symmetry: Symmetry, inputs: int) -> None:
    check_symmetry(symmetry)
    check_count("The number of input features", inputs)


def _random(
    variance: float | np.ndarray, key: Array, shape: tuple[int, ...], dtype: DTypeLike
) -> Array:
    bound = np.broadcast_to(np.sqrt(3 * variance), (shape[0], *[1] * len(shape[1:])))
    return uniform(key, shape, dtype) * bound.astype(dtype)
