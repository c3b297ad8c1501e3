"""The five layers: equivariance, their definitions, masks, and their three faces."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import expit
from support.symmetries import BUILDERS, named, normal, random_variables

from cstar_experiments import equivariant as eq
from cstar_experiments.algebras import AlgebraError, Clifford
from cstar_experiments.equivariant import kernels
from cstar_experiments.equivariant import nnx as eq_nnx

POINTS, FEATURES = 3, 4
QUICK = ("O(3)", "SO(1,1)", "quaternions")


def quick_or_slow(names):
    return [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in names]


def layers(symmetry):
    return {
        "dense": eq.EquivariantDense(symmetry, 2),
        "product": eq.EquivariantProduct(symmetry, FEATURES),
        "gate": eq.EquivariantGate(symmetry),
        "norm": eq.EquivariantNorm(symmetry),
        "attention": eq.EquivariantAttention(symmetry, 2),
    }


def with_random_weights(layer):
    x = normal(2, POINTS, FEATURES, layer.symmetry.algebra.dim)
    return random_variables(layer, x), x


@pytest.mark.parametrize("name", quick_or_slow([*BUILDERS, 2, 5, 6, 9]))
def test_every_layer_is_equivariant(name):
    symmetry = named(name)
    for layer in layers(symmetry).values():
        variables, x = with_random_weights(layer)
        function = jax.tree_util.Partial(layer.apply, variables)
        assert np.all(np.std(function(x), axis=0) > 0)
        eq.assert_equivariant(function, symmetry, x, tolerance=1e-10)


@pytest.mark.parametrize("name", quick_or_slow(["O(3)", "E(2)", "3 x 3"]))
def test_both_methods_follow_the_definitions(name):
    symmetry = named(name)
    maps, parts = symmetry.linear_maps, symmetry.projections
    x, y = normal(2, 2, POINTS, FEATURES, symmetry.algebra.dim)
    kernel, bias = normal(len(maps), FEATURES, 2), normal(len(symmetry.invariants), 2)
    weights = normal(len(symmetry.paths), FEATURES)
    linear = np.einsum("mio,mkj,bpij->bpok", kernel, maps, x) + bias.T @ symmetry.invariants
    constants, quadratic = symmetry.algebra.structure_constants(), 0
    for (a, b, c), weight in zip(symmetry.paths, weights, strict=True):
        whole = np.einsum("...i,...j,ijk->...k", x @ parts[a], y @ parts[b], constants)
        quadratic += weight[:, None] * whole @ parts[c]
    for method in ("sparse", "literal"):
        found = eq.dense(symmetry, x, kernel, bias, method=method)
        np.testing.assert_allclose(found, linear, atol=1e-12)
        found = eq.weighted_product(symmetry, x, y, weights, method=method)
        np.testing.assert_allclose(found, quadratic, atol=1e-12)
        found = eq.weighted_product(symmetry, x, y, np.ones_like(weights), method=method)
        np.testing.assert_allclose(found, symmetry.algebra.mul(x, y), atol=1e-12)


def test_gate_norm_and_product_follow_their_definitions():
    symmetry = named("O(3)")
    grades = eq.grades(symmetry)

    def squares(x):
        return np.stack([np.square(x[..., grades == k]).sum(-1) for k in range(4)], axis=-1)

    def run(name):
        layer = layers(symmetry)[name]
        variables, x = with_random_weights(layer)
        return variables["params"], x, layer.apply(variables, x)

    w, x, found = run("gate")
    signals = np.concatenate([x[..., :1], squares(x)[..., 1:]], axis=-1)
    np.testing.assert_allclose(found, x * expit(w["scale"].T * signals + w["bias"].T)[..., grades])

    w, x, found = run("norm")
    lengths = np.sqrt(squares(x).sum(-1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(found, w["scale"][:, None] * x / lengths.mean(-2, keepdims=True))

    w, x, found = run("product")
    y = np.einsum("kio,bpik->bpok", w["right_kernel"][grades], x)
    y /= (expit(w["damping"].T) * (np.sqrt(squares(y) + 1e-6) - 1) + 1)[..., grades]
    linear = np.einsum("kio,bpik->bpok", w["kernel"][grades], x) + w["bias"].T * (grades == 0)
    quadratic = eq.weighted_product(symmetry, x, y, w["path_weights"], method="literal")
    np.testing.assert_allclose(found, (linear + quadratic) / np.sqrt(2))


def test_attention_follows_its_definition_in_each_head():
    symmetry = named("SO(1,1)")
    layer = layers(symmetry)["attention"]
    variables, x = with_random_weights(layer)
    w = variables["params"]

    def linear(x, name):
        return np.einsum("mio,mkj,bpij->bpok", w[name], symmetry.linear_maps, x)

    query, key, value = (
        linear(x, f"{name}_kernel").reshape(2, POINTS, 2, 2, 4)
        for name in ("query", "key", "value")
    )
    shares = np.exp(np.einsum("bqhfi,ij,bkhfj->bhqk", query, symmetry.form, key) / np.sqrt(2 * 4))
    mixed = np.einsum("bhqk,bkhfi->bqhfi", shares / shares.sum(-1, keepdims=True), value)
    expected = linear(mixed.reshape(x.shape), "kernel") + w["bias"].T @ symmetry.invariants
    np.testing.assert_allclose(layer.apply(variables, x), expected)


@pytest.mark.slow
def test_the_methods_agree_under_grad_forward_mode_and_vmap():
    symmetry = named("quaternions")
    variables, x = with_random_weights(eq.EquivariantProduct(symmetry, 2))
    assert variables["params"]["left_kernel"].shape == (2, FEATURES, 2)

    @jax.jit(static_argnums=0)
    def derivatives(method, variables, x):
        layer = eq.EquivariantProduct(symmetry, 2, method=method)
        mapped = jax.vmap(layer.apply, in_axes=(None, 0))
        y, backward = jax.vjp(mapped, variables, x)
        return y, backward(y), jax.jvp(mapped, (variables, x), (variables, x))

    sparse, literal = (derivatives(method, variables, x) for method in ("sparse", "literal"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-11), sparse, literal)


def test_auto_writes_out_small_products_on_a_cpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert kernels.chosen_method(named("O(1,3)"), "auto") == "sparse"
    assert kernels.chosen_method(eq.orthogonal(Clifford(5)), "auto") == "literal"
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert kernels.chosen_method(named("O(1,3)"), "auto") == "literal"


@pytest.mark.parametrize("kind", ["dense", "product", "gate", "norm", "attention"])
@pytest.mark.parametrize("name", ["O(1,1)", pytest.param("E(2)", marks=pytest.mark.slow)])
def test_zeros_null_vectors_and_padding_give_finite_values_and_gradients(name, kind):
    symmetry = named(name)
    layer = layers(symmetry)[kind]
    null = {"O(1,1)": [0, 3, 3, 0], "E(2)": [0, 0, 0, 3, 0, 0, 0, 0]}[name]
    assert null @ symmetry.form @ null == 0
    x = np.zeros((3, POINTS, FEATURES, len(null)), np.float32)
    x[1], x[2] = null, np.nan
    mask = np.isfinite(x).all((2, 3))
    variables = jax.tree.map(np.float32, random_variables(layer, x))

    def total(variables, x):
        return layer.apply(variables, x, mask).sum()

    results = jax.jit(jax.value_and_grad(total, argnums=(0, 1)))(variables, x)
    for leaf in jax.tree.leaves(results):
        assert leaf.dtype == np.float32
        assert np.isfinite(leaf).all()


@pytest.mark.parametrize("kind", ["dense", "product", "gate", "norm", "attention"])
def test_padding_changes_nothing(kind):
    layer = layers(named("quaternions"))[kind]
    variables, x = with_random_weights(layer)
    mask = np.array([[True, False, True], [True, True, True]])
    found = np.asarray(layer.apply(variables, np.where(mask[..., None, None], x, np.nan), mask))
    assert not found[0, 1].any()
    np.testing.assert_allclose(found[1], layer.apply(variables, x)[1], atol=1e-14)
    if kind == "attention":
        np.testing.assert_allclose(found[0, ::2], layer.apply(variables, x[0, ::2]), atol=1e-14)


def test_linen_and_nnx_hold_the_same_weights_and_agree():
    symmetry, rngs = named("quaternions"), nnx.Rngs(0)
    twins = {
        "dense": eq_nnx.EquivariantDense(symmetry, FEATURES, 2, rngs=rngs),
        "product": eq_nnx.EquivariantProduct(symmetry, FEATURES, FEATURES, rngs=rngs),
        "gate": eq_nnx.EquivariantGate(symmetry, FEATURES, rngs=rngs),
        "norm": eq_nnx.EquivariantNorm(symmetry, FEATURES, rngs=rngs),
        "attention": eq_nnx.EquivariantAttention(symmetry, FEATURES, 2, rngs=rngs),
    }
    mask = normal(2, POINTS) > 0
    for kind, layer in layers(symmetry).items():
        variables, x = with_random_weights(layer)
        graph, state = nnx.split(twins[kind])
        shapes = jax.tree.map(np.shape, nnx.to_pure_dict(state))
        assert shapes == jax.tree.map(np.shape, variables["params"])
        nnx.replace_by_pure_dict(state, jax.tree.map(jnp.asarray, variables["params"]))
        found = nnx.merge(graph, state)(x, mask)
        np.testing.assert_array_equal(found, layer.apply(variables, x, mask))


def test_a_new_dense_layer_keeps_the_variance():
    layer, x = eq.EquivariantDense(named("SO(1,1)"), 64), normal(50, 64, 4)
    y = jax.jit(layer.init_with_output)(jax.random.key(0), x)[0]
    np.testing.assert_allclose(np.var(y, axis=(0, 1)), 1, atol=0.1)


def test_half_precision_is_kept_and_does_not_overflow():
    x, scale = np.full((2, 4), 1000, np.float16), np.ones(2, np.float16)
    y = eq.norm(named("quaternions"), x, scale)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, 0.5)


X, KERNEL = np.ones((POINTS, FEATURES, 4)), np.ones((2, FEATURES, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: eq.dense(s.algebra, X, KERNEL), "Expected a Symmetry"),
        (lambda s: eq.dense(s, X[..., :3], KERNEL), r"features, 4\); got"),
        (lambda s: eq.dense(s, X, KERNEL[0]), r"\(linear maps, in, out\)"),
        (lambda s: eq.dense(s, X, KERNEL[:1]), r"kernel must have the shape \(2, 4, 2\)"),
        (lambda s: eq.dense(s, X, KERNEL, np.ones(2)), r"bias must have the shape \(1, 2\)"),
        (lambda s: eq.dense(s, X, KERNEL, method="fast"), "one of auto, sparse, literal"),
        (lambda s: eq.dense(s, X, KERNEL, mask=np.ones(2, bool)), "mask must have the shape"),
        (lambda s: eq.dense(s, X, KERNEL, mask=np.ones(POINTS)), "must hold booleans"),
        (lambda s: eq.dense(s, X * 1j, KERNEL), "real numbers"),
        (lambda s: eq.product(s, X, KERNEL, KERNEL, 0, 0), "needs a left_kernel"),
        (lambda s: eq.weighted_product(s, X, X[0], 0), "y must have the shape"),
        (lambda s: eq.weighted_product(s, X, X, 0), r"path_weights must have the shape \(5, 4\)"),
        (lambda s: random_variables(eq.EquivariantDense(s, 0), X), "features must be"),
        (lambda s: random_variables(eq.EquivariantAttention(s, 3), X), "must divide the 4"),
        (lambda s: random_variables(eq.EquivariantAttention(s, 2), X[0]), "length, features"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(AlgebraError, match=message):
        call(named("quaternions"))
