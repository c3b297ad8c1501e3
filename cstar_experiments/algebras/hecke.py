"""The Hecke algebras of (S_n, S_{n−k}): the corners of a group algebra that act on k-tuples."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from cstar_experiments.algebras.base import AlgebraError, check_count
from cstar_experiments.algebras.constants import TableAlgebra

#: How a tuple u overlaps a tuple t: entry b is the place in t of u's member b, or None.
Pattern = tuple[int | None, ...]
MAX_ORDER = 3


class Hecke(TableAlgebra):
    """The linear maps on functions of `order` distinct members that commute with permutations.

    There is a basis element for each of the `patterns`. It maps x to the function whose value at a
    tuple t is the mean of x over the tuples that overlap t in that pattern. From 2 × `order`
    members on there are 2, 7 or 34 patterns, but their products depend on the number of members.

    Args:
        order: The length k of the tuples, from 1 to 3. From 2 on, it is noncommutative.
        members: The size n of the set; by default 2k. `hecke_dense` takes sets of any size.

    >>> Hecke(2).basis
    ('01', '0·', '10', '1·', '·0', '·1', '··')
    """

    def __init__(self, order: int = 2, members: int | None = None) -> None:
        check_count("order", order)
        if order > MAX_ORDER:
            raise AlgebraError(f"order must be from 1 to {MAX_ORDER}; got {order}.")
        members = 2 * order if members is None else members
        check_count("members", members, least=order)
        self.order, self.members = order, members
        every = _partial_injections(order, range(order))
        self.patterns = tuple(one for one in every if one.count(None) <= members - order)
        places = {pattern: place for place, pattern in enumerate(self.patterns)}
        constants = np.zeros((len(places),) * 3)
        for (first, i), (second, j) in product(places.items(), repeat=2):
            for pattern, share in _composed(first, second, members):
                constants[i, j, places[pattern]] += share
        involution = np.eye(len(places))[[places[_inverse(one)] for one in self.patterns]]
        names = ["".join("·" if a is None else str(a) for a in one) for one in self.patterns]
        name = f"Hecke (S_{members}, S_{members - order})"
        super().__init__(constants, names, involution, name=name)
        self.fingerprint = None  # Its two settings identify it.


def _partial_injections(length: int, values: Sequence[int]) -> Iterator[Pattern]:
    """The tuples of `values` and None in which no value repeats."""
    for entries in product([*values, None], repeat=length):
        if len(set(entries) - {None}) == length - entries.count(None):
            yield entries


def _inverse(pattern: Pattern) -> Pattern:
    return tuple(pattern.index(a) if a in pattern else None for a in range(len(pattern)))


def _composed(first: Pattern, second: Pattern, members: int) -> Iterator[tuple[Pattern, float]]:
    """How v overlaps t, and with what probability, if u overlaps t in the `first` pattern and v is
    drawn among the tuples that overlap u in the `second`."""
    order, free = len(first), second.count(None)
    # A member of v that is outside u is one that u has dropped from t, or else in neither.
    dropped = [a for a in range(order) if a not in first]
    for drawn in _partial_injections(free, dropped):
        if ways := math.perm(members - order - len(dropped), drawn.count(None)):
            remaining = iter(drawn)
            pattern = tuple(next(remaining) if b is None else first[b] for b in second)
            yield pattern, ways / math.perm(members - order, free)
