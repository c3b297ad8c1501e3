"""Algebras in which a product of basis elements is ± a basis element, or zero."""

from collections.abc import Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras.base import Algebra, Dependence
from cstar_experiments.algebras.splitting import Splitting
from cstar_experiments.algebras.transforms import factorise
from cstar_experiments.algebras.wedderburn import decompose

#: Up to this dimension a transform is one matrix; above it, stages pay for their extra passes.
_ONE_STAGE = 64

AnyArray = TypeVar("AnyArray", np.ndarray, Array)


class SignedTable(Algebra):
    """e_i e_j = signs[i, j] e_{table[i, j]}, where `table` is a group's. It takes dim² numbers.

    The involution is e* = e⁻¹; `adjoint_signs` replaces its signs where e has no inverse.
    """

    def __init__(
        self,
        basis: Sequence[str],
        table: np.ndarray,
        signs: np.ndarray | None = None,
        adjoint_signs: np.ndarray | None = None,
    ) -> None:
        self.dim = len(table)
        self._names = tuple(basis)
        self._table = table
        self._signs = np.ones_like(table, np.int8) if signs is None else signs.astype(np.int8)
        every = np.arange(self.dim)
        self._identity_index = int(np.argmax(table[:, 0] == 0))
        # JAX remembers how it converted an int64 index, and fails if `enable_x64` then changes.
        self._inverses = np.argmax(table == self._identity_index, axis=1).astype(np.int32)
        own = self._signs[every, self._inverses]
        self._adjoint_signs = own if adjoint_signs is None else adjoint_signs.astype(np.int8)
        # e_i e_j has a part along e_k for just one i: the quotient of k by j.
        self._quotients = table[:, self._inverses].astype(np.int32)
        self._quotient_signs = self._signs[self._quotients, every]

    @property
    def basis(self) -> tuple[str, ...]:
        return self._names

    @property
    def fan(self) -> np.ndarray:
        return np.full(self.dim, np.count_nonzero(self._signs) / self.dim)

    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        return jnp.einsum("...kj,...j->...k", self.left_matrix(a), self.element(b))

    def star(self, a: ArrayLike) -> Array:
        return _signed(self._adjoint_signs, self.element(a)[..., self._inverses].conj())

    def left_matrix(self, a: ArrayLike) -> Array:
        return self._left(self.element(a))

    def right_matrix(self, a: ArrayLike) -> Array:
        quotients = self._table[self._inverses]
        signs = np.take_along_axis(self._signs, quotients, axis=1)
        return _signed(signs, self.element(a)[..., quotients])

    def dependence(self) -> Dependence:
        right_signs = np.take_along_axis(self._signs, self._table[self._inverses], axis=1)
        return Dependence(self._quotient_signs != 0, right_signs.T != 0)

    def is_nondegenerate(self) -> bool:
        return bool(self._signs.all())

    def _left(self, a: AnyArray) -> AnyArray:
        return _signed(self._quotient_signs, a[..., self._quotients])

    def _structure_constants(self) -> np.ndarray:
        return np.eye(self.dim)[self._table] * self._signs[..., None] + 0.0

    def _unit_coordinates(self) -> np.ndarray:
        return (np.arange(self.dim) == self._identity_index).astype(float)

    def _splitting(self) -> Splitting:
        subgroup, characters = self._reflections()
        projections = characters @ np.eye(self.dim)[subgroup] / len(subgroup)
        unit, real = self._unit_coordinates(), self.field == "real"
        blocks, basis = decompose(self._left, unit, real, list(projections))
        cosets = self._table[:, subgroup]
        orbits = cosets[np.unique(cosets.min(axis=1))].T
        return Splitting(blocks, factorise(np.linalg.inv(basis), orbits, characters))

    def _reflections(self) -> tuple[list[int], np.ndarray]:
        """A subgroup of up to eight commuting elements with square 1, and its character table."""
        table, one = self._table, self._identity_index
        subgroup = [one]
        characters: np.ndarray = np.ones((1, 1))
        if self.dim > _ONE_STAGE and np.all(self._signs == 1):
            for g in np.flatnonzero(table.diagonal() == one):
                commutes = np.array_equal(table[g, subgroup], table[subgroup, g])
                if commutes and g not in subgroup and len(subgroup) < 8:
                    subgroup += table[subgroup, g].tolist()
                    characters = np.kron([[1, 1], [1, -1]], characters)
        return subgroup, characters


def _signed(signs: np.ndarray, a: AnyArray) -> AnyArray:
    if np.all(signs == 1):
        return a
    return a * signs.astype(a.dtype).reshape((1,) * (a.ndim - signs.ndim) + signs.shape)
