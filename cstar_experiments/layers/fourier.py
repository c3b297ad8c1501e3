"""The Fourier layer: an integral operator whose kernel is diagonal in the Fourier basis.

It keeps few frequencies, so each transform is a product with a small matrix. That is faster than a
fast Fourier transform of all of them, and it also serves uneven grids and any period.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.layers.tracing import on_any_mesh


class Axis(NamedTuple):
    """The points along one axis of a grid, and the length that each stands for, both in periods."""

    points: np.ndarray
    widths: np.ndarray

    @classmethod
    def periodic(cls, count: int) -> "Axis":
        """So many evenly spaced points, which fill one period."""
        return cls(np.arange(count) / count, np.full(count, 1 / count))


def fourier_kernel_shape(terms: int, axes: int, inputs: int, outputs: int) -> tuple[int, ...]:
    """Real and imaginary parts; the frequencies 0 to `terms` − 1 along the first axis, and those
    and their negatives, ascending, along each other; the inputs; the outputs."""
    return (2, terms, *[2 * terms - 1] * (axes - 1), inputs, outputs)


@on_any_mesh
def fourier_conv(x: ArrayLike, kernel: ArrayLike, axes: Sequence[Axis] | None = None) -> Array:
    """Multiplies each low Fourier coefficient of real functions by a matrix, and drops the others.

    Args:
        x: (batch, *grid, inputs), with one or more axes of the grid.
        kernel: Of the shape that `fourier_kernel_shape` gives. The negative frequencies of the
            first axis take the conjugate matrices, so that the result is real.
        axes: Where the points lie. By default they fill one period evenly.

    >>> only_the_mean = jnp.ones(fourier_kernel_shape(terms=1, axes=1, inputs=1, outputs=1))
    >>> fourier_conv(jnp.arange(4.0).reshape(1, 4, 1), only_the_mean).ravel().tolist()
    [1.5, 1.5, 1.5, 1.5]
    """
    x, kernel = jnp.asarray(x), jnp.asarray(kernel)
    axes = axes or [Axis.periodic(count) for count in x.shape[1:-1]]
    _check_shapes(x, kernel, axes)
    dtype, terms = jnp.result_type(x, kernel, float), kernel.shape[1]
    first, *others = axes
    # The first transform is the largest. Its real and imaginary parts are computed as real numbers.
    waves = _waves(np.arange(terms), first)
    parts = np.stack([waves.real, waves.imag])
    with_conjugates = np.where(np.arange(terms) > 0, 2, 1)[:, None]
    other_waves = [_waves(np.arange(1 - terms, terms), axis) for axis in others]

    z = _along(0, parts.reshape(2 * terms, -1) * first.widths, jnp.moveaxis(x, 0, -2).astype(dtype))
    z = jax.lax.complex(z[:terms], z[terms:])
    for number, (axis, matrix) in enumerate(zip(others, other_waves, strict=True), 1):
        z = _along(number, matrix * axis.widths, z)
    z = z @ jax.lax.complex(kernel[0], kernel[1])
    for number, matrix in enumerate(other_waves, 1):
        z = _along(number, matrix.conj().T, z)
    y = _along(0, (parts * with_conjugates).reshape(2 * terms, -1).T, jnp.vstack([z.real, z.imag]))
    return jnp.moveaxis(y, -2, 0)


def _waves(frequencies: np.ndarray, axis: Axis) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(frequencies, axis.points))


def _along(axis: int, matrix: np.ndarray, x: Array) -> Array:
    return jnp.moveaxis(jnp.tensordot(matrix.astype(x.dtype), x, (1, axis)), 0, axis)


def _check_shapes(x: Array, kernel: Array, axes: Sequence[Axis]) -> None:
    grid = tuple(len(axis.points) for axis in axes)
    if x.ndim < 3 or x.shape[1:-1] != grid or jnp.iscomplexobj(x):
        raise AlgebraError(f"x must be real, as (batch, *{grid}, inputs); got {x.shape}.")
    terms, outputs = (kernel.shape[1], kernel.shape[-1]) if kernel.ndim > 1 else (1, 1)
    wanted = fourier_kernel_shape(terms, len(axes), x.shape[-1], outputs)
    if kernel.shape != wanted:
        raise AlgebraError(f"kernel must have a shape such as {wanted}; got {kernel.shape}.")
