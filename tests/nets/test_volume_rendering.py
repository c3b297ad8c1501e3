import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cstar_experiments.nets.fields import LAST_INTERVAL, composite, sample_depths

RED, BLUE = np.array([0.9, 0.2, 0.1]), np.array([0.0, 0.3, 0.8])


@jax.jit
def render(density, colour):
    """65 samples from 2 to 6, so each step is 1/16."""
    return composite(density, colour, sample_depths(jnp.array(2.0), jnp.array(6.0), 65))


@pytest.mark.parametrize("density", [0.0, 0.3, 2.0, 1e4])
@pytest.mark.parametrize(
    ("start", "stop", "thickness"), [(16, 40, 1.5), (0, 65, 4 + LAST_INTERVAL)]
)
def test_a_uniform_slab_follows_the_beer_lambert_law(density, start, stop, thickness):
    inside = (start <= np.arange(65)) & (np.arange(65) < stop)
    colour, opacity = render(density * inside, np.where(inside[:, None], RED, BLUE))
    passed = np.exp(-density * thickness)
    np.testing.assert_allclose(opacity, 1 - passed, atol=1e-6)
    np.testing.assert_allclose(colour, (1 - passed) * RED + passed, atol=1e-6)


def test_the_nearer_slab_covers_the_farther():
    index = np.arange(65)
    colour, _ = render(1.0 * (index < 48), np.where(index[:, None] < 16, RED, BLUE))
    behind = (1 - np.exp(-2)) * BLUE + np.exp(-2)
    np.testing.assert_allclose(colour, (1 - np.exp(-1)) * RED + np.exp(-1) * behind, atol=1e-6)


def test_gradients_are_finite_at_extreme_densities():
    gradient = jax.jit(jax.grad(lambda density: render(density, jnp.full((65, 3), 0.5))[0].sum()))
    for scale in (0, 1e-30, 1e30):
        assert np.isfinite(gradient(jnp.full(65, scale, float))).all()
    assert (gradient(jnp.zeros(65)) < 0).all()


def test_jitter_keeps_the_samples_in_order():
    jitter = np.random.default_rng(0).random((3, 7))
    near, far = np.array([1.0, 2, 3]), np.array([2.0, 6, 4])
    depths = jax.jit(sample_depths, static_argnums=2)(near, far, 7, jitter)
    shift = depths - np.linspace(near, far, 7, axis=1)
    np.testing.assert_allclose(shift, jitter * (far - near)[:, None] / 7, atol=1e-6)
    assert (np.diff(depths) > 0).all()
