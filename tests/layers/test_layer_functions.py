"""The layers' functions against plain loops, and what they refuse."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from support import layer_oracles as oracles
from support.algebra_zoo import draw, jit, named, product

from cstar_experiments import algebras as a
from cstar_experiments import layers, nets
from cstar_experiments.algebras import AlgebraError

close = partial(assert_allclose, atol=1e-9, strict=True)
slow = partial(pytest.param, marks=pytest.mark.slow)
H, P4 = named("quaternion"), a.CyclicGroup(4)
CASES = [("coquaternion", "fourier"), slow("complex_group", "auto"), slow("octonion", "literal")]


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def called(function, algebra, *arrays, **options):
    return jax.device_get(jit(partial(function, algebra, **options))(*arrays))


@pytest.mark.parametrize(("name", "method"), CASES)
def test_grouped_circular_convolution(name, method):
    algebra = named(name)
    x, w, b = (draw(algebra, *s) for s in [(1, 7, 6, algebra.dim), (algebra.dim, 5, 2, 9), (9,)])
    y = called(
        layers.conv, algebra, x, w, b, padding="CIRCULAR", feature_group_count=3, method=method
    )
    close(y, oracles.circular_conv(algebra, x, w, 3) + b[:, None])


@pytest.mark.parametrize(("name", "method"), CASES)
def test_transposed_convolution(name, method):
    algebra = named(name)
    x, w = draw(algebra, 1, 7, 2, algebra.dim), draw(algebra, algebra.dim, 5, 2, 3)
    b = draw(algebra, 3, algebra.dim)
    y = called(layers.conv_transpose, algebra, x, w, b, strides=2, padding="VALID", method=method)
    close(y, oracles.transposed_line(algebra, x, w, 2) + b)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_spectral_convolution(name, method):
    algebra = named(name)
    x, w = draw(algebra, 1, 6, 5, 2, algebra.dim), draw(algebra, algebra.dim, 3, 5, 2, 7)
    b = draw(algebra, 7, algebra.dim)
    y = called(layers.spectral_conv, algebra, x, w, b, method=method)
    close(y, oracles.spectral(algebra, x, w) + b)


@pytest.mark.parametrize("name", ["octonion", slow("complex_matrix"), slow("symmetric_group")])
def test_sandwich_convolution(name):
    algebra = named(name)
    x, w = draw(algebra, 1, 5, 2, algebra.dim), draw(algebra, 5, 2, 3, algebra.dim)
    mul = partial(product, algebra.structure_constants())
    terms = mul(mul(w, x[..., None, :]), jit(algebra.star)(w))
    y = called(layers.sandwich, algebra, x, np.moveaxis(w, -1, 0), padding="VALID")
    close(y, terms.sum((1, 2))[:, None])


def test_a_sandwich_rotates_boosts_and_translates():
    w, v = draw(H, 4), draw(H, 3)
    y = called(layers.sandwich, H, np.array([[0, *v]]), w[:, None, None])
    close(y[0], np.array([0, *Rotation.from_quat(w, scalar_first=True).apply(v)]) * (w @ w))
    # With the rotor c + s e12, e1 goes to cosh e1 − sinh e2; or if e2 is null, to e1 − 2s e2.
    for algebra, rotor, image in [
        (a.Clifford(1, 1), (np.cosh(0.5), np.sinh(0.5)), (np.cosh(1), -np.sinh(1))),
        (a.Clifford(1, 0, 1), (1.0, 0.5), (1.0, -1.0)),
    ]:
        w = np.array([rotor[0], 0, 0, rotor[1]])[:, None, None]
        close(called(layers.sandwich, algebra, np.eye(4)[1:2], w), np.array([[0, *image, 0]]))


@pytest.mark.parametrize("group", [P4, named("dihedral_group")], ids=str)
def test_convolution_over_the_plane(group):
    x, w = draw(group, 1, 6, 5, 2, group.dim), draw(group, group.dim, 3, 3, 2, 7)
    b, pictures = draw(group, 7), x[..., 0]

    def both(group, x, w):
        lifted = layers.lifting_conv(group, pictures, w[0], b, padding="VALID")
        return lifted, layers.group_conv(group, x, w, b, padding="VALID")

    lifted, y = called(both, group, x, w)
    close(y, oracles.plane_conv(group, x, w) + b[:, None])
    # A picture is a function on the group that ignores the orientation.
    copies = pictures[..., None].repeat(group.dim, -1)
    close(lifted, oracles.plane_conv(group, copies, w[:1]) + b[:, None])


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("name", ["quaternion", slow("biquaternion")])
def test_normalisation(name, whiten):
    algebra = named(name)
    x = 2 + draw(algebra, 3, 5, 6, 4) @ draw(algebra, 4, 4)
    scale = draw(H, 6, 4, 4) if whiten else draw(H, 6)
    bias = draw(algebra, 6, 4)

    def three(algebra, *arrays, **options):
        y, moments = layers.batch_norm(algebra, *arrays, **options)
        again, _ = layers.batch_norm(algebra, x[:1], scale, bias, moments, **options)
        grouped = layers.group_norm(algebra, *arrays, num_groups=2, **options)
        return y, again, grouped, layers.layer_norm(algebra, *arrays, **options)

    def expected(parts):
        y = np.zeros_like(x)
        for part in parts:
            y[part] = oracles.normalised(x[part].reshape(-1, 4), whiten, 0.1).reshape(y[part].shape)
        return bias + (np.einsum("fij,...fj->...fi", scale, y) if whiten else scale[:, None] * y)

    batch, again, grouped, layer = called(
        three, algebra, x, scale, bias, whiten=whiten, epsilon=0.1
    )
    close(batch, expected(np.s_[:, :, f] for f in range(6)))
    close(again, batch[:1])
    close(grouped, expected(np.s_[n, :, f : f + 3] for n in range(3) for f in (0, 3)))
    close(layer, expected(np.ndindex(3, 5)))


def test_a_batch_spread_over_devices_is_whitened_as_one():
    x = draw(H, 2, 7, 3, 4)

    def spread(algebra, x):
        norm = partial(layers.batch_norm, algebra, whiten=True, epsilon=0, axis_name="devices")
        return jax.vmap(norm, axis_name="devices")(x)[0]

    close(
        called(spread, H, x)[:, :, 1].reshape(-1, 4),
        oracles.normalised(x[:, :, 1].reshape(-1, 4), True, 0),
    )


def test_the_longest_element_is_pooled_and_a_length_is_activated():
    algebra = named("biquaternion")
    x, bias = draw(algebra, 2, 7, 5, 4), draw(H, 5)

    def both(algebra, x):
        pooled = layers.max_pool(algebra, x, 3, 2, [(1, 0)], on="length")
        return pooled, layers.activate_length(algebra, x, jax.nn.relu, bias)

    pooled, activated = called(both, algebra, x)
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 0), (0, 0), (0, 0)]), 3, 1)[:, ::2]
    longest = np.linalg.norm(windows, axis=-2, keepdims=True).argmax(-1, keepdims=True)
    close(pooled, np.take_along_axis(windows, longest, -1)[..., 0])
    lengths = np.linalg.norm(x, axis=-1, keepdims=True)
    close(activated, x / lengths * (lengths + bias[:, None]).clip(0))


@pytest.mark.parametrize(
    "layer",
    [
        nets.AlgebraConv(H, 2, (3, 3), method="fourier"),
        nets.AlgebraConvTranspose(H, 2, (3, 3)),
        nets.AlgebraDense(a.CyclicGroup(4), 2, method="fourier"),
        nets.AlgebraSandwich(H, 2),
        nets.AlgebraSpectralConv(H, 2, (2, 2)),
        nets.AlgebraGroupConv(P4, 2, (3, 3)),
        nets.AlgebraLiftingConv(P4, 2, (3, 3)),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_dtype_and_precision_reach_the_products(layer):
    layer, x = layer.clone(dtype=jnp.bfloat16, precision="high"), np.ones((5, 6, 3, 4), np.float32)
    program, (y, variables) = jax.make_jaxpr(layer.init_with_output, return_shape=True)(
        jax.random.key(0), x
    )
    assert y.dtype == jnp.bfloat16 and variables["params"]["kernel"].dtype == np.float32
    assert "high" in str(program).lower() and "highest" not in str(program).lower()


@pytest.mark.parametrize(
    ("layer", "shape", "cause"),
    [
        (nets.AlgebraConv(H, 4, 3, feature_group_count=2), (5, 3, 4), "divide both the 3 input"),
        (nets.AlgebraConv(H, 4, (3, 3), padding="CAUSAL"), (5, 5, 3, 4), "for one axis"),
        (nets.AlgebraConvTranspose(H, 4, 3, padding="REFLECT"), (5, 3, 4), "padding must be"),
        (nets.AlgebraConvTranspose(H, 4, 9, padding=0), (5, 3, 4), "more than the padded"),
        (nets.AlgebraDense(a.Quaternion, 2), (3, 4), r"such as Quaternion\(\); got <class"),
        (nets.AlgebraLiftingConv(4, 2, (3, 3)), (5, 5, 3), "algebra, such as"),
        (nets.PlaneCNN(P4, 3, 2), (2, 28, 28), r"\(batch, height, width, channels\)"),
        (nets.AlgebraDense(H, 2, dtype=jnp.int32), (3, 4), "floating-point"),
        (nets.AlgebraDense(H, 2, precision="best"), (3, 4), "precision must be"),
        (nets.AlgebraDense(named("biquaternion"), 2, dtype="bfloat16"), (3, 4), "no complex"),
        (nets.AlgebraSandwich(named("parametrised"), 2), (3, 4), "needs an involution"),
        (nets.AlgebraSandwich(H, 2, strides=2), (3, 4), "need a kernel_size"),
        (nets.AlgebraSpectralConv(H, 2, (2, 4)), (5, 6, 3, 4), r"need a grid of \(3, 7\)"),
        (nets.AlgebraSpectralConv(H, 2, 0), (5, 3, 4), "modes must be"),
        (nets.AlgebraGroupConv(H, 2, (3, 3)), (5, 5, 3, 4), "does not move a grid"),
        (nets.AlgebraGroupConv(P4, 2, 3), (5, 5, 3, 4), "must be a pair"),
        (nets.AlgebraGroupConv(P4, 2, (3, 1)), (5, 5, 3, 4), "swaps rows and columns"),
        (nets.AlgebraGroupConv(P4, 2, (2, 2)), (5, 5, 3, 4), "overhang by 0 at one end and 1"),
        (nets.AlgebraLiftingConv(P4, 2, (3, 3), strides=2), (5, 6, 3), "axis of 6"),
        (nets.AlgebraLiftingConv(P4, 2, (3, 3)), (5, 5), "height, width, channels"),
        (nets.AlgebraGroupNorm(H), (2, 6, 4), "num_groups is 32, which does not divide the 6"),
        (nets.AlgebraGroupNorm(H, group_size=2), (2, 6, 4), "one of num_groups and group_size"),
        (nets.AlgebraGroupNorm(H, 2), (6, 4), "first axis of items"),
        (nets.AlgebraLayerNorm(H), (6, 3), r"features, 4\)"),
        (nets.AlgebraBatchNorm(H, True, whiten=True, constant_bias=True), (2, 6, 4), "Choose one"),
        (nets.AlgebraDropout(H, 1.5, deterministic=True), (6, 4), "between 0 and 1"),
    ],
)
def test_a_module_refuses_with_the_cause(layer, shape, cause):
    with pytest.raises(AlgebraError, match=cause):
        jax.eval_shape(layer.init, jax.random.key(0), np.ones(shape))


@pytest.mark.parametrize(
    ("function", "shapes", "cause"),
    [
        (layers.dense, [(3, 4), (4, 2, 5)], "takes 2 features"),
        (layers.dense, [(3, 4), (3, 5, 4)], r"shape \(4, ..., in, out\)"),
        (layers.dense, [(6, 3, 4), (4, 2, 3, 5)], "A dense kernel"),
        (layers.dense, [(3, 4), (4, 3, 5), (4,)], r"bias must have the shape \(5, 4\) or \(5,\)"),
        (partial(layers.dense, table=np.ones((4, 4, 4))), [(3, 4), (4, 3, 5)], "Only Parametrised"),
        (layers.group_conv, [(5, 5, 3, 4), (4, 3, 3, 3, 2), (2, 4)], r"shape \(2,\) here"),
        (layers.spectral_conv, [(6, 3, 4), (4, 2, 3, 5)], "odd numbers"),
        (layers.layer_norm, [(3, 4), (4,)], r"scale must have the shape \(3,\)"),
        (partial(layers.max_pool, window_shape=(2, 2)), [(5, 3, 4)], "length, length"),
        (partial(layers.max_pool, window_shape=2, on="norm"), [(5, 3, 4)], "or length"),
        (partial(layers.avg_pool, window_shape=2, padding=2), [(5, 3, 4)], "empty"),
        (partial(layers.avg_pool, window_shape=6), [(5, 3, 4)], "more than the padded"),
        (partial(layers.group_pool, reduction="sum"), [(3, 4)], "max or mean"),
    ],
)
def test_a_function_refuses_with_the_cause(function, shapes, cause):
    with pytest.raises(AlgebraError, match=cause):
        jax.eval_shape(partial(function, P4), *map(np.ones, shapes))
