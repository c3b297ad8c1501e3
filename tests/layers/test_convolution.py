"""Every route of the convolution against plain loops, and under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cstar_experiments.algebras import Clifford, Quaternion
from cstar_experiments.layers import convolution
from cstar_experiments.layers.convolution import by_tiles, by_xla
from cstar_experiments.layers.convolution_costs import cheapest, filterings
from cstar_experiments.layers.products import choose_method
from cstar_experiments.layers.windows import Window
from cstar_experiments.nets import AlgebraConv


def by_loops(x, w, g, axes):
    """The outputs, and the gradients of ⟨g, outputs⟩ by x and by w."""
    y, by_x, by_w = np.zeros_like(g), np.zeros_like(x), np.zeros_like(w)
    inputs, _, _, stride, dilation, before = np.array(axes).T
    for p in np.ndindex(g.shape[2:-1]):
        for q in np.ndindex(w.shape[1:-2]):
            at = stride * p + dilation * q - before
            if (at >= 0).all() and (at < inputs).all():
                y[:, :, *p] += x[:, :, *at] @ w[:, *q]
                by_x[:, :, *at] += g[:, :, *p] @ w[:, *q].mT
                by_w[:, *q] += x[:, :, *at].mT @ g[:, :, *p]
    return y, by_x, by_w


def arrays(axes, stack=1, batch=5, inputs=3, outputs=2):
    rng, (space, out, window, *_) = np.random.default_rng(0), zip(*axes, strict=True)
    shapes = (batch, *space, inputs), (*window, inputs, outputs), (batch, *out, outputs)
    return [rng.normal(size=(stack, *shape)) for shape in shapes]


def passes(convolve, x, w, g):
    def both(x, w, g):
        y, back = jax.vjp(convolve, x, w)
        return y, *back(g)

    return jax.jit(both)(x, w, g)


def seeded(seed):
    """A convolution of one to three axes, and some of those that can be filtered."""
    rng = np.random.default_rng(seed)
    n = 1 + seed % 3

    def draw(low, high):
        return rng.integers(low, high + 1, n).tolist()

    size, dilation, strides = draw(1, 5 if n < 3 else 3), draw(1, 2), draw(1, 3 if n < 3 else 2)
    if seed % 4:  # At stride 1 a gradient may be mirrored, and an axis filtered.
        strides[: seed % 4] = [1] * min(seed % 4, n)
    if seed % 2:
        dilation[:2] = [1] * min(2, n)
    padding = ["SAME", "VALID", list(zip(draw(0, 3), draw(0, 3), strict=True))][seed // 2 % 3]
    window = Window.of(size, strides, padding, dilation)
    space = [
        (k - 1) * d + extra
        for k, d, extra in zip(size, window.dilation, draw(1, 12 // n), strict=True)
    ]
    axes = window.axes(space)
    return axes, filterings(axes)[-1]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 24))]
)
def test_every_route_agrees_with_plain_loops(seed, monkeypatch):
    axes, filtered = seeded(seed)
    monkeypatch.setattr("cstar_experiments.layers.tiled.CHUNK_BYTES", 100 * 4 ** len(axes))
    x, w, g = arrays(axes, stack=1 + seed % 5 // 4, outputs=(2, 3, 10)[seed // 3 % 3])
    with jax.enable_x64():
        found = passes(lambda x, w: by_tiles(x, w, axes, filtered), x, w, g)
    for ours, expected in zip(found, by_loops(x, w, g, axes), strict=True):
        assert_allclose(ours, expected, rtol=0, atol=1e-10, strict=True)


@pytest.mark.parametrize("padding", [0, 4], ids=["none", "beyond the kernel"])
def test_a_mirrored_gradient_takes_any_padding_in_strips(monkeypatch, padding):
    axes = Window.of(3, 1, padding).axes([41])
    monkeypatch.setattr("cstar_experiments.layers.tiled.CHUNK_BYTES", 64)
    x, w, g = arrays(axes, batch=2)
    found = passes(lambda x, w: by_tiles(x, w, axes, (0,)), x, w, g)
    for ours, expected in zip(found, by_loops(x, w, g, axes), strict=True):
        assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("algebra", "features", "taps", "method", "filtered"),
    [
        (Quaternion(), 1, 3, "literal", ()),
        (Quaternion(), 16, 3, "literal", (0, 1)),
        (Quaternion(), 16, 5, "literal", (0,)),
        (Clifford(3, 0), 64, 3, "fourier", (0, 1)),
        (Clifford(3, 0), 8, 1, "literal", ()),
    ],
)
def test_auto_filters_and_splits_only_where_the_products_outweigh_the_moving(
    algebra, features, taps, method, filtered
):
    axes, width = Window.of([taps, taps]).axes([16, 16]), features * algebra.dim
    kernel = taps, taps, features, features
    assert cheapest(axes, 32, width, width) == filtered
    if jax.default_backend() == "cpu":
        assert choose_method(algebra, "auto", kernel, 32 * 16 * 16, axes) == method


@pytest.mark.parametrize("length", [8, 75], ids=["the last chunk overlaps", "items are in strips"])
def test_chunks_count_each_item_once(monkeypatch, length):
    axes = Window.of(3).axes([length])
    monkeypatch.setattr("cstar_experiments.layers.tiled.CHUNK_BYTES", 3 * 16 * 5)
    x, w, g = arrays(axes, batch=7)
    found = passes(lambda x, w: by_tiles(x, w, axes, (0,)), x, w, g)
    for ours, expected in zip(found, by_loops(x, w, g, axes), strict=True):
        assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("taps", "space"),
    [
        (3, [12, 12]),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(5, [8, 8]), (7, [16]), (3, [4, 4, 8])]
        ),
    ],
)
def test_the_largest_tiles_keep_four_digits_in_float32(taps, space):
    axes = Window.of([taps] * len(space)).axes(space)
    filtered = cheapest(axes, 10_000, 4096, 4096)
    assert filtered == filterings(axes)[-1] != ()
    x, w, g = arrays(axes, batch=2, inputs=48, outputs=8)
    x += 3  # As after a ReLU, where the transforms cancel the most.
    found = passes(lambda x, w: by_tiles(x, w, axes, filtered), x, w, g)
    for ours, expected in zip(found, by_loops(x, w, g, axes), strict=True):
        assert ours.dtype == np.float32
        assert_allclose(ours, expected, rtol=0, atol=1e-4 * abs(expected).max())


def test_the_route_of_other_devices_agrees_and_is_xlas_convolution():
    axes = Window.of((3, 2), 2, [(2, 0), (0, 1)], (1, 2)).axes([6, 7])
    x, w, g = (a.astype(np.float32) for a in arrays(axes, stack=2))
    plan = convolution.Plan(axes, None, "highest")
    pairs = {convolution.Y: (x, w), convolution.X: (w, g), convolution.W: (x, g)}
    found = jax.jit(lambda: [convolution._elsewhere(*ab, k, plan) for k, ab in pairs.items()])()
    for ours, expected in zip(found, by_loops(x, w, g, axes), strict=True):
        assert_allclose(ours, expected, atol=1e-4)
    traced = jax.jit(jax.grad(lambda x, w: by_tiles(x, w, axes).sum(), (0, 1))).trace(x, w)
    cuda, cpu = (traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "cpu"))
    assert "stablehlo.convolution" in cuda and "gather" not in cuda
    assert "stablehlo.convolution" not in cpu


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, w: jax.jvp(f, (x, w), (x**2, w**2)),
        lambda f, x, w: jax.hessian(lambda x, w: jnp.sin(f(x, w)).sum(), (0, 1))(x, w),
        lambda f, x, w: jax.vmap(jax.grad(lambda x, w: (f(x, w) ** 2).sum(), (0, 1)), (None, 2))(
            x, jnp.stack([w, w**2], 2)
        ),
    ],
    ids=["jvp", "hessian", "vmap"],
)
def test_transformations_give_what_they_give_for_xlas(transform):
    axes = Window.of(3).axes([5])
    x, w, _ = arrays(axes, stack=2, batch=2, inputs=2)
    with jax.enable_x64():
        ours, theirs = (
            jax.tree.leaves(jax.jit(transform, static_argnums=0)(route, x, w))
            for route in (lambda x, w: by_tiles(x, w, axes, (0,)), lambda x, w: by_xla(x, w, axes))
        )
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=1e-10, strict=True)


def test_half_precision_an_empty_batch_and_a_call_outside_jit():
    axes = Window.of(3).axes([9])
    x, w, g = arrays(axes)
    half = by_tiles(*(jnp.asarray(a, jnp.bfloat16) for a in (x, w)), axes, (0,))
    assert_allclose(np.asarray(half, float), by_loops(x, w, g, axes)[0], atol=0.06)
    assert by_tiles(jnp.asarray(x[:, :0]), jnp.asarray(w), axes).shape == (1, 0, 9, 2)


@pytest.mark.slow
def test_working_memory_is_within_xlas_and_no_more_than_linear_in_the_batch():
    def peak(method, batch, side):
        layer = AlgebraConv(Quaternion(), 16, (3, 3), method=method)
        x = jax.ShapeDtypeStruct((batch, side, side, 16, 4), np.float32)
        params = jax.eval_shape(layer.init, jax.random.key(0), x)

        def both(params, x, g):
            y, back = jax.vjp(layer.apply, params, x)
            return y, back(g)

        held = jax.jit(both).lower(params, x, x).compile().memory_analysis()
        return held.argument_size_in_bytes + held.output_size_in_bytes + held.temp_size_in_bytes

    assert peak("auto", 320, 32) <= 10 * peak("auto", 32, 32) < 20 * peak("literal", 32, 32)
    assert peak("auto", 1, 512) < 2 * peak("literal", 1, 512)
