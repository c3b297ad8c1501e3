"""How a lens bends rays, in OpenCV's two models, and the inverse.

A point is x + iy on the plane one unit in front of the camera, with x right and y down.
"""

from collections.abc import Sequence

import numpy as np

_NEWTON_STEPS = 50
_TOLERANCE = 1e-10


def distort(points: np.ndarray, coefficients: Sequence[float], fisheye: bool) -> np.ndarray:
    """Where the lens puts each point. The coefficients are k1, k2, k3, k4, p1 and p2.

    A radius r becomes r (1 + k1 r² + k2 r⁴ + k3 r⁶ + k4 r⁸). A fisheye has arctan r in place of r.

    >>> distort(np.array([0.5 + 0j]), [0.2, 0, 0, 0, 0, 0], fisheye=False).real.round(6).tolist()
    [0.525]
    """
    *radial, p1, p2 = coefficients
    if fisheye:
        points = np.arctan(abs(points)) * np.sign(points)
    x, y, square = points.real, points.imag, abs(points) ** 2
    across = 2 * p1 * x * y + p2 * (square + 2 * x * x)
    down = 2 * p2 * x * y + p1 * (square + 2 * y * y)
    return points * np.polynomial.polynomial.polyval(square, [1, *radial]) + across + 1j * down


def undistort(seen: np.ndarray, coefficients: Sequence[float], fisheye: bool) -> np.ndarray:
    """The points that the lens puts at `seen`, by Newton's method, or NaN where there is none."""

    def bend(points: np.ndarray) -> np.ndarray:
        return distort(points, coefficients, fisheye=False)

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
        reach = min(widest_radius(coefficients), np.pi / 2 if fisheye else np.inf)
        points = np.where((abs(miss) < _TOLERANCE) & (abs(points) < reach), points, np.nan)
        return np.tan(abs(points)) * np.sign(points) if fisheye else points


def widest_radius(coefficients: Sequence[float]) -> float:
    """The radius at which the polynomial turns back. Beyond it, the model describes no lens.

    >>> [round(widest_radius([-1 / 12, 0, 0, k4]), 6) for k4 in (0, 1e-320)]
    [2.0, 2.0]
    """
    slope = np.array([1, *coefficients[:4]]) * [1, 3, 5, 7, 9]
    # The roots in 1 / r², whose leading coefficient is 1. In r², a tiny k would overflow them.
    roots = np.roots(slope)
    largest = float(roots.real[np.isreal(roots)].max(initial=0))
    return largest**-0.5 if largest else np.inf


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).imag
