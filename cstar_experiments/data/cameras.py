"""Pinhole cameras, their rays, and poses around an object.

A pose is a 4 × 4 camera-to-world matrix; the camera has x right and y up, and looks along −z.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Camera:
    """Lengths are in pixels; `column` and `row` are where the optical axis meets the picture."""

    height: int
    width: int
    focal: float
    column: float
    row: float

    @classmethod
    def with_angle(cls, height: int, width: int, angle: float) -> Self:
        """A centred camera whose picture spans `angle` radians from left to right."""
        return cls(height, width, float(width / (2 * np.tan(angle / 2))), width / 2, height / 2)

    def resized(self, height: int, width: int) -> Self:
        """The camera of the picture after `read_picture` has cropped and resized it."""
        scale = max(height / self.height, width / self.width)
        # The middle of n pixels, at (n − 1) / 2, stays the middle.
        column = (self.column - (self.width - 1) / 2) * scale + (width - 1) / 2
        row = (self.row - (self.height - 1) / 2) * scale + (height - 1) / 2
        return type(self)(height, width, self.focal * scale, column, row)

    def directions(self) -> np.ndarray:
        """The ray of each pixel, row by row, in the camera's frame and with z = −1."""
        rows, columns = np.indices((self.height, self.width)).reshape(2, -1)
        x, y = (columns - self.column) / self.focal, (self.row - rows) / self.focal
        return np.stack([x, y, -np.ones_like(x)], axis=-1)


def rays(poses: Any, directions: Any) -> tuple[Any, Any]:
    """World origins (…, 1, 3) and directions (…, rays, 3), for NumPy or JAX arrays."""
    return poses[..., None, :3, 3], (directions[..., None, :] * poses[..., None, :3, :3]).sum(-1)


def orbit_pose(
    azimuth: float, elevation: float, distance: float, up: ArrayLike = (0, 0, 1)
) -> np.ndarray:
    """The pose of a level camera that faces the origin. Angles are in degrees.

    >>> orbit_pose(azimuth=90, elevation=0, distance=4)[:3, 3].round(6).tolist()
    [0.0, 4.0, 0.0]
    """
    up = np.asarray(up, float)
    # Azimuth 0 lies towards x, unless x is the upright axis.
    start = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
    side = np.cross(up, start) / np.linalg.norm(np.cross(up, start))
    turn, tilt = np.radians([azimuth, elevation])
    outward = np.cos(turn) * np.cross(side, up) + np.sin(turn) * side
    back, right = np.cos(tilt) * outward + np.sin(tilt) * up, np.cross(up, outward)
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(back, right), back, distance * back], axis=1)
    return pose


def upright_axis(poses: np.ndarray) -> np.ndarray:
    """Which way is up in the world: level cameras hold their x axes at right angles to it."""
    rights, mean_up = poses[:, :3, 0], poses[:, :3, 1].mean(0)
    # The small second term settles the choice when all the x axes are parallel.
    axis = np.linalg.eigh(rights.T @ rights - 1e-6 * np.outer(mean_up, mean_up))[1][:, 0]
    return axis if axis @ mean_up >= 0 else -axis
