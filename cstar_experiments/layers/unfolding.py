"""im2col and its transpose: between images, and a matrix with one row for each window.

Images are (batch, *space, channels). The matrix is (batch · outputs, taps · channels).
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier

from cstar_experiments.layers.tilings import Axis

#: Each index starts a run of numbers in a flat array.
_RUNS = jax.lax.GatherDimensionNumbers((1,), collapsed_slice_dims=(), start_index_map=(0,))


def unfold(images: Array, axes: Sequence[Axis]) -> Array:
    """The windows of images that are padded already, so that the first window starts at 0."""
    batch, *space, channels = images.shape
    if all(axis.taps == 1 and axis.outputs == n for axis, n in zip(axes, space, strict=True)):
        return images.reshape(-1, channels)
    item_step, *steps, _ = _steps(images.shape)
    pairs = list(zip(axes, steps, strict=True))
    starts = [step * axis.stride * np.arange(axis.outputs) for axis, step in pairs]
    taps = [step * axis.dilation * np.arange(axis.taps) for axis, step in pairs]
    run = channels
    if axes[-1].dilation == 1:  # The last axis's taps are neighbours in memory.
        run *= len(taps.pop())
    index = reduce(np.add.outer, [item_step * np.arange(batch), *starts, *taps])

    def gather(images: Array) -> Array:
        column = index.reshape(-1, 1).astype(np.int32)
        return jax.lax.gather(images.ravel(), column, _RUNS, (run,), mode="promise_in_bounds")

    return unfused(gather, images).reshape(batch * math.prod(map(len, starts)), -1)


def fold(windows: Array, axes: Sequence[Axis]) -> Array:
    """Adds the windows up into images without padding.

    A scatter would be slow, so each input gathers its copies from the windows that hold it.
    """
    outputs, taps = [axis.outputs for axis in axes], [axis.taps for axis in axes]
    batch, channels = len(windows) // math.prod(outputs), windows.shape[1] // math.prod(taps)
    if all(axis.is_pointwise for axis in axes):
        return windows.reshape(batch, *outputs, channels)
    item_step, *steps = _steps([batch, *outputs, *taps])
    copies = map(_copies, axes, steps[: len(axes)], steps[len(axes) :])
    rows, items = windows.reshape(-1, channels), item_step * np.arange(batch)
    parts = [_gathered(rows, [items, *offsets]) for offsets in product(*copies)]
    return reduce(jnp.add, parts).reshape(batch, *(axis.inputs for axis in axes), channels)


def unfused(function: Callable[[Array], Array], a: Array) -> Array:
    """`function(a)`, inside a branch that is always taken, so that XLA cannot fuse it.

    XLA would fuse a gather with the reshaping after it, and then move one number at a time. It
    drops optimisation barriers before it fuses, but it does not fuse across a branch.
    """
    like = jax.eval_shape(function, a)
    always = optimization_barrier(True)
    return jax.lax.cond(always, function, lambda _: jnp.zeros(like.shape, like.dtype), a)


def _steps(shape: Sequence[int]) -> list[int]:
    """For each axis of a flattened array, the distance between neighbours."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _copies(axis: Axis, output_step: int, tap_step: int) -> np.ndarray:
    """copies × inputs: for each input, the offsets of its copies in the windows, or −1."""
    found: list[list[int]] = [[] for _ in range(axis.inputs)]
    for output, tap in np.ndindex(axis.outputs, axis.taps):
        source = axis.stride * output + axis.dilation * tap - axis.before
        if 0 <= source < axis.inputs:
            found[source].append(output * output_step + tap * tap_step)
    most = max(1, *map(len, found))
    return np.array([offsets + [-1] * (most - len(offsets)) for offsets in found]).T


def _gathered(rows: Array, offsets: Sequence[np.ndarray]) -> Array:
    """The rows at each sum of one offset for every axis, and zeros where any is negative."""
    outside = reduce(np.logical_or.outer, [own < 0 for own in offsets]).reshape(-1, 1)
    index = reduce(np.add.outer, [own.clip(0) for own in offsets]).astype(np.int32).ravel()

    def gather(rows: Array) -> Array:
        found = rows.at[index].get(mode="promise_in_bounds")
        return jnp.where(outside, 0, found) if outside.any() else found

    return unfused(gather, rows)
