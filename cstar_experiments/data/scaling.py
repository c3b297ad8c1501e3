"""The shift and the scale of each input or target."""

from typing import Literal, NamedTuple

import numpy as np

from cstar_experiments.errors import InputError

ScalingName = Literal["columns", "shared", "none"]
#: Standard deviations, as shares of the RMS of all columns. If all are above the first, one factor
#: scales them all. A column below the second is in other units than the rest.
_ALIKE, _UNLIKE = 0.1, 0.01
#: A value that lies this many standard deviations out is a mistake, and would overflow a net.
FARTHEST = 1e12
#: What float32 can hold.
LARGEST = 3e38


class Scaling(NamedTuple):
    """What decides how arrays are scaled."""

    #: `dataset.scaling`.
    name: ScalingName | None = None
    #: Whether the model is a user's, which may rest on a symmetry that mixes the coordinates.
    own_model: bool = False
    #: How many values are predicted for each item. Zero for classes.
    outputs: int = 0

    def of_columns(self, source: object, what: str, values: np.ndarray) -> ScalingName:
        """Returns how to scale the columns of `values`, which are the data's inputs or targets.

        Standardising each coordinate would break a rotation-equivariant model's symmetry. So a
        user's model gets one shared factor if the columns are alike. If it is unclear which is
        meant, an `InputError` asks for `dataset.scaling`.
        """
        if self.name or not self.own_model or values.shape[1] == 1:
            return self.name or "columns"
        spreads = values.std(0, dtype=float)[values.max(0) > values.min(0)]
        size = _rms(values)
        if (spreads >= _ALIKE * size).all():
            return "shared"
        if self.outputs <= 1 and (spreads < _UNLIKE * size).any():
            return "columns"
        raise InputError(
            f"The {what} in {source} differ in scale, and scaling each alone would break a "
            "symmetry of your model, if it has one. Pass dataset.scaling=shared to keep it, or "
            "dataset.scaling=columns."
        )


def moments(values: np.ndarray, name: ScalingName) -> tuple[list[float], list[float]]:
    """What to subtract from each column of `values`, and what to divide it by.

    >>> moments(np.array([[1.0, 7.0], [1.0, -7.0]]), "shared")
    ([0.0, 0.0], [5.0, 5.0])
    """
    width = values.shape[1]
    if name == "columns":
        scale = np.where(values.max(0) > values.min(0), values.std(0, dtype=float), 1)
        return values.mean(0, dtype=float).tolist(), scale.tolist()
    return [0.0] * width, [_rms(values) if name == "shared" else 1.0] * width


def _rms(values: np.ndarray) -> float:
    """The root mean square, which a rotation leaves as it is."""
    return float(np.sqrt(np.square(values, dtype=float).mean())) or 1.0
