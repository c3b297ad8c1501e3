"""A convolution and its two gradients as gathers and matrix products, which a CPU does fast.

Arrays are one convolution's: x (batch, *space, in), w (*window, in, out), y (batch, *space, out).
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier

from cstar_experiments.algebras.transforms import combine
from cstar_experiments.layers.tilings import Axis, tiling

#: The batch is taken in chunks whose tiles are about this large, so that they stay in the cache.
CHUNK_BYTES = 2**22
#: Offsets of rows to gather, and the axes of the result along which they vary.
Term = tuple[np.ndarray, tuple[int, ...]]


class Tiled:
    """A convolution by tiles of `tiles` outputs along each axis; see `tilings.tiling`.

    `outputs` computes y. `by_inputs` and `by_kernel` take y's cotangent, and return the gradients
    with respect to x and w.
    """

    def __init__(self, axes: Sequence[Axis], tiles: Sequence[int]) -> None:
        reads, writes, b, a, g = zip(*map(tiling, axes, tiles), strict=True)
        self._x = _Tiles([axis.inputs for axis in axes], reads, b)
        self._y = _Tiles([axis.outputs for axis in axes], writes, a)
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
        return _transformed([m.T for m in self._kernel], total).reshape(*self._window, *channels)

    def item_size(self, inputs: int, outputs: int) -> int:
        """How many numbers the tiles of one image take, with these numbers of channels."""
        points = self._x.size if self._kernel else 1
        return self._x.tiles * (self._x.size * inputs + points * outputs)

    def _points(self, w: Array) -> Array:
        inputs, outputs = w.shape[-2:]
        if not self._kernel:
            return w.reshape(1, -1, outputs)
        return _transformed(self._kernel, w).reshape(-1, inputs, outputs)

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
        item = a.dtype.itemsize * self.item_size(inputs, outputs)
        # Every chunk reads the whole kernel, which pays only with about as many rows as channels.
        least = -(-min(inputs, outputs) // self._x.tiles)
        count = -(-len(a) // max(int(CHUNK_BYTES / item), least))
        return count, -(-len(a) // count)


class InStrips:
    """`Tiled` for images too large for a chunk, which computes `rows` rows of output at a time."""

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
            so_far = jax.lax.dynamic_slice_in_dim(total, number * self.step, self.span, 1)
            both = so_far + strip(number)
            return jax.lax.dynamic_update_slice_in_dim(total, both, number * self.step, 1)

        like = jax.eval_shape(strip, 0)
        zeros = jnp.zeros((like.shape[0], self._padded(), *like.shape[2:]), like.dtype)
        return jax.lax.fori_loop(0, self.number, add, zeros)[:, self.before :][:, : self.length]

    def _padded(self) -> int:
        return max((self.number - 1) * self.step + self.span, self.before + self.length)


def route(
    axes: Sequence[Axis], tiles: Sequence[int], inputs: int, outputs: int
) -> Tiled | InStrips:
    """`Tiled`, or `InStrips` if one image with these channels would overflow the cache."""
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


class _Tiles:
    """Cuts a convolution's input or output into tiles, and applies Winograd's transform to each.

    `spread` maps (batch, *space, channels) to (points, batch · tiles, channels), where a point is
    one component of the transformed tile. Without a transform this is im2col, and the result is (1,
    batch · tiles, positions in a tile · channels).
    """

    def __init__(
        self, space: Sequence[int], places: Sequence[np.ndarray], matrices: Sequence
    ) -> None:
        """Each argument has an entry for every spatial axis.

        Args:
            space: The array's length.
            places: A table (tiles, positions) of indices into the array, with −1 for padding.
            matrices: The transform (points, positions), or None on every axis for im2col.
        """
        self._space, self._places = tuple(space), places
        self._matrices = [matrix for matrix in matrices if matrix is not None]
        self.tiles = math.prod(len(table) for table in places)
        self.size = math.prod(table.shape[1] for table in places)
        n = len(space)
        # The axes of the gathered rows. Positions come first if they are to be transformed.
        self._batch_axis = n if self._matrices else 0
        first_place = 0 if self._matrices else n + 1
        self._axes = [(self._batch_axis + 1 + axis, first_place + axis) for axis in range(n)]
        pairs = zip(places, space, strict=True)
        self._is_identity = not self._matrices and all(
            np.array_equal(table, np.arange(length)[:, None]) for table, length in pairs
        )

    def spread(self, a: Array) -> Array:
        batch, channels = len(a), a.shape[-1]
        if self._is_identity:
            return a.reshape(1, -1, channels)
        item, *steps = _row_steps([batch, *self._space])
        terms: list[Term] = [(item * np.arange(batch), (self._batch_axis,))]
        terms += zip(map(np.multiply, steps, self._places), self._axes, strict=True)
        rows = _gathered(a.reshape(-1, channels), terms)
        if not self._matrices:
            return rows.reshape(1, batch * self.tiles, -1)
        return _transformed_by_sums(self._matrices, rows).reshape(-1, batch * self.tiles, channels)

    def collect(self, points: Array) -> Array:
        """The transpose of `spread`. To avoid a scatter, each position gathers its copies."""
        batch = points.shape[1] // self.tiles
        if self._is_identity:
            return points.reshape(batch, *self._space, -1)
        channels = points.shape[2] // (1 if self._matrices else self.size)
        transposes = [matrix.T for matrix in self._matrices]
        rows = _transformed_by_sums(transposes, points).reshape(-1, channels)
        lengths = {self._batch_axis: batch}
        for table, axes in zip(self._places, self._axes, strict=True):
            lengths.update(zip(axes, table.shape, strict=True))
        steps = _row_steps([lengths[axis] for axis in sorted(lengths)])
        copies = [
            _copies(table, length, steps[tile], steps[place])
            for table, length, (tile, place) in zip(
                self._places, self._space, self._axes, strict=True
            )
        ]
        items = steps[self._batch_axis] * np.arange(batch)
        parts = [
            _gathered(rows, [(table, (axis,)) for axis, table in enumerate([items, *one])])
            for one in product(*copies)
        ]
        return reduce(jnp.add, parts).reshape(batch, *self._space, channels)


def _transformed(matrices: Sequence[np.ndarray], a: Array) -> Array:
    """Multiplies the k-th axis of `a` by the k-th matrix. The caller reshapes the result."""
    before = 1
    for matrix in matrices:
        rows, columns = matrix.shape
        if not np.array_equal(matrix, np.eye(rows)):
            stack = np.broadcast_to(matrix.astype(a.dtype), (before, rows, columns))
            a = stack @ a.reshape(before, columns, -1)
        before *= rows
    return a


def _transformed_by_sums(matrices: Sequence[np.ndarray], a: Array) -> Array:
    """As `_transformed`, but skips the terms with a factor of zero, which would pass on NaN."""
    before = 1
    for matrix in matrices:
        rows, columns = matrix.shape
        if not np.array_equal(matrix, np.eye(rows)):
            a = unfused(partial(combine, matrix, axis=1), a.reshape(before, columns, -1))
        before *= rows
    return a


def _row_steps(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _gathered(rows: Array, terms: Sequence[Term]) -> Array:
    """The rows at the sum of the terms, and zeros where any of them is negative."""
    rank = sum(len(axes) for _, axes in terms)
    tables = [
        np.moveaxis(np.expand_dims(table, tuple(range(table.ndim, rank))), range(table.ndim), axes)
        for table, axes in terms
    ]
    outside = reduce(np.logical_or, [table < 0 for table in tables])
    index = reduce(np.add, [table.clip(0) for table in tables]).astype(np.int32).ravel()

    def gather(rows: Array) -> Array:
        found = rows.at[index].get(mode="promise_in_bounds")
        return jnp.where(outside.reshape(-1, 1), 0, found) if outside.any() else found

    return unfused(gather, rows)


def unfused(function: Callable[[Array], Array], a: Array) -> Array:
    """`function(a)`, inside a branch that is always taken, so that XLA cannot fuse it.

    XLA would fuse a gather with the reshaping after it, and then move one number at a time. It
    drops optimisation barriers before it fuses, but it does not fuse across a branch.
    """
    like = jax.eval_shape(function, a)
    always = optimization_barrier(True)
    return jax.lax.cond(always, function, lambda _: jnp.zeros(like.shape, like.dtype), a)


def _copies(table: np.ndarray, size: int, tile_step: int, place_step: int) -> np.ndarray:
    """copies × size: for each of `size` places, the offsets of its copies in the tiles, or −1."""
    found: list[list[int]] = [[] for _ in range(size)]
    for (tile, place), source in np.ndenumerate(table):
        if source >= 0:
            found[source].append(tile * tile_step + place * place_step)
    most = max(1, *map(len, found))
    return np.array([offsets + [-1] * (most - len(offsets)) for offsets in found]).T
