"""From point clouds in their file's units to a net's inputs and targets, and back.

A scalar is standardised. A vector is only divided by one number for all its axes, since a shift, or
a scale for each axis, would not commute with rotations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cstar_experiments.data.clouds.files import PER_POINT, TARGETS, Clouds
from cstar_experiments.data.scaling import FARTHEST
from cstar_experiments.errors import InputError

#: The input that tells a net how many points a cloud has, which a mean of messages hides.
SIZE = "size"


class Batch(NamedTuple):
    """Encoded clouds in float32, with zeros for padding."""

    #: clouds × points × axes, centred.
    positions: Any
    #: clouds × points × channels, and × axes for the vectors. There may be no channels.
    scalars: Any
    vectors: Any
    mask: Any
    #: By name, shaped as in `Clouds`. `target_positions` holds each point's displacement.
    targets: dict[str, Any]


@dataclass(frozen=True)
class CloudEncoding:
    """The description of point clouds that a record keeps."""

    axes: int
    #: For each array, what is subtracted from each channel, and what that is then divided by.
    means: Mapping[str, Sequence[float]]
    scales: Mapping[str, Sequence[float]]
    #: For each target, whether its file had an axis of channels.
    has_channels: Mapping[str, bool]

    @classmethod
    def fitted(cls, train: Clouds) -> Self:
        means, scales = {}, {}
        for name, array in _relative(train).items():
            values = array if name == "target_cloud" else array[train.mask]
            if PER_POINT.get(name):
                mean, squares = np.zeros(values.shape[1]), np.square(values).mean((0, 2))
            else:
                mean, squares = values.mean(0), np.where(np.ptp(values, axis=0), values.var(0), 0)
            if name in TARGETS and not squares.all():
                raise InputError(
                    f"{name} has nothing to learn: it is the same for all of training."
                )
            if name != SIZE or squares.all():
                means[name], scales[name] = mean.tolist(), np.sqrt(squares).tolist()
        return cls(train.arrays["positions"].shape[-1], means, scales, train.has_channels)

    @property
    def targets(self) -> list[str]:
        return list(self.has_channels)

    def channels(self, *names: str) -> int:
        return sum(len(self.scales.get(name, ())) for name in names)

    def encode(self, clouds: Clouds) -> Batch:
        """With those targets that the clouds have. Refuses other inputs than it was fitted to."""
        self._check_inputs(clouds)
        standard = {}
        for name, array in _relative(clouds).items():
            if name in self.scales:
                mean, scale = self._moments(name)
                # A channel that was constant in training has no effect.
                values = np.divide(array - mean, scale, out=np.zeros_like(array), where=scale > 0)
                if name in PER_POINT or name == SIZE:
                    values[~clouds.mask] = 0
                if (abs(values) > FARTHEST).any():
                    raise InputError(f"Some {name} lie far beyond those of the training clouds.")
                standard[name] = values.astype(np.float32)
        none = np.zeros((*clouds.mask.shape, 0, self.axes), np.float32)
        scalars = [standard.get(name, none[..., 0]) for name in ("scalars", SIZE)]
        return Batch(
            standard["positions"][:, :, 0],
            np.concatenate(scalars, 2),
            standard.get("vectors", none),
            clouds.mask,
            {name: standard[name] for name in self.targets if name in standard},
        )

    def in_units(self, name: str, outputs: np.ndarray) -> np.ndarray:
        """A net's outputs for a target in the file's units. Positions are still displacements."""
        mean, scale = self._moments(name)
        return outputs * scale + mean

    def answers(self, name: str, outputs: np.ndarray, clouds: Clouds) -> np.ndarray:
        """A net's outputs for a target as its padded file would hold them, with NaN for padding."""
        values = self.in_units(name, outputs)
        if name == "target_positions":
            values += clouds.arrays["positions"]
        if name in PER_POINT:
            values[~clouds.mask] = np.nan
        return values if self.has_channels[name] else values.squeeze(2 if name in PER_POINT else 1)

    def _moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        shape = (-1, 1) if PER_POINT.get(name) else (-1,)
        return np.reshape(self.means[name], shape), np.reshape(self.scales[name], shape)

    def _check_inputs(self, clouds: Clouds) -> None:
        if (axes := clouds.arrays["positions"].shape[-1]) != self.axes:
            raise InputError(f"This run takes positions with {self.axes} axes, and not {axes}.")
        for name in ("scalars", "vectors"):
            found = clouds.arrays[name].shape[2] if name in clouds.arrays else 0
            if found != self.channels(name):
                raise InputError(
                    f"This run takes {self.channels(name)} {name} for each point, and not {found}."
                )


def _relative(clouds: Clouds) -> dict[str, np.ndarray]:
    """The arrays without each cloud's place, in float64 so that a far cloud keeps its shape."""
    arrays, present = dict(clouds.arrays), clouds.mask[:, :, None, None]
    positions, sizes = arrays["positions"], present.sum(1, keepdims=True)
    arrays["positions"] = (positions - positions.sum(1, keepdims=True) / sizes) * present
    if "target_positions" in arrays:
        arrays["target_positions"] = arrays["target_positions"] - positions
    return arrays | {SIZE: (sizes * present)[..., 0].astype(float)}
