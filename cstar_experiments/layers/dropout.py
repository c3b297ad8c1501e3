"""Dropout of an algebra's whole elements, and the dropout masks of the package's own nets."""

import math
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.layers.initialisers import uniform


def drop_elements(
    algebra: Algebra, x: ArrayLike, rate: float, key: Array, broadcast_dims: Sequence[int] = ()
) -> Array:
    """Zeroes each element with probability `rate`, and divides the others by 1 − rate.

    For a given key it commutes with every linear map of the coordinates.

    Args:
        broadcast_dims: Axes of `x` along which elements are kept or dropped together.

    >>> from cstar_experiments.algebras import Complex
    >>> y = drop_elements(Complex(), jnp.ones((99, 2)), 0.5, jax.random.key(0))
    >>> sorted(set(map(tuple, y.tolist())))
    [(0.0, 0.0), (2.0, 2.0)]
    """
    x = algebra.element(x)
    check_rate(rate)
    if any(not -x.ndim <= axis < x.ndim for axis in broadcast_dims):
        raise AlgebraError(f"broadcast_dims is {broadcast_dims}, but the input has {x.ndim} axes.")
    shared = {axis % x.ndim for axis in (*broadcast_dims, -1)}
    shape = [1 if axis in shared else size for axis, size in enumerate(x.shape)]
    kept = jax.random.bernoulli(key, 1.0 - rate, (math.prod(shape),)).reshape(shape)
    return jnp.where(kept, x / (1 - rate or 1), 0)


def check_rate(rate: float) -> None:
    if not 0 <= rate <= 1:
        raise AlgebraError(f"rate must lie between 0 and 1; got {rate}.")


def keep_mask(key: Array, rate: float, shape: Sequence[int]) -> Array:
    """Zero with probability `rate`, and otherwise 1 / (1 − rate), so that its mean is 1."""
    return (uniform(key, shape) >= 2 * rate - 1) / (1 - rate)


def coarse_mask(key: Array, rate: float, shape: Sequence[int]) -> Array:
    """As `keep_mask`, from 16 random bits an entry. On a CPU, the bits are most of the cost."""
    size = math.prod(shape)
    words = jax.random.bits(key, (-(-size // 2),), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(words, jnp.uint16).ravel()[:size].reshape(shape)
    return (draws >= min(round(rate * 2**16), 2**16 - 1)) / (1 - rate)


def dropped(
    module: nn.Module, x: Array, rate: float, shared: int | None = None, mask: Callable = keep_mask
) -> Array:
    """Dropout that is on while `module` is applied with a `dropout` key. Along the axis `shared`,
    values are kept or dropped together."""
    if not rate or not module.has_rng("dropout"):
        return x
    shape = list(x.shape)
    if shared is not None:
        shape[shared] = 1
    return x * mask(module.make_rng("dropout"), rate, shape).astype(x.real.dtype)
