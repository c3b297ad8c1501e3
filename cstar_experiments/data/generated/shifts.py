"""Distribution shifts between sub-models: rotated images, or permuted labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

ShiftName = Literal["none", "turns", "angles", "labels"]
#: Under `turns` and `labels`, sub-model j belongs to group j mod 4.
GROUPS = 4


@dataclass(frozen=True)
class Shift:
    """Gives each sub-model its own version of the data.

    The methods take arrays whose first axis runs over the sub-models.
    """

    name: ShiftName
    submodels: int
    #: Of a picture: height, width, channels.
    shape: tuple[int, ...]
    classes: int

    @property
    def turning(self) -> bool:
        return self.name in ("turns", "angles")

    def pictures(self, images: np.ndarray) -> np.ndarray:
        """Rotates each sub-model's flattened images anticlockwise, and keeps their dtype."""
        if not self.turning:
            return images
        turned = np.empty_like(images)
        for own, out, matrix in zip(images, turned, self._matrices, strict=True):
            columns = own.reshape(len(own), -1, self.shape[2]).swapaxes(0, 1)
            moved = matrix @ columns.reshape(len(columns), -1)
            moved = moved.round() if images.dtype == np.uint8 else moved
            out[:] = moved.reshape(columns.shape).swapaxes(0, 1).reshape(own.shape)
        return turned

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Permutes the labels of every group but the first, in the same way for every seed."""
        if self.name != "labels":
            return labels
        rng = np.random.default_rng(0)
        drawn = [rng.permutation(self.classes) for _ in range(GROUPS - 1)]
        orders = np.array([np.arange(self.classes), *drawn], labels.dtype)
        return orders[np.arange(self.submodels)[:, None] % GROUPS, labels]

    @cached_property
    def _matrices(self) -> list[sparse.csr_array]:
        count = GROUPS if self.name == "turns" else self.submodels
        distinct = [_rotation_matrix(self.shape[0], 2 * np.pi * j / count) for j in range(count)]
        return [distinct[j % count] for j in range(self.submodels)]


def _rotation_matrix(side: int, angle: float) -> sparse.csr_array:
    """The matrix that rotates a flattened image about its centre: bilinear, with zero padding."""
    centre = (side - 1) / 2
    row, column = np.indices((side, side)).reshape(2, -1) - centre
    cos, sin = np.cos(angle), np.sin(angle)
    source = (np.array([cos * row + sin * column, cos * column - sin * row]) + centre).round(9)
    corners = np.floor(source).astype(int)[:, None] + np.indices((2, 2)).reshape(2, 4, 1)
    weights = (1 - np.abs(source[:, None] - corners)).prod(0)
    used = ((corners >= 0) & (corners < side)).all(0) & (weights > 0)
    places = used.nonzero()[1], (corners[0] * side + corners[1])[used]
    return sparse.csr_array((weights[used].astype(np.float32), places), (side**2, side**2))
