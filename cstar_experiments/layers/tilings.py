"""Cutting a convolution into tiles, each of which takes fewer products than its definition.

Along one axis, a tile of outputs y is a bilinear function of the inputs x that it reads and the
kernel w. Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308) writes it as

    y = Aᵀ [(G w) ⊙ (B x)],

with one product for each *point*: 4 in place of 6, for 2 outputs of 3 taps. Axes multiply.

In a tile of two outputs, the first input enters only the point at 0, which only the first output
adds up. The same holds for the last input, the point at infinity and the second output. So each
output is computed from its own window alone. In a longer tile, inputs from outside the window
enter and cancel, which rounding and NaN defeat: a causal convolution would read the future.
"""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np

#: The outputs of a tile along one axis, for the reason above.
TILE = 2
#: By a kernel's taps, where polynomials are evaluated, besides infinity. Pairs ±a, ±1/a keep the
#: rounding low. Each list needs 0, to keep the outputs of a tile apart.
_NODES: dict[int, list[float]] = {
    2: [0, 1],
    3: [0, 1, -1],
    4: [0, 1, -1, 0.5],
    5: [0, 2 / 3, -2 / 3, 1.5, -1.5],
    6: [0, 0.5, -0.5, 1, -1, 2],
    7: [0, 0.5, -0.5, 1, -1, 2, -2],
}


class Axis(NamedTuple):
    """One axis of a convolution."""

    inputs: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    #: Zeros before the first input.
    before: int

    @property
    def span(self) -> int:
        """The places from the start of the first window to the end of the last."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """Zeros after the last input; negative if the last window ends before it."""
        return self.span - self.before - self.inputs

    @property
    def is_pointwise(self) -> bool:
        return self.taps == self.stride == 1 and self.before == self.after == 0

    @property
    def can_be_filtered(self) -> bool:
        return self.stride == self.dilation == 1 and self.taps in _NODES

    def is_read(self) -> np.ndarray:
        """For each input, whether it lies in the window of some output."""
        starts = self.stride * np.arange(self.outputs)[:, None] - self.before
        return np.isin(np.arange(self.inputs), starts + self.dilation * np.arange(self.taps))

    def mirrored(self) -> Self:
        """At stride 1, the transpose: the convolution of the outputs with the reversed kernel."""
        before = (self.taps - 1) * self.dilation - self.before
        return self._replace(inputs=self.outputs, outputs=self.inputs, before=before)

    def of_points(self) -> Self:
        """What filtering leaves of it: one product for each tile."""
        tiles = math.ceil(self.outputs / TILE)
        return self._replace(inputs=tiles, outputs=tiles, taps=1, before=0)


class Filter(NamedTuple):
    """B, A and G, with a row for each point."""

    of_inputs: np.ndarray
    of_outputs: np.ndarray
    of_kernel: np.ndarray


@cache
def minimal_filter(taps: int) -> Filter:
    """The transpose of multiplying two polynomials through their values."""

    def values(terms: int) -> np.ndarray:
        finite = np.vander(_NODES[taps], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    of_inputs = np.linalg.inv(values(TILE + taps - 1)).T
    of_inputs[abs(of_inputs) < 1e-12] = 0  # The inverse's rounding would let those inputs in.
    return Filter(of_inputs, values(TILE), values(taps))
