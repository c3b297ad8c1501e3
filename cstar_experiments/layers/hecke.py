"""The dense layer of a Hecke algebra, on the ordered tuples of a set of any size.

Summing x over all but some of its axes gives, for each pattern, the sum over the tuples that
overlap the output's in *at least* that pattern. Inclusion and exclusion turns those into the sums
over exactly one pattern. That is linear, so it is applied to the weights, which are few.
"""

from collections.abc import Sequence
from itertools import combinations

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.algebras import AlgebraError, Hecke
from cstar_experiments.algebras.base import check_count
from cstar_experiments.algebras.hecke import Pattern
from cstar_experiments.layers.parameters import Parameters
from cstar_experiments.layers.tracing import on_any_mesh


def tuple_mask(mask: ArrayLike, order: int) -> Array:
    """From (batch, members) to (batch, members, …): which tuples have distinct, present members."""
    mask = jnp.asarray(mask)
    valid = jnp.ones((mask.shape[0], *[1] * order), bool)
    for axis in range(order):
        valid &= along(mask, [axis], order)
    for pair in combinations(range(order), 2):
        valid &= along(~jnp.eye(mask.shape[1], dtype=bool)[None], pair, order)
    return valid


def along(x: Array, axes: Sequence[int], order: int) -> Array:
    """Moves the axes that follow the batch to these places in a tuple, for broadcasting."""
    x = jnp.moveaxis(x, [1 + int(n) for n in np.argsort(axes)], range(1, 1 + len(axes)))
    return jnp.expand_dims(x, [1 + axis for axis in range(order) if axis not in axes])


@on_any_mesh
def hecke_dense(
    algebra: Hecke,
    x: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Array:
    """Applies a matrix of the algebra's elements to functions on tuples, in members^order steps.

    In a set that is too small for a pattern, that pattern adds nothing. Tuples that repeat a member
    or hold an absent one are not read, and are zero in the result.

    Args:
        x: (batch, members, …, inputs), with `algebra.order` axes of members.
        kernel: (outputs, inputs, dim).
        bias: (outputs,).
        mask: Booleans (batch, members), false for padding.

    >>> swap = jnp.eye(7)[Hecke(2).basis.index("10")].reshape(1, 1, 7)
    >>> hecke_dense(Hecke(2), jnp.arange(4.0).reshape(1, 2, 2, 1), swap)[0, :, :, 0].tolist()
    [[0.0, 2.0], [1.0, 0.0]]
    """
    x, kernel = jnp.asarray(x), jnp.asarray(kernel)
    mask = jnp.ones(x.shape[:2], bool) if mask is None else jnp.asarray(mask)
    _check_shapes(algebra, x, kernel, mask)
    order, dtype = algebra.order, jnp.result_type(x, kernel, float)
    valid = tuple_mask(mask, order)[..., None]
    x = jnp.where(valid, x, 0).astype(dtype)
    shares = _shares(algebra, mask.sum(1)).astype(dtype)
    weights = jnp.einsum("pq,bq,oiq->pbio", _signs(algebra).astype(dtype), shares, kernel)

    # Terms on the same axes are added first, so that few are broadcast to all tuples.
    terms: dict[frozenset, Array] = {}
    for pattern, own in zip(algebra.patterns, weights, strict=True):
        places = [a for a in pattern if a is not None]
        sums = x.sum([1 + b for b, a in enumerate(pattern) if a is None])
        term = along(jnp.einsum("b...i,bio->b...o", sums, own), places, order)
        terms[frozenset(places)] = terms.get(frozenset(places), 0) + term
    y = sum(terms[places] for places in sorted(terms, key=len))
    if bias is not None:
        y += jnp.expand_dims(jnp.asarray(bias), range(order + 1))
    return jnp.where(valid, y, 0)


class HeckeDense(nn.Module):
    """`hecke_dense` with its weights: from (batch, members, …, inputs) to so many `features`."""

    algebra: Hecke
    features: int
    use_bias: bool = True
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        wanted = hecke_parameters(self.algebra, jnp.shape(x)[-1], self.features, self.use_bias)
        weights = {name: self.param(name, *made, self.param_dtype) for name, made in wanted.items()}
        return hecke_dense(self.algebra, x, **weights, mask=mask)


def hecke_parameters(algebra: Hecke, inputs: int, features: int, use_bias: bool) -> Parameters:
    """Means vary less than what they average, so the kernel has twice LeCun's variance."""
    check_count("features", features)
    draw = nn.initializers.variance_scaling(2, "fan_in", "uniform", (1, 2), 0)
    wanted: Parameters = {"kernel": (draw, (features, inputs, algebra.dim))}
    return wanted | {"bias": (nn.initializers.zeros, (features,))} if use_bias else wanted


def _signs(algebra: Hecke) -> np.ndarray:
    """Entry [p, q] is ±1 if pattern p extends q, by the parity of what it adds, and otherwise 0."""

    def sign(wider: Pattern, pattern: Pattern) -> int:
        extends = all(a in (None, b) for a, b in zip(pattern, wider, strict=True))
        return (-1) ** (pattern.count(None) - wider.count(None)) if extends else 0

    return np.array([[sign(p, q) for q in algebra.patterns] for p in algebra.patterns])


def _shares(algebra: Hecke, sizes: Array) -> Array:
    """batch × patterns: one over the number of tuples in that pattern, or 0 if there are none."""
    others = jnp.maximum(sizes[:, None] - algebra.order - jnp.arange(algebra.order)[None], 0)
    ways = jnp.cumulative_prod(others.astype(float), axis=1, include_initial=True)
    counts = ways[:, np.array([pattern.count(None) for pattern in algebra.patterns])]
    return jnp.where(counts > 0, 1 / jnp.maximum(counts, 1), 0)


def _check_shapes(algebra: Hecke, x: Array, kernel: Array, mask: Array) -> None:
    if not isinstance(algebra, Hecke):
        raise AlgebraError(f"This layer takes a Hecke algebra; got {algebra!r}.")
    if x.ndim != algebra.order + 2 or len(set(x.shape[1:-1])) > 1:
        wanted = ", ".join(["batch", *["members"] * algebra.order, "features"])
        raise AlgebraError(f"At order {algebra.order}, x must be ({wanted}); got {x.shape}.")
    if kernel.shape[1:] != (x.shape[-1], algebra.dim):
        wanted = f"outputs, {x.shape[-1]}, {algebra.dim}"
        raise AlgebraError(f"kernel must have the shape ({wanted}); got {kernel.shape}.")
    if mask.shape != x.shape[:2] or mask.dtype != bool:
        raise AlgebraError(f"mask must be booleans of shape {x.shape[:2]}; got {mask.shape}.")
