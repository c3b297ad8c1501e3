"""The fast methods against the definition, and the definition against the equations."""

from functools import cache

import jax
import numpy as np
import pytest
from support import submodel_oracle as oracle

from cstar_experiments.algebras import AlgebraError, BlockDiagonal, Diagonal, Matrices
from cstar_experiments.nets.submodel_methods import FEW_SAMPLES, thin_saving
from cstar_experiments.nets.submodel_mlp import SubmodelMLP, submodel_loss

ALGEBRAS = {"diagonal": Diagonal(3), "blocks": BlockDiagonal((2, 1, 3, 2)), "matrix": Matrices(3)}
UNITS = (7, 6, 9, 8, 4)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        yield


def example(name, units=UNITS, batch=5):
    """Weights and biases, none of them zero, with inputs and targets."""
    net, rng = SubmodelMLP(ALGEBRAS[name], units), np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: net.init(jax.random.key(0), method="layers"))
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 3, shapes)
    x, targets = (rng.normal(size=(net.algebra.size, batch, n)) for n in (units[0], units[-1]))
    return params, x, targets


@cache
def loss_and_grad(name, method, units=UNITS, batch=5):
    net = SubmodelMLP(ALGEBRAS[name], units, method)
    params, x, targets = example(name, units, batch)

    def loss(params):
        outputs = net.apply(params, x)
        return submodel_loss((outputs.diagonal - targets) ** 2, outputs)

    return jax.jit(jax.value_and_grad(loss))(params)


def assert_agrees_with_literal(name, method, *shape):
    fast, literal = (jax.tree.leaves(loss_and_grad(name, m, *shape)) for m in (method, "literal"))
    for ours, theirs in zip(fast, literal, strict=True):
        assert ours.dtype == np.float64 and np.abs(theirs).max() > 1e-4
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ALGEBRAS)
def test_literal_follows_the_equations(name):
    params, x, targets = example(name)
    loss, grads = loss_and_grad(name, "literal")
    blocks = ALGEBRAS[name].blocks
    assert float(loss) == pytest.approx(oracle.loss(params, blocks, x, targets), abs=1e-10)

    rng = np.random.default_rng(1)
    direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), params)
    ahead, behind = (
        oracle.loss(
            jax.tree.map(lambda p, v, h=h: p + h * v, params, direction), blocks, x, targets
        )
        for h in (1e-7, -1e-7)
    )
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, grads, direction)))
    assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-6)


@pytest.mark.parametrize("method", ["column", "folded"])
@pytest.mark.parametrize("name", ALGEBRAS)
def test_fast_methods_agree_with_literal(name, method):
    assert_agrees_with_literal(name, method)


@pytest.mark.parametrize("units", [(7, 4), (7, 6, 4), (7, 6, 9, 2), (7, 6, 9, 8, 5, 4, 2)])
@pytest.mark.parametrize("method", ["column", "folded"])
def test_they_agree_at_any_depth_and_with_the_thin_product(units, method):
    batch = FEW_SAMPLES + 1
    assert (thin_saving(3, batch, units) > 0) == (len(units) > 3)
    assert_agrees_with_literal("matrix", method, units, batch)


@pytest.mark.parametrize("method", ["column", "folded"])
def test_prepared_weights_predict_the_diagonal(method):
    params, x, _ = example("blocks")
    net = SubmodelMLP(ALGEBRAS["blocks"], UNITS, method)
    predict = jax.jit(lambda p: net.predict(net.apply(p, 5, True, method="prepare"), x))
    layers = oracle.full_matrices(params, net.blocks())
    expected = [[oracle.output(layers, s, j)[:, j, j] for s in x[j]] for j in range(len(x))]
    np.testing.assert_allclose(predict(params), expected, rtol=0, atol=1e-10)


def test_a_diagonal_net_is_separate_mlps():
    params, x, _ = example("diagonal")
    outputs = jax.jit(SubmodelMLP(Diagonal(3), UNITS).apply)(params, x)
    for j, z in enumerate(x):
        for depth, (weight, bias) in enumerate(oracle.full_matrices(params, (1, 1, 1))):
            z = np.maximum(z, 0.01 * z) if depth else z
            z = z @ weight[:, :, j, j].T + bias[:, j, j]
        np.testing.assert_allclose(outputs.diagonal[j], z, rtol=0, atol=1e-10)
    assert not outputs.off_diagonal.any()


def test_blocks_do_not_influence_each_other():
    params, x, _ = example("blocks")
    apply = jax.jit(SubmodelMLP(ALGEBRAS["blocks"], UNITS).apply)
    before = np.array(apply(params, x))
    for name, array in params["params"].items():
        if name.startswith("size2"):
            array[0] += 1
    x[:2] += 1
    changed = (np.array(apply(params, x)) != before).any(axis=(0, 2, 3))
    assert changed.tolist() == [True] * 2 + [False] * 6


def test_auto_folds_only_when_samples_outnumber_the_units():
    net = SubmodelMLP(Matrices(40), (784, 128, 128, 128, 10))
    params = jax.eval_shape(lambda: net.init(jax.random.key(0), method="layers"))
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) // 10**6 == 215

    def folds(batch, diagonal_only):
        prepared = jax.eval_shape(
            lambda p: net.apply(p, batch, diagonal_only, method="prepare"), params
        )
        return prepared[0].skips is not None

    assert folds(10_000, True) and not folds(32, False)


@pytest.mark.parametrize(
    ("initialisation", "variances"),
    [("standard", (1 / 200, 1 / (5 * 60))), ("calibrated", (4 / (200 * 49), 4 / (60 * 49)))],
)
def test_initial_variances(initialisation, variances):
    net = SubmodelMLP(BlockDiagonal((5, 2)), (200, 60, 30), initialisation=initialisation)
    stored = jax.jit(lambda: net.init(jax.random.key(0), method="layers"))()["params"]
    for depth, variance in enumerate(variances):
        assert np.var(stored[f"size5_layer{depth}_kernel"]) == pytest.approx(variance, rel=0.03)
        assert not np.any(stored[f"size5_layer{depth}_bias"])


def test_an_input_of_the_wrong_shape_is_named():
    with pytest.raises(AlgebraError, match="3 sub-models × batch × 7 inputs"):
        SubmodelMLP(Matrices(3), UNITS).init(jax.random.key(0), np.ones((5, 3, 7)))
