import jax
import pytest


@pytest.fixture(autouse=True)
def float64():
    """Equivariance is exact, so it is tested to ten digits."""
    with jax.enable_x64():
        yield
