"""A convolution and its two gradients as gathers and matrix products, which a CPU does fast.

Arrays are one convolution's: x (batch, *space, in), w (*window, in, out), y (batch, *space, out).
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.layers.tilings import TILE, Axis, minimal_filter
from cstar_experiments.layers.unfolding import fold, unfold, unfused

#: The batch is taken in chunks whose tiles are about this large, so that they stay in the cache.
CHUNK_BYTES = 2**22
#: Chunks with filtering are so many times as large, since each point's product is a small part.
FILTERED_CHUNK = 4


class Tiled:
    """A convolution by minimal filtering along the `filtered` axes, and by im2col along the others.

    Filtering turns it into several smaller convolutions, one for each *point*; see `tilings`. The
    points stay separate arrays: XLA is slow to stack them, and runs their products side by side.

    `outputs` computes y. `by_inputs` and `by_kernel` take y's cotangent, and return the gradients
    with respect to x and w.
    """

    def __init__(self, axes: Sequence[Axis], filtered: Sequence[int]) -> None:
        self._axes = axes
        self._filters = {number: minimal_filter(axes[number].taps) for number in filtered}
        #: Of each point's convolution.
        self._inner = [
            axis.of_points() if number in filtered else axis for number, axis in enumerate(axes)
        ]
        self._rows = math.prod(axis.outputs for axis in self._inner)

    def outputs(self, x: Array, w: Array) -> Array:
        kernels = self._kernel_points(w)

        def convolve(x: Array) -> Array:
            return self._joined(list(map(jnp.dot, self._input_points(x), kernels)))

        return self._each(convolve, x, w)

    def by_inputs(self, w: Array, y: Array) -> Array:
        """Without filtering. To filter, take the `outputs` over the axes' `Axis.mirrored`."""
        transposed = w.reshape(-1, w.shape[-1]).T
        return self._each(lambda y: fold(y.reshape(-1, y.shape[-1]) @ transposed, self._axes), y, w)

    def by_kernel(self, x: Array, y: Array) -> Array:
        channels = x.shape[-1], y.shape[-1]
        count, size = self._chunks(x, *channels)

        def part(number: Array | int) -> list[Array]:
            start = jnp.minimum(number * size, len(x) - size)
            some_x, some_y = (jax.lax.dynamic_slice_in_dim(a, start, size) for a in (x, y))
            if len(x) % size:  # The last chunk overlaps the one before.
                new = start + jnp.arange(size) >= number * size
                some_y = jnp.where(jnp.expand_dims(new, range(1, y.ndim)), some_y, 0)
            pairs = zip(self._input_points(some_x), self._output_points(some_y), strict=True)
            return [jnp.einsum("ri,ro->io", *pair) for pair in pairs]

        kernel = jax.ShapeDtypeStruct((*(axis.taps for axis in self._axes), *channels), x.dtype)
        return jax.linear_transpose(self._kernel_points, kernel)(_summed(part, count))[0]

    def chunks_per_image(self, inputs: int, outputs: int) -> float:
        """How many chunks the points of one image fill in float32, with so many channels."""
        if all(axis.is_pointwise for axis in self._axes):
            return 0  # The image is its own matrix.
        points = math.prod(len(own.of_inputs) for own in self._filters.values())
        taps = math.prod(axis.taps for axis in self._inner)
        chunk = CHUNK_BYTES * (FILTERED_CHUNK if self._filters else 1)
        return 4 * points * self._rows * (taps * inputs + outputs) / chunk

    def _kernel_points(self, w: Array) -> list[Array]:
        points = [w]
        for number, own in self._filters.items():
            taps = [jnp.split(point, point.shape[number], number) for point in points]
            points = [_sum_of(row, parts) for parts in taps for row in own.of_kernel]
        return [point.reshape(-1, w.shape[-1]) for point in points]

    def _input_points(self, x: Array) -> list[Array]:
        widths = [(axis.before, axis.after) for axis in self._axes]
        has_padding = any(axis.before != 0 or axis.after > 0 for axis in self._axes)
        # `unfold` skips the inputs past the last window by itself, which saves a copy.
        if self._filters or has_padding:
            x = _padded(x, widths)
        matrices = {number: own.of_inputs for number, own in self._filters.items()}
        return [unfold(point, self._inner) for point in self._spread(x, matrices)]

    def _output_points(self, y: Array) -> list[Array]:
        matrices = {number: own.of_outputs for number, own in self._filters.items()}
        return [point.reshape(-1, y.shape[-1]) for point in self._spread(y, matrices)]

    def _spread(self, a: Array, matrices: dict[int, np.ndarray]) -> list[Array]:
        """Applies each filtered axis's matrix (points, positions) to the positions of its tiles."""
        if not matrices:
            return [a]
        missing = [
            -axis.outputs % TILE if n in matrices else 0 for n, axis in enumerate(self._axes)
        ]
        points = [unfused(partial(_padded, widths=[(0, count) for count in missing]), a)]
        for number, matrix in matrices.items():
            end = TILE * (self._inner[number].outputs - 1) + 1
            positions = [
                [
                    jax.lax.slice_in_dim(point, at, at + end, TILE, 1 + number)
                    for at in range(matrix.shape[1])
                ]
                for point in points
            ]
            points = [_sum_of(row, parts) for parts in positions for row in matrix]
        return points

    def _joined(self, products: list[Array]) -> Array:
        """The outputs, from each point's matrix product."""
        space = [axis.outputs for axis in self._inner]
        points = [product.reshape(-1, *space, product.shape[-1]) for product in products]
        for number, own in reversed(self._filters.items()):
            count, axis = len(own.of_outputs), 1 + number
            groups = [points[start : start + count] for start in range(0, len(points), count)]
            tiles = [
                jnp.stack([_sum_of(row, group) for row in own.of_outputs.T], axis + 1)
                for group in groups
            ]
            points = [jax.lax.collapse(tile, axis, axis + 2) for tile in tiles]
        return points[0][:, *(slice(axis.outputs) for axis in self._axes)]

    def _each(self, function: Callable[[Array], Array], a: Array, w: Array) -> Array:
        count, size = self._chunks(a, *w.shape[-2:])
        if count == 1:
            return function(a)

        def step(number: Array, result: Array) -> Array:
            # Both slices move back to fit, so the last chunk may repeat some items.
            part = function(jax.lax.dynamic_slice_in_dim(a, number * size, size))
            return jax.lax.dynamic_update_slice_in_dim(result, part, number * size, 0)

        shape = jax.eval_shape(function, a[:size]).shape
        return jax.lax.fori_loop(0, count, step, jnp.zeros((len(a), *shape[1:]), a.dtype))

    def _chunks(self, a: Array, inputs: int, outputs: int) -> tuple[int, int]:
        """The number of chunks into which the batch is cut, and the images in each."""
        if not (share := self.chunks_per_image(inputs, outputs)):
            return 1, len(a)
        # Every chunk reads the whole kernel, which pays only with about as many rows as channels.
        least = -(-min(inputs, outputs) // self._rows)
        count = -(-len(a) // max(int(1 / share), least))
        return count, -(-len(a) // count)


class InStrips:
    """`Tiled` for images too large for a chunk, which computes `rows` rows of output at a time."""

    def __init__(self, axes: Sequence[Axis], filtered: Sequence[int], rows: int) -> None:
        first, *rest = axes
        span = first._replace(outputs=rows).span
        self._count = -(-first.outputs // rows)
        self._x = _Strips(first.inputs, span, rows * first.stride, first.before, self._count)
        self._y = _Strips(first.outputs, rows, rows, 0, self._count)
        self._inner = Tiled([first._replace(inputs=span, outputs=rows, before=0), *rest], filtered)
        self._is_read = first.is_read()

    def outputs(self, x: Array, w: Array) -> Array:
        strip = self._x.reader(x)
        return self._y.summed(lambda number: self._inner.outputs(strip(number), w))

    def by_inputs(self, w: Array, y: Array) -> Array:
        strip = self._y.reader(y)
        return self._x.summed(lambda number: self._inner.by_inputs(w, strip(number)))

    def by_kernel(self, x: Array, y: Array) -> Array:
        if not self._is_read.all():  # The last strip may overhang, and read such inputs.
            x = jnp.where(self._is_read.reshape(1, -1, *[1] * (x.ndim - 2)), x, 0)
        xs, ys = self._x.reader(x), self._y.reader(y)
        return _summed(lambda number: self._inner.by_kernel(xs(number), ys(number)), self._count)


class _Strips(NamedTuple):
    """Axis 1 of an array, after `before` zeros, as `number` strips of `span`, `step` apart."""

    length: int
    span: int
    step: int
    before: int
    number: int

    def reader(self, a: Array) -> Callable[[Any], Array]:
        after = self._padded_length() - self.before - self.length
        a = _padded(a, [(self.before, after), *[(0, 0)] * (a.ndim - 3)])
        return lambda number: jax.lax.dynamic_slice_in_dim(a, number * self.step, self.span, 1)

    def summed(self, strip: Callable[[Any], Array]) -> Array:
        def add(number: Array, total: Array) -> Array:
            so_far = jax.lax.dynamic_slice_in_dim(total, number * self.step, self.span, 1)
            both = so_far + strip(number)
            return jax.lax.dynamic_update_slice_in_dim(total, both, number * self.step, 1)

        like = jax.eval_shape(strip, 0)
        zeros = jnp.zeros((like.shape[0], self._padded_length(), *like.shape[2:]), like.dtype)
        return jax.lax.fori_loop(0, self.number, add, zeros)[:, self.before :][:, : self.length]

    def _padded_length(self) -> int:
        return max((self.number - 1) * self.step + self.span, self.before + self.length)


def route(
    axes: Sequence[Axis], filtered: Sequence[int], inputs: int, outputs: int
) -> Tiled | InStrips:
    """`Tiled`, or `InStrips` if one image with these channels would overflow the cache."""
    whole = Tiled(axes, filtered)
    chunks = whole.chunks_per_image(inputs, outputs)
    if chunks <= 3:
        return whole
    # Strips much thinner than the kernel would be mostly overlap.
    rows = max(axes[0].outputs / chunks, 2 * axes[0].taps * axes[0].dilation)
    rows = TILE * math.ceil(rows / TILE)
    return InStrips(axes, filtered, rows) if rows < axes[0].outputs else whole


def _summed(part: Callable[[Array | int], Any], count: int) -> Any:
    """The sum of `part(number)`, which is an array or a list of them."""
    if count == 1:
        return part(0)

    def add(number: Array, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, part(number))

    return jax.lax.fori_loop(0, count, add, jax.tree.map(jnp.zeros_like, jax.eval_shape(part, 0)))


def _padded(a: Array, widths: Sequence[tuple[int, int]]) -> Array:
    """With zeros before and after each spatial axis. A negative width cuts."""
    every_axis = [(0, 0), *widths, (0, 0)]
    return jax.lax.pad(a, jnp.zeros((), a.dtype), [(*pair, 0) for pair in every_axis])


def _sum_of(weights: np.ndarray, parts: Sequence[Array]) -> Array:
    """Skips the parts with a weight of zero, which would pass on NaN."""
    terms = [weight * part for weight, part in zip(weights.tolist(), parts, strict=True) if weight]
    return sum(terms[1:], terms[0])
