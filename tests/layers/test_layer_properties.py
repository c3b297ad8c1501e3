"""The symmetries that the layers claim, and their values and gradients at the extremes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from numpy.testing import assert_allclose
from support.algebra_zoo import draw, jit, named, product
from support.layer_oracles import documented, random_variables

from cstar_experiments import algebras as a
from cstar_experiments import layers, nets
from cstar_experiments.algebras import AlgebraError
from cstar_experiments.nets import assert_equivariant

H, P4, P4M = named("quaternion"), a.CyclicGroup(4), named("dihedral_group")
slow = partial(pytest.param, marks=pytest.mark.slow)


def chain(*steps):
    return nn.Sequential(list(steps))


@pytest.fixture(params=["random", slow("trained")])
def compiled(request):
    """Makes a net a function: with random weights, or with those after Adam has fitted noise."""

    def function(net, x):
        variables, keys = random_variables(net, x), {"dropout": jax.random.key(0)}
        apply = partial(net.apply, rngs=keys, mutable="batch_stats")
        if request.param == "trained":
            variables = trained(apply, variables, x)
        return partial(jit(lambda v, x: apply(v, x)[0]), variables)

    return function


def trained(apply, variables, x):
    adam = optax.adam(0.03)

    def loss(params, statistics):
        y, statistics = apply({**variables, **statistics, "params": params}, x)
        return jnp.mean((y - draw(H, *y.shape)) ** 2), statistics

    @jit
    def step(params, statistics, state):
        (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)(params, statistics)
        updates, state = adam.update(gradients, state)
        return value, optax.apply_updates(params, updates), statistics, state

    statistics = {key: value for key, value in variables.items() if key != "params"}
    carried, losses = [variables["params"], statistics, jit(adam.init)(variables["params"])], []
    for _ in range(20):
        value, *carried = step(*carried)
        losses.append(float(value))
    assert losses[-1] < 0.9 * losses[0]
    return {"params": carried[0], **carried[1]}


@pytest.mark.parametrize(
    "group", [P4M, slow(P4), slow(a.CyclicGroup(2)), slow(a.DihedralGroup(1))], ids=str
)
def test_a_net_on_the_plane_is_equivariant(group, compiled):
    net = chain(
        nets.AlgebraLiftingConv(group, 3, (3, 3), strides=2, padding="REFLECT"),
        nets.AlgebraBatchNorm(group, True, constant_bias=True),
        partial(nets.activate, group),
        partial(nets.max_pool, group, window_shape=(2, 2), strides=2),
        nets.AlgebraGroupConv(group, 5, (2, 2), padding=1),
        nets.AlgebraDense(group, 2, constant_bias=True, method="literal"),
    )
    x = draw(group, 1, 11, 7, 2)
    function = compiled(net, x)
    assert_equivariant(function, group, x, "picture", "features", 1e-5)
    pool = jit(partial(nets.group_pool, group))
    assert_equivariant(lambda x: pool(function(x)), group, x, "picture", tolerance=1e-5)


def test_layers_with_constant_biases_commute_with_translation(compiled):
    group, constant = named("symmetric_group"), {"constant_bias": True}
    net = chain(
        nets.AlgebraConvTranspose(group, 4, 2, strides=2, method="literal", **constant),
        nets.AlgebraBatchNorm(group, False, **constant),
        nets.AlgebraSpectralConv(group, 4, 2, method="literal", **constant),
        nets.AlgebraGroupNorm(group, 2, **constant),
        partial(nets.max_pool, group, window_shape=2),
        nets.AlgebraLayerNorm(group, **constant),
    )
    x = draw(group, 2, 5, 3, 6)
    assert_equivariant(compiled(net, x), group, x, tolerance=1e-5)


@pytest.mark.slow
def test_layers_on_lengths_commute_with_rotations_of_the_coordinates(compiled):
    net = chain(
        nets.AlgebraBatchNorm(H, False, use_bias=False),
        nets.AlgebraLengthActivation(H),
        partial(nets.max_pool, H, window_shape=2, on="length"),
        nets.AlgebraGroupNorm(H, 2, use_bias=False),
        nets.AlgebraDropout(H, 0.3, deterministic=False),
        partial(nets.avg_pool, H, window_shape=3),
        nets.AlgebraLayerNorm(H, use_bias=False),
    )
    x, rotation = draw(H, 3, 7, 6, 4), np.linalg.qr(draw(H, 4, 4))[0]
    function = compiled(net, x)
    assert_allclose(function(x @ rotation), np.asarray(function(x)) @ rotation, atol=1e-5)


@pytest.mark.slow
def test_circular_layers_commute_with_shifts_and_with_multiplying_on_the_right(compiled):
    net = chain(
        nets.AlgebraConv(H, 2, 4, padding="CIRCULAR", use_bias=False),
        nets.AlgebraSpectralConv(H, 3, 2, use_bias=False),
        nets.AlgebraConvTranspose(H, 2, 3, strides=2, padding="CIRCULAR", use_bias=False),
    )
    x, right = draw(H, 1, 5, 3, 4), partial(product, H.structure_constants(), y=draw(H, 4))
    function = compiled(net, x)
    shifts = [lambda x, g, step=step: np.roll(x, step * g, 1) for step in (1, 2)]
    assert_equivariant(function, a.CyclicGroup(5), x, *shifts, tolerance=1e-5)
    assert_allclose(function(right(x)), right(function(x)), atol=1e-3)


def test_assert_equivariant_fails_where_it_should():
    x = draw(P4, 1, 5, 5, 2, 4)
    layer = nets.AlgebraConv(P4, 3, (3, 3), constant_bias=True, method="literal")
    plain = partial(jit(layer.apply), random_variables(layer, x))
    assert_equivariant(plain, P4, x)
    assert_equivariant(np.sum, P4, x, "features", "invariant")
    for function, action, cause in [
        (plain, "features", "to g in 'C_4': the outputs differ"),
        (lambda x: x * np.nan, "elements", "not finite"),
        (lambda x: x[:, 1:], "features", "have the shape"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            assert_equivariant(function, P4, x, action)
    for group, action, cause in [(H, "elements", "is not"), (P4, "pixels", "one of elements")]:
        with pytest.raises(AlgebraError, match=cause):
            assert_equivariant(plain, group, x, action)


def assert_finite(function, shape, dtype, large, *weights):
    """On inputs that are zero, constant, large, or large along one direction."""
    noise = draw(H, *shape)

    @jit
    def passes(x, *weights):
        y, back = jax.vjp(function, x, *weights)
        return y, back(jnp.sin(jnp.arange(y.size)).reshape(y.shape).astype(y.dtype))

    for x in (0 * noise, 0 * noise + 3, large * noise, large * noise[..., :1] * draw(H, shape[-1])):
        y, gradients = jax.device_get(passes(x.astype(dtype), *weights))
        assert y.dtype == dtype
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((y, gradients)))


NONLINEAR = {
    "whitening": nets.AlgebraBatchNorm(H, False, whiten=True),
    "batch": nets.AlgebraBatchNorm(H, False),
    "group": nets.AlgebraGroupNorm(H, 2, whiten=True),
    "layer": nets.AlgebraLayerNorm(H),
    "length": nets.AlgebraLengthActivation(H),
    "pooling": chain(
        partial(nets.max_pool, H, window_shape=2, on="length"),
        partial(nets.max_pool, H, window_shape=2),
        partial(nets.avg_pool, H, window_shape=2),
        partial(nets.group_pool, H),
    ),
}


@pytest.mark.parametrize("dtype", [slow(np.float32), jnp.bfloat16])
@pytest.mark.parametrize("name", NONLINEAR)
def test_values_and_gradients_are_finite(name, dtype):
    layer, shape = NONLINEAR[name], (3, 5, 6, 4)
    variables = jax.tree.map(lambda v: v.astype(dtype), random_variables(layer, np.ones(shape)))
    assert_finite(lambda x, v: layer.apply(v, x, mutable=True)[0], shape, dtype, 1e15, variables)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_the_linear_layers_are_finite(dtype):
    net = chain(
        nets.AlgebraLiftingConv(P4, 2, (1, 1), dtype=dtype),
        nets.AlgebraGroupConv(P4, 2, (1, 1), dtype=dtype),
        nets.AlgebraConvTranspose(H, 2, 2, strides=2, dtype=dtype),
        nets.AlgebraSandwich(H, 2, dtype=dtype),
        nets.AlgebraSpectralConv(H, 2, 2, dtype=dtype),
    )
    variables = random_variables(net, np.ones((5, 3, 1)))
    assert_finite(lambda x, v: net.apply(v, x), (5, 3, 1), dtype, 1e15, variables)


def test_the_first_documented_net_has_finite_gradients_on_a_black_picture():
    names = documented("layers", "# Layers")
    pictures = np.array(names["images"])
    pictures[0] = 0
    gradients = jit(jax.grad(lambda v: names["Net"]().apply(v, pictures).sum()))(names["variables"])
    assert all(np.isfinite(leaf).all() and leaf.any() for leaf in jax.tree.leaves(gradients))


def test_the_length_of_an_element_is_right_at_every_scale():
    x = np.array([[0, 0, 0, 0], [3e30, 0, 4e30, 0], [0, 3e-30, 0, 4e-30], [np.nan] * 4], np.float32)
    lengths, gradients = jit(jax.vmap(jax.value_and_grad(H.absolute)))(x)
    assert_allclose(lengths, [0, 5e30, 5e-30, np.nan], 1e-6)
    assert_allclose(gradients[:3], [[0, 0, 0, 0], [0.6, 0, 0.8, 0], [0, 0.6, 0, 0.8]], 1e-6)


@pytest.mark.parametrize("name", ["quaternion", slow("matrix"), slow("circulant"), slow("dual")])
def test_every_function_of_elements_is_finite_in_half_precision(name):
    algebra = named(name)

    def functions(x):
        inverse = algebra.inverse(x)
        norm = algebra.norm(x) if algebra.laws.cstar else 0
        square = algebra.mul(algebra.star(x), x)
        return (
            (jnp.where(jnp.isnan(inverse), 0, inverse) + square).sum(-1)
            + algebra.absolute(x)
            + norm
        )

    assert_finite(functions, (3, algebra.dim), jnp.bfloat16, 1e15)


def test_half_precision_over_a_cyclic_group_works_by_every_method():
    group = a.CyclicGroup(16)
    x, w = draw(group, 3, 2, 16), draw(group, 16, 2, 5)
    expected = product(group.structure_constants(), np.moveaxis(w, 0, -1), x[:, :, None]).sum(1)

    @jit
    def outputs(x, w):
        x, w = x.astype(jnp.bfloat16), w.astype(jnp.bfloat16)
        ys = [layers.dense(group, x, w, method=m) for m in ("literal", "fourier", "auto")]
        return [*ys, layers.activate(group, ys[0], lambda z: z, "fourier")]

    for y in jax.device_get(outputs(x, w)):
        assert y.dtype == jnp.bfloat16
        assert_allclose(y.astype(float), expected, atol=0.02 * abs(expected).max())
