"""What cannot affect an output by the definition has no effect at all, even if huge or NaN."""

from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal
from support.algebra_zoo import draw, jit, named
from support.layer_oracles import random_variables

from cstar_experiments import algebras as a
from cstar_experiments import layers, nets
from cstar_experiments import nnx as algebra_nnx
from cstar_experiments.layers.convolution import by_tiles, by_xla
from cstar_experiments.layers.convolution_costs import cheapest
from cstar_experiments.layers.windows import Window

H, REAL = named("quaternion"), named("real")
slow = partial(pytest.param, marks=pytest.mark.slow)
#: 2 × 2 matrices and a number, as a user's table. Unlike `BlockDiagonal`, it knows of no blocks.
TWO_BLOCKS = a.TableAlgebra(a.BlockDiagonal([2, 1]).structure_constants())


@pytest.fixture
def largest_tiles(monkeypatch):
    """Small arrays take the tiles that a wide layer would."""
    monkeypatch.setattr(
        "cstar_experiments.layers.convolution.cheapest",
        lambda axes, *_: cheapest(axes, 10_000, 4096, 4096),
    )


def assert_same_zeros(fast, definition, x, places, values=(1e6, np.nan)):
    """Changing `x` at a place leaves alone all the outputs that the definition leaves alone."""
    before, defined = np.asarray(fast(x)), np.asarray(definition(x))
    assert_allclose(before, defined, atol=1e-4 * abs(defined).max())
    for place in places:
        changed = x.copy()
        changed[place] = 1e6
        apart = np.asarray(definition(changed)) == defined
        assert apart.any()
        for value in values:
            changed[place] = value
            assert_array_equal(np.asarray(fast(changed))[apart], before[apart])


@pytest.mark.parametrize("framework", ["linen", slow("nnx")])
def test_a_causal_convolution_does_not_read_the_future(framework, largest_tiles):
    x = draw(H, 2, 40, 3, 4)
    if framework == "nnx":
        function = algebra_nnx.AlgebraConv(H, 3, 3, 3, padding="CAUSAL", rngs=nnx.Rngs(0))
    else:
        layer = nets.AlgebraConv(H, 3, 3, padding="CAUSAL")
        function = partial(jit(layer.apply), random_variables(layer, x))
    before = np.asarray(function(x))
    for start in range(30, 36):
        for value in (1e6, np.nan):
            changed = x.copy()
            changed[:, start:] = value
            assert_array_equal(np.asarray(function(changed))[:, :start], before[:, :start])


@pytest.mark.parametrize(
    ("function", "window", "options"),
    [
        (layers.conv, (3, 2), {"padding": [(2, 0), (1, 0)], "feature_group_count": 2}),
        (layers.conv_transpose, (5,), {"strides": 2}),
        slow(layers.conv, (5,), {"padding": "CAUSAL", "strides": 2}),
        slow(layers.conv, (3,), {"padding": "CAUSAL", "kernel_dilation": 2}),
        slow(layers.conv, (4,), {"padding": "CIRCULAR"}),
        slow(layers.conv, (6,), {"padding": "VALID"}),
        slow(layers.conv, (7,), {"padding": "REFLECT"}),
        slow(layers.conv, (3, 3, 3), {}),
        slow(layers.conv_transpose, (3, 3), {"padding": "VALID"}),
    ],
)
def test_an_output_reads_its_own_window_item_and_group(function, window, options, largest_tiles):
    inputs = 2 * options.get("feature_group_count", 1)
    x, kernel = draw(REAL, 2, *[12] * len(window), inputs, 1), draw(REAL, 1, *window, 2, 2)
    fast, definition = (
        jit(partial(function, REAL, kernel=kernel, method=method, **options))
        for method in ("auto", "literal")
    )
    assert_same_zeros(fast, definition, x, [(0, *[n] * len(window), 0) for n in range(12)])


@pytest.mark.parametrize("function", [layers.conv, slow(layers.conv_transpose)])
def test_an_output_does_not_read_what_a_mask_hides(function, largest_tiles):
    x, kernel = draw(REAL, 1, 9, 2, 1), draw(REAL, 1, 3, 2, 2)
    kernel[:, 2] = 0
    fast, definition = (
        partial(jit(partial(function, REAL, method=method)), kernel=kernel)
        for method in ("auto", "literal")
    )
    # A mask's zero times NaN is NaN by the definition too.
    assert_same_zeros(fast, definition, x, [(0, n) for n in range(9)], values=[1e6])


@pytest.mark.parametrize("length", [8, slow(76)], ids=["whole", "in strips"])
def test_an_input_that_no_window_reads_leaves_the_kernels_gradient_alone(length, monkeypatch):
    monkeypatch.setattr("cstar_experiments.layers.tiled.CHUNK_BYTES", 720)
    axes = Window.of((3, 3), (2, 1), "VALID").axes([length, 5])
    x, kernel = draw(REAL, 1, 2, length, 5, 4), draw(REAL, 1, 3, 3, 4, 4)
    expected = jit(jax.grad(lambda w: by_xla(x, w, axes).sum()))(kernel)
    x[:, :, -1] = np.nan
    found = jit(jax.grad(lambda w: by_tiles(x, w, axes, (1,)).sum()))(kernel)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    "algebra",
    [named("dual"), TWO_BLOCKS, slow(named("block_diagonal")), slow(a.Clifford(2, 0, 1))],
    ids=["dual", "table", "blocks", "degenerate"],
)
@pytest.mark.parametrize("window", [(), slow((3,))], ids=["dense", "conv"])
def test_coordinates_that_the_table_keeps_apart_stay_apart(algebra, window):
    x, kernel = draw(algebra, 64, 4, 64, algebra.dim), draw(algebra, algebra.dim, *window, 64, 64)
    layer = partial(layers.conv if window else layers.dense, algebra)
    fast, definition = (
        partial(jit(partial(layer, method=method)), kernel=kernel) for method in ("auto", "literal")
    )
    assert_same_zeros(fast, definition, x, [(..., algebra.dim - 1)])


def test_a_sandwich_keeps_blocks_apart():
    algebra = named("block_diagonal")
    x, kernel = draw(algebra, 3, 2, algebra.dim), draw(algebra, algebra.dim, 2, 1)
    function = jit(partial(layers.sandwich, algebra))
    before = np.asarray(function(x, kernel))
    x[..., -1] = kernel[-1] = np.nan
    assert_array_equal(np.asarray(function(x, kernel))[..., :-1], before[..., :-1])


def test_a_coordinate_that_no_product_reaches_is_the_bias():
    nilpotent = a.TableAlgebra([[[0, 1], [0, 0]], [[0, 0], [0, 0]]])  # e0² = e1, and all else 0
    x, kernel, bias = np.full((1, 1, 1, 2), 3.0), np.ones((2, 1, 1, 1)), np.array([[5.0, 7.0]])
    assert jit(partial(layers.conv, nilpotent))(x, kernel, bias).ravel().tolist() == [5, 10]


@pytest.mark.parametrize("name", ["block_diagonal", "degenerate_clifford", "symmetric_group"])
def test_dependence_is_where_the_structure_constants_are_not_zero(name):
    nonzero = named(name).structure_constants() != 0
    assert_array_equal(named(name).dependence(), [nonzero.any(0).T, nonzero.any(1).T])
