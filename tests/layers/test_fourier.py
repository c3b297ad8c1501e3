"""The Fourier layer against the fast Fourier transform, and its net across grids."""

import jax
import numpy as np
import pytest
from support.random_weights import randomised

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.operators import IntegralOperators, MultiplicationOperators
from cstar_experiments.layers.fourier import fourier_conv, fourier_kernel_shape
from cstar_experiments.nets import FourierNet


@pytest.mark.parametrize("grid", [(9,), (8, 7), (6, 5, 7)])
def test_it_multiplies_the_low_frequencies_of_the_fft(grid):
    rng, terms = np.random.default_rng(0), 3
    x = rng.normal(size=(2, *grid, 4))
    kernel = rng.normal(size=fourier_kernel_shape(terms, len(grid), 4, 5))
    axes = [*range(2, 1 + len(grid)), 1]  # NumPy halves the last of these.
    spectrum = np.fft.rfftn(x, axes=axes)
    low = (slice(None), *np.ix_(range(terms), *[range(1 - terms, terms)] * (len(grid) - 1)))
    kept = np.zeros((*spectrum.shape[:-1], 5), complex)
    kept[low] = np.einsum("b...i,...io->b...o", spectrum[low], kernel[0] + 1j * kernel[1])
    expected = np.fft.irfftn(kept, [x.shape[axis] for axis in axes], axes)
    np.testing.assert_allclose(jax.jit(fourier_conv)(x, kernel), expected, atol=2e-5)
    with pytest.raises(AlgebraError, match="kernel must have"):
        fourier_conv(x, kernel[..., :3, :])


@pytest.mark.parametrize("kind", [IntegralOperators, MultiplicationOperators])
def test_the_net_answers_alike_on_an_uneven_grid_and_looks_away_only_by_kernels(kind):
    net, even = FourierNet(kind(3), 1, 4, 2), np.linspace(0, 1, 41)
    uneven = np.union1d(even, np.linspace(0, 0.5, 81).round(12)[1::2])

    def answers(rows, bump=0.0):
        x = np.sin(3 * rows)[:, None] * even + bump * (rows > 0.5)[:, None]
        return jax.jit(lambda x: net.apply({"params": params}, x, rows, even))(x[None, ..., None])[
            0
        ]

    params, _ = randomised(net, np.ones((1, 41, 41, 1)), even, even)
    plain = answers(even)
    on_uneven = answers(uneven)[np.isin(uneven, even)]
    assert np.linalg.norm(on_uneven - plain) < 0.01 * np.linalg.norm(plain)
    moved = abs(answers(even, bump=1) - plain)[even < 0.5].max()
    assert (moved > 1e-3) == (kind is IntegralOperators)
