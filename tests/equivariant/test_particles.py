"""The message-passing net, and the example that is made of the layers."""

import runpy
from functools import cache

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.paths import ROOT
from support.symmetries import named, normal, random_variables

from cstar_experiments import equivariant as eq
from cstar_experiments.algebras import AlgebraError

POINTS, FEATURES = 4, 3


def cloud(axes, batch=3, points=POINTS):
    return {
        "positions": normal(batch, points, axes, seed=1),
        "scalars": normal(batch, points, 2, seed=2),
        "vectors": normal(batch, points, 1, axes, seed=3),
        "edge_scalars": normal(batch, points, points, 2, seed=4),
        "mask": np.ones((batch, points), bool),
    }


@cache
def small_net(name):
    """A compiled function of the weights and the inputs, and random values for both."""
    symmetry = named(name)
    net = eq.ParticleNet(symmetry, scalar_outputs=2, features=FEATURES, rounds=1)
    inputs = cloud(len(symmetry.vectors))
    return jax.jit(net.apply), random_variables(net, **inputs), inputs


def test_the_n_body_net_has_the_size_of_cgenn():
    inputs = cloud(3) | {"scalars": normal(3, 4, 1), "edge_scalars": normal(3, 4, 4, 1)}
    variables = random_variables(eq.ParticleNet(named("O(3)")), **inputs)
    # CGENN has 134,625. Its embedding of 3 inputs in 28 features ties the 4 grades' weights.
    assert sum(leaf.size for leaf in jax.tree.leaves(variables)) == 134_625 + 3 * 28 * (4 - 1)


@pytest.mark.parametrize("name", ["O(2)", pytest.param("3 x 3", marks=pytest.mark.slow)])
def test_it_turns_with_the_cloud_and_ignores_translations(name):
    apply, variables, inputs = small_net(name)
    vectors = np.concatenate([inputs["positions"][:, :, None], inputs["vectors"]], axis=2)

    def outputs(vectors, shift=0.0):
        moved = {"positions": vectors[:, :, 0] + shift, "vectors": vectors[:, :, 1:]}
        return apply(variables, **inputs | moved)

    symmetry = named(name)
    eq.assert_equivariant(lambda v: outputs(v).vectors, symmetry, vectors, "vectors", None, 1e-10)
    eq.assert_equivariant(
        lambda v: outputs(v).scalars, symmetry, vectors, "vectors", "invariant", 1e-10
    )
    shifted = outputs(vectors, shift=normal(3, 1, vectors.shape[-1]))
    for found, expected in zip(shifted, outputs(vectors), strict=True):
        assert np.std(expected) > 1e-3
        np.testing.assert_allclose(found, expected, atol=1e-10)


class PlainNet(nn.Module):
    """One round, from the public layers on all pairs, with the same names for the weights."""

    symmetry: eq.Symmetry

    @nn.compact
    def __call__(self, positions, scalars, vectors, edge_scalars):
        s, plain = self.symmetry, {"method": "literal"}

        def blocks(name, x):
            for prefix in (f"round_0_{name}_0", f"round_0_{name}_1"):
                x = eq.EquivariantDense(s, FEATURES, name=f"{prefix}_dense", **plain)(x)
                x = eq.EquivariantGate(s, name=f"{prefix}_gate")(x)
                x = eq.EquivariantProduct(s, FEATURES, name=f"{prefix}_product", **plain)(x)
                x = eq.EquivariantNorm(s, name=f"{prefix}_norm")(x)
            return x

        centred = (positions - positions.mean(1, keepdims=True))[:, :, None]
        parts = [eq.embed_vectors(s, v) for v in (centred, vectors)]
        x = jnp.concatenate([eq.embed_scalars(s, scalars), *parts], axis=2)
        h = eq.EquivariantDense(s, FEATURES, name="embedding")(x)
        pairs = [h[:, :, None] - h[:, None], eq.embed_scalars(s, edge_scalars)]
        messages = blocks("message", jnp.concatenate(pairs, axis=3))
        means = jnp.einsum("ij,bijfk->bifk", (1 - np.eye(POINTS)) / (POINTS - 1), messages)
        h += blocks("update", jnp.concatenate([h, means], axis=2))
        y = eq.EquivariantDense(s, 2, name="readout")(h)
        return eq.extract_scalars(s, y), eq.extract_vectors(s, y[:, :, :1])


@pytest.mark.slow
def test_it_equals_the_net_made_of_the_public_layers():
    apply, variables, inputs = small_net("O(2)")
    unmasked = {name: value for name, value in inputs.items() if name != "mask"}
    expected = jax.jit(PlainNet(named("O(2)")).apply)(variables, **unmasked)
    for found, wanted in zip(apply(variables, **inputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-11)


def padded(inputs, mask, filler):
    pairs = mask[:, :, None] & mask[:, None] & ~np.eye(POINTS, dtype=bool)
    return {
        "positions": np.where(mask[..., None], inputs["positions"], filler),
        "scalars": np.where(mask[..., None], inputs["scalars"], filler),
        "vectors": np.where(mask[..., None, None], inputs["vectors"], filler),
        "edge_scalars": np.where(pairs[..., None], inputs["edge_scalars"], filler),
        "mask": mask,
    }


#: A cloud of three points, one of a single point, and one of none.
MASK = np.array([[1, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]], bool)


@pytest.mark.slow
def test_what_padding_holds_and_where_it_lies_change_nothing():
    apply, variables, inputs = small_net("O(2)")
    zeros, nans = (apply(variables, **padded(inputs, MASK, filler)) for filler in (0.0, np.nan))
    order = [3, 1, 0, 2]
    shuffled = {name: value[:, order] for name, value in padded(inputs, MASK, 9.0).items()}
    shuffled["edge_scalars"] = shuffled["edge_scalars"][:, :, order]
    for expected, found, moved in zip(zeros, nans, apply(variables, **shuffled), strict=True):
        expected = np.asarray(expected)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_allclose(moved, expected[:, order], atol=1e-12)
        assert expected[MASK].any() and not expected[~MASK].any()


@pytest.mark.slow
def test_padded_clouds_equal_the_clouds_alone_and_have_finite_gradients():
    apply, variables, inputs = small_net("O(2)")

    def total(variables):
        outputs = apply(variables, **padded(inputs, MASK, np.nan))
        return outputs.scalars.sum() + outputs.vectors.sum(), outputs

    gradients, outputs = jax.jit(jax.grad(total, has_aux=True))(variables)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    for row in (0, 1):
        alone = {name: value[[row]][:, MASK[row]] for name, value in inputs.items()}
        alone["edge_scalars"] = alone["edge_scalars"][:, :, MASK[row]]
        for found, expected in zip(outputs, apply(variables, **alone), strict=True):
            np.testing.assert_allclose(np.asarray(found)[row, MASK[row]], expected[0], atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({}, {"positions": np.ones((3, 4, 3))}, r"positions must .* \(batch, points, 2\)"),
        ({}, {"scalars": np.ones((3, 4))}, r"scalars must have the shape \(3, 4, count\)"),
        ({}, {"vectors": np.ones((3, 4, 2))}, r"vectors must have the shape \(3, 4, count, 2\)"),
        ({}, {"edge_scalars": np.ones((3, 4, 5, 1))}, "edge_scalars must have the shape"),
        ({}, {"mask": np.ones((3, 4))}, "must hold booleans"),
        ({"vector_outputs": 0}, {}, "number of outputs"),
        ({"rounds": 0}, {}, "rounds must be"),
        ({"method": "dense"}, {}, "method must be"),
    ],
)
def test_bad_arguments_are_explained(settings, changes, message):
    with pytest.raises(AlgebraError, match=message):
        random_variables(eq.ParticleNet(named("O(2)"), **settings), **cloud(2) | changes)


@pytest.mark.slow
def test_the_lorentz_classifier_learns_and_ignores_boosts():
    path = ROOT / "examples/lorentz_classifier.py"
    assert len(path.read_text("utf-8").splitlines()) < 100
    with jax.enable_x64(False):
        at_rest, boosted = runpy.run_path(str(path))["main"](steps=100, features=4)
    assert at_rest > 0.85  # Chance is 0.5.
    assert boosted == pytest.approx(at_rest, abs=0.01)
