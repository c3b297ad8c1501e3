"""Rendering sub-models as images and as radiance fields, from Fourier features of coordinates.

A field maps features (sub-models × batch × features) to outputs. Wrap it in
`jax.tree_util.Partial` with its weights, so that new weights compile nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

Field = Callable[[Array], Array]

DENSITIES = {"relu": jax.nn.relu, "softplus": jax.nn.softplus}
#: The length that a ray's last sample stands for, since no sample follows it.
LAST_INTERVAL = 1e-3


def gaussian_frequencies(count: int, scale: float, seed: int) -> np.ndarray:
    """2 × `count` angular frequencies, with a deviation of `scale` cycles per image."""
    return 2 * np.pi * np.random.default_rng([seed, 2]).normal(0, scale, (2, count))


def axis_frequencies(count: int, top: float) -> np.ndarray:
    """3 × 3·`count` angular frequencies: along each axis, a geometric series from 1 to `top`."""
    return np.kron(np.geomspace(1, top, count), np.eye(3))


def fourier_features(
    points: Float[Array, "*batch axes"], frequencies: Float[Array, "axes count"]
) -> Float[Array, "*batch features"]:
    """All the sines, then all the cosines."""
    # Not a matrix product, whose operands a low `precision` would round to a few digits.
    rows = jnp.expand_dims(frequencies, range(1, points.ndim))
    phases = sum(points[..., axis, None] * row for axis, row in enumerate(rows))
    turns = phases / (2 * np.pi)
    return _sine(jnp.concatenate([turns, turns + 0.25], axis=-1))


def _sine(turns: Array) -> Array:
    """sin(2π · turns) to rounding, by its series.

    On a CPU `jnp.sin` takes one number at a time, and would cost more than a narrow net does.
    """
    half_turns = jnp.round(2 * turns)
    angle = 2 * np.pi * (turns - half_turns / 2)  # Within ±π/2.
    series = jnp.ones_like(angle)
    for power in range(21 if angle.dtype == jnp.float64 else 13, 1, -2):
        series = 1 - angle * angle * series * (1 / (power * (power - 1)))
    odd = half_turns - 2 * jnp.floor(half_turns / 2)
    return (1 - 2 * odd) * angle * series


class PixelGrid(NamedTuple):
    """The Fourier features of the centres (x, y) of a square image's pixels, in [0, 1]².

    It holds those of (x, 0) and of (0, y), and adds the angles: that needs no sine per pixel, and
    no table that grows with the image's area.
    """

    columns: Array | np.ndarray
    rows: Array | np.ndarray

    @classmethod
    def of(cls, frequencies: np.ndarray, resolution: int) -> Self:
        phases = (np.arange(resolution)[:, None] + 0.5) / resolution * frequencies[:, None]
        return cls(*np.concatenate([np.sin(phases), np.cos(phases)], axis=-1))

    def features(self, pixels: Int[Array, " batch"]) -> Float[Array, "batch features"]:
        """`pixels` are numbered row by row."""
        row, column = jnp.divmod(pixels, len(self.columns))
        sin_x, cos_x = jnp.split(self.columns[column], 2, axis=-1)
        sin_y, cos_y = jnp.split(self.rows[row], 2, axis=-1)
        return jnp.concatenate([sin_x * cos_y + cos_x * sin_y, cos_x * cos_y - sin_x * sin_y], -1)


@partial(jax.jit, static_argnames="submodels")
def pixel_colours(
    field: Field, grid: PixelGrid, pixels: Int[Array, " batch"], submodels: int
) -> Float[Array, "batch submodels 3"]:
    """The RGB values in [0, 1] that each sub-model gives the `pixels`, numbered row by row."""
    x = grid.features(pixels)
    return field(jnp.broadcast_to(x, (submodels, *x.shape))).swapaxes(0, 1).clip(0, 1)


class Rays(NamedTuple):
    """For each sub-model, a batch of rays. Each array may be broadcast along the batch."""

    origins: Float[Array, "submodels #batch 3"]
    directions: Float[Array, "submodels batch 3"]
    #: Near and far, in units of a direction's length.
    bounds: Float[Array, "submodels 2"]

    def sample(
        self, frequencies: Array, samples: int, jitter: Array | float = 0.0
    ) -> tuple[Float[Array, "submodels #batch samples"], Float[Array, "submodels points features"]]:
        """The depths along each ray, and the features of all those points."""
        depths = sample_depths(self.bounds[:, :1], self.bounds[:, 1:], samples, jitter)
        points = self.origins[:, :, None] + depths[..., None] * self.directions[:, :, None]
        return depths, fourier_features(points.reshape(len(points), -1, 3), frequencies)


def shade(
    outputs: Float[Array, "submodels points 4"],
    depths: Float[Array, "submodels #batch samples"],
    density: str,
) -> Float[Array, "submodels batch 3"]:
    """The rays' colours, given the raw red, green, blue and density at their points."""
    raw = outputs.reshape(len(outputs), -1, depths.shape[-1], 4)
    return composite(DENSITIES[density](raw[..., 3]), jax.nn.sigmoid(raw[..., :3]), depths)[0]


@partial(jax.jit, static_argnames=("samples", "density"))
def ray_colours(
    field: Field, frequencies: Array, rays: Rays, samples: int, density: str
) -> Float[Array, "batch submodels 3"]:
    """The RGB values in [0, 1] of each sub-model's rays, rendered from `samples` points on each."""
    depths, x = rays.sample(frequencies, samples)
    return shade(field(x), depths, density).swapaxes(0, 1).clip(0, 1)


def sample_depths(
    near: Float[Array, "..."], far: Float[Array, "..."], samples: int, jitter: Array | float = 0.0
) -> Float[Array, "... samples"]:
    """Evenly spaced depths from near to far, each shifted by the fraction `jitter` of a step."""
    fractions = jnp.linspace(0, 1, samples)[(None,) * near.ndim] + jitter / samples
    return near[..., None] + (far - near)[..., None] * fractions


def composite(
    density: Float[Array, "*rays samples"],
    colour: Float[Array, "*rays samples 3"],
    depths: Float[Array, "*#rays samples"],
) -> tuple[Float[Array, "*rays 3"], Float[Array, "*rays"]]:
    """Volume rendering (Tancik et al., 2021): each ray's colour against white, and its opacity.

    Sample i is seen with weight (1 − exp(−σᵢδᵢ)) exp(−Σ_{k<i} σₖδₖ), δᵢ being the step to the next.
    """
    last = jnp.full_like(depths[..., :1], LAST_INTERVAL)
    thickness = density * jnp.concatenate([jnp.diff(depths), last], axis=-1)
    before = jnp.concatenate([jnp.zeros_like(thickness[..., :1]), thickness[..., :-1]], axis=-1)
    weights = -jnp.expm1(-thickness) * jnp.exp(-jax.lax.cumsum(before, before.ndim - 1))
    opacity = weights.sum(-1)
    return (weights[..., None] * colour).sum(-2) + (1 - opacity)[..., None], opacity
