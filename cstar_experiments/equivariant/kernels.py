"""The layers' arithmetic, on the layout that a CPU is fastest at.

An input (rows, features, dim) is held as `Coordinates`: a list of `dim` arrays (features, rows),
one for each coordinate in the symmetry's adapted basis. The linear maps and the product are very
sparse in that basis, so each nonzero term is written out. Every operation then runs along the long
axis of rows, and none has to gather or permute coordinates.

Nothing here checks its arguments. `functions` does, and documents the weights.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.equivariant.subspaces import tidied
from cstar_experiments.equivariant.symmetry import Symmetry

Coordinates = list[Array]

METHODS = ("auto", "sparse", "literal")
#: Added to a squared norm, so that its root has a finite gradient at zero and on null vectors.
EPSILON = 1e-6
#: A product with more nonzero terms than this takes too long to compile when written out.
MAX_SPARSE_TERMS = 600

#: A net repeats its layers, and a jitted function is traced and differentiated only once.
traced_once = partial(jax.jit, static_argnames="symmetry")


def chosen_method(symmetry: Symmetry, method: str) -> str:
    """`sparse` or `literal`."""
    if method not in METHODS:
        raise AlgebraError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    if method != "auto":
        return method
    few_terms = np.count_nonzero(symmetry.adapted.constants) <= MAX_SPARSE_TERMS
    return "sparse" if few_terms and jax.default_backend() == "cpu" else "literal"


def to_coordinates(symmetry: Symmetry, x: Array) -> Coordinates:
    """From elements (..., features, dim). The leading axes become the rows."""
    rows = x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
    return transformed(symmetry.adapted.basis.T, jnp.unstack(rows.transpose(2, 1, 0)))


def to_elements(symmetry: Symmetry, x: Coordinates, batch: tuple[int, ...]) -> Array:
    """To elements (*batch, features, dim)."""
    rows = jnp.stack(transformed(symmetry.adapted.basis, x)).transpose(2, 1, 0)
    return rows.reshape(*batch, *rows.shape[1:])


def transformed(matrix: np.ndarray, x: Sequence[Array]) -> Coordinates:
    """`matrix @ x`, for a constant sparse matrix."""
    return [_combination(zip(row, x, strict=True), like=x[0]) for row in matrix]


@traced_once
def linear(
    symmetry: Symmetry, x: Coordinates, kernel: Array, bias: Array | None = None
) -> Coordinates:
    """One matrix product (out, in) @ (in, rows) for each nonzero entry of each linear map."""
    weights = jnp.unstack(kernel.mT)
    outputs = _through_maps(symmetry, lambda m, j: weights[m] @ x[j])
    return outputs if bias is None else biased(symmetry, outputs, bias)


@traced_once
def linear_on_elements(symmetry: Symmetry, x: Array, kernel: Array) -> Array:
    """`linear` on (..., features, dim). For one layer alone, transposing the rows does not pay."""
    basis, weights = symmetry.adapted.basis, jnp.unstack(kernel)
    inputs = transformed(basis.T, jnp.unstack(x.reshape(-1, *x.shape[-2:]), axis=-1))
    outputs = _through_maps(symmetry, lambda m, j: inputs[j] @ weights[m])
    rows = jnp.stack(transformed(basis, outputs)).transpose(1, 2, 0)
    return rows.reshape(*x.shape[:-2], *rows.shape[1:])


def biased(symmetry: Symmetry, x: Coordinates, bias: Array) -> Coordinates:
    """`x` plus a combination (invariants, features) of the invariant elements."""
    columns = jnp.unstack(bias[..., None])
    return [
        _combination([(1, coordinate), *zip(shares, columns, strict=True)])
        for coordinate, shares in zip(x, symmetry.adapted.invariants.T, strict=True)
    ]


def with_scalars(symmetry: Symmetry, x: Coordinates, scalars: Array, kernel: Array) -> Coordinates:
    """`x` plus `linear` of multiples (in, rows) of the unit, without the work on their zeros."""
    images = tidied(symmetry.adapted.maps @ (symmetry.unit() @ symmetry.adapted.basis))
    used = np.flatnonzero(images.any(1))
    mixed = [kernel[m].T @ scalars for m in used]
    return [
        _combination([(1, coordinate), *zip(shares, mixed, strict=True)])
        for coordinate, shares in zip(x, images[used].T, strict=True)
    ]


@traced_once
def gate(symmetry: Symmetry, x: Coordinates, scale: Array, bias: Array) -> Coordinates:
    adapted = symmetry.adapted
    signals = _squared_norms(symmetry, x)
    for number, component in enumerate(adapted.components):
        # A single invariant coordinate is read as it is, since its square would lose the sign.
        if len(component) == 1 and adapted.invariants[:, component].any():
            signals[number] = x[component[0]]
    gates = [
        jax.nn.sigmoid(a * signal + b)
        for signal, a, b in zip(signals, _columns(scale), _columns(bias), strict=True)
    ]
    return _stored(_scaled(symmetry, x, gates))


@traced_once
def norm(symmetry: Symmetry, x: Coordinates, scale: Array) -> Coordinates:
    lengths = jnp.sqrt(reduce(operator.add, _absolute_squares(symmetry, x)) + EPSILON)
    factor = scale[:, None] / lengths.mean(0, keepdims=True)
    return [coordinate * factor for coordinate in x]


@partial(jax.jit, static_argnames=("symmetry", "method"))
def product(
    symmetry: Symmetry,
    x: Coordinates,
    kernel: Array,
    right_kernel: Array,
    damping: Array,
    path_weights: Array,
    bias: Array | None = None,
    left_kernel: Array | None = None,
    *,
    method: str,
) -> Coordinates:
    left = x if left_kernel is None else linear(symmetry, x, left_kernel)
    # One wide layer reads x once, where two would read it twice.
    both = linear(symmetry, x, jnp.concatenate([kernel, right_kernel], axis=-1))
    halves = [jnp.split(coordinate, 2) for coordinate in both]
    affine, right = [first for first, _ in halves], [second for _, second in halves]
    if bias is not None:
        affine = biased(symmetry, affine, bias)
    right = _damped(symmetry, right, damping)
    pairs = zip(affine, weighted_product(symmetry, left, right, path_weights, method), strict=True)
    return _stored([(first + second) * math.sqrt(0.5) for first, second in pairs])


def weighted_product(
    symmetry: Symmetry, x: Coordinates, y: Coordinates, weights: Array, method: str
) -> Coordinates:
    if method == "literal":
        return _literal_product(symmetry, x, y, weights)
    # The backward pass multiplies x and y again, which is quicker than storing every path's result.
    return jax.checkpoint(partial(_sparse_product, symmetry))(x, y, weights)


def _through_maps(symmetry: Symmetry, mixed: Callable[[int, int], Array]) -> Coordinates:
    """Coordinate k is Σ maps[m, k, j] mixed(m, j), over the nonzero entries of the linear maps."""
    return [
        _combination((entries[m, j], mixed(m, j)) for m, j in np.argwhere(entries).tolist())
        for entries in symmetry.adapted.maps.swapaxes(0, 1)
    ]


def _sparse_product(
    symmetry: Symmetry, x: Coordinates, y: Coordinates, weights: Array
) -> Coordinates:
    components, constants = symmetry.adapted.components, symmetry.adapted.constants
    ones = jnp.ones((1, x[0].shape[1]), weights.dtype)
    terms: list[list[tuple[float, Array]]] = [[] for _ in x]
    for (a, b, c), column in zip(symmetry.paths, _columns(weights), strict=True):
        # A broadcast, written so that its gradient is one matrix product for the whole path. XLA's
        # own sum over the rows takes twice as long.
        weight = jnp.matmul(column, ones, precision="highest")
        for k in components[c]:
            pairs = [(i, j) for i in components[a] for j in components[b] if constants[i, j, k]]
            if pairs:
                part = _combination((constants[i, j, k], x[i] * y[j]) for i, j in pairs)
                terms[k].append((1, weight * part))
    return [_combination(parts, like=x[0]) for parts in terms]


def _literal_product(
    symmetry: Symmetry, x: Coordinates, y: Coordinates, weights: Array
) -> Coordinates:
    components, constants = symmetry.adapted.components, symmetry.adapted.constants
    path_of_term = np.zeros(constants.shape, np.int32)
    for number, (a, b, c) in enumerate(symmetry.paths):
        path_of_term[np.ix_(components[a], components[b], components[c])] = number
    table = weights[path_of_term] * jnp.asarray(constants[..., None], weights.dtype)
    return list(jnp.unstack(jnp.einsum("ijkf,ifr,jfr->kfr", table, jnp.stack(x), jnp.stack(y))))


def _damped(symmetry: Symmetry, x: Coordinates, damping: Array) -> Coordinates:
    """Divides each component by a blend of 1 and its length, in which the length has σ(damping)."""
    shares = _columns(jax.nn.sigmoid(damping))
    factors = [
        1 / (share * jnp.sqrt(square + EPSILON) + (1 - share))
        for square, share in zip(_absolute_squares(symmetry, x), shares, strict=True)
    ]
    return _stored(_scaled(symmetry, x, factors))


def _squared_norms(symmetry: Symmetry, x: Coordinates) -> list[Array]:
    """The invariant form of each component with itself: an array (features, rows) for each."""
    form = symmetry.adapted.form
    return [
        _combination(
            ((form[i, j], x[i] * x[j]) for i in component for j in component if form[i, j]),
            like=x[0],
        )
        for component in symmetry.adapted.components
    ]


def _absolute_squares(symmetry: Symmetry, x: Coordinates) -> list[Array]:
    """`_squared_norms` without their signs, which only an indefinite form gives them."""
    squares = _squared_norms(symmetry, x)
    if np.linalg.eigvalsh(symmetry.adapted.form).min() > -EPSILON:
        return squares
    return [jnp.abs(square) for square in squares]


def _scaled(symmetry: Symmetry, x: Coordinates, factors: list[Array]) -> Coordinates:
    """Each component times its own factor."""
    pairs = zip(symmetry.adapted.components, factors, strict=True)
    return [x[i] * factor for component, factor in pairs for i in component]


def _columns(weights: Array) -> tuple[Array, ...]:
    """The rows of (count, features), each as a column (features, 1) that broadcasts over rows."""
    return jnp.unstack(weights[..., None])


def _stored(x: Coordinates) -> Coordinates:
    """`x` unchanged, but computed only once, and its gradient too.

    XLA repeats cheap arithmetic inside every loop that reads its result, and each coordinate of a
    product is read by `dim` loops. It never repeats a division. So we divide by a 1 that it cannot
    see through. A barrier around `x` itself would be removed before the loops are formed.
    """
    one = jax.lax.optimization_barrier(jnp.ones((), x[0].dtype))
    return [coordinate / one for coordinate in x]


def _combination(terms: Iterable[tuple[float, Array]], like: Array | None = None) -> Array:
    """Σ coefficient · array, with no work for a coefficient of 0 or ±1. If empty, zeros `like`."""
    total = None
    for coefficient, array in terms:
        if coefficient == 0:
            continue
        term = array if abs(coefficient) == 1 else array * float(abs(coefficient))
        if total is None:
            total = term if coefficient > 0 else -term
        else:
            total = total + term if coefficient > 0 else total - term
    if total is None:
        assert like is not None
        return jnp.zeros_like(like)
    return total
