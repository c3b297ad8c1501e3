"""Every public layer, by every method, under each of JAX's transformations.

JAX fixes its devices when it starts, so `test_transformations.py` runs this file in a new process.
"""

from functools import cache, partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from cstar_experiments import equivariant as eq
from cstar_experiments import nets
from cstar_experiments.algebras import Complex, CyclicGroup, Dual, Hecke, Quaternion

H, P4, TURNS = Quaternion(), CyclicGroup(4), eq.rotations(Quaternion())
ROW, LINE, PLANE = (2, 4), (6, 2, 4), (4, 4, 2, 4)
PRODUCTS, SPARSE = ("literal", "auto", "fourier"), ("literal", "sparse")


def function(layer, *arguments, **options):
    return lambda: nn.Sequential([lambda x: layer(arguments[0], x, *arguments[1:], **options)])


def dropout():
    """With one mask for all items, however the batch is cut."""
    layer = nets.AlgebraDropout(H, 0.5, broadcast_dims=(0,), deterministic=False)
    return nn.Sequential([lambda x: layer.apply({}, x, rng=jax.random.key(1))])


def embedding():
    return nn.Sequential([lambda x: (x > 0).sum((1, 2)), nets.AlgebraEmbed(H, 9, 2)])


def one_step(cell, method):
    """From a state that is sharded as the inputs are, as Flax's own cells need too."""
    if cell is nets.AlgebraGRUCell:
        return nn.Sequential([lambda x: (x, x), cell(H, 2, method=method), lambda _, y: y])
    return nn.Sequential([lambda x: ((x, x), x), cell(H, 2, method=method), lambda _, y: y])


#: How to build a layer, the shape of one item, and its methods, with the plain definition first.
LAYERS = {
    "AlgebraDense": (partial(nets.AlgebraDense, H, 3), ROW, PRODUCTS),
    "AlgebraDense, sparse": (partial(nets.AlgebraDense, Dual(), 3), (2, 2), PRODUCTS[:2]),
    "AlgebraConv": (partial(nets.AlgebraConv, H, 3, 3), LINE, PRODUCTS),
    "AlgebraConv, 1 × 1": (partial(nets.AlgebraConv, H, 3, (1, 1)), PLANE, PRODUCTS[:2]),
    "AlgebraConv, groups": (
        partial(nets.AlgebraConv, Complex(), 2, 3, feature_group_count=2, padding="CIRCULAR"),
        (6, 2, 2),
        PRODUCTS[:2],
    ),
    "AlgebraConvTranspose": (
        partial(nets.AlgebraConvTranspose, H, 3, 3, strides=2),
        LINE,
        PRODUCTS,
    ),
    "AlgebraSandwich": (partial(nets.AlgebraSandwich, H, 3, 3), LINE, ()),
    "AlgebraSpectralConv": (partial(nets.AlgebraSpectralConv, H, 3, 2), LINE, PRODUCTS),
    "AlgebraLiftingConv": (partial(nets.AlgebraLiftingConv, P4, 2, (3, 3)), (4, 4, 2), ()),
    "AlgebraGroupConv": (partial(nets.AlgebraGroupConv, P4, 2, (3, 3)), PLANE, ()),
    "AlgebraBatchNorm": (partial(nets.AlgebraBatchNorm, H, True), ROW, ()),
    "AlgebraLayerNorm": (partial(nets.AlgebraLayerNorm, H), ROW, ()),
    "AlgebraLayerNorm, whitening": (partial(nets.AlgebraLayerNorm, H, whiten=True), (9, 4), ()),
    "AlgebraGroupNorm": (partial(nets.AlgebraGroupNorm, H, num_groups=2), LINE, ()),
    "AlgebraLengthActivation": (partial(nets.AlgebraLengthActivation, H), ROW, ()),
    "AlgebraDropout": (dropout, ROW, ()),
    "AlgebraEmbed": (embedding, ROW, ()),
    "AlgebraAttention": (partial(nets.AlgebraAttention, H, 2), LINE, PRODUCTS[:2]),
    "AlgebraGRUCell": (partial(one_step, nets.AlgebraGRUCell), ROW, PRODUCTS[:2]),
    "AlgebraLSTMCell": (partial(one_step, nets.AlgebraLSTMCell), ROW, PRODUCTS[:2]),
    "HeckeDense": (partial(nets.HeckeDense, Hecke(2), 3), (4, 4, 2), ()),
    "activate": (function(nets.activate, H, nn.gelu), ROW, ()),
    "max_pool": (function(nets.max_pool, H, (2, 2), (2, 2)), PLANE, ()),
    "max_pool, overlapping": (function(nets.max_pool, H, 3), LINE, ()),
    "max_pool, on lengths": (function(nets.max_pool, H, 2, on="length"), LINE, ()),
    "avg_pool": (function(nets.avg_pool, H, 3, 1, "SAME", False), LINE, ()),
    "group_pool": (function(nets.group_pool, P4), PLANE, ()),
    "EquivariantDense": (partial(eq.EquivariantDense, TURNS, 3), ROW, SPARSE),
    "EquivariantProduct": (partial(eq.EquivariantProduct, TURNS, 3), ROW, SPARSE),
    "EquivariantGate": (partial(eq.EquivariantGate, TURNS), ROW, ()),
    "EquivariantNorm": (partial(eq.EquivariantNorm, TURNS), ROW, ()),
    "EquivariantAttention": (partial(eq.EquivariantAttention, TURNS, 2), LINE, ()),
}
CASES = [(name, method) for name, (*_, methods) in LAYERS.items() for method in methods or [None]]


def applied(name, method):
    """The layer as a function of its weights and a batch, and random values for both."""
    build, item, _ = LAYERS[name]
    layer, rng = build(method=method) if method else build(), np.random.default_rng(0)
    x = rng.normal(size=(4, *item)).astype(np.float32)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)
    weights = jax.tree.map(lambda a: rng.uniform(0.2, 1, a.shape).astype(np.float32), shapes)
    return layer.apply, weights, x


def with_gradients(f):
    def both(weights, x):
        y, backward = jax.vjp(f, weights, x)
        return y, backward(jnp.cos(y))

    return both


@cache
def definition(name):
    f, weights, x = applied(name, next(iter(LAYERS[name][2]), None))
    return jax.jit(with_gradients(f))(weights, x)


def assert_close(found, wanted):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-4 * (1 + np.abs(b).max()))


def in_halves(x):
    return x.reshape(2, 2, *x.shape[1:])


def vmapped(f):
    return lambda weights, x: jax.lax.collapse(jax.vmap(f, (None, 0))(weights, in_halves(x)), 0, 2)


def scanned(f):
    return lambda weights, x: jax.lax.collapse(jax.lax.map(partial(f, weights), in_halves(x)), 0, 2)


def shard_mapped(f):
    mesh = jax.make_mesh((2,), ("batch",), (AxisType.Auto,))
    return jax.shard_map(f, mesh=mesh, in_specs=(P(), P("batch")), out_specs=P("batch"))


def test_every_public_layer_is_listed():
    public = {name for name in nets.__all__ + eq.__all__ if name.startswith(("Algebra", "Equiv"))}
    assert public <= LAYERS.keys()


@pytest.mark.parametrize("transform", [jax.jit, vmapped, scanned, jax.remat, shard_mapped])
@pytest.mark.parametrize(("name", "method"), CASES)
def test_values_and_gradients(name, method, transform):
    f, weights, x = applied(name, method)
    assert_close(jax.jit(with_gradients(transform(f)))(weights, x), definition(name))


@pytest.mark.parametrize(("name", "method"), CASES)
def test_forward_mode(name, method):
    f, *primals = applied(name, method)
    y, gradients = definition(name)
    _, tangent = jax.jit(partial(jax.jvp, f))(primals, primals)
    slopes = map(np.vdot, jax.tree.leaves(gradients), jax.tree.leaves(primals))
    assert np.vdot(np.cos(y), tangent) == pytest.approx(sum(slopes), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_an_explicit_mesh(name, method):
    f, weights, x = applied(name, method)
    wanted, mesh = definition(name), jax.make_mesh((2,), ("batch",), (AxisType.Explicit,))
    with jax.set_mesh(mesh):
        x = jax.device_put(x, NamedSharding(mesh, P("batch")))
        found = jax.jit(with_gradients(f))(weights, x)
    assert_close(found, wanted)
    assert found[0].sharding.spec[0] == "batch"


@pytest.mark.parametrize(("name", "method"), CASES)
def test_export_with_a_symbolic_batch(name, method):
    f, weights, x = applied(name, method)
    shape = (*jax.export.symbolic_shape("batch"), *x.shape[1:])
    exported = jax.export.export(jax.jit(partial(f, weights)))(jax.ShapeDtypeStruct(shape, x.dtype))
    assert_close(exported.call(x[:3]), definition(name)[0][:3])


@pytest.mark.parametrize(("name", "method"), CASES)
def test_without_jit(name, method):
    f, weights, x = applied(name, method)
    wanted = definition(name)[0]
    with jax.disable_jit():
        assert_close(f(weights, x), wanted)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_an_empty_batch(name, method):
    f, weights, x = applied(name, method)
    y, (gradients, _) = jax.jit(with_gradients(f))(weights, x[:0])
    assert y.shape == (0, *definition(name)[0].shape[1:])
    assert not any(np.any(gradient) for gradient in jax.tree.leaves(gradients))


@pytest.mark.parametrize("whiten", [False, True])
def test_batch_norm_trains_on_the_moments_of_all_devices(whiten):
    x = np.random.default_rng(0).normal(size=(16, *ROW)).astype(np.float32)
    weights = nets.AlgebraBatchNorm(H, False, whiten=whiten).init(jax.random.key(0), x)

    def trained(axis_name):
        layer = nets.AlgebraBatchNorm(H, False, whiten=whiten, axis_name=axis_name)
        return lambda weights, x: layer.apply(weights, x, mutable=True)[0]

    wanted = jax.jit(with_gradients(trained(None)))(weights, x)
    assert_close(jax.jit(with_gradients(shard_mapped(trained("batch"))))(weights, x), wanted)
    with jax.set_mesh(jax.make_mesh((2,), ("batch",), (AxisType.Explicit,))):
        weights, x = jax.device_put((jax.device_get(weights), x), (P(), P("batch")))
        assert_close(jax.jit(with_gradients(trained(None)))(weights, x), wanted)


@pytest.mark.parametrize("name", ["AlgebraDense", "AlgebraConv"])
def test_a_kernel_may_be_sharded_and_the_mesh_need_not_be_set(name):
    f, weights, x = applied(name, "auto")
    sharding = NamedSharding(jax.make_mesh((2,), ("model",), (AxisType.Explicit,)), P("model"))
    weights["params"]["kernel"] = jax.device_put(weights["params"]["kernel"], sharding)
    assert_close(jax.jit(f)(weights, x), definition(name)[0])
