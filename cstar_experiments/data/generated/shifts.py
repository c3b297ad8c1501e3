"""How one sub-model's data differs from another's."""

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
    """Its methods take arrays whose first axis runs over the sub-models."""

    name: ShiftName
    submodels: int
    #: Of a picture: height, width, channels.
    shape: tuple[int, ...]
    classes: int

    @property
    def turning(self) -> bool:
        return self.name in ("turns", "angles")

    def pictures(self, images: np.ndarray) -> np.ndarray:
        """Flattened pictures, turned anticlockwise. They keep their type."""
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
        """The first group keeps its labels. The others' permutations do not follow the seed."""
        if self.name != "labels":
            return labels
        rng = np.random.default_rng(0)
        drawn = [rng.permutation(self.classes) for _ in range(GROUPS - 1)]
        orders = np.array([np.arange(self.classes), *drawn], labels.dtype)
        return orders[np.arange(self.submodels)[:, None] % GROUPS, labels]

    @cached_property
    def _matrices(self) -> list[sparse.csr_array]:
        count = GROUPS if self.name == "turns" else self.submodels
        distinct = [_turning(self.shape[0], 2 * np.pi * j / count) for j in range(count)]
        return [distinct[j % count] for j in range(self.submodels)]


def _turning(side: int, angle: float) -> sparse.csr_array:
    """Bilinear interpolation about the centre, with zeros outside the picture."""
    centre = (side - 1) / 2
    row, column = np.indices((side, side)).reshape(2, -1) - centre
    cos, sin = np.cos(angle), np.sin(angle)
    source = (np.array([cos * row + sin * column, cos * column - sin * row]) + centre).round(9)
    corners = np.floor(source).astype(int)[:, None] + np.indices((2, 2)).reshape(2, 4, 1)
    weights = (1 - np.abs(source[:, None] - corners)).prod(0)
    used = ((corners >= 0) & (corners < side)).all(0) & (weights > 0)
    places = used.nonzero()[1], (corners[0] * side + corners[1])[used]
    return sparse.csr_array((weights[used].astype(np.float32), places), (side**2, side**2))
