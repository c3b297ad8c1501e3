"""Convolutions of random shapes, so that no rule can be fitted to a benchmark's few rows."""

import math
import random
from typing import NamedTuple

#: The constants of `method=auto` are fitted on one draw, and the benchmark reports on another.
FITTING_SEED, REPORTING_SEED = 0, 1
#: By the number of axes, the squares of the generators for which cliffordlayers has a layer.
SQUARES: dict[int, list[tuple[int, ...]]] = {
    1: [(-1,), (1,)],
    2: [(-1, -1), (1, 1), (1, -1)],
    3: [(1, 1, 1), (-1, -1, -1)],
}
#: By the number of axes, the least and the most inputs along one, and the kernels' lengths.
LENGTHS = {1: (50, 1000), 2: (14, 64), 3: (7, 20)}
TAPS = {1: (3, 5, 7, 9), 2: (1, 3, 3, 3, 5), 3: (1, 3, 3, 3)}
#: The multiply-adds of the forward pass by the algebra's table, which the batch is chosen to reach.
WORK, LARGEST_BATCH = (2e8, 4e9), 128


class Shape(NamedTuple):
    squares: tuple[int, ...]
    inputs: int
    outputs: int
    batch: int
    space: tuple[int, ...]
    taps: int = 3
    stride: int = 1


def drawn(seed: int, count: int = 30) -> list[Shape]:
    """Half have two axes, a quarter have a stride, and features go from 4 to 64."""
    rng = random.Random(seed)

    def log_uniform(least: float, most: float) -> int:
        return round(least * (most / least) ** rng.random())

    shapes = []
    for _ in range(count):
        axes = rng.choice((1, 2, 2, 3))
        squares, taps = rng.choice(SQUARES[axes]), rng.choice(TAPS[axes])
        stride, inputs, outputs = rng.choice((1, 1, 1, 2)), log_uniform(4, 64), log_uniform(4, 64)
        space = tuple(log_uniform(*LENGTHS[axes]) for _ in range(axes))
        each = math.prod(space) * (4 * taps / stride) ** axes * inputs * outputs
        batch = min(math.ceil(log_uniform(*WORK) / each), LARGEST_BATCH)
        shapes.append(Shape(squares, inputs, outputs, batch, space, taps, stride))
    return shapes
