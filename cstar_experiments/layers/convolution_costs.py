"""The rule by which `method=auto` computes a convolution on a CPU.

It counts the `Work` of each way, and takes the cheapest at the `PRICES`.
`scripts/fit_convolution_costs.py` fits those to timings.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from cstar_experiments.algebras import Algebra
from cstar_experiments.algebras.splitting import Splitting
from cstar_experiments.layers.tilings import TILE, Axis

#: Each point is written out in the program, and more would take too long to compile.
MOST_POINTS = 16
#: For each number, `fold` takes about so many times as long as `unfold`.
FOLDING = 3
Axes = tuple[Axis, ...]


class Work(NamedTuple):
    multiply_adds: float = 0
    #: Numbers of the input and the output: copied by im2col, and of minimal filtering's points.
    unfolded: float = 0
    filtered: float = 0
    #: Weights of the points' kernels.
    weights: float = 0
    #: Points, each of which starts a few operations.
    points: float = 0
    #: Numbers of the input and the output that the algebra's splitting rearranges.
    rearranged: float = 0


#: In multiply-adds of a large matrix product.
PRICES = Work(1, unfolded=28, filtered=26, weights=370, points=1.2e6, rearranged=350)


def cost(work: np.ndarray) -> float:
    return float(work @ PRICES)


def filterings(axes: Axes) -> list[tuple[int, ...]]:
    """The sets of axes to choose from for minimal filtering.

    They start at the first axis that allows it, since im2col is fastest along the last.
    """
    able = tuple(number for number, axis in enumerate(axes) if axis.can_be_filtered)
    choices = [able[:count] for count in range(len(able) + 1)]
    return [filtered for filtered in choices if _points(axes, filtered) <= MOST_POINTS]


@cache
def cheapest(axes: Axes, batch: int, inputs: int, outputs: int) -> tuple[int, ...]:
    """The axes to filter, in one pass of a convolution of scalars."""
    return min(filterings(axes), key=lambda own: cost(_pass(axes, own, batch, inputs, outputs)))


def mirrors_input_gradient(axes: Axes, inputs: int, outputs: int) -> bool:
    """Whether to compute x's gradient as a mirrored convolution, in place of `fold`.

    The mirror copies y's channels and `fold` copies x's, so it loses if y has many more.
    """
    return all(axis.stride == 1 for axis in axes) and outputs <= FOLDING * inputs


def mirrors_kernel_gradient(axes: Axes, inputs: int, outputs: int) -> bool:
    """Whether x and y swap roles in w's gradient, so that im2col copies the narrower one."""
    return all(axis.stride == 1 for axis in axes) and outputs < inputs


def layer_work(
    algebra: Algebra, method: str, axes: Axes, batch: int, inputs: int, outputs: int
) -> np.ndarray:
    """The `Work` of a layer's output and both gradients, by `literal` or `fourier`."""
    if method == "literal":
        return _three_passes(axes, batch, algebra.dim * inputs, algebra.dim * outputs)
    elements = batch * math.prod(axis.inputs for axis in axes) * inputs
    elements += batch * math.prod(axis.outputs for axis in axes) * outputs
    weights = math.prod(axis.taps for axis in axes) * inputs * outputs
    transforms = (2 * elements + weights) * algebra.dim * algebra.splitting.transform_cost
    total = np.array(Work(multiply_adds=transforms), float)
    for block in algebra.splitting.blocks:
        size, stack = block.size, Splitting([block]).products // block.size**3
        total += stack * _three_passes(axes, size * batch, size * inputs, size * outputs)
        total += Work(rearranged=stack * size**2 * elements)
    return total


def _three_passes(axes: Axes, batch: int, inputs: int, outputs: int) -> np.ndarray:
    """Each pass as `convolution` takes it, up to the small difference that mirroring makes."""

    def one(inputs: int, outputs: int) -> np.ndarray:
        return _pass(axes, cheapest(axes, batch, inputs, outputs), batch, inputs, outputs)

    forward, mirrored = one(inputs, outputs), one(outputs, inputs)
    folded = _pass(axes, (), batch, inputs, outputs)
    folded[Work._fields.index("unfolded")] *= FOLDING
    by_inputs = mirrored if mirrors_input_gradient(axes, inputs, outputs) else folded
    by_kernel = mirrored if mirrors_kernel_gradient(axes, inputs, outputs) else forward
    return forward + by_inputs + by_kernel


def _pass(
    axes: Axes, filtered: tuple[int, ...], batch: int, inputs: int, outputs: int
) -> np.ndarray:
    inner = [axis.of_points() if number in filtered else axis for number, axis in enumerate(axes)]
    points = _points(axes, filtered)
    rows = points * batch * math.prod(axis.outputs for axis in inner)
    columns = math.prod(axis.taps for axis in inner) * inputs
    work = Work(
        multiply_adds=rows * columns * outputs,
        unfolded=0 if all(axis.is_pointwise for axis in inner) else rows * columns,
        filtered=rows * (inputs + outputs) if filtered else 0,
        weights=points * columns * outputs,
        points=points,
    )
    return np.array(work, float)


def _points(axes: Axes, filtered: tuple[int, ...]) -> int:
    return math.prod(axes[number].taps + TILE - 1 for number in filtered)
