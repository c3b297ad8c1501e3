"""The nets over functions, operators and matrices, against their definitions."""

import jax
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from support.random_weights import randomised

from cstar_experiments.algebras import AlgebraError, BlockDiagonal, Diagonal, Matrices
from cstar_experiments.algebras.functions import Functions
from cstar_experiments.algebras.operators import (
    IntegralOperators,
    MultiplicationOperators,
    Operator,
)
from cstar_experiments.data.functions.sources import midpoints
from cstar_experiments.nets.function_mlp import FunctionMLP
from cstar_experiments.nets.operator_net import OperatorNet
from cstar_experiments.nets.shallow import ShallowNet


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


def test_the_net_at_z_is_the_plain_mlp_with_its_weights_evaluated_at_z():
    z, x = [-10, 3.7, 50], normal(3, 7, 5)
    params, apply = randomised(FunctionMLP(Functions(4, (-10, 50)), 2, 6, 3), x, z)
    for point, v, output in zip(z, x, apply(x), strict=True):
        at = {name: chebval((point - 20) / 30, weights) for name, weights in params.items()}
        for depth in range(3):
            v = np.maximum(v, 0.01 * v) if depth else v
            v = v @ at[f"kernel_{depth}"] + at[f"bias_{depth}"]
        np.testing.assert_allclose(output, v, atol=1e-12)


@pytest.mark.parametrize("kind", [MultiplicationOperators, IntegralOperators])
def test_only_a_kernel_lets_the_output_at_a_point_depend_on_the_input_elsewhere(kind):
    x = normal(1, 9, 2)
    _, apply = randomised(OperatorNet(kind(4), 3, 5, 3), x, midpoints(9))
    depends = abs(jax.jit(jax.jacobian(apply))(x)).max((0, 2, 3, 5)) > 0
    expected = np.eye(9) if kind is MultiplicationOperators else np.ones((9, 9))
    np.testing.assert_array_equal(depends, expected)


def test_an_operator_layer_applies_the_matrices_that_its_weights_become_on_the_grid():
    algebra, grid, x = IntegralOperators(4, (0, 2)), 2 * midpoints(9) ** 2, normal(5, 9, 2)
    params, apply = randomised(OperatorNet(algebra, 3, 1, 1), x, grid)
    weights = Operator(
        params["multiplier_0"].transpose(1, 2, 0), params["kernel_0"].transpose(1, 3, 2, 0)
    )
    matrices = algebra.discretise(weights, grid)[1].reshape(2, 3, 9, 9)
    root = np.sqrt(algebra.functions.cell_widths(grid))[:, None]
    bias = chebval(grid - 1, params["bias_0"]).T
    expected = np.einsum("iost,bti->bso", matrices, root * x) / root + bias
    np.testing.assert_allclose(apply(x), expected, atol=1e-12)


def test_an_operator_net_converges_as_its_grid_is_refined():
    outputs = []
    for factor in (1, 3, 9):  # Odd factors keep the first grid's midpoints.
        grid = midpoints(15 * factor)
        x = np.sin(5 * grid)[None, :, None]
        _, apply = randomised(OperatorNet(IntegralOperators(3), 1, 4, 2), x, grid)
        outputs.append(apply(x)[0, factor // 2 :: factor])
    first, second = abs(np.diff(outputs, axis=0)).max((1, 2))
    assert 0 < second < first / 7


@pytest.mark.parametrize(
    ("net", "grid", "message"),
    [
        (OperatorNet(IntegralOperators(2), 1, 2, 2), midpoints(5), "5 points, but the data has 4"),
        (OperatorNet(IntegralOperators(2), 1, 2, 2), 2 * midpoints(4), "z = 1.25 lies outside"),
        (FunctionMLP(Functions(2), 1, 2, 2), [0, 1], "2 points, but the data has 3"),
        (FunctionMLP(Functions(2), 1, 2, 2), [0, 1, -0.5], "z = -0.5 lies outside"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(net, grid, message):
    with pytest.raises(AlgebraError, match=message):
        randomised(net, normal(3, 4, 1), grid)


@pytest.mark.parametrize("algebra", [Matrices(3), Diagonal(3), BlockDiagonal([1, 2])])
def test_the_shallow_net_is_the_theorems_formula(algebra):
    x = normal(5, 2, 3, 3)
    params, apply = randomised(ShallowNet(algebra, 4), x)
    first, second, start = np.zeros((4, 2, 3, 3)), np.zeros((4, 3, 3)), 0
    for n, size in enumerate(algebra.blocks):
        block = slice(start, start + size)
        first[..., block, block] = (
            params[f"first_{n}"].reshape(2, size, 4, size).transpose(2, 0, 3, 1)
        )
        second[..., block, block] = params[f"second_{n}"]
        start += size
    expected = sum(
        w2.T @ np.maximum(w1[0] @ x[:, 0] + w1[1] @ x[:, 1] + b, 0)
        for w1, w2, b in zip(first, second, params["bias"].transpose(1, 2, 0), strict=True)
    )
    np.testing.assert_allclose(apply(x), expected, atol=1e-12)
