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
from itertools import product
from typing import NamedTuple

import numpy as np

#: Where polynomials are evaluated, besides infinity. Pairs ±a, ±1/a keep the rounding low.
#: Each list needs 0, to keep the outputs of a tile apart.
_NODES: dict[int, list[float]] = {
    3: [0, 1],
    4: [0, 1, -1],
    5: [0, 1, -1, 0.5],
    6: [0, 2 / 3, -2 / 3, 1.5, -1.5],
    7: [0, 0.5, -0.5, 1, -1, 2],
    8: [0, 0.5, -0.5, 1, -1, 2, -2],
}
#: The most outputs of a tile along one axis, for the reason above.
_MOST_OUTPUTS = 2
#: For 1, 2 and more axes, the most points of a phase: the rounding grows with their product.
_MOST_POINTS = (8, 8, 6)
#: In multiply-adds of a large product: gathering a number, and one axis of its transform.
_GATHER, _TRANSFORM = 14, 14
#: The costs of reading a weight and of transforming it, in rows that it is multiplied with.
_READ, _TRANSFORM_KERNEL = 16, 120


class Axis(NamedTuple):
    """One axis of a convolution."""

    inputs: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    #: Zeros before the first input.
    before: int

    def is_read(self) -> np.ndarray:
        """For each input, whether it lies in the window of some output."""
        starts = self.stride * np.arange(self.outputs)[:, None] - self.before
        return np.isin(np.arange(self.inputs), starts + self.dilation * np.arange(self.taps))


class Tiling(NamedTuple):
    """The tiles along one axis. Without matrices, a tile is one output computed directly."""

    #: (tiles, positions): the indices of each tile's inputs and outputs, with −1 for padding.
    reads: np.ndarray
    writes: np.ndarray
    #: B, A and G: points × positions, and points × taps.
    of_inputs: np.ndarray | None = None
    of_outputs: np.ndarray | None = None
    of_kernel: np.ndarray | None = None


def tiling(axis: Axis, tile: int) -> Tiling:
    """Cuts an axis into tiles of `tile` outputs. With 0, there is no Winograd transform."""
    size = max(tile, 1)
    starts = np.arange(0, axis.outputs, size)[:, None]
    offsets, matrices = axis.dilation * np.arange(axis.taps), []
    if tile:
        from scipy.linalg import block_diag  # Imported late, for the sake of nets without tiles.

        # A stride splits the taps into phases, each a convolution of stride 1 with its own inputs.
        phases = [np.arange(first, axis.taps, axis.stride) for first in range(axis.taps)]
        phases = phases[: axis.stride]
        b, a, g = zip(*(_minimal_filter(tile, len(taps)) for taps in phases), strict=True)
        matrices = [block_diag(*b), np.vstack(a), block_diag(*g)[:, np.argsort(np.hstack(phases))]]
        offsets = np.hstack([first + axis.stride * np.arange(len(m)) for first, m in enumerate(b)])
    reads, writes = axis.stride * starts + offsets - axis.before, starts + np.arange(size)
    inside = np.isin(reads, np.flatnonzero(axis.is_read()))
    return Tiling(
        np.where(inside, reads, -1), np.where(writes < axis.outputs, writes, -1), *matrices
    )


@cache
def cheapest(axes: tuple[Axis, ...], batch: int, inputs: int, outputs: int) -> tuple[int, ...]:
    """The tile size along each axis that has the least `cost` at these sizes."""
    most = _MOST_POINTS[min(len(axes), 3) - 1]
    # A phase of r taps has r + tile − 1 points.
    longest = [min(_MOST_OUTPUTS, most + 1 - math.ceil(a.taps / a.stride)) for a in axes]
    sizes = [range(1, size + 1) for size in longest]
    choices = [(0,) * len(axes)]
    if len(axes) <= 3 and all(axis.dilation == 1 for axis in axes):
        choices += product(*sizes)
    return min(choices, key=lambda tiles: cost(axes, tiles, batch, inputs, outputs))


def cost(
    axes: tuple[Axis, ...], tiles: tuple[int, ...], batch: int, inputs: int, outputs: int
) -> float:
    """An estimate of one forward pass in multiply-adds, counting gathers and transforms too."""
    pairs = list(zip(axes, tiles, strict=True))
    rows = batch * math.prod(-(-axis.outputs // max(tile, 1)) for axis, tile in pairs)
    points = math.prod(a.taps + min(a.stride, a.taps) * max(tile - 1, 0) for a, tile in pairs)
    moving = _GATHER * inputs
    if any(tiles):
        moving = (_GATHER + _TRANSFORM * len(axes)) * (inputs + outputs)
    return points * (
        (rows + (_TRANSFORM_KERNEL if any(tiles) else _READ)) * inputs * outputs + rows * moving
    )


@cache
def _minimal_filter(outputs: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """B, A and G: the transpose of multiplying two polynomials through their values."""
    if min(outputs, taps) == 1:
        ones = [
            np.eye(size) if size > 1 else np.ones((outputs * taps, 1)) for size in (outputs, taps)
        ]
        return np.eye(outputs * taps), ones[0], ones[1]

    def values(terms: int) -> np.ndarray:
        finite = np.vander(_NODES[outputs + taps - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    of_inputs = np.linalg.inv(values(outputs + taps - 1)).T
    of_inputs[abs(of_inputs) < 1e-12] = 0  # The inverse's rounding would let those inputs in.
    return of_inputs, values(outputs), values(taps)
