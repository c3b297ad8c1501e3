"""Geometric objects as elements of an algebra, and the operations of geometric algebra.

Every function takes a symmetry or an algebra first, and works on any leading axes. Embedding and
extracting scalars and vectors needs a symmetry; the rest needs only a Clifford algebra.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras import Algebra, AlgebraError, Clifford
from cstar_experiments.algebras.base import check_count
from cstar_experiments.algebras.numerics import widened
from cstar_experiments.equivariant.groups import generator_squares, projective_axes
from cstar_experiments.equivariant.subspaces import tidied
from cstar_experiments.equivariant.symmetry import Symmetry, check_symmetry

#: `exp` halves its argument up to so many times, which serves for sizes up to about a million.
MAX_HALVINGS = 20
#: Enough terms of the exponential series for float64, on an argument of size at most 1.
SERIES_TERMS = 18


def embed_scalars(symmetry: Symmetry, scalars: ArrayLike) -> Array:
    """From numbers (...) to those multiples of the unit, (..., dim)."""
    check_symmetry(symmetry)
    return _times(jnp.asarray(scalars)[..., None], symmetry.unit()[None])


def extract_scalars(symmetry: Symmetry, x: ArrayLike) -> Array:
    """From elements (..., dim) to invariant numbers (...). It undoes `embed_scalars`.

    This is the scalar part of a multivector or a quaternion, and the mean of a matrix's diagonal.
    In general it is the trace of y ↦ xy over `dim`, which no automorphism changes.
    """
    check_symmetry(symmetry)
    algebra = symmetry.algebra
    traces = np.einsum("ijj->i", algebra.structure_constants()) / algebra.dim
    return _times(algebra.element(x), traces[:, None])[..., 0]


def embed_vectors(symmetry: Symmetry, vectors: ArrayLike) -> Array:
    """From vectors (..., axes) to elements (..., dim). `rotations` says which these are.

    >>> from cstar_experiments.equivariant import orthogonal
    >>> embed_vectors(orthogonal(Clifford(2)), jnp.array([3.0, 4.0])).tolist()
    [0.0, 3.0, 4.0, 0.0]
    """
    check_symmetry(symmetry)
    axes = symmetry.vector_axes()
    return _times(_checked("vectors", vectors, len(axes)), axes)


def extract_vectors(symmetry: Symmetry, x: ArrayLike) -> Array:
    """From elements (..., dim) to their vector parts (..., axes). It undoes `embed_vectors`."""
    check_symmetry(symmetry)
    return _times(symmetry.algebra.element(x), tidied(np.linalg.pinv(symmetry.vector_axes())))


def embed_planes(space: Symmetry | Algebra, planes: ArrayLike) -> Array:
    """From rows (n, d) of shape (..., axes + 1), for the planes n·x + d = 0, to Cl(axes, 0, 1)."""
    algebra = _clifford(space)
    size = projective_axes(algebra) + 1
    return _times(_checked("planes", planes, size), np.eye(algebra.dim)[1 : size + 1])


def extract_planes(space: Symmetry | Algebra, x: ArrayLike) -> Array:
    """From elements of Cl(axes, 0, 1) to rows (n, d). It undoes `embed_planes`."""
    algebra = _clifford(space)
    return algebra.element(x)[..., 1 : projective_axes(algebra) + 2]


def embed_points(space: Symmetry | Algebra, points: ArrayLike) -> Array:
    """From positions (..., axes) to Cl(axes, 0, 1), as the meeting of planes along the axes.

    Rotations and translations commute with this. A mirror also negates the element, which stands
    for the same point but is another input to a net.
    """
    algebra = _clifford(space)
    points = _checked("points", points, projective_axes(algebra))
    homogeneous = jnp.concatenate([points, jnp.ones_like(points[..., :1])], axis=-1)
    return _times(homogeneous, _point_basis(algebra))


def extract_points(space: Symmetry | Algebra, x: ArrayLike, least_weight: float = 1e-6) -> Array:
    """From elements of Cl(axes, 0, 1) to positions (..., axes). It undoes `embed_points`.

    All multiples of an element stand for one point, so it is divided by its weight, which in space
    is the coordinate of e123. A smaller weight than `least_weight` is raised to that size, so a
    point at infinity gives a distant but finite position.
    """
    algebra = _clifford(space)
    homogeneous = _times(algebra.element(x), _point_basis(algebra).T)
    weight = homogeneous[..., -1:]
    floor = jnp.where(weight < 0, -least_weight, least_weight)
    return homogeneous[..., :-1] / jnp.where(abs(weight) < least_weight, floor, weight)


def grades(space: Symmetry | Algebra) -> np.ndarray:
    """For each coordinate, how many generators its basis element has.

    >>> grades(Clifford(3)).tolist()
    [0, 1, 1, 1, 2, 2, 2, 3]
    """
    return np.array([len(name) - 1 for name in _clifford(space).basis])


def grade(space: Symmetry | Algebra, x: ArrayLike, k: int) -> Array:
    """The part of grade `k` of elements (..., dim), with zeros for the other coordinates."""
    algebra = _clifford(space)
    check_count("The grade", k, least=0)
    if k > (highest := grades(algebra)[-1]):
        raise AlgebraError(f"'{algebra.name}' has the grades 0 to {highest}; got {k}.")
    x = algebra.element(x)
    return jnp.where(np.broadcast_to(grades(algebra) == k, x.shape), x, 0)


def wedge(space: Symmetry | Algebra, x: ArrayLike, y: ArrayLike) -> Array:
    """The outer product x ∧ y. In projective geometry it is where x and y meet."""
    algebra = _clifford(space)
    return _exterior(algebra).mul(algebra.element(x), algebra.element(y))


def dual(space: Symmetry | Algebra, x: ArrayLike) -> Array:
    """The complement: each basis element e becomes the one for which e ∧ dual(e) = e12…n.

    It needs no metric, so it exists in projective geometry too, where it swaps points and planes.
    It commutes with the rotations of Cl(n, 0), but not with mirrors, boosts or translations.

    >>> dual(Clifford(2), jnp.array([0.0, 1, 0, 0])).tolist()  # e1 to e2
    [0.0, 0.0, 1.0, 0.0]
    """
    algebra = _clifford(space)
    return _times(algebra.element(x), _complements(algebra))


def join(
    space: Symmetry | Algebra, x: ArrayLike, y: ArrayLike, reference: ArrayLike | None = None
) -> Array:
    """The regressive product, whose dual is dual(x) ∧ dual(y).

    In Cl(3,0,1) it gives the line through two points, whose length is their distance. No linear
    map or product can compute that, since none moves a null coordinate into the others.

    The join commutes with rigid motions, but gains a sign under a mirror. To commute with mirrors
    too, pass elements of Cl(n, 0, 1) as `reference`, such as the mean of the input points. The
    result is multiplied by their weight as points, which gains the same sign.

    >>> space = Clifford(3, 0, 1)
    >>> a, b = embed_points(space, jnp.array([[1.0, 1, 1], [4, 5, 1]]))
    >>> line = join(space, a, b)
    >>> float(space.mul(line, space.reverse(line))[0] ** 0.5)
    5.0
    """
    algebra = _clifford(space)
    joined = _times(wedge(algebra, dual(algebra, x), dual(algebra, y)), _complements(algebra).T)
    if reference is None:
        return joined
    weight = _times(algebra.element(reference), _point_basis(algebra)[-1:].T)
    return jnp.multiply(*jnp.broadcast_arrays(joined, weight))


def exp(space: Symmetry | Algebra, x: ArrayLike) -> Array:
    """The exponential of elements (..., dim) of any associative algebra with a unit.

    That of a bivector is a rotor: `sandwich` with exp(−θ e12 / 2) turns e1 towards e2 by θ.

    >>> plane = Clifford(2)
    >>> quarter_turn = exp(plane, jnp.array([0, 0, 0, -jnp.pi / 4]))
    >>> turned = sandwich(plane, quarter_turn, jnp.array([0.0, 1, 0, 0]))
    >>> bool(jnp.allclose(turned, jnp.array([0, 0, 1, 0]), atol=1e-5))
    True
    """
    algebra = _associative(space)
    given = algebra.element(x)
    x = widened(given)
    unit = jnp.broadcast_to(algebra.unit.astype(x.dtype), x.shape)
    # exp(x) = exp(x / 2ⁿ)^(2ⁿ), with the least n that makes the series converge quickly.
    size = abs(algebra.left_matrix(jax.lax.stop_gradient(x))).sum(-1).max(-1, keepdims=True)
    halvings = jnp.ceil(jnp.log2(jnp.maximum(size, 1)))
    small = x / 2**halvings

    def add_term(number: Array, total: Array) -> Array:
        return unit + algebra.mul(small, total) / (SERIES_TERMS - number).astype(x.dtype)

    def square(number: Array, power: Array) -> Array:
        is_due = number.astype(x.dtype) < halvings
        # Squaring a finished result could overflow, which would spoil the gradient.
        factor = jnp.where(is_due, power, unit)
        return algebra.mul(power, factor)

    with jax.default_matmul_precision("highest"):
        series = jax.lax.fori_loop(0, SERIES_TERMS, add_term, unit)
        result = jax.lax.fori_loop(0, MAX_HALVINGS, square, series)
    return jnp.where(halvings > MAX_HALVINGS, jnp.nan, result).astype(given.dtype)


def sandwich(space: Symmetry | Algebra, versor: ArrayLike, x: ArrayLike) -> Array:
    """Moves elements x by an invertible element v, as v x v⁻¹.

    In a Clifford algebra, v is a rotor or another product of vectors. If their number is odd, the
    odd grades of x are also negated, so that a single vector is the mirror that reverses it.
    """
    algebra = _associative(space)
    versor, x = jnp.broadcast_arrays(algebra.element(versor), algebra.element(x))
    if isinstance(algebra, Clifford):
        parity = np.diag((-1.0) ** grades(algebra))
        odd_part = (versor - _times(versor, parity)) / 2
        left = algebra.mul(versor - odd_part, x) + algebra.mul(odd_part, _times(x, parity))
    else:
        left = algebra.mul(versor, x)
    return algebra.mul(left, algebra.inverse(versor))


def _algebra(space: Symmetry | Algebra) -> Algebra:
    if isinstance(space, Symmetry):
        return space.algebra
    if not isinstance(space, Algebra):
        raise AlgebraError(f"Expected a Symmetry or an algebra; got {space!r}.")
    return space


def _clifford(space: Symmetry | Algebra) -> Algebra:
    algebra = _algebra(space)
    if not isinstance(algebra, Clifford):
        raise AlgebraError(f"This needs a Clifford algebra, which '{algebra.name}' is not.")
    return algebra


def _associative(space: Symmetry | Algebra) -> Algebra:
    algebra = _algebra(space)
    if not (algebra.laws.associative and algebra.laws.unital):
        raise AlgebraError(
            f"This needs an associative algebra with a unit, which '{algebra.name}' is not."
        )
    return algebra


@cache
def _exterior(algebra: Algebra) -> Algebra:
    """The algebra on as many generators, all null. Its product is the outer product."""
    return Clifford(r=len(generator_squares(algebra)))


@cache
def _complements(algebra: Algebra) -> np.ndarray:
    """(dim, dim): row i is the dual of basis element i."""
    return _exterior(algebra).structure_constants()[:, :, -1]


def _point_basis(algebra: Algebra) -> np.ndarray:
    """(axes + 1, dim): the elements for a point's coordinates, and last for its weight.

    They are the generators' duals, with the sign that makes the origin +e12…n. So a plane wedged
    with a point is a multiple of n·x + d, which is zero just if the point lies in the plane.
    """
    axes = projective_axes(algebra)
    return (-1) ** axes * _complements(algebra)[1 : axes + 2]


def _checked(name: str, a: ArrayLike, size: int) -> Array:
    a = jnp.asarray(a)
    if a.shape[-1:] != (size,):
        raise AlgebraError(f"{name} must have the shape (..., {size}) here; got {a.shape}.")
    return a


def _times(x: Array, matrix: np.ndarray) -> Array:
    """`x @ matrix` in the floating-point type of x, and without a GPU's coarser rounding."""
    dtype = jnp.result_type(x, float)
    return jnp.matmul(x.astype(dtype), jnp.asarray(matrix, dtype), precision="highest")
