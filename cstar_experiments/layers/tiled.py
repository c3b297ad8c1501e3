"""A convolution and its two gradients as gathers and matrix products, which a CPU does fast.

Arrays are one convolution's: x (batch, *space, in), w (*window, in, out), y (batch, *space, out).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from cstar_experiments.layers.sides import Side, transformed
from cstar_experiments.layers.tilings import Axis, tiling

#: The batch is taken in chunks whose tiles are about this large, so that they stay in the cache.
CHUNK_BYTES = 2**22


class Tiled:
    """With `tiles` outputs to a tile along each axis; see `tilings.tiling`."""

    def __init__(self, axes: Sequence[Axis], tiles: Sequence[int]) -> None:
        reads, writes, b, a, g = zip(*map(tiling, axes, tiles), strict=True)
        self._x = Side([axis.inputs for axis in axes], reads, b)
        self._y = Side([axis.outputs for axis in axes], writes, a)
        self._kernel = [matrix for matrix in g if matrix is not None]
        self._window = [axis.taps for axis in axes]

    def outputs(self, x: Array, w: Array) -> Array:
        points = self._points(w)
        return self._each(lambda x: self._y.collect(self._x.spread(x) @ points), x, w)

    def by_inputs(self, w: Array, y: Array) -> Array:
        points = self._points(w).mT
        return self._each(lambda y: self._x.collect(self._y.spread(y) @ points), y, w)

    def by_kernel(self, x: Array, y: Array) -> Array:
        channels = x.shape[-1], y.shape[-1]
        count, size = self._chunks(x, *channels)

        def part(number: Array | int) -> Array:
            start = jnp.minimum(number * size, len(x) - size)
            some_x, some_y = (jax.lax.dynamic_slice_in_dim(a, start, size) for a in (x, y))
            if len(x) % size:  # The last chunk overlaps the one before.
                new = start + jnp.arange(size) >= number * size
                some_y = jnp.where(jnp.expand_dims(new, range(1, y.ndim)), some_y, 0)
            return jnp.einsum("pti,pto->pio", self._x.spread(some_x), self._y.spread(some_y))

        total = _summed(part, count)
        return transformed([m.T for m in self._kernel], total).reshape(*self._window, *channels)

    def item_size(self, inputs: int, outputs: int) -> int:
        """The numbers in one item's tiles, with so many channels."""
        points = self._x.size if self._kernel else 1
        return self._x.tiles * (self._x.size * inputs + points * outputs)

    def _points(self, w: Array) -> Array:
        inputs, outputs = w.shape[-2:]
        if not self._kernel:
            return w.reshape(1, -1, outputs)
        return transformed(self._kernel, w).reshape(-1, inputs, outputs)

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
        """How many there are, and their size."""
        item = a.dtype.itemsize * self.item_size(inputs, outputs)
        # Every chunk reads the whole kernel, which pays only with about as many rows as channels.
        least = -(-min(inputs, outputs) // self._x.tiles)
        count = -(-len(a) // max(int(CHUNK_BYTES / item), least))
        return count, -(-len(a) // count)


class InStrips:
    """For items too large for a chunk: `rows` outputs along their first axis at a time."""

    def __init__(self, axes: Sequence[Axis], tiles: Sequence[int], rows: int) -> None:
        first, *rest = axes
        span = (rows - 1) * first.stride + (first.taps - 1) * first.dilation + 1
        self._count = -(-first.outputs // rows)
        self._x = _Strips(first.inputs, span, rows * first.stride, first.before, self._count)
        self._y = _Strips(first.outputs, rows, rows, 0, self._count)
        self._inner = Tiled([first._replace(inputs=span, outputs=rows, before=0), *rest], tiles)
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
        after = self._padded() - self.before - self.length
        a = jnp.pad(a, [(0, 0), (self.before, after), *[(0, 0)] * (a.ndim - 2)])
        return lambda number: jax.lax.dynamic_slice_in_dim(a, number * self.step, self.span, 1)

    def summed(self, strip: Callable[[Any], Array]) -> Array:
        def add(number: Array, total: Array) -> Array:
            both = jax.lax.dynamic_slice_in_dim(total, number * self.step, self.span, 1) + strip(
                number
            )
            return jax.lax.dynamic_update_slice_in_dim(total, both, number * self.step, 1)

        like = jax.eval_shape(strip, 0)
        zeros = jnp.zeros((like.shape[0], self._padded(), *like.shape[2:]), like.dtype)
        return jax.lax.fori_loop(0, self.number, add, zeros)[:, self.before :][:, : self.length]

    def _padded(self) -> int:
        return max((self.number - 1) * self.step + self.span, self.before + self.length)


def route(
    axes: Sequence[Axis], tiles: Sequence[int], inputs: int, outputs: int
) -> Tiled | InStrips:
    whole, tile = Tiled(axes, tiles), max(tiles[0], 1)
    chunks = whole.item_size(inputs, outputs) * 4 / CHUNK_BYTES
    # Strips much thinner than the kernel would be mostly overlap.
    rows = max(axes[0].outputs / chunks, 2 * axes[0].taps * axes[0].dilation)
    rows = tile * math.ceil(rows / tile)
    return InStrips(axes, tiles, rows) if chunks > 3 and rows < axes[0].outputs else whole


def _summed(part: Callable[[Array | int], Array], count: int) -> Array:
    if count == 1:
        return part(0)
    like = jax.eval_shape(part, 0)
    zero = jnp.zeros(like.shape, like.dtype)
    return jax.lax.fori_loop(0, count, lambda number, total: total + part(number), zero)
