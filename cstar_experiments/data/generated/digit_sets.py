"""Sets of digit images whose sum is itself a digit."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from cstar_experiments.errors import InputError

DIGITS = 10


class DigitSets(NamedTuple):
    #: Positions of each set's images among the labels it was drawn from.
    members: Int[np.ndarray, "sets size"]
    sums: Int[np.ndarray, " sets"]


def draw_sets(
    labels: Int[np.ndarray, " images"], count: int, size: int, rng: np.random.Generator
) -> DigitSets:
    """Draws uniformly among the ordered tuples of images whose labels add up to less than 10.

    That is what drawing any images and rejecting large sums gives, but at size 6 rejection would
    keep one draw in 200. So the digits are drawn first, then an image of each.

    >>> labels = np.arange(100) % 10
    >>> sets = draw_sets(labels, 1000, 6, np.random.default_rng(0))
    >>> int(labels[sets.members].sum(1).max())
    9
    """
    per_digit = np.bincount(labels, minlength=DIGITS)
    tuples = _digit_tuples(size)
    ways = per_digit[tuples].prod(1, dtype=float)
    if not ways.any():
        raise InputError(
            f"No {size} of these images add up to less than {DIGITS}: they show only the digits "
            f"{np.flatnonzero(per_digit).tolist()}."
        )
    digits = rng.choice(tuples, count, p=ways / ways.sum())
    first = np.cumsum(per_digit) - per_digit
    members = np.argsort(labels, kind="stable")[first[digits] + rng.integers(per_digit[digits])]
    return DigitSets(members, digits.sum(1))


def _digit_tuples(size: int) -> Int[np.ndarray, "tuples size"]:
    tuples: list[tuple[int, ...]] = [()]
    for _ in range(size):
        tuples = [(*start, digit) for start in tuples for digit in range(DIGITS - sum(start))]
    return np.array(tuples)
