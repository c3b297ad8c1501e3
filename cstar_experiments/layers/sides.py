"""An array as the tiles of a convolution and back, by gathers and short sums."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier

from cstar_experiments.algebras.transforms import combine

#: Offsets of rows, and the axes of the result along which they vary.
Term = tuple[np.ndarray, tuple[int, ...]]


class Side:
    """The inputs or the outputs of a convolution, in tiles: points × tiles × channels.

    Without matrices there is one point, and the places of a tile join the channels.
    """

    def __init__(
        self, space: Sequence[int], places: Sequence[np.ndarray], matrices: Sequence
    ) -> None:
        """For each axis: its length, the places in each tile, and their matrix to points."""
        self._space, self._places = tuple(space), places
        self._matrices = [matrix for matrix in matrices if matrix is not None]
        self.tiles = math.prod(len(table) for table in places)
        self.size = math.prod(table.shape[1] for table in places)
        n = len(space)
        # The axes of the gathered rows. Places lead if they are to be transformed.
        self._item = n if self._matrices else 0
        first_place = 0 if self._matrices else n + 1
        self._axes = [(self._item + 1 + axis, first_place + axis) for axis in range(n)]
        pairs = zip(places, space, strict=True)
        self._as_it_is = not self._matrices and all(
            np.array_equal(table, np.arange(length)[:, None]) for table, length in pairs
        )

    def spread(self, a: Array) -> Array:
        batch, channels = len(a), a.shape[-1]
        if self._as_it_is:
            return a.reshape(1, -1, channels)
        item, *steps = _row_steps([batch, *self._space])
        terms: list[Term] = [(item * np.arange(batch), (self._item,))]
        terms += zip(map(np.multiply, steps, self._places), self._axes, strict=True)
        rows = _gathered(a.reshape(-1, channels), terms)
        if not self._matrices:
            return rows.reshape(1, batch * self.tiles, -1)
        return _transformed_by_sums(self._matrices, rows).reshape(-1, batch * self.tiles, channels)

    def collect(self, points: Array) -> Array:
        """The transpose of `spread`, without a scatter: each place gathers its copies and sums."""
        batch = points.shape[1] // self.tiles
        if self._as_it_is:
            return points.reshape(batch, *self._space, -1)
        channels = points.shape[2] // (1 if self._matrices else self.size)
        transposes = [matrix.T for matrix in self._matrices]
        rows = _transformed_by_sums(transposes, points).reshape(-1, channels)
        lengths = {self._item: batch}
        for table, axes in zip(self._places, self._axes, strict=True):
            lengths.update(zip(axes, table.shape, strict=True))
        steps = _row_steps([lengths[axis] for axis in sorted(lengths)])
        copies = [
            _copies(table, length, steps[tile], steps[place])
            for table, length, (tile, place) in zip(
                self._places, self._space, self._axes, strict=True
            )
        ]
        items = steps[self._item] * np.arange(batch)
        parts = [
            _gathered(rows, [(table, (axis,)) for axis, table in enumerate([items, *one])])
            for one in product(*copies)
        ]
        return reduce(jnp.add, parts).reshape(batch, *self._space, channels)


def transformed(matrices: Sequence[np.ndarray], a: Array) -> Array:
    """Each matrix on its own one of the leading axes, which may be flattened together."""
    before = 1
    for matrix in matrices:
        rows, columns = matrix.shape
        if not np.array_equal(matrix, np.eye(rows)):
            stack = np.broadcast_to(matrix.astype(a.dtype), (before, rows, columns))
            a = stack @ a.reshape(before, columns, -1)
        before *= rows
    return a


def _transformed_by_sums(matrices: Sequence[np.ndarray], a: Array) -> Array:
    """As `transformed`, but leaves out the terms with a factor of zero, which would pass on NaN."""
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
    """XLA would fuse a gather with the reshaping after it, and then move one number at a time. It
    drops barriers before it fuses, but it does not fuse across a branch."""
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
