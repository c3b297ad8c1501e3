"""The interface that every algebra implements."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras.equality import ComparedByValue
from cstar_experiments.algebras.numerics import length, magnitude, widened
from cstar_experiments.algebras.splitting import Splitting

Field = Literal["real", "complex"]

#: The largest algebra that is held as a table. S_6 has 720 dimensions.
MAX_DIM = 1024
#: The largest algebra whose dim³ structure constants are written out.
MAX_CONSTANTS_DIM = 256


class AlgebraError(ValueError):
    """An algebra that cannot be built, or an operation that it does not have."""


@dataclass(frozen=True)
class Laws:
    """The laws that an algebra obeys. It breaks those that are `False`."""

    #: ab = ba
    commutative: bool
    #: (ab)c = a(bc)
    associative: bool = True
    #: 1a = a1 = a
    unital: bool = True
    #: (ab)* = b*a* and a** = a
    involutive: bool = True
    #: Associative and involutive, with a norm for which ‖a*a‖ = ‖a‖² and ‖ab‖ ≤ ‖a‖‖b‖.
    cstar: bool = True


class Dependence(NamedTuple):
    """Entry [k, j] says whether coordinate k of a product can depend on coordinate j of x."""

    #: In ax.
    left: np.ndarray
    #: In xa.
    right: np.ndarray


class Algebra(ComparedByValue, ABC):
    """An element is an array whose last axis holds `dim` coordinates; other axes broadcast."""

    dim: int
    laws: Laws
    #: How messages and reports call the algebra.
    name: str
    #: Where the coordinates of a layer's weights lie.
    field: Field = "real"
    #: Digest of a user's own table, which is part of a run's identity.
    fingerprint: str | None = None

    def __repr__(self) -> str:
        return f"<{self.name}: {self.dim} {self.field} dimensions>"

    @property
    @abstractmethod
    def basis(self) -> tuple[str, ...]:
        """The name of each coordinate."""

    @property
    def unit(self) -> Array:
        """The identity element."""
        return jnp.asarray(self._unit_coordinates())

    @abstractmethod
    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The product ab."""

    @abstractmethod
    def star(self, a: ArrayLike) -> Array:
        """The involution a*."""

    def norm(self, a: ArrayLike) -> Array:
        """The C*-norm ‖a‖: the largest singular value over the irreducible representations."""
        if not self.laws.cstar:
            raise AlgebraError(
                f"The algebra '{self.name}' has no C*-norm: {self.why_not_cstar()}. "
                "`absolute` gives the Euclidean length of the coordinates."
            )
        a = self.element(a)
        return self.splitting.norm(widened(a)).astype(a.real.dtype)

    def absolute(self, a: ArrayLike) -> Array:
        """The absolute value |a|: the Euclidean length of the coordinates. Its gradient at
        zero is zero."""
        return length(self.element(a))

    def conjugate(self, a: ArrayLike) -> Array:
        """The hypercomplex conjugate, which negates every basis element but the unit.

        Unlike `star`, it need not reverse products.
        """
        unit = self._unit_coordinates()
        if np.count_nonzero(unit) != 1:
            raise AlgebraError(
                f"The algebra '{self.name}' has no conjugate: its unit is not a basis element."
            )
        a = self.element(a)
        return jnp.where(unit != 0, a, -a)

    def inverse(self, a: ArrayLike) -> Array:
        """The element b with ab = ba = 1. Every coordinate is NaN where there is none."""
        given = self.element(a)
        a = core = widened(given)
        unit = jnp.broadcast_to(self.unit.astype(a.dtype), a.shape)
        # An element is invertible just if it is without its part in the nilpotent ideal, however
        # large that part is.
        if (projection := self._off_nilpotent_ideal()) is not None:
            core = jnp.matmul(a, projection.astype(a.dtype), precision="highest")
        scale = magnitude(core)
        exists = self._is_invertible(jax.lax.stop_gradient(core / scale), unit)[..., None]
        left = self.left_matrix(jnp.where(exists, core / scale, unit))
        b = jnp.linalg.solve(left, unit[..., None])[..., 0] / scale
        if projection is not None:
            # 1 − ab lies in the ideal, and each of Newton's steps squares it.
            for _ in range((self.dim - round(projection.trace())).bit_length()):
                b += self.mul(b, unit - self.mul(a, b))
        return jnp.where(exists, b, jnp.nan).astype(given.dtype)

    def left_matrix(self, a: ArrayLike) -> Array:
        """The matrix M_L(a), with ax = M_L(a) @ x."""
        a = self.element(a)
        return self.mul(a[..., None, :], self._identity(a)).mT

    def right_matrix(self, a: ArrayLike) -> Array:
        """The matrix M_R(a), with xa = x @ M_R(a)."""
        a = self.element(a)
        return self.mul(self._identity(a), a[..., None, :])

    def structure_constants(self) -> np.ndarray:
        """The array p with e_i e_j = Σ_k p[i, j, k] e_k."""
        if self.dim > MAX_CONSTANTS_DIM:
            raise AlgebraError(
                f"The algebra '{self.name}' has {self.dim}³ structure constants; they are "
                f"written out for at most {MAX_CONSTANTS_DIM} dimensions."
            )
        return self._structure_constants()

    def bilinear_forms(self) -> np.ndarray:
        """The matrices B with (ab)[k] = a @ B[k] @ b."""
        return self.structure_constants().transpose(2, 0, 1)

    def dependence(self) -> Dependence:
        """Which coordinates of a factor can affect which coordinates of a product."""
        nonzero = self._structure_constants() != 0
        return Dependence(nonzero.any(0).T, nonzero.any(1).T)

    def is_nondegenerate(self) -> bool:
        """Whether every bilinear form is invertible. This depends on the basis."""
        return bool(np.all(np.linalg.matrix_rank(self.bilinear_forms()) == self.dim))

    @property
    def splits(self) -> bool:
        """Whether the algebra is a direct sum of matrix algebras, and so has a `splitting`."""
        return self.laws.cstar

    def check_splits(self) -> None:
        if not self.splits:
            cause = "it has a nilpotent ideal" if self.laws.associative else "it is not associative"
            raise AlgebraError(
                f"The algebra '{self.name}' has no Fourier components: {cause}, so it does not "
                "split into matrix algebras. Use the `literal` method, and activations on "
                "`coordinates`."
            )

    @cached_property
    def splitting(self) -> Splitting:
        """The change of basis that turns the product into products of small matrices."""
        self.check_splits()
        return self._splitting()

    @property
    def fan(self) -> np.ndarray:
        """For each coordinate of w, the factor by which x ↦ wx multiplies a variance."""
        return np.full(self.dim, float(self.dim))

    @abstractmethod
    def _structure_constants(self) -> np.ndarray: ...

    @abstractmethod
    def _unit_coordinates(self) -> np.ndarray: ...

    @abstractmethod
    def _splitting(self) -> Splitting: ...

    def _off_nilpotent_ideal(self) -> np.ndarray | None:
        """A projection whose kernel is the largest nilpotent ideal, if there is one."""
        return None

    def _is_invertible(self, a: Array, unit: Array) -> Array:
        left = self.left_matrix(a)
        b = jnp.linalg.solve(left, unit[..., None])[..., 0]
        eps = jnp.finfo(a.dtype).eps
        # Rounding can leave a singular matrix solvable, with a solution of size 1 / eps.
        growth = jnp.linalg.matrix_norm(left, ord=1) * length(b) / length(unit)
        error = length(self.mul(b, a) - unit) / length(unit)
        return (8 * eps * growth < 1) & (error < 64 * eps * growth)

    def why_not_cstar(self) -> str:
        if not self.laws.associative:
            return "it is not associative"
        if not self.laws.involutive:
            return "no involution was given, and e* = e⁻¹ is not one"
        return "its involution is not positive (a sum of terms a*a is zero for non-zero a)"

    def element(self, a: ArrayLike) -> Array:
        """`a` as an array of floating-point coordinates, with its shape checked."""
        a = jnp.asarray(a)
        if a.shape[-1:] != (self.dim,):
            raise AlgebraError(
                f"Elements of the algebra '{self.name}' have {self.dim} coordinates on the last "
                f"axis; got shape {a.shape}."
            )
        return a.astype(jnp.result_type(a, float))

    def _identity(self, like: Array) -> Array:
        check_dim(self.name, self.dim)
        return jnp.eye(self.dim, dtype=like.dtype)


def digest(*tables: np.ndarray) -> str:
    """A hash of the tables' values, in 16 hexadecimal digits, that is the same on every machine."""
    content = b"".join(table.astype("<f8").tobytes() for table in tables)
    return hashlib.sha256(content).hexdigest()[:16]


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise AlgebraError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def check_dim(name: str, dim: int) -> None:
    if dim > MAX_DIM:
        raise AlgebraError(
            f"The algebra '{name}' is too large: the limit is {MAX_DIM} dimensions, which "
            "admits S_6 and Clifford algebras on 10 generators."
        )


def check_field(field: Field) -> Field:
    if field not in ("real", "complex"):
        raise AlgebraError(f"field must be 'real' or 'complex'; got {field!r}.")
    return field
