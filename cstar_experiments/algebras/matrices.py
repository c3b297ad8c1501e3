"""Block-diagonal matrices, with diagonal and full matrices as the two extremes."""

from collections.abc import Sequence
from itertools import accumulate

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras.base import Algebra, AlgebraError


class BlockDiagonal(Algebra):
    """Matrices with square blocks of the given sizes along the diagonal.

    The coordinates are the blocks in turn, each row-major; the zeros are not stored.

    >>> algebra = BlockDiagonal([1, 2])
    >>> algebra.size, algebra.dim, algebra.unit.tolist()
    (3, 5, [1.0, 1.0, 0.0, 0.0, 1.0])
    """

    def __init__(self, blocks: Sequence[int]) -> None:
        sizes = tuple(blocks) if isinstance(blocks, Sequence) else ()
        if not sizes or any(type(size) is not int or size < 1 for size in sizes):
            raise AlgebraError(f"blocks must list positive sizes, such as [2,3]; got {blocks}.")
        self.blocks = sizes
        self.size = sum(sizes)
        self.dim = sum(size * size for size in sizes)

    @property
    def unit(self) -> Array:
        return self._join([jnp.eye(size) for size in self.blocks])

    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        a, b = jnp.broadcast_arrays(a, b)
        return self._join([x @ y for x, y in zip(self._split(a), self._split(b), strict=True)])

    def star(self, a: ArrayLike) -> Array:
        return self._join([block.mT.conj() for block in self._split(a)])

    def norm(self, a: ArrayLike) -> Array:
        norms = [jnp.linalg.matrix_norm(block, ord=2) for block in self._split(a)]
        return jnp.max(jnp.stack(norms), axis=0)

    def _split(self, a: ArrayLike) -> list[Array]:
        ends = list(accumulate(size * size for size in self.blocks))
        parts = jnp.split(jnp.asarray(a), ends[:-1], axis=-1)
        return [p.reshape(*p.shape[:-1], s, s) for p, s in zip(parts, self.blocks, strict=True)]

    @staticmethod
    def _join(blocks: Sequence[Array]) -> Array:
        return jnp.concatenate([b.reshape(*b.shape[:-2], -1) for b in blocks], axis=-1)


class Diagonal(BlockDiagonal):
    """Diagonal `size` × `size` matrices: the commutative baseline."""

    def __init__(self, size: int) -> None:
        super().__init__([1] * size)


class Matrices(BlockDiagonal):
    """All `size` × `size` matrices."""

    def __init__(self, size: int) -> None:
        super().__init__([size])
