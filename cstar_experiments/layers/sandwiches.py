"""The layer whose weights act from both sides, which is how quaternions and rotors rotate."""

import jax.numpy as jnp
import numpy as np
from jax.lax import PrecisionLike
from jax.typing import DTypeLike
from jaxtyping import Array, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError, Clifford
from cstar_experiments.layers import products
from cstar_experiments.layers.operands import Operands, at_precision
from cstar_experiments.layers.windows import Padding, Sizes, Window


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


def _only(entries: np.ndarray, matrices: Array) -> Array:
    """Exact zeros outside `entries`, where a weight that is not finite leaves NaN."""
    if entries.all():
        return matrices
    return jnp.where(np.expand_dims(entries, tuple(range(matrices.ndim - 2))), matrices, 0)
