"""A group of automorphisms of an algebra, what the layers derive from it, and a test against it."""

from collections.abc import Callable
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from scipy.linalg import block_diag

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.algebras.equality import ComparedByValue
from cstar_experiments.equivariant import subspaces
from cstar_experiments.equivariant.subspaces import tidied
from cstar_experiments.layers.equivariance import chosen_action

#: The linear maps are found among dim² unknowns, which takes minutes for larger algebras.
MAX_DIM = 64
#: How far, relative to their size, g(xy) and g(x) g(y) may differ.
TOLERANCE = 1e-10


class Adapted(NamedTuple):
    """A symmetry in the basis that lists its components in turn, in which the layers compute."""

    #: (dim, dim), orthonormal columns. An element x has the adapted coordinates `x @ basis`.
    basis: np.ndarray
    #: The adapted coordinates of each component.
    components: tuple[range, ...]
    #: (count, dim, dim): the linear maps.
    maps: np.ndarray
    #: (count, dim): the invariant elements.
    invariants: np.ndarray
    #: (dim, dim): the invariant form, with one block for each component.
    form: np.ndarray
    #: (dim, dim, dim): the structure constants.
    constants: np.ndarray


class Symmetry(ComparedByValue):
    """A group that acts on an algebra by automorphisms, so that g(xy) = g(x) g(y).

    The algebra falls into *components*, subspaces that the group keeps apart: the grades of a
    Clifford algebra, or the trace, the traceless symmetric part and the antisymmetric part of a
    matrix. The layers' weights refer to the bases below, which are the same on every machine and
    for every choice of generators.

    Args:
        algebra: A real algebra of at most 64 dimensions.
        automorphisms: Matrices (generators, dim, dim) in float64, which act as `g @ x` and generate
            the group. For a continuous group it is enough that their products come arbitrarily
            close to every element, as the powers of a rotation by one radian do.
        vectors: Optional rows (axes, dim): the element that stands for each axis of space.
            `embed_vectors` and `ParticleNet` need them.
        name: How messages call the group.

    >>> from cstar_experiments.algebras import Complex
    >>> conjugation = Symmetry(Complex(), [np.diag([1, -1])])
    >>> conjugation.linear_maps.tolist()
    [[[1.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [0.0, 1.0]]]
    >>> Symmetry(Complex(), [np.diag([1, 2])])
    Traceback (most recent call last):
    cstar_experiments.algebras.base.AlgebraError: Matrix 0 is no automorphism of 'complex': ...
    """

    def __init__(
        self,
        algebra: Algebra,
        automorphisms: Any,
        *,
        vectors: Any = None,
        name: str = "automorphisms",
    ) -> None:
        check_algebra(algebra)
        self.algebra, self.name = algebra, f"{name} of {algebra.name}"
        self.automorphisms = _checked_automorphisms(algebra, automorphisms)
        self.vectors = None if vectors is None else self._checked_vectors(vectors)

    def __repr__(self) -> str:
        return f"<Symmetry: {self.name}>"

    @property
    def linear_maps(self) -> np.ndarray:
        """A basis (count, dim, dim) of the linear maps that commute with the group.

        Each leads from one component to one component. Those that stay within one come first.
        """
        basis = self.adapted.basis
        return tidied(basis @ self.adapted.maps @ basis.T)

    @property
    def projections(self) -> np.ndarray:
        """The projection onto each component: (components, dim, dim). They sum to the identity."""
        spans = [self.adapted.basis[:, component] for component in self.adapted.components]
        return tidied(np.array([span @ span.T for span in spans]))

    @property
    def invariants(self) -> np.ndarray:
        """A basis (count, dim) of the elements that the group leaves alone, where a bias lies."""
        return tidied(self.adapted.invariants @ self.adapted.basis.T)

    @property
    def form(self) -> np.ndarray:
        """A symmetric matrix (dim, dim) for which `x @ form @ y` is invariant.

        It never pairs two components. It is indefinite in spacetime, and degenerate in projective
        geometry.
        """
        basis = self.adapted.basis
        return tidied(basis @ self.adapted.form @ basis.T)

    @cached_property
    def paths(self) -> tuple[tuple[int, int, int], ...]:
        """The triples (a, b, c) for which component a times component b has a part in c."""
        components, constants = self.adapted.components, self.adapted.constants
        return tuple(
            (a, b, c)
            for a, b, c in product(range(len(components)), repeat=3)
            if constants[np.ix_(components[a], components[b], components[c])].any()
        )

    @cached_property
    def adapted(self) -> Adapted:
        """All of the above in the basis of the components."""
        spans = subspaces.invariant_subspaces(self.automorphisms)
        ends = accumulate((span.shape[1] for span in spans), initial=0)
        components = tuple(range(start, stop) for start, stop in pairwise(ends))
        basis = np.concatenate(spans, axis=1)
        group = subspaces.restricted(self.automorphisms, basis)
        on_spans = [subspaces.restricted(self.automorphisms, span) for span in spans]
        constants = self.algebra.structure_constants()
        constants = np.einsum("ijk,ia,jb,kc->abc", constants, basis, basis, basis, optimize=True)
        return Adapted(
            basis,
            components,
            subspaces.equivariant_maps(group, components),
            subspaces.fixed_vectors(group),
            block_diag(*map(subspaces.invariant_form, on_spans)),
            tidied(constants),
        )

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Random elements (count, dim, dim) of the group: products of generators and inverses."""
        check_count("count", count)
        factors = np.concatenate([self.automorphisms, np.linalg.inv(self.automorphisms)])
        rng = np.random.default_rng(seed)
        words = [rng.choice(factors, size=rng.integers(5, 9)) for _ in range(count)]
        return np.array([reduce(np.matmul, word) for word in words])

    def unit(self) -> np.ndarray:
        """The algebra's unit (dim,) in float64, whose multiples stand for scalars."""
        with jax.ensure_compile_time_eval(), jax.enable_x64():
            return np.asarray(self.algebra.unit, float)

    def vector_axes(self) -> np.ndarray:
        """`vectors`, or an error that says why this symmetry has none."""
        if self.vectors is None:
            raise AlgebraError(
                f"The symmetry '{self.name}' has no vectors: no part of the algebra is known to "
                "move as they do. Pass `vectors` to Symmetry. For 3 × 3 matrices, whose "
                "conjugation cannot see a reflection, use rotations(Matrices(3)) or "
                "orthogonal(Matrices(4), axes=3)."
            )
        return self.vectors

    def _checked_vectors(self, vectors: Any) -> np.ndarray:
        dim = self.algebra.dim
        rows = _real_array("vectors", vectors)
        if rows.ndim != 2 or rows.shape[1] != dim or np.linalg.matrix_rank(rows) != len(rows):
            raise AlgebraError(
                f"vectors must be independent rows of the shape (axes, {dim}); got {rows.shape}."
            )
        inside = np.linalg.pinv(rows) @ rows
        outside = np.eye(dim) - inside
        # A translation adds to a vector a part whose products with all elements have no trace.
        # Reading the vector back drops that part, so only the rest has to stay in the span.
        constants = self.algebra.structure_constants()
        traces = constants @ np.einsum("ijj->i", constants)
        for number, g in enumerate(self.automorphisms):
            leaves, enters = traces @ outside @ g @ inside, inside @ g @ outside
            if max(abs(leaves).max(), abs(enters).max()) > subspaces.RANK_TOLERANCE:
                raise AlgebraError(f"Matrix {number} mixes `vectors` with the rest of the algebra.")
        return rows


#: How a group element moves an array: by name, or as a function of the array and its matrix.
Action = str | Callable[[np.ndarray, np.ndarray], ArrayLike]


def assert_equivariant(
    function: Callable[[Any], Any],
    symmetry: Symmetry,
    x: ArrayLike,
    inputs: Action = "elements",
    outputs: Action | None = None,
    tolerance: float | None = None,
    samples: int = 4,
) -> None:
    """Raises `AssertionError` unless function(g · x) = g · function(x).

    It tries every generator g, and then `samples` random elements of the group. Give it random
    inputs and weights: a symmetric input or a zero weight proves nothing.

    Args:
        inputs: How g moves `x`. `elements` acts on a last axis of `dim` coordinates, `vectors` on a
            last axis of space, and `invariant` leaves it alone. A function of an array and g's
            matrix gives any other action.
        outputs: How g moves the outputs; by default, as it does the inputs.
        tolerance: Relative to the largest output. The default asks for half of its type's digits.

    >>> from cstar_experiments.algebras import Quaternion
    >>> from cstar_experiments.equivariant import rotations
    >>> H, x = Quaternion(), np.array([1.0, 2, -3, 5])
    >>> assert_equivariant(lambda q: H.mul(q, q), rotations(H), x)
    >>> assert_equivariant(jnp.tanh, rotations(H), x)
    Traceback (most recent call last):
    AssertionError: Not equivariant to generator 0 in 'rotations of quaternion': the outputs ...
    """
    check_symmetry(symmetry)
    move_input = _action(symmetry, inputs)
    move_output = _action(symmetry, inputs if outputs is None else outputs)
    x, y = np.asarray(x), np.asarray(function(x))
    input_type = jnp.result_type(x, float)
    if tolerance is None:
        tolerance = float(jnp.finfo(jnp.result_type(y, float)).eps) ** 0.5
    elements = {f"generator {n}": g for n, g in enumerate(symmetry.automorphisms)}
    if samples:
        elements |= {f"random element {n}": g for n, g in enumerate(symmetry.sample(samples))}
    for name, g in elements.items():
        found = np.asarray(function(np.asarray(move_input(x, g), input_type)), float)
        wanted = np.asarray(move_output(y, g), float)
        problem = f"Not equivariant to {name} in '{symmetry.name}': the outputs"
        if found.shape != wanted.shape:
            raise AssertionError(f"{problem} have the shape {found.shape}, not {wanted.shape}.")
        if not (np.isfinite(found).all() and np.isfinite(wanted).all()):
            raise AssertionError(f"{problem} are not finite.")
        if (error := abs(found - wanted).max() / (abs(wanted).max() or 1)) > tolerance:
            raise AssertionError(
                f"{problem} differ by {error:.2g} of the largest, where {tolerance:.2g} is allowed."
            )


def check_symmetry(symmetry: object) -> None:
    if not isinstance(symmetry, Symmetry):
        raise AlgebraError(
            f"Expected a Symmetry, such as orthogonal(Clifford(3)); got {symmetry!r}."
        )


def check_algebra(algebra: object) -> None:
    if not isinstance(algebra, Algebra):
        raise AlgebraError(f"A symmetry acts on an algebra, such as Clifford(3); got {algebra!r}.")
    if algebra.field != "real":
        raise AlgebraError(f"A symmetry acts on a real algebra; '{algebra.name}' is complex.")
    if algebra.dim > MAX_DIM:
        raise AlgebraError(
            f"Symmetries are solved for at most {MAX_DIM} dimensions; '{algebra.name}' has "
            f"{algebra.dim}."
        )


def _checked_automorphisms(algebra: Algebra, automorphisms: Any) -> np.ndarray:
    group, dim = _real_array("automorphisms", automorphisms), algebra.dim
    if group.shape[1:] != (dim, dim) or not len(group):
        raise AlgebraError(
            f"automorphisms must list one or more {dim} × {dim} matrices for '{algebra.name}'; "
            f"got the shape {group.shape}."
        )
    constants = algebra.structure_constants()
    for number, g in enumerate(group):
        problem = f"Matrix {number} is no automorphism of '{algebra.name}'"
        if np.linalg.matrix_rank(g) < dim:
            raise AlgebraError(f"{problem}: it is not invertible.")
        moved_products = constants @ g.T
        products_of_moved = np.einsum("ai,bj,abk->ijk", g, g, constants, optimize=True)
        errors = abs(moved_products - products_of_moved).max(-1) / abs(g).max() ** 2
        if errors.max() > TOLERANCE:
            x, y = (algebra.basis[i] for i in np.unravel_index(errors.argmax(), errors.shape))
            advice = " If that is rounding, compute it in float64." if errors.max() < 1e-4 else ""
            raise AlgebraError(
                f"{problem}: for x = {x} and y = {y}, g(xy) and g(x) g(y) have a relative "
                f"difference of {errors.max():.2g}.{advice}"
            )
    return group


def _real_array(name: str, value: Any) -> np.ndarray:
    """A read-only copy in float64."""
    problem = f"{name} must be an array of finite real numbers."
    try:
        array = np.array(value).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise AlgebraError(problem) from error
    if not np.isfinite(array).all():
        raise AlgebraError(problem)
    array.flags.writeable = False
    return array


def _action(symmetry: Symmetry, action: Action) -> Callable[[np.ndarray, np.ndarray], ArrayLike]:
    def times(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
        if x.shape[-1:] != (len(matrix),):
            raise AlgebraError(
                f"The {action} of '{symmetry.name}' have {len(matrix)} coordinates on the last "
                f"axis; got shape {x.shape}."
            )
        return x @ matrix.T

    def move_vectors(x: np.ndarray, g: np.ndarray) -> np.ndarray:
        axes = symmetry.vector_axes()
        return times(np.linalg.pinv(axes.T) @ g @ axes.T, x)

    named = {
        "elements": lambda x, g: times(g, x),
        "vectors": move_vectors,
        "invariant": lambda x, g: x,
    }
    return chosen_action(action, named)
