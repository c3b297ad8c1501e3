"""The layers that multiply by weights, as functions: dense, convolutional, sandwich, spectral."""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import PrecisionLike
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError, Clifford, Parametrised
from cstar_experiments.algebras.numerics import widened
from cstar_experiments.layers import products
from cstar_experiments.layers.operands import (
    Operands,
    at_precision,
    checked_kernel,
    checked_shape,
)
from cstar_experiments.layers.tilings import Axis
from cstar_experiments.layers.tracing import has_symbolic_shape, on_any_mesh
from cstar_experiments.layers.windows import (
    TRANSPOSED_PADDINGS,
    Padding,
    Sizes,
    Window,
    convolve_transposed,
    reached,
)

#: `auto` chooses its method as for so many items, where `jax.export` leaves their number open.
_USUAL_BATCH = 32


@on_any_mesh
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


@on_any_mesh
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
    shifts. It does not commute with rotating an image; `group_conv` does.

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


@on_any_mesh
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
    window = Window.of(size, strides, padding, kernel_dilation, TRANSPOSED_PADDINGS)
    linear = partial(
        convolve_transposed,
        window=window,
        literal=method == "literal",
        flipped=transpose_kernel,
    )
    axes = window._replace(padding="VALID").axes(reached(window, space))
    with at_precision(precision):
        return given.unflattened(_product(algebra, method, table, linear, axes, *given[:3]))


@on_any_mesh
def sandwich(
    algebra: Algebra,
    x: Inexact[Array, "... i dim"],
    kernel: Inexact[Array, "dim ... i o"],
    bias: Inexact[Array, "o *dim"] | None = None,
    *,
    strides: Sizes | None = 1,
    padding: Padding = "SAME",
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "... o dim"]:
    """y_o = Σ_i (w_io x_i) w_io* + b_o. A kernel with a window makes it a convolution.

    w* is the algebra's involution. Over a Clifford algebra it is the reversion, with which rotors
    also boost and translate. A quaternion rotates the vector part of x and scales it by |w|², so
    without a bias vectors stay vectors; a rotor keeps every grade. The layer does not commute with
    rotating its inputs, unless its weights are rotated too.

    >>> from cstar_experiments.algebras import Quaternion
    >>> w = jnp.array([1.0, 0, 0, 1]).reshape(4, 1, 1)  # A quarter turn about k, with |w|² = 2
    >>> sandwich(Quaternion(), jnp.array([[0.0, 1, 0, 0]]), w).tolist()
    [[0.0, 0.0, 2.0, 0.0]]
    """
    given = Operands.of(algebra, x, kernel, bias, dtype)
    linear: products.Linear = jnp.matmul
    if size := given.kernel.shape[1:-2]:
        linear = Window.of(size, strides, padding).convolve
    elif strides not in (1, None) or padding not in ("SAME", "VALID"):
        raise AlgebraError("strides and padding need a kernel_size: this sandwich layer has none.")
    w = jnp.moveaxis(given.kernel, 0, -1)
    with at_precision(precision):
        mirrored = algebra.reverse(w) if isinstance(algebra, Clifford) else algebra.star(w)
        on_left, on_right = algebra.dependence()
        left = _only(on_left, algebra.left_matrix(w))
        right = _only(on_right, algebra.right_matrix(mirrored).mT)
        depends = on_right.astype(float) @ on_left.astype(float) > 0
        y = products.sparse_literal(right @ left, given.x, given.bias, linear, depends)
    return given.unflattened(y)


@on_any_mesh
def spectral_conv(
    algebra: Algebra,
    x: Inexact[Array, "... i dim"],
    kernel: Inexact[Array, "dim ... i o"],
    bias: Inexact[Array, "o *dim"] | None = None,
    *,
    method: str = "auto",
    table: Float[Array, "dim dim dim"] | None = None,
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "... o dim"]:
    """y_o(p) = mean_q Σ_i f_io(q) x_i(p − q) + b_o, with f(q) = Σ_k w(k) cas(2π k · q / lengths).

    This is the layer of a Fourier neural operator. For m modes, an axis of the kernel holds the
    2m − 1 frequencies from 1 − m to m − 1. The same weights serve a grid of any size that resolves
    them. It commutes with cyclic shifts, and keeps the symmetries of `dense`.

    The weights are the filter's Hartley transform, with cas θ = cos θ + sin θ. Unlike Fourier
    coefficients they lie in the algebra itself, and none of them is redundant.

    >>> from cstar_experiments.algebras import Real
    >>> x = jnp.array([1.0, 2, 3, 6]).reshape(4, 1, 1)
    >>> spectral_conv(Real(), x, jnp.ones((1, 1, 1, 1))).ravel().tolist()  # One mode: the mean
    [3.0, 3.0, 3.0, 3.0]
    """
    given = Operands.of(algebra, x, kernel, bias, dtype)
    sizes, space = given.kernel.shape[1:-2], given.x.shape[1:-2]
    if not sizes or any(size % 2 == 0 for size in sizes):
        raise AlgebraError(f"A spectral kernel has odd numbers of frequencies; got {sizes}.")
    if any(size > length for size, length in zip(sizes, space, strict=True)):
        modes = tuple((size + 1) // 2 for size in sizes)
        raise AlgebraError(f"{modes} modes need a grid of {sizes} or more; the input's is {space}.")
    waves = [
        np.exp(-2j * np.pi * np.outer(np.arange(size) - size // 2, np.arange(length) / length))
        for size, length in zip(sizes, space, strict=True)
    ]
    with at_precision(precision):
        spectrum = jax.lax.collapse(
            _hartley(given.x, waves, 1 / math.prod(space)), 1, len(sizes) + 1
        )
        w = jax.lax.collapse(given.kernel, 1, len(sizes) + 1)
        # Y(k) = even(w)(k) X(k) + odd(w)(k) X(−k), and reversing the flattened axis negates k.
        both = jnp.concatenate([spectrum, spectrum[:, ::-1]], -2)
        parts = jnp.concatenate([w + w[:, ::-1], w - w[:, ::-1]], -2) / 2
        y = jax.vmap(partial(dense, algebra, method=method, table=table), 1, 1)(both, parts)
        y = _hartley(y.reshape(y.shape[0], *sizes, *y.shape[2:]), [wave.T for wave in waves], 1)
    if given.bias is not None:
        y += jnp.expand_dims(given.bias, range(y.ndim - 2))
    return given.unflattened(y)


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
    batch = _USUAL_BATCH if has_symbolic_shape(x) else len(x)
    positions = batch * math.prod(axis.inputs for axis in axes)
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


def _only(entries: np.ndarray, matrices: Array) -> Array:
    """Exact zeros outside `entries`, where a weight that is not finite leaves NaN."""
    if entries.all():
        return matrices
    return jnp.where(np.expand_dims(entries, tuple(range(matrices.ndim - 2))), matrices, 0)


def _hartley(x: Array, waves: Sequence[np.ndarray], factor: float) -> Array:
    """factor · Σ x cas θ over the axes from 1 on, given each one's matrix of exp(−iθ).

    For a few frequencies these products cost no more than an FFT, which would find all of them.
    """
    if jnp.iscomplexobj(x):
        return jax.lax.complex(_hartley(x.real, waves, factor), _hartley(x.imag, waves, factor))
    z = widened(x) * factor + 0j
    for axis, wave in enumerate(waves, 1):
        z = jnp.moveaxis(jnp.tensordot(wave.astype(z.dtype), z, (1, axis)), 0, axis)
    return (z.real - z.imag).astype(x.dtype)
