"""Multiply-adds of one forward pass through a block of sub-models, by method.

`size` is the block's number of sub-models, `batch` the samples of each, and `units` the widths
from the input to the output.
"""

from collections.abc import Sequence
from itertools import pairwise


def literal(size: int, batch: int, units: Sequence[int]) -> int:
    return size**4 * batch * sum(i * o for i, o in pairwise(units))


def column(size: int, batch: int, units: Sequence[int]) -> int:
    plain = _plain_column(size, batch, units)
    return plain - max(0, thin_saving(size, batch, units))


def thin_saving(size: int, batch: int, units: Sequence[int]) -> int:
    """What the column method saves by first multiplying the last two kernels."""
    if len(units) < 4 or size == 1:
        return 0
    i, h, o = units[-3:]
    plain = size**3 * batch * (i * h + h * o)
    return plain - size**3 * i * h * o - size**2 * batch * (i * h + size * i * o + h * o)


def folded(size: int, batch: int, units: Sequence[int], diagonal_only: bool = False) -> int:
    total = 0
    for depth, outputs in enumerate(units[1:]):
        last = depth == len(units) - 2
        rows = size if last and not diagonal_only else 1
        total += size * batch * rows * outputs * sum(units[: depth + 1])
        for earlier, (i, h) in enumerate(pairwise(units[: depth + 1])):
            # `fold` forms every other product whole, and all but the longest for the last layer.
            whole = earlier % 2 == 1 or (last and earlier > 0)
            total += size**2 * outputs * h * i * (size if whole else rows)
    return total


def _plain_column(size: int, batch: int, units: Sequence[int]) -> int:
    later = sum(i * o for i, o in pairwise(units[1:]))
    return size**2 * batch * (units[0] * units[1] + size * later)
