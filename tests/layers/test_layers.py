"""The dense and convolution layers against plain loops, for every algebra and method."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from numpy.testing import assert_allclose
from support.algebra_zoo import BUILDERS, draw, jit, named, product

from cstar_experiments import algebras as a
from cstar_experiments.algebras import AlgebraError
from cstar_experiments.layers.products import choose_method
from cstar_experiments.nets import AlgebraConv, AlgebraDense, activate

FEATURES = 3


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def by_loops(layer, params, x, padding):
    def weights(name):
        imaginary = params.get(f"{name}_imag")
        return params[name] if imaginary is None else params[name] + 1j * imaginary

    table = params["table"] if "table" in params else layer.algebra.structure_constants()
    kernel = np.moveaxis(weights("kernel"), 0, -1)
    window = np.array(kernel.shape[:-3], int)
    strides, dilation = (np.array(getattr(layer, k, 1)) for k in ("strides", "kernel_dilation"))
    x = np.pad(x, [(0, 0), *padding, (0, 0), (0, 0)])
    space = (np.array(x.shape[1:-2], int) - dilation * (window - 1) - 1) // strides + 1
    y = np.zeros((len(x), *space, layer.features, x.shape[-1]), np.result_type(x, kernel))
    for *p, o in np.ndindex(y.shape[1:-1]):
        for *q, i in np.ndindex(kernel.shape[:-2]):
            source = strides * np.array(p, int) + dilation * np.array(q, int)
            y[:, *p, o] += product(table, kernel[*q, i, o], x[:, *source, i])
        if layer.use_bias:
            y[:, *p, o] += weights("bias")[o]
    return y


def check(layer, shape, padding=(), biases=(True, False)):
    """Every method's output, and its derivative along a random direction in each argument."""
    algebra, real = layer.algebra, a.Real()
    x = draw(algebra, *shape, algebra.dim)
    cases = []
    for use_bias in biases:
        own = layer.clone(use_bias=use_bias)
        shapes = jax.eval_shape(own.init, jax.random.key(0), x)["params"]
        params = {k: draw(real, *v.shape, seed=len(k)) for k, v in shapes.items()}
        expected = by_loops(own, params, x, padding)
        cases.append((own, params, expected, draw(algebra, *expected.shape, seed=1)))
    methods = ["literal", "fourier"] if algebra.splits else ["literal"]
    if layer.features != FEATURES:
        methods.append("auto")

    @jit
    def compute(arguments, x):
        results = []
        for (own, *_), (params, weights) in zip(cases, arguments, strict=True):
            layers = [own.clone(method=method) for method in methods]
            passes = [jax.vjp(each.apply, {"params": params}, x) for each in layers]
            results.append([(y, *back(weights)) for y, back in passes])
        return results

    results = jax.device_get(compute([(case[1], case[3]) for case in cases], x))
    for (own, params, expected, weights), by_method in zip(cases, results, strict=True):
        for y, *_ in by_method:
            assert_allclose(y, expected, atol=1e-10, strict=True)
        for name, value in [*params.items(), ("x", x)]:
            # The layer is affine in each argument, so a difference is the exact derivative.
            step = draw(algebra if name == "x" else real, *value.shape, seed=2)
            moved = params | {name: value + step}
            change = by_loops(own, moved, moved.get("x", x), padding) - expected
            for _, by_params, by_x in by_method:
                gradient = by_x if name == "x" else by_params["params"][name]
                assert_allclose((gradient * step).sum().real, (weights * change).sum().real, 1e-9)


@pytest.mark.parametrize("name", BUILDERS)
def test_dense(name):
    check(AlgebraDense(named(name), FEATURES), (7, 2))


@pytest.mark.parametrize("name", BUILDERS)
def test_convolution(name):
    layer = AlgebraConv(named(name), FEATURES, (2, 1), strides=(2, 1), padding=[(1, 0), 0])
    check(layer, (1, 4, 2, 2), [(1, 0), (0, 0)])


@pytest.mark.parametrize(
    ("options", "space", "padding"),
    [
        ({"kernel_size": 4, "strides": 2}, (7,), [(1, 2)]),
        ({"kernel_size": 3, "kernel_dilation": 2, "padding": "valid"}, (8,), [(0, 0)]),
        ({"kernel_size": (2, 3), "kernel_dilation": (3, 1)}, (4, 5), [(1, 2), (1, 1)]),
        ({"kernel_size": (3, 2), "strides": 2, "padding": 1}, (5, 4), [(1, 1), (1, 1)]),
    ],
)
def test_stride_padding_and_dilation(options, space, padding):
    layer = AlgebraConv(named("coquaternion"), FEATURES, constant_bias=True, **options)
    check(layer, (2, *space, 5), padding, biases=[True])


@pytest.mark.parametrize("name", ["octonion", "complex_group"])
def test_auto_takes_tiles_for_an_algebra(name, monkeypatch):
    monkeypatch.setattr("cstar_experiments.layers.convolution.cheapest", lambda *_: (0, 1))
    check(AlgebraConv(named(name), 2, (3, 2)), (1, 3, 4, 1), [(1, 1), (0, 1)], biases=[True])


def test_a_group_large_enough_for_a_transform_in_stages():
    check(AlgebraDense(a.DihedralGroup(34), 2), (3, 1), biases=[True])


@pytest.mark.parametrize("name", ["symmetric_group", "dihedral_group", "custom_group"])
def test_a_group_layer_is_equivariant_just_with_a_constant_bias(name):
    group = named(name)
    x = draw(group, 5, 2, group.dim)
    for method, constant in [("literal", True), ("fourier", True), ("literal", False)]:
        layer = AlgebraDense(group, FEATURES, method=method, constant_bias=constant)
        bias = draw(group, FEATURES) if constant else draw(group, FEATURES, group.dim)
        params = {"params": {"kernel": draw(group, group.dim, 2, FEATURES), "bias": bias}}

        @jit
        def error(params, x, layer=layer):
            shifted = jnp.stack([group.translate(x, h) for h in range(group.dim)])
            y = activate(group, layer.apply(params, shifted))
            return abs(y - jnp.stack([group.translate(y[0], h) for h in range(group.dim)])).max()

        assert error(params, x) < 1e-12 if constant else error(params, x) > 0.1


@pytest.mark.parametrize("name", BUILDERS)
def test_the_initial_weights_preserve_variance(name):
    algebra, inputs = named(name), 1440 // named(name).dim
    layer = AlgebraConv(algebra, 40, 2, padding="VALID")
    x = draw(algebra, 64, 2, inputs // 2, algebra.dim)
    params = jax.device_get(jit(layer.init)(jax.random.key(0), x))["params"]
    kernel = params["kernel"] + 1j * params.get("kernel_imag", 0)
    table = params.get("table", algebra.structure_constants())
    y = np.tensordot(np.tensordot(x, kernel, ((1, 2), (1, 2))), table, ((2, 1), (0, 1)))
    assert y.var() / x.var() == pytest.approx(1, abs=0.1)
    assert not params["bias"].any()


def test_complex_weights_train_under_plain_optax():
    algebra = named("complex_matrix")
    layer, x, sgd = AlgebraDense(algebra, 1), draw(algebra, 30, 1, 4), optax.sgd(0.3)
    weight = draw(algebra, 4)
    target = product(algebra.structure_constants(), weight, x) + 1j

    def step(params, _):
        grads = jax.grad(lambda p: (abs(layer.apply(p, x) - target) ** 2).mean())(params)
        return optax.apply_updates(params, sgd.update(grads, sgd.init(params))[0]), None

    train = jit(lambda key: jax.lax.scan(step, layer.init(key, x), length=200)[0])
    found = train(jax.random.key(0))["params"]
    assert_allclose((found["kernel"] + 1j * found["kernel_imag"]).ravel(), weight, atol=1e-4)
    assert_allclose(found["bias_imag"], 1, atol=1e-4)


def test_activations():
    def relu(algebra, x, on):
        return jit(lambda x: activate(algebra, x, nn.relu, on))(np.asarray(x))

    assert_allclose(relu(a.Complex(field="complex"), [1 - 2j, -3 + 4j], "coordinates"), [1, 4j])
    assert_allclose(relu(a.BlockDiagonal([1, 2]), [-1.0] * 5, "diagonal"), [0, 0, -1, -1, 0])
    assert_allclose(relu(a.Circulant(3), [-1.0, -2, 3], "diagonal"), [0, -2, 3])
    # 1 + 3j has the components 4 and −2.
    assert_allclose(relu(a.Hyperbolic(), [1.0, 3], "fourier"), [2, 2])
    for size in (5, 6):
        x = draw(a.Real(), 2, size)
        spectrum = np.fft.rfft(x)
        expected = np.fft.irfft(spectrum.real.clip(0) + 1j * spectrum.imag.clip(0), size)
        assert_allclose(relu(a.Circulant(size), x, "fourier"), expected, atol=1e-12)


def test_auto_splits_large_layers_only():
    assert choose_method(a.SymmetricGroup(4), "auto", (32, 32), 32) == "fourier"
    assert choose_method(a.KleinFour(), "auto", (256, 256), 256) == "fourier"
    assert choose_method(a.KleinFour(), "auto", (4, 4), 256) == "literal"
    assert choose_method(a.Octonion(), "auto", (256, 256), 256) == "literal"


@pytest.mark.parametrize(
    ("layer", "shape", "cause"),
    [
        (AlgebraDense(a.Dual(), 2, method="fourier"), (3, 2), "nilpotent"),
        (AlgebraDense(a.Octonion(), 2, method="fourier"), (3, 8), "not associative"),
        (AlgebraDense(a.Complex(), 2, method="column"), (3, 2), "no method 'column'"),
        (AlgebraDense(a.Complex(), 0), (3, 2), "features must be"),
        (AlgebraDense(a.Quaternion(), 2), (3, 6), r"\(..., features, 4\)"),
        (AlgebraConv(a.Complex(), 2, (3, 3)), (5, 3, 2), "length, length"),
        (AlgebraConv(a.Complex(), 2, 3, padding="MIRROR"), (5, 3, 2), "padding must be"),
        (AlgebraConv(a.Complex(), 2, 3, strides=(1, 2)), (5, 3, 2), "strides must be"),
        (AlgebraConv(a.Complex(), 2, 6, padding=0), (5, 3, 2), "more than the padded input"),
    ],
)
def test_a_layer_refuses_with_the_cause(layer, shape, cause):
    with pytest.raises(AlgebraError, match=cause):
        jax.eval_shape(layer.init, jax.random.key(0), np.ones(shape))
