"""Convolution over the groups p4 and p4m, whose rotations and reflections move the image too.

This is the product in the group algebra of ℤ² ⋊ G (Cohen and Welling, arXiv:1602.07576). G is
`CyclicGroup(4)` for p4 and `DihedralGroup(4)` for p4m, or one of their subgroups. The generator r
rotates an image anticlockwise, and s mirrors it left to right.
"""

from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax.lax import PrecisionLike
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError, CyclicGroup, DihedralGroup, Real
from cstar_experiments.layers import products
from cstar_experiments.layers.operands import (
    Operands,
    at_precision,
    check_algebra,
    checked_input,
    checked_kernel,
    checked_shape,
)
from cstar_experiments.layers.tracing import on_any_mesh
from cstar_experiments.layers.windows import Padding, Sizes, Window

AnyArray = TypeVar("AnyArray", np.ndarray, Array)


@on_any_mesh
def lifting_conv(
    group: Algebra,
    x: Inexact[Array, "... i"],
    kernel: Inexact[Array, "rows columns i o"],
    bias: Inexact[Array, " o"] | None = None,
    *,
    strides: Sizes | None = 1,
    padding: Padding = "SAME",
    kernel_dilation: Sizes | None = 1,
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "... o dim"]:
    """y_o(p, g) = Σ_{q,i} w_io(q) x_i(p + g⁻¹q) + b_o: each filter in each of its orientations.

    It takes plain images (..., height, width, channels). Where `move_picture` moves the input,
    `move_features` moves the output. Strides and padding that would break this are refused.
    """
    x, kernel = checked_picture(x), jnp.asarray(kernel)
    if kernel.ndim != 4:
        raise AlgebraError(f"A lifting kernel is (rows, columns, in, out); got {kernel.shape}.")
    given = Operands.of(Real(), x[..., None], kernel[None], _constant(bias, kernel), dtype)
    window = Window.of(kernel.shape[:2], strides, padding, kernel_dilation)
    copies = jnp.broadcast_to(given.kernel[0, ..., None, None], (*kernel.shape, group.dim, 1))
    with at_precision(precision):
        return _convolved(group, given, copies, window)


@on_any_mesh
def group_conv(
    group: Algebra,
    x: Inexact[Array, "... i dim"],
    kernel: Inexact[Array, "dim rows columns i o"],
    bias: Inexact[Array, " o"] | None = None,
    *,
    strides: Sizes | None = 1,
    padding: Padding = "SAME",
    kernel_dilation: Sizes | None = 1,
    dtype: DTypeLike | None = None,
    precision: PrecisionLike = None,
) -> Inexact[Array, "... o dim"]:
    """y_o(p, g) = Σ_{q,h,i} w_io(q, h) x_i(p + g⁻¹q, h⁻¹g) + b_o, with q from the kernel's centre.

    It commutes with `move_features`; strides and padding that would break this are refused. With
    a 1 × 1 kernel it is `dense`, and over `Real()` it is `conv`.
    """
    kernel = checked_kernel(group, kernel)
    if kernel.ndim != 5:
        raise AlgebraError(f"A group kernel is (dim, rows, columns, in, out); got {kernel.shape}.")
    given = Operands.of(group, x, kernel, _constant(bias, kernel), dtype)
    window = Window.of(kernel.shape[1:3], strides, padding, kernel_dilation)
    with at_precision(precision):
        left = group.left_matrix(jnp.moveaxis(given.kernel, 0, -1))
        return _convolved(group, given, left, window)


def group_pool(
    group: Algebra, x: Inexact[Array, "*batch features dim"], reduction: str = "max"
) -> Inexact[Array, "*batch features"]:
    """The `max` or `mean` over the group. Of features on p4 or p4m it makes a plain image again,
    which moves as the input did; `translate` leaves it as it is."""
    x = checked_input(group, x)
    if reduction not in ("max", "mean"):
        raise AlgebraError(f"reduction must be max or mean; got '{reduction}'.")
    if reduction == "mean":
        return x.mean(-1)
    return _largest(x.real) + 1j * _largest(x.imag) if jnp.iscomplexobj(x) else _largest(x)


def move_picture(group: Algebra, x: AnyArray, g: int) -> AnyArray:
    """Images (..., height, width, channels), rotated and reflected by the group's element g.

    >>> move_picture(CyclicGroup(4), np.array([[1, 2], [3, 4]])[..., None], 1)[..., 0].tolist()
    [[2, 4], [1, 3]]
    """
    return _moved(x, *_motion(group, g), x.ndim - 3)


def move_features(group: Algebra, x: AnyArray, g: int) -> AnyArray:
    """Features (..., height, width, features, dim): moved as an image, and translated by g."""
    moved = _moved(x, *_motion(group, g), x.ndim - 4)
    return moved[..., getattr(group, "table", np.zeros((1, 1), int))[:, g]]


def motions(group: Algebra) -> list[tuple[int, bool]]:
    """For each group element, its number of quarter turns, and whether it reflects first."""
    check_algebra(group)
    if not moves_pixels(group):
        raise AlgebraError(
            f"The algebra '{group.name}' does not move a grid of pixels. Take the cyclic group of "
            "order 4, 2 or 1, the dihedral group of so many sides, or the real numbers."
        )
    turns = _turn_count(group)
    return [(g % turns * 4 // turns, g >= turns) for g in range(group.dim)]


def moves_pixels(algebra: Algebra) -> bool:
    """Whether it is the algebra of a group of quarter turns and mirrors."""
    return isinstance(algebra, Real | CyclicGroup | DihedralGroup) and 4 % _turn_count(algebra) == 0


def asymmetry(group: Algebra, window: Window, space: tuple[int, ...]) -> str | None:
    """Why these windows would break equivariance on an image of size `space`, or None."""
    turns = {turns for turns, _ in motions(group)}
    rows, columns = axes = window.axes(space)
    pads = window.pads(space)
    same = rows[2:5] == columns[2:5] and (isinstance(window.padding, str) or pads[0] == pads[1])
    if 1 in turns and not same:
        return (
            f"A rotation by 90° of '{group.name}' swaps rows and columns, so both need the same "
            "window size, strides, padding and dilation."
        )
    for axis, span, reversed_ in zip(axes, window.spans, (2 in turns, group.dim > 1), strict=True):
        after = (axis.outputs - 1) * axis.stride + span - axis.inputs - axis.before
        if reversed_ and after != axis.before:
            return (
                f"Along an axis of {axis.inputs}, windows of {span} with stride {axis.stride} "
                f"overhang by {axis.before} at one end and {after} at the other, so the layer "
                f"would not be equivariant to '{group.name}'."
            )
    return None


def checked_picture(x: ArrayLike) -> Array:
    x = jnp.asarray(x)
    if x.ndim < 3:
        raise AlgebraError(f"Images have the shape (..., height, width, channels); got {x.shape}.")
    return x


def _turn_count(group: Algebra) -> int:
    return group.dim // 2 if isinstance(group, DihedralGroup) else group.dim


def _largest(x: Array) -> Array:
    """Not `max`: its gradient is 0 / 0 where XLA computes `x` twice and rounds it differently."""
    return jnp.take_along_axis(x, x.argmax(-1, keepdims=True), -1)[..., 0]


def _motion(group: Algebra, g: int) -> tuple[int, bool]:
    if not 0 <= g < group.dim:
        raise AlgebraError(f"The elements of '{group.name}' are 0 to {group.dim - 1}; got {g}.")
    return motions(group)[g]


def _moved(x: AnyArray, turns: int, mirrored: bool, axis: int) -> AnyArray:
    """`axis` is that of the rows."""
    if axis < 0:
        raise AlgebraError(f"An array of shape {x.shape} has too few axes to be moved.")
    xp = np if isinstance(x, np.ndarray) else jnp
    return xp.rot90(xp.flip(x, axis + 1) if mirrored else x, turns, (axis, axis + 1))


def _constant(bias: Array | None, kernel: Array) -> Array | None:
    return None if bias is None else checked_shape("bias", bias, kernel.shape[-1:])


def _convolved(
    group: Algebra,
    given: Operands,
    left: Inexact[Array, "rows columns i o g j"],
    window: Window,
) -> Array:
    """One plain convolution, in which the outputs at g see the kernel moved by g⁻¹."""
    if cause := asymmetry(group, window, given.x.shape[1:3]):
        raise AlgebraError(f"{cause} Change the kernel_size, strides, padding or kernel_dilation.")
    # A mirroring element is its own inverse.
    inverses = [(turns if mirrored else -turns, mirrored) for turns, mirrored in motions(group)]
    each = zip(jnp.unstack(left, axis=-2), inverses, strict=True)
    moved = jnp.stack([_moved(kernel, *inverse, 0) for kernel, inverse in each], -2)
    return given.unflattened(products.literal(moved, given.x, given.bias, window.convolve))
