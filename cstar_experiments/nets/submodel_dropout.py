"""Dropout of a sub-model's own hidden units, as an activation that every method can take.

For a sample of sub-model j, the mask multiplies σ(z) at entry (j, j) alone. The other columns then
still equal those of the all-zero sample, so the column and folded methods stay exact.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cstar_experiments.nets.submodel_methods import Activation


def masked(activation: Activation, masks: Sequence[Float[Array, "g j b _"]]) -> Activation:
    """`activation` and then dropout, for one forward pass: each call uses the next mask."""
    remaining = iter(masks)

    def apply(z: Array) -> Array:
        mask = next(remaining, None)
        # The folded method also activates the output, and discards that.
        return activation(z) if mask is None else activation(z) * _laid_out(mask.astype(z.dtype), z)

    return apply


def with_zero_sample(mask: Array) -> Array:
    """`mask` with a further sample of ones, for the all-zero sample, which drops nothing."""
    return jnp.concatenate([mask, jnp.ones_like(mask[:, :, :1])], axis=2)


def _laid_out(mask: Array, z: Array) -> Array:
    """`mask` shaped to multiply `z`. Axis letters are those of `submodel_methods`."""
    if z.ndim == 3:  # g b i: blocks of one
        return mask[:, 0]
    if z.ndim == 6:  # g j b c m i: whole matrices
        own = np.eye(z.shape[1], dtype=bool)[None, :, None, :, None, None]
        return jnp.where(own, mask[:, :, :, None, None], 1)
    mask = with_zero_sample(mask)
    return mask[:, :, :, None] if z.ndim == 5 else mask  # g j b m i, or row j alone
