"""C(Z) and the operators on L², against closed forms and the finite algebras of their grids."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.polynomial import Chebyshev

from cstar_experiments.algebras import AlgebraError, Diagonal, Matrices
from cstar_experiments.algebras.functions import BASES, Functions
from cstar_experiments.algebras.operators import (
    IntegralOperators,
    MultiplicationOperators,
    Operator,
)
from cstar_experiments.data.functions.sources import midpoints

GRIDS = (8, 32, 128)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def random(seed, *shape):
    return jnp.asarray(np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j])


def test_functions_agree_with_numpys_chebyshev_series():
    algebra, z = Functions(4, (-2, 5)), np.linspace(-2, 5, 9)
    a, b = (np.asarray(random(seed, 4).real) for seed in (0, 1))
    product = Chebyshev(a, (-2, 5)) * Chebyshev(b, (-2, 5))
    np.testing.assert_allclose(algebra.mul(a, b), product.coef, atol=1e-12)
    np.testing.assert_allclose(algebra.evaluate(product.coef, z), product(z), atol=1e-12)
    turning = product.deriv().roots().real.clip(-2, 5)
    assert algebra.norm(product.coef) == pytest.approx(abs(product([-2, 5, *turning])).max(), 2e-5)


@pytest.mark.parametrize("basis", BASES)
def test_a_grid_turns_functions_into_diagonal_matrices(basis):
    algebra, grid = MultiplicationOperators(4, (1, 3), basis), [1, 1.2, 2, 2.5, 3]
    a, b = random(0, 4), random(1, 4)

    @jax.jit
    def sides(a, b):
        (finite, x), (_, y) = algebra.discretise(a, grid), algebra.discretise(b, grid)
        assert isinstance(finite, Diagonal) and finite.size == 5
        elements = (algebra.mul(a, b), algebra.star(a), algebra.unit)
        ours = [algebra.discretise(element, grid)[1] for element in elements]
        norms = algebra.norm(algebra.mul(algebra.star(a), a)), algebra.norm(a) ** 2
        return ours, [finite.mul(x, y), finite.star(x), finite.unit], norms

    ours, theirs, norms = sides(a, b)
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
    np.testing.assert_allclose(*norms, rtol=1e-4)


def test_integral_operators_obey_the_laws_and_do_not_commute():
    algebra = IntegralOperators(3, (-1, 2), "cosine")
    mul, star, grid = algebra.mul, algebra.star, np.linspace(-1, 2, 7)

    @jax.jit
    def sides(a, b, c):
        pairs = [
            (mul(mul(a, b), c), mul(a, mul(b, c))),
            (star(mul(a, b)), mul(star(b), star(a))),
            (mul(algebra.unit, a), a),
            (mul(a, b), mul(b, a)),
        ]
        gaps = [algebra.discretise(x, grid)[1] - algebra.discretise(y, grid)[1] for x, y in pairs]
        norms = algebra.norm(mul(star(a), a), 64), algebra.norm(a, 64) ** 2
        return abs(jnp.stack(gaps)).max(1), norms

    gaps, norms = sides(*(Operator(random(n, 3), random(n + 3, 3, 3)) for n in range(3)))
    assert gaps[:3].max() < 1e-10 and gaps[3] > 1
    np.testing.assert_allclose(*norms, rtol=1e-6)


def distances(algebra, a, b, points):
    """How far the grid's product, adjoint and norm are from the closed forms, on an uneven grid.

    a = s + ∫ s t² · dt and b = ∫ (1 + t) · dt, applied to v(s) = eˢ.
    """
    s = midpoints(points) ** 1.5
    root = np.sqrt(algebra.functions.cell_widths(s))
    (finite, x), (_, y) = algebra.discretise(a, s), algebra.discretise(b, s)
    assert isinstance(finite, Matrices) and finite.size == points

    def miss(matrix, expected):
        return jnp.linalg.norm(
            matrix.reshape(points, points) @ (root * np.exp(s)) - root * expected
        )

    # ∫ (1 + t) eᵗ dt = e, ∫ t eᵗ dt = 1, and b has rank one: ‖b‖ = ‖1‖ ‖1 + t‖.
    product, adjoint = 4 * np.e * s / 3, s * np.exp(s) + s**2
    return jnp.stack(
        [
            miss(finite.mul(x, y), product),
            miss(algebra.discretise(algebra.mul(a, b), s)[1], product),
            miss(finite.star(x), adjoint),
            miss(algebra.discretise(algebra.star(a), s)[1], adjoint),
            abs(finite.norm(y) - np.sqrt(7 / 3)),
        ]
    )


def test_product_adjoint_and_norm_converge_to_closed_forms():
    algebra = IntegralOperators(3)
    a = algebra.expand(lambda s: s, lambda s, t: s * t**2)
    b = algebra.expand(lambda s: 0 * s, lambda s, t: 1 + t)
    compiled = jax.jit(distances, static_argnums=(0, 3))
    coarse, middle, fine = (np.asarray(compiled(algebra, a, b, points)) for points in GRIDS)
    # The rule is of second order: four times the points, about a sixteenth of the error.
    assert (middle < coarse / 10).all() and (fine < middle / 10).all() and fine.max() < 1e-3
    assert algebra.norm(b) == pytest.approx(np.sqrt(7 / 3), rel=1e-10)


def test_the_norm_of_a_multiplication_converges_to_its_supremum():
    algebra = MultiplicationOperators(3)
    a = algebra.expand(lambda s: s * (1 - s))
    gaps = [0.25 - Diagonal.norm(*algebra.discretise(a, midpoints(points))) for points in GRIDS]
    np.testing.assert_allclose(gaps, [1 / (2 * points) ** 2 for points in GRIDS])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([0.5, 1.01], r"z = 1.01 lies outside the interval \[0, 1\]"),
        ([0.5, np.nan], "z = nan lies outside"),
        ([0.2, 0.2], "none repeated"),
        ([[0.1, 0.2]], "list of points"),
    ],
)
def test_bad_grids_are_refused(grid, message):
    with pytest.raises(AlgebraError, match=message):
        Functions(2).discretise(np.ones(2), grid)
