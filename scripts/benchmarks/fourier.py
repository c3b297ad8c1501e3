"""The Fourier layer at the size of Darcy flow: its output, and both gradients."""

from benchmarks.harness import Row, Side, Timed
from benchmarks.layers import passes, torch_passes

TERMS, FEATURES, SIDE = 12, 32, 85


def ours(batch: int) -> Timed:
    from flax import linen as nn
    from jax import Array

    from cstar_experiments.layers.fourier import fourier_conv, fourier_kernel_shape

    class Layer(nn.Module):
        @nn.compact
        def __call__(self, x: Array) -> Array:
            shape = fourier_kernel_shape(TERMS, 2, FEATURES, FEATURES)
            return fourier_conv(x, self.param("kernel", nn.initializers.zeros, shape))

    return passes(Layer(), (batch, SIDE, SIDE, FEATURES))


def theirs(batch: int) -> Timed:
    """With 2 · TERMS − 1 modes along each axis, it keeps the same frequencies."""
    from neuralop.layers.spectral_convolution import SpectralConv

    layer = SpectralConv(FEATURES, FEATURES, [2 * TERMS - 1] * 2, bias=False)
    return torch_passes(layer, (batch, FEATURES, SIDE, SIDE))


ROWS = [
    Row(
        f"fourier-{batch}",
        f"Fourier layer, {FEATURES} → {FEATURES}, {SIDE} × {SIDE}, {TERMS} modes, batch {batch}",
        Side("ours", ours, {"batch": batch}),
        Side("neuraloperator", theirs, {"batch": batch}, "neuralop"),
        1,
    )
    for batch in (4, 20)
]
