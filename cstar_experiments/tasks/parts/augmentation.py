"""Moving pictures: by a given angle, or at random for the `augment` key."""

from collections.abc import Collection
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Float

from cstar_experiments.layers.initialisers import uniform

#: `rotate` turns by up to so many degrees, and `shift` moves by up to this share of a side.
DEGREES, SHIFT = 15, 1 / 8


def turned(
    images: Float[Array, "batch height width channels"], degrees: Array | float
) -> Float[Array, "batch height width channels"]:
    """Turns pictures anticlockwise about their centre, bilinearly."""
    centre = (np.array(images.shape[1:3]).reshape(2, 1, 1) - 1) / 2
    row, column = np.indices(images.shape[1:3]) - centre
    cos, sin = jnp.cos(jnp.deg2rad(degrees)), jnp.sin(jnp.deg2rad(degrees))
    source = jnp.stack([cos * row + sin * column, cos * column - sin * row]) + centre
    plane = partial(map_coordinates, coordinates=list(source), order=1)
    return jax.vmap(jax.vmap(plane, 2, 2))(images)


def augmented(
    images: Float[Array, "batch height width channels"], moves: Collection[str], key: Array
) -> Float[Array, "batch height width channels"]:
    """Each picture mirrored left to right half the time, turned, and shifted by whole pixels.

    What comes in from outside the picture is zero.
    """
    reach = np.maximum(np.round(SHIFT * np.array(images.shape[1:3])), 1).astype(int)

    def move(image: Array, draws: Array) -> Array:
        if "flip" in moves:
            image = jnp.where(draws[0] < 0, image[:, ::-1], image)
        if "rotate" in moves:
            image = turned(image[None], DEGREES * draws[1])[0]
        if "shift" in moves:
            start = ((draws[2:] + 1) / 2 * (2 * reach + 1)).astype(int)
            padded = jnp.pad(image, [*zip(reach, reach, strict=True), (0, 0)])
            image = jax.lax.dynamic_slice(padded, (*start, 0), image.shape)
        return image

    return jax.vmap(move)(images, uniform(key, (len(images), 4)))
