"""Nets between functions on an interval or a rectangle: a Fourier neural operator, and a U-Net."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float

from cstar_experiments.algebras.functions import Functions
from cstar_experiments.algebras.operators import IntegralOperators, MultiplicationOperators
from cstar_experiments.layers.dropout import dropped
from cstar_experiments.layers.fourier import Axis, fourier_conv, fourier_kernel_shape

#: The kernels' period, in lengths of the interval. The margin parts each end from the other.
PERIOD = 1.125


class FourierNet(nn.Module):
    """A Fourier neural operator (Li et al., 2021), between two multiplication operators.

    Each of its `depth` layers has weights "constant plus integral kernel", and the kernel is
    diagonal in the Fourier basis. Such weights commute with each other, but not with the
    multiplications by functions that come first and last. Over `MultiplicationOperators` the net
    has no kernels. Its parameters belong to no grid.

    >>> net = FourierNet(IntegralOperators(terms=4), outputs=1, width=8, depth=2)
    >>> coarse, fine = np.linspace(0, 1, 16), np.linspace(0, 1, 40)
    >>> variables = net.init(jax.random.key(0), np.ones((5, 16, 16, 1)), coarse, coarse)
    >>> jax.eval_shape(lambda x: net.apply(variables, x, fine, coarse), np.ones((5, 40, 16, 1)))
    ShapeDtypeStruct(shape=(5, 40, 16, 1), dtype=float32)
    """

    algebra: MultiplicationOperators | IntegralOperators
    outputs: int
    width: int
    depth: int
    nonlinearity: Callable[[Array], Array] = nn.gelu
    #: The rate at which whole functions are dropped, which means the same on every grid.
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, values: Float[Array, "batch *grid inputs"], *grid: npt.ArrayLike
    ) -> Float[Array, "batch *grid outputs"]:
        """`grid` has the ascending points of each axis, which lie in the algebra's interval."""
        algebra = self.algebra
        functions = algebra.functions if isinstance(algebra, IntegralOperators) else algebra
        axes = [_in_periods(functions, points) for points in grid]

        def function(name: str, channels: int) -> Array:
            """A learnt function on the grid, which starts at zero."""
            shape = (*[functions.terms] * len(grid), channels)
            found = self.param(name, nn.initializers.zeros, shape, float) / functions.terms
            for number, points in enumerate(grid):
                found = jnp.tensordot(functions.basis_at(points), found, (1, number))
                found = jnp.moveaxis(found, 0, number)
            return found[..., None, :]

        v = values * (1 + jnp.moveaxis(function("input_multiplier", values.shape[-1]), -2, 0))
        # With the grid's axes first, the transforms are plain matrix products.
        v = nn.Dense(self.width)(jnp.moveaxis(_with_coordinates(v, functions, grid), 0, -2))
        for depth, features in enumerate([*[self.width] * (self.depth - 1), self.outputs]):
            if depth:
                kept = dropped(self, jnp.ones(v.shape[-2:]), self.dropout)
                v = self.nonlinearity(v) * kept
            z = nn.Dense(features)(v)
            if isinstance(algebra, IntegralOperators):
                shape = fourier_kernel_shape(functions.terms, len(grid), self.width, features)
                kernel = self.param(f"kernel_{depth}", nn.initializers.zeros, shape, float)
                z += jnp.moveaxis(fourier_conv(jnp.moveaxis(v, -2, 0), kernel, axes), 0, -2)
            v = z
        v = v * (1 + function("output_multiplier", self.outputs)) + function("bias", self.outputs)
        return jnp.moveaxis(v, -2, 0)


class UNet(nn.Module):
    """A plain CNN, which halves its grid `depth` times and doubles it again (Ronneberger et al.,
    2015). It has `FourierNet`'s arguments, but its filters fit only the spacing that it trained on.
    """

    interval: tuple[float, float]
    outputs: int
    #: The channels on the whole grid. They double with each halving, up to four times as many.
    width: int
    depth: int
    nonlinearity: Callable[[Array], Array] = nn.gelu
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, values: Float[Array, "batch *grid inputs"], *grid: npt.ArrayLike
    ) -> Float[Array, "batch *grid outputs"]:
        def convolved(v: Array, level: int, stride: int = 1) -> Array:
            v = nn.Conv(self.width * min(2**level, 4), (3,) * len(grid), stride)(v)
            return dropped(self, self.nonlinearity(v), self.dropout)

        levels = [convolved(_with_coordinates(values, Functions(1, self.interval), grid), 0)]
        for level in range(1, self.depth + 1):
            levels.append(convolved(levels[-1], level, stride=2))
        v = convolved(levels.pop(), self.depth)
        for level, skip in reversed(list(enumerate(levels))):
            doubled = jax.image.resize(nn.Dense(skip.shape[-1])(v), skip.shape, "linear")
            v = convolved(doubled + skip, level)
        return nn.Dense(self.outputs)(v)


def _in_periods(functions: Functions, points: npt.ArrayLike) -> Axis:
    low, high = functions.interval
    period = PERIOD * (high - low)
    return Axis((np.asarray(points) - low) / period, functions.cell_widths(points) / period)


def _with_coordinates(
    values: Array, functions: Functions, grid: tuple[npt.ArrayLike, ...]
) -> Array:
    """Appends a channel for each axis, which runs from −1 to 1 over the interval."""
    places = np.stack(np.meshgrid(*grid, indexing="ij"), -1)
    coordinates = np.interp(places, functions.interval, (-1, 1))
    shape = (*values.shape[:-1], len(grid))
    return jnp.concatenate([values, jnp.broadcast_to(coordinates, shape)], -1)
