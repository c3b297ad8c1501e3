"""Over the reals each layer is Flax's, and over any algebra linen and NNX agree."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx
from numpy.testing import assert_allclose
from support.algebra_zoo import draw, jit, named
from support.layer_oracles import random_variables

from cstar_experiments import layers, nets
from cstar_experiments import nnx as our_nnx

REAL = named("real")


def assert_as_flax(name, shape, **options):
    theirs, ours = getattr(nn, name)(**options), getattr(nets, f"Algebra{name}")(REAL, **options)
    x = draw(REAL, *shape).astype(np.float32)
    variables = random_variables(theirs, x)
    shapes = jax.eval_shape(ours.init, jax.random.key(0), x[..., None])
    same = jax.tree.map(lambda a, like: a.reshape(like.shape), variables, shapes)

    @jit
    def both(variables, same, x, key):
        state = {"rngs": {"dropout": key}, "mutable": "batch_stats"}
        return theirs.apply(variables, x, **state), ours.apply(same, x[..., None], **state)

    (y, state), (z, own_state) = jax.device_get(both(variables, same, x, jax.random.key(1)))
    assert_allclose(z, y[..., None], atol=2e-5, strict=True)
    jax.tree.map(lambda a, b: assert_allclose(a.ravel(), b, atol=1e-6), own_state, state)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("Dense", (2, 5), {}),
        ("Conv", (2, 7, 5), {"kernel_size": 3, "padding": "CAUSAL", "kernel_dilation": 2}),
        ("Conv", (2, 7, 5, 4), {"kernel_size": (4, 3), "padding": "REFLECT", "strides": (2, 1)}),
        ("Conv", (3, 7, 4), {"kernel_size": 4, "padding": "CIRCULAR", "feature_group_count": 2}),
        ("ConvTranspose", (2, 5, 4, 3), {"kernel_size": (5, 2), "strides": (2, 3)}),
        ("ConvTranspose", (2, 5, 3), {"kernel_size": 4, "padding": "CIRCULAR"}),
    ],
)
def test_linear_layers(name, shape, options):
    assert_as_flax(name, shape, features=6, **options)


@pytest.mark.slow
@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("padding", ["SAME", "VALID", "CIRCULAR", [(0, 1), (4, 2), (1, 7)]])
def test_transposed_convolutions(padding, flipped):
    """Along the three axes, the kernel is longer than the stride, shorter, and than the input."""
    options = {"kernel_size": (4, 2, 3), "strides": (2, 3, 1), "kernel_dilation": (1, 1, 3)}
    options |= {"padding": padding, "transpose_kernel": flipped}
    assert_as_flax("ConvTranspose", (1, 4, 3, 2, 5), features=2, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BatchNorm", {"use_running_average": False, "momentum": 0.7}),
        ("BatchNorm", {"use_running_average": True, "epsilon": 0.1, "use_scale": False}),
        ("LayerNorm", {"use_bias": False}),
        ("GroupNorm", {"num_groups": None, "group_size": 3}),
        ("Dropout", {"rate": 0.4, "broadcast_dims": (1,), "deterministic": False}),
    ],
)
def test_norms_and_dropout(name, options):
    assert_as_flax(name, (4, 5, 6), **options)


def test_pooling():
    x, geometry = draw(REAL, 2, 7, 5, 4), ((3, 2), (2, 1), "SAME")
    halves = (2, 2), 2, "SAME"

    @jit
    def pairs(x):
        return [
            (nn.max_pool(x, (2, 3)), nets.max_pool(REAL, x[..., None], (2, 3))),
            (nn.max_pool(x, (3, 2), (3, 2)), nets.max_pool(REAL, x[..., None], (3, 2), (3, 2))),
            (nn.max_pool(x, (2, 2), (2, 2), "SAME"), nets.max_pool(REAL, x[..., None], *halves)),
            (nn.max_pool(x, *geometry), nets.max_pool(REAL, x[..., None], *geometry)),
            (nn.avg_pool(x, *geometry), nets.avg_pool(REAL, x[..., None], *geometry)),
            (nn.avg_pool(x, *geometry, False), nets.avg_pool(REAL, x[..., None], *geometry, False)),
        ]

    for theirs, ours in jax.device_get(pairs(x)):
        assert_allclose(ours, theirs[..., None], atol=1e-6, strict=True)


def test_tied_maxima_pass_the_gradient_as_flaxs_do_and_a_nan_is_not_hidden():
    x, geometry = draw(REAL, 2, 7, 6, 5).round(), ((3, 2), (3, 2))

    def ours(x):
        return nets.max_pool(REAL, x[..., None], *geometry)

    theirs = jit(jax.grad(lambda x: nn.max_pool(x, *geometry).sum()))(x)
    assert_allclose(jit(jax.grad(lambda x: ours(x).sum()))(x), theirs)
    x[0, 0, 0, 0] = x[1, 2, 1, 0] = np.nan
    assert np.isnan(jit(ours)(x)).sum() == 2


WINDOW = {"features": 4, "kernel_size": (3, 3)}
NAMESAKES = {
    "Dense": ("biquaternion", {"features": 4, "constant_bias": True, "method": "literal"}),
    "Conv": ("parametrised", WINDOW | {"strides": [2, 1], "feature_group_count": 2}),
    "ConvTranspose": ("dual", WINDOW | {"strides": 2, "transpose_kernel": True, "padding": 1}),
    "Sandwich": ("quaternion", WINDOW | {"strides": 2, "padding": "VALID", "use_bias": False}),
    "SpectralConv": ("complex", {"features": 4, "modes": (3, 2), "precision": "default"}),
    "GroupConv": ("circulant", WINDOW | {"padding": "CIRCULAR", "kernel_dilation": 2}),
    "LiftingConv": ("dihedral_group", WINDOW | {"strides": 2, "dtype": jnp.bfloat16}),
    "BatchNorm": ("quaternion", {"use_running_average": False, "whiten": True, "momentum": 0.6}),
    "LayerNorm": ("complex_circulant", {"constant_bias": True, "epsilon": 0.3}),
    "GroupNorm": ("quaternion", {"num_groups": 3, "use_scale": False}),
    "LengthActivation": ("quaternion", {"function": jnp.tanh}),
}


def test_nnx_has_every_layer():
    linen = {name for name in nets.__all__ if name.startswith("Algebra")}
    tested_apart = ["Dropout", "Attention", "Embed", "GRUCell", "LSTMCell"]
    assert set(our_nnx.__all__) == {*linen, "HeckeDense"}
    assert linen == {f"Algebra{n}" for n in [*NAMESAKES, *tested_apart]}


@pytest.mark.parametrize("name", NAMESAKES)
def test_linen_and_nnx_are_one_program_of_the_same_variables(name):
    algebra, options = named(NAMESAKES[name][0]), dict(NAMESAKES[name][1])
    linen = getattr(nets, f"Algebra{name}")(algebra, **options)
    sizes = [6, options.pop("features")] if "features" in options else [6]
    coordinates = [] if name == "LiftingConv" else [algebra.dim]
    x = draw(algebra, 2, 7, 5, 6, *coordinates)
    build = partial(getattr(our_nnx, f"Algebra{name}"), algebra, *sizes, **options)
    graph, state = nnx.split(nnx.eval_shape(lambda: build(rngs=nnx.Rngs(0))))
    variables = random_variables(linen, x)
    flat = variables["params"] | variables.get("batch_stats", {})
    assert {k: v.shape for k, v in flat.items()} == {k: v.shape for k, v in state.items()}

    def by_linen(flat, x):
        own = {kind: {key: flat[key] for key in keys} for kind, keys in variables.items()}
        y, updated = linen.apply(own, x, mutable="batch_stats")
        return y, flat | updated.get("batch_stats", {})

    def by_nnx(flat, x):
        module = nnx.merge(graph, flat)
        return module(x), nnx.to_pure_dict(nnx.state(module))

    if name == "BatchNorm":  # Its programs differ, as only NNX's stops the averages' gradient.
        both = jit(lambda *a: (by_linen(*a), by_nnx(*a)))(flat, x)
        jax.tree.map(partial(assert_allclose, atol=1e-6), *both)
    else:
        assert str(jax.make_jaxpr(by_linen)(flat, x)) == str(jax.make_jaxpr(by_nnx)(flat, x))


def test_nnx_switches_to_evaluation():
    algebra = named("complex")
    x = 3 + draw(algebra, 40, 3, 2).astype(np.float32)

    @jit
    def outputs(x):
        norm = our_nnx.AlgebraBatchNorm(algebra, 3, momentum=0, rngs=nnx.Rngs(0))
        net = nnx.Sequential(norm, our_nnx.AlgebraDropout(algebra, 0.5, rngs=nnx.Rngs(0)))
        trained, viewed = net(x), nnx.view(net, use_running_average=True, deterministic=True)(x[:1])
        net.eval()
        return trained, viewed, net(x[:9])

    trained, viewed, evaluated = jax.device_get(outputs(x))
    kept = trained.any(-1, keepdims=True)
    assert 0.3 < kept.mean() < 0.7
    assert_allclose(trained[:9], 2 * kept[:9] * evaluated, atol=1e-5)
    assert_allclose(viewed, evaluated[:1], atol=1e-6)


@pytest.mark.parametrize("name", ["pooling", "batch norm"])
def test_first_and_second_derivatives_are_flaxs(name):
    def ours(x):
        if name == "pooling":
            return layers.max_pool(REAL, x[..., None], (2, 3), (2, 3))[..., 0]
        return layers.batch_norm(REAL, x[..., None])[0][..., 0]

    def theirs(x):
        if name == "pooling":
            return x.reshape(2, 2, 2, 2, 3, 5).max((2, 4))
        return nn.BatchNorm(False).init_with_output(jax.random.key(0), x)[0]

    def derivatives(layer):
        def loss(x):
            return jnp.sin(layer(x) + 1).sum()

        return jax.jit(jax.vmap(lambda x, v: jax.jvp(jax.value_and_grad(loss), (x,), (v,))))(x, v)

    x, v = np.random.default_rng(0).normal(1, size=(2, 3, 2, 4, 6, 5)).astype(np.float32)
    for found, expected in zip(
        *(jax.tree.leaves(derivatives(f)) for f in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
