"""Two exact ways to apply weights in an algebra, shared by the dense and convolution layers.

Both reduce the work to `linear`, the layer's own map on scalars, which takes a stack of inputs
(stack, batch, *space, in) and of kernels (stack, *window, in, out).
"""

import math
from collections import defaultdict
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from jaxtyping import Array, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError, BlockDiagonal
from cstar_experiments.layers.convolution_costs import cost, layer_work
from cstar_experiments.layers.tilings import Axis
from cstar_experiments.layers.tracing import wants_plain_operations

Linear = Callable[[Array, Array], Array]
METHODS = ("auto", "literal", "fourier")

#: Rearranging one number in memory costs about as much as this many multiply-adds.
_MOVE = 64
_FEW_COORDINATES = 64


def literal(
    left: Inexact[Array, "... i o k j"],
    x: Inexact[Array, "b ... i j"],
    bias: Inexact[Array, "o #k"] | None,
    linear: Linear,
) -> Inexact[Array, "b ... o k"]:
    """The definition: each weight is replaced by its matrix of left multiplication."""
    *window, inputs, outputs, dim, parts = left.shape
    kernel = jnp.moveaxis(left, -1, -3).reshape(1, *window, inputs * parts, outputs * dim)
    y = linear(x.reshape(1, *x.shape[:-2], inputs * parts), kernel)
    y = y.reshape(*y.shape[1:-1], outputs, dim)
    return y if bias is None else y + jnp.expand_dims(bias, range(y.ndim - 2))


def sparse_literal(
    left: Inexact[Array, "... i o k j"],
    x: Inexact[Array, "b ... i j"],
    bias: Inexact[Array, "o #k"] | None,
    linear: Linear,
    depends: np.ndarray,
) -> Inexact[Array, "b ... o k"]:
    """As `literal`, where output coordinate k reads input coordinate j only if `depends[k, j]`.

    The other entries of `left` are zero, and multiplying by them would pass on a NaN.
    """
    if depends.all():
        return literal(left, x, bias, linear)
    *window, inputs, outputs, dim, _ = left.shape
    parts, order = [], []
    for rows, columns in _dense_parts(depends):
        (stack, height), width = rows.shape, columns.shape[1]
        w = jnp.einsum("...ioskj->s...ijok", left[..., rows[:, :, None], columns[:, None]])
        y = linear(
            jnp.moveaxis(x[..., columns], -2, 0).reshape(stack, *x.shape[:-2], inputs * width),
            w.reshape(stack, *window, inputs * width, outputs * height),
        )
        y = jnp.moveaxis(y.reshape(*y.shape[:-1], outputs, height), 0, -2)
        parts.append(jax.lax.collapse(y, y.ndim - 2))
        order += rows.ravel().tolist()
    y = jnp.concatenate(parts, -1)[..., np.argsort(order).astype(np.int32)]
    return y if bias is None else y + jnp.expand_dims(bias, range(y.ndim - 2))


def _dense_parts(depends: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows that have the same non-zero columns, and those columns. Parts of one shape are
    stacked along a first axis, so that they take one product."""
    by_shape = defaultdict(list)
    for pattern in np.unique(depends, axis=0):
        rows, columns = np.flatnonzero((depends == pattern).all(1)), np.flatnonzero(pattern)
        by_shape[len(rows), len(columns)].append((rows, columns))
    stacks = (zip(*parts, strict=True) for parts in by_shape.values())
    return [(np.array(rows, np.int32), np.array(columns, np.int32)) for rows, columns in stacks]


def fourier(
    algebra: Algebra,
    kernel: Inexact[Array, "dim ... i o"],
    x: Inexact[Array, "b ... i dim"],
    bias: Inexact[Array, "o #dim"] | None,
    linear: Linear,
) -> Inexact[Array, "b ... o dim"]:
    """One small product for each block of the algebra's splitting."""

    def block(w: Array, x: Array) -> Array:
        # y[r, c] = Σ_k w[r, k] x[k, c]: k joins the inputs, r the outputs and c the batch.
        stack, size, _, *window, inputs, outputs = w.shape
        w = jnp.moveaxis(w, (2, 1), (-4, -2)).reshape(stack, *window, size * inputs, size * outputs)
        batch, *space = x.shape[3:-1]
        y = linear(jnp.moveaxis(x, 1, -2).reshape(stack, size * batch, *space, size * inputs), w)
        return jnp.moveaxis(y.reshape(stack, size, batch, *y.shape[2:-1], size, outputs), -2, 1)

    split, dim = algebra.splitting, algebra.dim
    y = split.multiply(kernel, _rotated(x, x.ndim - 1, dim), block)
    if bias is not None:
        # Added any later, it would cost the backward pass a transposition of its own.
        components = split.transform(jnp.broadcast_to(bias, (len(bias), dim)).T)
        y += jnp.expand_dims(components, range(1, y.ndim - 1))
    return _rotated(split.inverse_transform(y), 1, dim)


def _rotated(x: Array, axis: int, dim: int) -> Array:
    """`x` with the axes from `axis` on moved to the front."""
    order = (*range(axis, x.ndim), *range(axis))
    if dim > _FEW_COORDINATES:
        return x.transpose(order)
    # On a CPU, a few long rows transpose several times faster as a matrix, kept out of any product.
    matrix = optimization_barrier(x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
    return optimization_barrier(matrix.T).reshape([x.shape[k] for k in order])


def check_method(algebra: Algebra, method: str) -> None:
    if method not in METHODS:
        raise AlgebraError(
            f"Layers over an algebra have no method '{method}'. Choose from {', '.join(METHODS)}."
        )
    if method == "fourier":
        algebra.check_splits()


def choose_method(
    algebra: Algebra,
    method: str,
    kernel_shape: tuple[int, ...],
    positions: int,
    axes: tuple[Axis, ...] = (),
) -> str:
    """`literal` or `fourier`: the `method` asked for, or under `auto` the cheaper one.

    The kernel (*window, in, out) is applied at `positions` inputs, counted over the batch. A
    convolution also gives its `axes`, since on a CPU tiling changes the costs.
    """
    check_method(algebra, method)
    if isinstance(algebra, BlockDiagonal):
        return "fourier"  # Matrices are their own splitting, and its product is their definition.
    if wants_plain_operations():
        return "literal"
    if method != "auto":
        return method
    # A change of basis would mix coordinates that the table keeps apart.
    if not algebra.splits or not algebra.dependence().left.all():
        return "literal"
    weights = math.prod(kernel_shape)
    elements = weights + positions * sum(kernel_shape[-2:])
    split = algebra.splitting
    if axes and jax.default_backend() == "cpu":
        batch = positions // math.prod(axis.inputs for axis in axes)
        sizes = axes, batch, kernel_shape[-2], kernel_shape[-1]
        return min(("literal", "fourier"), key=lambda own: cost(layer_work(algebra, own, *sizes)))
    by_table = algebra.dim**2 * weights * (positions + _MOVE)
    by_blocks = split.products * weights * positions
    by_blocks += elements * algebra.dim * (split.transform_cost + _MOVE)
    return "fourier" if by_blocks < by_table else "literal"
