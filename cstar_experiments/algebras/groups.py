"""Group algebras: functions on a finite group, multiplied by convolution."""

import math
import re
from collections.abc import Sequence
from itertools import permutations, product

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras.base import (
    MAX_DIM,
    AlgebraError,
    Field,
    Laws,
    check_count,
    check_dim,
    check_field,
    digest,
)
from cstar_experiments.algebras.signed import SignedTable
from cstar_experiments.algebras.splitting import CyclicSplitting, Splitting


class GroupAlgebra(SignedTable):
    """The algebra of the group in which element g times element h is `table[g][h]`.

    (ab)(g) = Σ_h a(h) b(h⁻¹g), and a*(g) is the complex conjugate of a(g⁻¹).

    >>> GroupAlgebra([[0, 1], [1, 0]]).mul([1, 2], [3, 4]).tolist()
    [11.0, 10.0]
    """

    def __init__(
        self,
        table: Sequence[Sequence[int]] | np.ndarray,
        basis: Sequence[str] | None = None,
        *,
        name: str = "group",
        field: Field = "real",
    ) -> None:
        order = len(table)
        check_dim(name, order)
        names = [f"g{g}" for g in range(order)] if basis is None else list(basis)
        if not order or len(names) != order or any(np.shape(row) != (order,) for row in table):
            raise AlgebraError("A group's table must be square, with a row for each element.")
        self.table = np.array(table)
        _check_group(self.table, names)
        super().__init__(names, self.table)
        self.name, self.field = name, check_field(field)
        self.laws = Laws(commutative=np.array_equal(self.table, self.table.T))
        # A subclass's settings identify it, so only a user's own table needs a digest.
        named = isinstance(self, SymmetricGroup | CyclicGroup | DihedralGroup)
        self.fingerprint = None if named else digest(self.table)

    def translate(self, a: ArrayLike, h: int) -> Array:
        """The function g ↦ a(gh). A layer with a constant bias commutes with this."""
        return self.element(a)[..., self.table[:, h]]


class SymmetricGroup(GroupAlgebra):
    """The permutations of `degree` points, with (gh)(i) = g(h(i)).

    `permutations[g, i]` is g(i), in the order of `itertools.permutations`.

    >>> SymmetricGroup(3).basis
    ('012', '021', '102', '120', '201', '210')
    """

    def __init__(self, degree: int, *, field: Field = "real") -> None:
        check_count("degree", degree)
        name = f"S_{degree}"
        check_dim(name, math.factorial(min(degree, MAX_DIM)))
        self.degree = degree
        self.permutations = images = np.array(list(permutations(range(degree))))
        digits = degree ** np.arange(degree)[::-1]
        table = np.searchsorted(images @ digits, images[:, images] @ digits)
        super().__init__(table, ["".join(map(str, g)) for g in images], name=name, field=field)


class CyclicGroup(GroupAlgebra):
    """The integers modulo `order`; coordinate k belongs to the k-th power of a generator."""

    def __init__(self, order: int, *, field: Field = "real") -> None:
        check_count("order", order)
        check_dim(f"C_{order}", order)
        powers = np.arange(order)
        names = [_power("g", k) or "1" for k in range(order)]
        super().__init__((powers[:, None] + powers) % order, names, name=f"C_{order}", field=field)

    def _splitting(self) -> Splitting:
        return CyclicSplitting(self.dim, self.field == "real")


class Circulant(CyclicGroup):
    """Circulant `size` × `size` matrices, each held as its first column and multiplied by FFT."""

    def __init__(self, size: int, *, field: Field = "real") -> None:
        check_count("size", size)
        name = f"circulant {size} × {size}"
        check_dim(name, size)
        super().__init__(size, field=field)
        self.name = name

    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        a, b = jnp.broadcast_arrays(self.element(a), self.element(b))
        result = jnp.fft.ifft(jnp.fft.fft(a) * jnp.fft.fft(b))
        dtype = jnp.result_type(a, b)
        return result if jnp.issubdtype(dtype, jnp.complexfloating) else result.real.astype(dtype)


class DihedralGroup(GroupAlgebra):
    """The 2 × `sides` symmetries of a regular polygon: the rotations rᵏ, then each rᵏs."""

    def __init__(self, sides: int, *, field: Field = "real") -> None:
        check_count("sides", sides)
        check_dim(f"D_{sides}", 2 * sides)
        flip, turn = np.divmod(np.arange(2 * sides), sides)
        # s r = r⁻¹ s
        turns = (turn[:, None] + (1 - 2 * flip[:, None]) * turn) % sides
        names = [_power("r", k) + mirror or "1" for mirror in ("", "s") for k in range(sides)]
        super().__init__(
            (flip[:, None] ^ flip) * sides + turns, names, name=f"D_{sides}", field=field
        )


class DirectProduct(GroupAlgebra):
    """The algebra of a direct product of groups. The last factor's index runs fastest.

    A factor is a group algebra, or the name of a cyclic, dihedral or symmetric group.

    >>> DirectProduct([CyclicGroup(2), "S3"])
    <C_2 × S_3: 12 real dimensions>
    """

    def __init__(self, factors: Sequence[GroupAlgebra | str], *, field: Field = "real") -> None:
        if not isinstance(factors, Sequence) or isinstance(factors, str) or not factors:
            raise AlgebraError(f"factors must list groups, such as [C2,S3]; got {factors}.")
        groups = list(map(_named_group, factors))
        name = " × ".join(group.name for group in groups)
        check_dim(name, math.prod(group.dim for group in groups))
        table = np.zeros((1, 1), int)
        for group in groups:
            pairs = table[:, None, :, None] * group.dim + group.table[None, :, None, :]
            table = pairs.reshape(len(table) * group.dim, -1)
        names = [f"({','.join(parts)})" for parts in product(*(group.basis for group in groups))]
        super().__init__(table, names, name=name, field=field)
        if not any(group.fingerprint for group in groups):
            self.fingerprint = None


def _named_group(factor: GroupAlgebra | str) -> GroupAlgebra:
    if isinstance(factor, GroupAlgebra):
        return factor
    if match := re.fullmatch(r"([CDS])_?([0-9]{1,9})", str(factor).upper()):
        return {"C": CyclicGroup, "D": DihedralGroup, "S": SymmetricGroup}[match[1]](int(match[2]))
    raise AlgebraError(f"'{factor}' is not a group: a factor is a name such as C2, D4 or S3.")


def _power(symbol: str, exponent: int) -> str:
    return symbol * exponent if exponent < 2 else f"{symbol}{exponent}"


def _check_group(table: np.ndarray, names: Sequence[str]) -> None:
    every = np.arange(len(table))
    if table.dtype.kind not in "iu" or table.min() < 0 or table.max() >= len(table):
        raise AlgebraError(f"Not a group: each entry must be an index from 0 to {every[-1]}.")
    identities = np.flatnonzero((table == every).all(1) & (every == table.T).all(1))
    if not len(identities):
        raise AlgebraError("Not a group: no element is an identity on both sides.")
    for g in np.flatnonzero(~(table == identities[0]).any(1)).tolist():
        raise AlgebraError(f"Not a group: {names[g]} has no inverse.")
    # Light's test: the b with (ab)c = a(bc) for all a and c are closed under products, so it is
    # enough to try generators.
    proven = every == identities[0]
    while not proven.all():
        b = int(np.argmin(proven))
        for a, c in np.argwhere(table[table[:, b]] != table[:, table[b]])[:1]:
            x, y, z = names[a], names[b], names[c]
            raise AlgebraError(f"Not a group: ({x}*{y})*{z} differs from {x}*({y}*{z}).")
        proven[b] = True
        while not proven[products := table[proven][:, proven]].all():
            proven[products] = True
