"""Block-diagonal matrices, with diagonal and full matrices as the two extremes."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras.base import (
    Algebra,
    AlgebraError,
    Dependence,
    Field,
    Laws,
    check_count,
    check_field,
)
from cstar_experiments.algebras.numerics import widened
from cstar_experiments.algebras.splitting import Blocks, Splitting

#: Matrices need no table, so they are limited by their rows and not by their dimension.
MAX_SIZE = 100_000


class BlockDiagonal(Algebra):
    """Matrices with square blocks of the given sizes along the diagonal.

    The coordinates are the blocks in turn, each row-major; the zeros are not stored.

    >>> algebra = BlockDiagonal([1, 2])
    >>> algebra.size, algebra.dim, algebra.unit.tolist()
    (3, 5, [1.0, 1.0, 0.0, 0.0, 1.0])
    """

    def __init__(self, blocks: Sequence[int], *, field: Field = "real") -> None:
        sizes = tuple(blocks) if isinstance(blocks, Sequence) else ()
        if not sizes or any(type(size) is not int or size < 1 for size in sizes):
            raise AlgebraError(f"blocks must list positive sizes, such as [2,3]; got {blocks}.")
        self.blocks = sizes
        self.size = _check_size(sum(sizes))
        self.dim = sum(size * size for size in sizes)
        self.name = "blocks " + " + ".join(map(str, sizes))
        self.field = check_field(field)
        self.laws = Laws(commutative=max(sizes) == 1)

    @property
    def basis(self) -> tuple[str, ...]:
        return tuple(f"E{row + 1},{column + 1}" for row, column in self._positions().T)

    @property
    def fan(self) -> np.ndarray:
        return np.repeat(self.blocks, np.square(self.blocks)).astype(float)

    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        return self.splitting.mul(self.element(a), self.element(b))

    def star(self, a: ArrayLike) -> Array:
        return self._blockwise(lambda block: block.mT.conj(), a)

    def inverse(self, a: ArrayLike) -> Array:
        def invert(block: Array) -> Array:
            wide, size = widened(block), block.shape[-1]
            regular = (jnp.linalg.matrix_rank(jax.lax.stop_gradient(wide)) == size)[..., None, None]
            # Inverting a singular block would spoil the gradient, even where its NaN is unused.
            wide = jnp.where(regular, wide, jnp.eye(size, dtype=wide.dtype))
            return jnp.where(regular, jnp.linalg.inv(wide), jnp.nan).astype(block.dtype)

        b = self._blockwise(invert, a)
        return jnp.where(jnp.isnan(b).any(axis=-1, keepdims=True), jnp.nan, b)

    def dependence(self) -> Dependence:
        rows, columns = self._positions()
        return Dependence(columns[:, None] == columns, rows[:, None] == rows)

    def is_nondegenerate(self) -> bool:
        return self.dim == 1

    def _blockwise(self, function: Callable[[Array], Array], a: ArrayLike) -> Array:
        runs = self.splitting.blocks
        pieces = jnp.split(self.element(a), list(accumulate(run.dim for run in runs))[:-1], -1)
        results = [
            function(x.reshape(*x.shape[:-1], run.count, run.size, run.size)).reshape(x.shape)
            for x, run in zip(pieces, runs, strict=True)
        ]
        return jnp.concatenate(results, axis=-1)

    def _positions(self) -> np.ndarray:
        """The row and the column of each coordinate."""
        ends = list(accumulate(self.blocks, initial=0))
        spans = map(range, ends, ends[1:])
        return np.array([entry for span in spans for entry in product(span, span)]).T

    def _structure_constants(self) -> np.ndarray:
        rows, columns = self._positions()
        i, j, k = np.ix_(*[range(self.dim)] * 3)
        meet = (columns[i] == rows[j]) & (rows[i] == rows[k]) & (columns[j] == columns[k])
        return meet.astype(float)

    def _unit_coordinates(self) -> np.ndarray:
        return np.concatenate([np.eye(size).ravel() for size in self.blocks])

    def _splitting(self) -> Splitting:
        return Splitting([Blocks(1, len(list(run)), size) for size, run in groupby(self.blocks)])


class Diagonal(BlockDiagonal):
    """Diagonal `size` × `size` matrices: the commutative baseline."""

    def __init__(self, size: int, *, field: Field = "real") -> None:
        super().__init__([1] * _check_size(size), field=field)
        self.name = f"diagonal {size} × {size}"


class Matrices(BlockDiagonal):
    """All `size` × `size` matrices."""

    def __init__(self, size: int, *, field: Field = "real") -> None:
        super().__init__([_check_size(size)], field=field)
        self.name = f"matrices {size} × {size}"


def _check_size(size: int) -> int:
    check_count("size", size)
    if size > MAX_SIZE:
        raise AlgebraError(f"Matrices of {size} rows are too large: the limit is {MAX_SIZE:,}.")
    return int(size)
