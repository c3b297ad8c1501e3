"""Cameras, their lenses and rays, and poses around an object.

A pose is a 4 × 4 camera-to-world matrix; the camera has x right and y up, and looks along −z. For
OpenCV's two lens models, a point is x + iy on the plane one unit in front of the camera, with x
right and y down.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

_NEWTON_STEPS = 50
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Camera:
    """Lengths are in pixels; `column` and `row` are where the optical axis meets the picture.

    The centre of the top left pixel is at column 0 and row 0, as in OpenCV.
    """

    height: int
    width: int
    focal: float
    column: float
    row: float
    #: The vertical focal length over the horizontal one, which is `focal`.
    aspect: float = 1.0
    #: The lens, as `_distort` defines it.
    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    fisheye: bool = False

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
        focal = self.focal * scale
        return replace(self, height=height, width=width, focal=focal, column=column, row=row)

    def stretched(self, height: int, width: int) -> Self:
        """The camera of the picture after it has been resized without a crop."""
        if (height, width) == (self.height, self.width):
            return self
        across, down = width / self.width, height / self.height
        return replace(
            self,
            height=height,
            width=width,
            focal=self.focal * across,
            aspect=self.aspect * down / across,
            column=(self.column + 0.5) * across - 0.5,
            row=(self.row + 0.5) * down - 0.5,
        )

    @property
    def coefficients(self) -> tuple[float, ...]:
        return self.k1, self.k2, self.k3, self.k4, self.p1, self.p2

    def numbers(self) -> np.ndarray:
        """The fields, for a digest. A pinhole with square pixels has only the first five."""
        numbers = np.array(astuple(self), float).round(6)
        return numbers if numbers[5] != 1 or numbers[6:].any() else numbers[:5]

    def directions(self) -> np.ndarray:
        """The ray of each pixel, row by row, in the camera's frame and with z = −1."""
        rows, columns = np.indices((self.height, self.width)).reshape(2, -1)
        return self.directions_at(rows, columns)

    def directions_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The rays through places in the picture, or NaN where the lens sends none."""
        x, y = (columns - self.column) / self.focal, (self.row - rows) / (self.focal * self.aspect)
        if self.fisheye or any(self.coefficients):
            points = _undistort(x - 1j * y, self.coefficients, self.fisheye)
            x, y = points.real, -points.imag
        return np.stack([x, y, -np.ones_like(x)], axis=-1)

    def project(self, directions: np.ndarray) -> np.ndarray:
        """The rows and the columns that rays with z = −1 hit, or NaN if the lens misses them."""
        points = directions[..., 0] - 1j * directions[..., 1]
        radii = np.arctan(abs(points)) if self.fisheye else abs(points)
        points = np.where(radii < _widest_radius(self.coefficients), points, np.nan)
        points = self.focal * _distort(points, self.coefficients, self.fisheye)
        return np.stack([self.row + self.aspect * points.imag, self.column + points.real])

    def outline(self, count: int = 17) -> np.ndarray:
        """Rays along the picture's edges, 4 × count × 3, clockwise from the top left corner."""
        along, ones = np.linspace(0, 1, count), np.ones(count)
        down = np.stack([0 * ones, along, ones, 1 - along])
        across = np.stack([along, ones, 1 - along, 0 * ones])
        return self.directions_at(down * self.height - 0.5, across * self.width - 0.5)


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


def _distort(points: np.ndarray, coefficients: Sequence[float], fisheye: bool) -> np.ndarray:
    """Where the lens puts each point. The coefficients are k1, k2, k3, k4, p1 and p2.

    A radius r becomes r (1 + k1 r² + k2 r⁴ + k3 r⁶ + k4 r⁸). A fisheye has arctan r in place of r.

    >>> _distort(np.array([0.5 + 0j]), [0.2, 0, 0, 0, 0, 0], fisheye=False).real.round(6).tolist()
    [0.525]
    """
    *radial, p1, p2 = coefficients
    if fisheye:
        points = np.arctan(abs(points)) * np.sign(points)
    x, y, square = points.real, points.imag, abs(points) ** 2
    across = 2 * p1 * x * y + p2 * (square + 2 * x * x)
    down = 2 * p2 * x * y + p1 * (square + 2 * y * y)
    return points * np.polynomial.polynomial.polyval(square, [1, *radial]) + across + 1j * down


def _undistort(seen: np.ndarray, coefficients: Sequence[float], fisheye: bool) -> np.ndarray:
    """The points that the lens puts at `seen`, by Newton's method, or NaN where there is none."""

    def bend(points: np.ndarray) -> np.ndarray:
        return _distort(points, coefficients, fisheye=False)

    points, step = seen, 1e-6
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            bent = bend(points)
            miss = seen - bent
            if (abs(miss) < _TOLERANCE).all():
                break
            along_x, along_y = ((bend(points + step * axis) - bent) / step for axis in (1, 1j))
            # Cramer's rule for miss = a along_x + b along_y.
            a, b = _cross(miss, along_y), _cross(along_x, miss)
            points = points + (a + 1j * b) / _cross(along_x, along_y)
        reach = min(_widest_radius(coefficients), np.pi / 2 if fisheye else np.inf)
        points = np.where((abs(miss) < _TOLERANCE) & (abs(points) < reach), points, np.nan)
        return np.tan(abs(points)) * np.sign(points) if fisheye else points


def _widest_radius(coefficients: Sequence[float]) -> float:
    """The radius at which the polynomial turns back. Beyond it, the model describes no lens.

    >>> [round(_widest_radius([-1 / 12, 0, 0, k4]), 6) for k4 in (0, 1e-320)]
    [2.0, 2.0]
    """
    slope = np.array([1, *coefficients[:4]]) * [1, 3, 5, 7, 9]
    # The roots in 1 / r², whose leading coefficient is 1. In r², a tiny k would overflow them.
    roots = np.roots(slope)
    largest = float(roots.real[np.isreal(roots)].max(initial=0))
    return largest**-0.5 if largest else np.inf


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).imag
