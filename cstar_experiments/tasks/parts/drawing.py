"""Whole pictures and views from a field, a chunk of pixels at a time, and their PSNR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.scenes.cameras import Camera, orbit_pose, rays, upright_axis
from cstar_experiments.data.scenes.objects import Scene
from cstar_experiments.data.scenes.placement import Placement
from cstar_experiments.nets.fields import Field, PixelGrid, Rays, pixel_colours, ray_colours

#: A perfect match scores 100 dB, since a record cannot hold infinity.
LEAST_ERROR = 1e-10
#: Degrees above the horizon of the turntable's camera.
ELEVATION = 25.0


@dataclass(frozen=True)
class Stage:
    """How an object was photographed: what a record must keep for drawing it from a new pose."""

    camera: Camera
    near: float
    far: float
    #: The cameras' mean distance from the origin.
    distance: float
    up: Sequence[float]
    #: The least and the greatest distance of a camera, for which near and far held as they are.
    reach: Sequence[float] = ()
    #: From the coordinates of the files to the net's, in which all the above are.
    placement: Placement = Placement()

    @classmethod
    def of(cls, scene: Scene) -> Self:
        poses = scene.train.poses
        distance = float(np.linalg.norm(poses[:, :3, 3], axis=-1).mean())
        up = upright_axis(poses).tolist()
        every = np.linalg.norm(np.concatenate([poses, scene.test.poses])[:, :3, 3], axis=-1)
        reach = [float(every.min()), float(every.max())]
        return cls(scene.train.camera, scene.near, scene.far, distance, up, reach, scene.placement)

    @classmethod
    def from_record(cls, stored: dict[str, Any]) -> Self:
        moved = stored.get("placement")
        placement = Placement(tuple(moved["centre"]), moved["scale"]) if moved else Placement()
        rest = {key: value for key, value in stored.items() if key not in ("camera", "placement")}
        return cls(Camera(**stored["camera"]), placement=placement, **rest)

    def orbit(self, azimuth: float, elevation: float = ELEVATION) -> np.ndarray:
        """A pose in the net's coordinates."""
        return orbit_pose(azimuth, elevation, self.distance, self.up)

    def bounds(self, pose: np.ndarray) -> np.ndarray:
        """Near and far, moved so that they enclose the object from a nearer or farther camera."""
        distance = np.linalg.norm(pose[:3, 3])
        nearest, farthest = self.reach or [self.distance] * 2
        shift = distance - np.clip(distance, nearest, farthest)
        return np.maximum(np.array([self.near, self.far]) + shift, 0)


@dataclass(frozen=True)
class Renderer:
    frequencies: np.ndarray
    samples: int
    density: str
    chunk: int

    def draw(
        self, field: Field, cameras: Sequence[Camera], poses: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """One view of each sub-model, from cameras of one size: sub-models × height × width × 3."""
        origins, directions = rays(poses, np.stack([camera.directions() for camera in cameras]))

        def colours(pixels: np.ndarray) -> jax.Array:
            part = Rays(*map(jnp.asarray, (origins, directions[:, pixels], bounds)))
            return ray_colours(field, self.frequencies, part, self.samples, self.density)

        return _assemble(colours, cameras[0].height, cameras[0].width, self.chunk)


def draw_pictures(field: Field, grid: PixelGrid, submodels: int, chunk: int) -> np.ndarray:
    """sub-models × height × width × 3, in [0, 1]."""
    grid, side = jax.device_put(grid), len(grid.rows)
    return _assemble(lambda part: pixel_colours(field, grid, part, submodels), side, side, chunk)


def psnr(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """−10 log₁₀ of each picture's mean squared error, for uint8 truth and colours in [0, 1].

    >>> float(psnr(np.zeros((4, 5, 3), np.uint8), np.full((4, 5, 3), 0.1)).round(6))
    20.0
    """
    error = np.square(truth / 255 - prediction).mean((-3, -2, -1))
    return -10 * np.log10(np.maximum(error, LEAST_ERROR))


def as_bytes(colours: np.ndarray) -> np.ndarray:
    return np.round(255 * np.nan_to_num(colours)).astype(np.uint8)


def _assemble(colours: Any, height: int, width: int, chunk: int) -> np.ndarray:
    pixels = in_chunks(colours, np.arange(height * width), min(chunk, height * width))
    return pixels.swapaxes(0, 1).reshape(-1, height, width, 3)
