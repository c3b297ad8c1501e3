"""Where the object is, judged from the cameras, and the depths between which rays sample it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cstar_experiments.errors import InputError

#: Cameras within this fraction of their format's usual distance keep its usual depths.
_USUAL = 0.15
#: An object is moved to the origin if it is farther from it than this fraction of the distance.
_OFF_CENTRE = 0.25
#: The net's frequencies suit cameras at these distances. Other captures are scaled.
_DISTANCES = (1.0, 8.0)
#: Axes that spread by less than this angle do not fix a point.
_PARALLEL = math.radians(3)
#: Cameras face a point if half of them have it within this angle of their axis.
_FACING = math.radians(40)


class Depths(NamedTuple):
    """The near and far that suit cameras at some distance from the object."""

    distance: float
    near: float
    far: float


@dataclass(frozen=True)
class Placement:
    """Takes a point p in the coordinates of the files to (p − centre) × scale, in the net's."""

    centre: tuple[float, ...] = (0.0, 0.0, 0.0)
    scale: float = 1.0

    def apply(self, poses: np.ndarray) -> np.ndarray:
        """Poses (… × 4 × 4) of the files, in the net's coordinates."""
        placed = np.array(poses, float)
        placed[..., :3, 3] = (placed[..., :3, 3] - self.centre) * self.scale
        return placed

    def undo(self, poses: np.ndarray) -> np.ndarray:
        """Poses of the net, in the files' coordinates."""
        original = np.array(poses, float)
        original[..., :3, 3] = original[..., :3, 3] / self.scale + self.centre
        return original


def check_depths(near: float | None, far: float | None) -> None:
    """Raises an `InputError` unless those that are given satisfy 0 ≤ near < far < ∞."""
    for key, value in [("near", near), ("far", far)]:
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"{key} is {value:g}, but must be a finite depth of 0 or more.")
    if near is not None and far is not None and near >= far:
        raise InputError(f"near is {near:g} and far is {far:g}, but near must be less than far.")


def place(
    poses: np.ndarray, usual: Depths, near: float | None, far: float | None, source: Path
) -> tuple[Placement, float, float]:
    """Returns the placement that centres and scales the object, and near and far after it.

    The arguments `near` and `far` are in the units of the poses. If None, they follow the cameras'
    distances, in proportion to the format's `usual` ones.
    """
    positions, axes = poses[:, :3, 3], -poses[:, :3, 2]
    axes = axes / np.linalg.norm(axes, axis=-1, keepdims=True)
    centre = _point_faced(positions, axes)
    if centre is None:
        if near is None or far is None:
            raise InputError(
                f"{source}: the cameras do not face one point, so its depths are unknown. Set "
                "near and far, in the units of the poses. If the cameras do surround an object, "
                "check that the poses are camera-to-world, with the axes of their format."
            )
        distances = np.array([(near + far) / 2])
        centre = (positions + axes * distances).mean(0)
    else:
        distances = np.linalg.norm(positions - centre, axis=-1)
    least, most = distances.min() / usual.distance, distances.max() / usual.distance
    if least >= 1 - _USUAL and most <= 1 + _USUAL:
        least = most = 1
    # Rounded, so that a run's hash does not depend on the last bits of a least-squares solution.
    near = _rounded(usual.near * least) if near is None else near
    far = _rounded(usual.far * most) if far is None else far
    if near >= far:
        raise InputError(
            f"{source}: near is {near:g} and far is {far:g}, with cameras "
            f"{distances.mean():.3g} from the object. Set both, with near less than far."
        )
    distance, scale = distances.mean(), 1.0
    if not _DISTANCES[0] <= _rounded(distance) <= _DISTANCES[1]:
        scale = _rounded(usual.distance / distance)
    if np.linalg.norm(centre) <= _OFF_CENTRE * distance:
        centre = np.zeros(3)
    centre = centre.round(4 - math.floor(math.log10(distance))) + 0.0
    return Placement(tuple(centre.tolist()), scale), near * scale, far * scale


def _point_faced(positions: np.ndarray, axes: np.ndarray) -> np.ndarray | None:
    """The point nearest to all the optical axes, or else the origin, if the cameras face it."""
    candidates = [np.zeros(3)]
    # P = I − a aᵀ drops the part along an axis, and Σ |P (x − p)|² is least at (Σ P) x = Σ P p.
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    if np.linalg.eigvalsh(across.mean(0))[0] > math.sin(_PARALLEL) ** 2:
        pulls = np.einsum("nij,nj->i", across, positions)
        candidates.insert(0, np.linalg.solve(across.sum(0), pulls))
    for point in candidates:
        distances = np.linalg.norm(point - positions, axis=-1)
        ahead = np.vecdot(point - positions, axes)
        # The constant rules out a point that is at the cameras, but for rounding.
        if np.mean(ahead > math.cos(_FACING) * distances + 1e-9) >= 0.5:
            return point
    return None


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
