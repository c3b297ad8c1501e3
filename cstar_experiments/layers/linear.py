"""Dense, convolution and transposed convolution layers, as functions of their weights."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.lax import PrecisionLike
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError, Parametrised
from cstar_experiments.layers import products, transposition
from cstar_experiments.layers.operands import (
    Operands,
    at_precision,
    checked_kernel,
    checked_shape,
)
from cstar_experiments.layers.tilings import Axis
from cstar_experiments.layers.windows import Padding, Sizes, Window


def dense(
    algebra: Algebra,
    x: Inexact[Array, "*batch i dim"],
    kernel: Inexact[Array, "dim i o"],
    bias: Inexact[Array, "o *dim"] | None = None,
    *,
    method: str = "auto",
    table: Float[Array, "dim dim dim"] | None = None,
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "*batch o dim"]:
    """y_o = Σ_i w_io x_i + b_o.

    Without a bias, over an associative algebra, it commutes with multiplying on the right. Over a
    group it commutes with `translate`, and does so with a constant bias too.

    Args:
        bias: An element for each output, or one number for all of its coordinates.
        method: `literal` multiplies by the table and `fourier` through the algebra's matrix
            blocks; `auto` takes the cheaper.
        table: Over `Parametrised`, the learned structure constants.
        dtype: The type to compute in; by default, that of the inputs and weights together.
        precision: Of the matrix products, as in `jax.lax`.

    >>> from cstar_experiments.algebras import Complex
    >>> i = jnp.array([0.0, 1.0])
    >>> dense(Complex(), i.reshape(1, 2), i.reshape(2, 1, 1)).tolist()
    [[-1.0, 0.0]]
    """
    if checked_kernel(algebra, kernel).ndim > 3:
        raise AlgebraError(f"A dense kernel has the shape (dim, in, out); got {jnp.shape(kernel)}.")
    given = Operands.of(algebra, x, kernel, bias, dtype)
    with at_precision(precision):
        return given.unflattened(_product(algebra, method, table, jnp.matmul, (), *given[:3]))


def conv(
    algebra: Algebra,
    x: Inexact[Array, "... i dim"],
    kernel: Inexact[Array, "dim ... o"],
    bias: Inexact[Array, "o *dim"] | None = None,
    *,
    strides: Sizes | None = 1,
    padding: Padding = "SAME",
    kernel_dilation: Sizes | None = 1,
    feature_group_count: int = 1,
    method: str = "auto",
    table: Float[Array, "dim dim dim"] | None = None,
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "... o dim"]:
    """y_o(p) = Σ_{q,i} w_io(q) x_i(stride · p + dilation · q) + b_o, on padded inputs.

    Inputs are (..., *space, in, dim), and the kernel is (dim, *window, in / groups, out). It keeps
    the symmetries of `dense`, and with circular padding and no stride it commutes with cyclic
    shifts. It does not commute with turning a picture; `group_conv` does.

    Args:
        padding: `SAME`, `VALID`, `CIRCULAR`, `REFLECT`, or along one axis `CAUSAL`; or a number of
            zeros for all sides, or for each axis a number or a pair (before, after).
        feature_group_count: The inputs and outputs fall into so many consecutive groups, and each
            group of outputs reads one group of inputs.
    """
    groups = feature_group_count
    given = Operands.of(algebra, x, kernel, bias, dtype, groups)
    window = Window.of(given.kernel.shape[1:-2], strides, padding, kernel_dilation)
    linear = partial(window.convolve, literal=method == "literal")
    product = partial(_product, algebra, method, table, linear, window.axes(given.x.shape[1:-2]))
    with at_precision(precision):
        if groups == 1:
            return given.unflattened(product(*given[:3]))
        y = jax.vmap(product, out_axes=-3)(
            _in_groups(given.x, -2, groups),
            _in_groups(given.kernel, -1, groups),
            None if given.bias is None else _in_groups(given.bias, 0, groups),
        )
    return given.unflattened(jax.lax.collapse(y, y.ndim - 3, y.ndim - 1))


def conv_transpose(
    algebra: Algebra,
    x: Inexact[Array, "... i dim"],
    kernel: Inexact[Array, "dim ..."],
    bias: Inexact[Array, "o *dim"] | None = None,
    *,
    strides: Sizes | None = 1,
    padding: Padding = "SAME",
    kernel_dilation: Sizes | None = 1,
    transpose_kernel: bool = False,
    method: str = "auto",
    table: Float[Array, "dim dim dim"] | None = None,
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "... o dim"]:
    """`conv` on inputs that are spread `strides` apart, with zeros between them.

    It keeps the symmetries of `dense`. With circular padding, shifting the input by one shifts the
    output by the stride.

    Args:
        padding: `SAME` or `CIRCULAR`, which multiply each length by its stride; `VALID`; or the
            numbers of zeros around the spread input.
        transpose_kernel: Takes a kernel (dim, *window, out, in), and reverses its window. The
            weights themselves stay as they are; the adjoint of `conv` needs their `star`.
    """
    kernel = checked_kernel(algebra, kernel)
    if transpose_kernel:
        kernel = jnp.flip(kernel, range(1, kernel.ndim - 2)).mT
    given = Operands.of(algebra, x, kernel, bias, dtype)
    size, space = kernel.shape[1:-2], given.x.shape[1:-2]
    window = Window.of(size, strides, padding, kernel_dilation, transposition.PADDINGS)
    linear = partial(
        transposition.convolve_transposed,
        window=window,
        literal=method == "literal",
        flipped=transpose_kernel,
    )
    axes = window._replace(padding="VALID").axes(transposition.reached(window, space))
    with at_precision(precision):
        return given.unflattened(_product(algebra, method, table, linear, axes, *given[:3]))


def _product(
    algebra: Algebra,
    method: str,
    table: Array | None,
    linear: products.Linear,
    axes: tuple[Axis, ...],
    x: Array,
    kernel: Array,
    bias: Array | None,
) -> Array:
    if table is not None and not isinstance(algebra, Parametrised):
        raise AlgebraError(f"Only Parametrised takes a table; '{algebra.name}' has its own.")
    positions = len(x) * math.prod(axis.inputs for axis in axes)
    if products.choose_method(algebra, method, kernel.shape[1:], positions, axes) == "fourier":
        return products.fourier(algebra, kernel, x, bias, linear)
    if table is None:
        left = algebra.left_matrix(jnp.moveaxis(kernel, 0, -1))
        if method == "auto":
            return products.sparse_literal(left, x, bias, linear, algebra.dependence().left)
    else:
        table = checked_shape("table", table, (algebra.dim,) * 3)
        left = jnp.einsum("i...,ijk->...kj", kernel, table.astype(kernel.real.dtype))
    return products.literal(left, x, bias, linear)


def _in_groups(a: Array, axis: int, groups: int) -> Array:
    """`a` with `axis` cut into groups, which run along a new first axis."""
    axis %= a.ndim
    cut = a.reshape(*a.shape[:axis], groups, a.shape[axis] // groups, *a.shape[axis + 1 :])
    return jnp.moveaxis(cut, axis, 0)
