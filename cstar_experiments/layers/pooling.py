"""Pooling over space. Flax's own would take the features for a spatial axis."""

import math
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.algebras.numerics import length, widened
from cstar_experiments.layers.corrections import correction_applies
from cstar_experiments.layers.operands import checked_input
from cstar_experiments.layers.plane_groups import asymmetry, moves_pixels
from cstar_experiments.layers.tracing import is_in_shard_map, on_any_mesh
from cstar_experiments.layers.unfolding import unfused
from cstar_experiments.layers.windows import Padding, Sizes, Window

#: Windows up to this length are compared place by place in the program.
_SHORT = 8


@on_any_mesh
def max_pool(
    algebra: Algebra,
    x: Inexact[Array, "... features dim"],
    window_shape: Sizes,
    strides: Sizes | None = None,
    padding: Padding = "VALID",
    *,
    on: str = "coordinates",
    check_symmetry: bool = True,
) -> Inexact[Array, "... features dim"]:
    """The largest of each window, over the axes before the features. The stride defaults to 1.

    Args:
        on: `coordinates` takes the largest of each coordinate, and of real and imaginary parts
            separately; it commutes with their permutations. `length` takes the longest element,
            or the first of equally long ones; it commutes with every map that keeps lengths.
        check_symmetry: Over the group of p4 or p4m, or a subgroup, refuses windows that do not lie
            symmetrically on the picture, as `group_conv` does.

    >>> from cstar_experiments.algebras import Complex
    >>> x = jnp.array([[[1.0, 2.0]], [[3.0, -4.0]]])
    >>> max_pool(Complex(), x, 2).tolist(), max_pool(Complex(), x, 2, on="length").tolist()
    ([[[3.0, 2.0]]], [[[3.0, -4.0]]])
    """
    if on not in ("coordinates", "length"):
        raise AlgebraError(f"Pooling acts on coordinates or length; got '{on}'.")
    x, window = _checked(algebra, x, window_shape, strides, padding)
    if check_symmetry:
        _check_symmetry(algebra, window, _space(x, window))
    if on == "length":
        return _longest(x, window)
    if jnp.iscomplexobj(x):
        return jax.lax.complex(_largest(x.real, window), _largest(x.imag, window))
    return _largest(x, window)


def avg_pool(
    algebra: Algebra,
    x: Inexact[Array, "... features dim"],
    window_shape: Sizes,
    strides: Sizes | None = None,
    padding: Padding = "VALID",
    count_include_pad: bool = True,
    *,
    check_symmetry: bool = True,
) -> Inexact[Array, "... features dim"]:
    """The mean of each window. It commutes with every linear map of the coordinates.

    `check_symmetry` is as in `max_pool`.
    """
    x, window = _checked(algebra, x, window_shape, strides, padding)
    if check_symmetry:
        _check_symmetry(algebra, window, _space(x, window))
    total = jax.lax.reduce_window(widened(x), 0.0, jax.lax.add, *_geometry(x, window))
    if count_include_pad:
        return (total / math.prod(window.size)).astype(x.dtype)
    ones = jnp.ones((*[1] * (x.ndim - len(window.size) - 2), *_space(x, window), 1, 1))
    counts = jax.lax.reduce_window(ones, 0.0, jax.lax.add, *_geometry(x, window))
    return (total / counts).astype(x.dtype)


def _checked(
    algebra: Algebra, x: Array, size: Sizes, strides: Sizes | None, padding: Padding
) -> tuple[Array, Window]:
    window = Window.of(size, strides, padding, paddings=("SAME", "VALID"), name="window_shape")
    x = algebra.element(checked_input(algebra, x, len(window.size)))
    window.axes(_space(x, window))
    if (np.max(window.pads(_space(x, window)), 1) >= window.size).any():
        raise AlgebraError(f"padding is {padding}, which leaves windows of {window.size} empty.")
    return x, window


def _check_symmetry(algebra: Algebra, window: Window, space: tuple[int, ...]) -> None:
    """The image's rows and columns are the last two axes of the window."""
    if len(space) < 2 or algebra.dim == 1 or not moves_pixels(algebra):
        return
    padding = window.padding if isinstance(window.padding, str) else window.padding[-2:]
    plane, picture = Window.of(window.size[-2:], window.strides[-2:], padding), space[-2:]
    if plane.size == picture and not np.any(plane.pads(picture)):
        return  # One window holds the whole image, which may be oblong.
    if (cause := asymmetry(algebra, plane, picture)) and correction_applies():
        raise AlgebraError(
            f"{cause} Change the window_shape, strides or padding: with a stride of 2, an odd side "
            "takes windows of 3. If the group does not rotate your images, pass "
            "check_symmetry=False."
        )


def _space(x: Array, window: Window) -> tuple[int, ...]:
    return x.shape[-2 - len(window.size) : -2]


def _geometry(x: Array, window: Window) -> tuple[tuple, tuple, list]:
    """The window, the strides and the padding along every axis of `x`."""
    batch = (1,) * (x.ndim - len(window.size) - 2)
    pads = [*[(0, 0)] * len(batch), *map(tuple, window.pads(_space(x, window))), (0, 0), (0, 0)]
    return (*batch, *window.size, 1, 1), (*batch, *window.strides, 1, 1), pads


def _largest(x: Array, window: Window) -> Array:
    space = _space(x, window)
    if window.size != window.strides or np.any(window.pads(space)) or max(window.size) > _SHORT:
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *_geometry(x, window))
    # Windows that do not overlap are a reshaping, whose gradient a CPU takes ten times faster.
    batch, counts = x.shape[: -2 - len(space)], np.floor_divide(space, window.size).tolist()
    pairs = list(zip(counts, window.size, strict=True))
    whole = x[..., *(slice(count * size) for count, size in pairs), :, :]
    cut = whole.reshape(*batch, *(n for pair in pairs for n in pair), math.prod(x.shape[-2:]))
    axes = tuple(range(len(batch) + 1, cut.ndim - 1, 2))
    return _largest_along(cut, axes).reshape(*batch, *counts, *x.shape[-2:])


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _largest_along(x: Array, axes: tuple[int, ...]) -> Array:
    """Not `max`: its gradient is 0 / 0 where XLA computes `x` twice and rounds it differently."""
    return reduce(jnp.maximum, _places(x, axes))


@_largest_along.defjvp
def _of_first_largest(axes: tuple[int, ...], primals: tuple, tangents: tuple) -> tuple:
    (x,), (tangent,) = primals, tangents
    best, *rest = _places(x, axes)
    chosen = jnp.zeros(best.shape, jnp.float32)
    for number, place in enumerate(rest, 1):
        chosen, best = jnp.where(place > best, number, chosen), jnp.maximum(best, place)
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    numbers = np.arange(len(rest) + 1, dtype=np.float32).reshape(shape)

    @jax.checkpoint  # A stored mask is slower to read than the comparison is to repeat.
    def taken(tangent: Array) -> Array:
        return jnp.where(chosen == numbers, tangent, 0).sum(axes, keepdims=True)

    # On a GPU, the branch that keeps it unfused would cost a round trip to the host.
    if jax.default_backend() != "cpu" or is_in_shard_map():
        return _largest_along(x, axes), taken(tangent)
    return _largest_along(x, axes), unfused(taken, tangent)


def _places(x: Array, axes: tuple[int, ...]) -> list[Array]:
    places = [x]
    for axis in axes:
        places = [part for whole in places for part in jnp.split(whole, x.shape[axis], axis)]
    return places


def _longest(x: Array, window: Window) -> Array:
    def longer(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
        return jnp.where(first, a[0], b[0]), jnp.where(first, a[1], b[1])

    lengths = length(widened(jax.lax.stop_gradient(x)))[..., None]
    lengths = jnp.where(jnp.isnan(lengths), jnp.inf, lengths)  # So that a NaN is not hidden.
    places = jnp.arange(lengths.size, dtype=jnp.int32).reshape(lengths.shape)
    start = np.array(-1, lengths.dtype), np.int32(0)
    _, chosen = jax.lax.reduce_window((lengths, places), start, longer, *_geometry(x, window))
    return x.reshape(-1, x.shape[-1])[chosen[..., 0]]
