"""The volume renderer of Tancik et al. (2021), as pure functions of a field's raw outputs."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

LAST_INTERVAL = 1e-3


def sample_depths(
    near: Float[Array, "..."], far: Float[Array, "..."], samples: int, jitter: Array | float = 0.0
) -> Float[Array, "... samples"]:
    """Even steps from near to far, each pushed back by `jitter`, in [0, 1), of a step."""
    fractions = jnp.linspace(0, 1, samples)[(None,) * near.ndim] + jitter / samples
    return near[..., None] + (far - near)[..., None] * fractions


def composite(
    density: Float[Array, "*rays samples"],
    colour: Float[Array, "*rays samples 3"],
    depths: Float[Array, "*#rays samples"],
) -> tuple[Float[Array, "*rays 3"], Float[Array, "*rays"]]:
    """The colour of each ray against white, and its opacity.

    Sample i is seen with weight (1 − exp(−σᵢδᵢ)) exp(−Σ_{k<i} σₖδₖ), δᵢ being the step to the next.
    """
    last = jnp.full_like(depths[..., :1], LAST_INTERVAL)
    thickness = density * jnp.concatenate([jnp.diff(depths), last], axis=-1)
    before = jnp.concatenate([jnp.zeros_like(thickness[..., :1]), thickness[..., :-1]], axis=-1)
    weights = -jnp.expm1(-thickness) * jnp.exp(-jax.lax.cumsum(before, before.ndim - 1))
    opacity = weights.sum(-1)
    return (weights[..., None] * colour).sum(-2) + (1 - opacity)[..., None], opacity
