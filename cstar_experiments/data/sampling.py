"""Stratified samples, with classes and groups in proportion. They are the same for every seed."""

from typing import NamedTuple, Self

import numpy as np


class Strata(NamedTuple):
    """Each item's class and group, as numbers from 0. All zeros where there are none."""

    classes: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, classes: np.ndarray) -> Self:
        """The strata of items that have classes but no groups."""
        return cls(classes, np.zeros(len(classes), int))

    def take(self, items: np.ndarray) -> "Strata":
        return Strata(self.classes[items], self.groups[items])

    def cells(self) -> np.ndarray:
        """Returns each item's stratum: one number for each pair of a class and a group."""
        return self.classes.astype(np.int64) * (self.groups.max() + 1) + self.groups


def interleaved(strata: Strata) -> np.ndarray:
    """Returns a permutation in which every stratum is spread evenly.

    So any prefix of it is nearly a stratified sample.
    """
    count = len(strata.classes)
    shuffled = np.random.default_rng(0).permutation(count)
    _, cells, sizes = np.unique(strata.cells()[shuffled], return_inverse=True, return_counts=True)
    quantile = (occurrences(cells) + 0.5) / sizes[cells]
    return shuffled[np.argsort(quantile, kind="stable")]


def occurrences(values: np.ndarray) -> np.ndarray:
    """For each value, how often it has occurred before.

    >>> occurrences(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(values, kind="stable")
    ordered, before = values[order], np.empty(len(values), int)
    before[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return before


def sample(
    strata: Strata,
    count: int,
    order: np.ndarray | None = None,
    bundles: np.ndarray | None = None,
    allowed: np.ndarray | None = None,
) -> np.ndarray:
    """Returns the positions of a stratified sample of `count` items.

    Each class is in proportion, and each group as nearly as can be. The first `count` of `order`
    are returned if they meet all conditions. With many small strata they do not, since each
    stratum's share rounds down to zero.

    Args:
        strata: Every item's class and group.
        count: How many to take. With `bundles` or `allowed`, the sample may miss it.
        order: Which items are preferred, and how the sample is ordered; by default `interleaved`.
        bundles: A number for each item. Those that share one are taken or left together.
        allowed: Which items may be taken.

    >>> labels = np.array([0] * 90 + [1, 1, 2, 2, 3, 3, 4, 4, 5, 5])
    >>> int((labels[sample(Strata.of(labels), 20)] == 0).sum())
    18
    """
    size = len(strata.classes)
    order = interleaved(strata) if order is None else order
    bundles = np.arange(size) if bundles is None else bundles
    allowed = np.ones(size, bool) if allowed is None else allowed
    first = order[:count]
    is_whole = np.isin(bundles, bundles[first]).sum() == len(first)
    if is_whole and allowed[first].all() and all(_in_proportion(s, first) for s in strata):
        return first
    taken = _select(strata.take(order), count, bundles[order], allowed[order])
    return order[taken]


def _in_proportion(labels: np.ndarray, chosen: np.ndarray) -> bool:
    """Whether every label's count is its exact share, rounded up or down."""
    sizes = np.bincount(labels)
    found = np.bincount(labels[chosen], minlength=len(sizes))
    return bool((abs(found * len(labels) - sizes * len(chosen)) < len(labels)).all())


def _select(strata: Strata, count: int, bundles: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Whether each item is in the sample. Earlier items are preferred."""
    _, starts, bundles, sizes = np.unique(
        bundles, return_index=True, return_inverse=True, return_counts=True
    )
    # A bundle that mixes classes counts as its rarest.
    by_rarity = np.argsort(np.bincount(strata.classes)[strata.classes], kind="stable")
    counted_as = strata.take(by_rarity[np.unique(bundles[by_rarity], return_index=True)[1]])
    free = np.bincount(bundles, ~allowed) == 0

    cells = counted_as.cells()
    queue = np.lexsort((starts, cells))
    members = np.split(queue, np.flatnonzero(np.diff(cells[queue])) + 1)
    heads = np.array([own[0] for own in members])
    wanted = _cell_counts(
        counted_as.take(heads),
        np.array([sizes[own].sum() for own in members]),
        np.array([sizes[own[free[own]]].sum() for own in members]),
        count,
    )
    taken, short = np.zeros(len(sizes), bool), 0
    for own, target in zip(members, wanted, strict=True):
        # Whole bundles may miss a stratum's count, so the difference carries over to the next.
        target += short
        own = own[free[own]]
        own = own[_fill_with_bundles(sizes[own], target)]
        taken[own], short = True, target - sizes[own].sum()
    return taken[bundles]


def _fill_with_bundles(sizes: np.ndarray, target: int) -> np.ndarray:
    """A mask of the first bundles that fit into `target`, and one more if that comes nearer."""
    taken = np.zeros(len(sizes), bool)
    while len(fitting := np.flatnonzero(~taken & (sizes <= target))):
        fitting = fitting[sizes[fitting].cumsum() <= target]
        taken[fitting], target = True, target - sizes[fitting].sum()
    taken[np.flatnonzero(~taken & (sizes <= 2 * target))[:1]] = True
    return taken


def _cell_counts(cells: Strata, sizes: np.ndarray, room: np.ndarray, count: int) -> np.ndarray:
    """Shares `count` among the classes, and then each class's share among its groups.

    Rare classes go first. A group that rounding has left short is favoured by the later ones.
    """
    share = count / sizes.sum()
    class_sizes = np.bincount(cells.classes, sizes)
    per_class = _apportion(share * class_sizes, count, np.bincount(cells.classes, room), 0)
    counts, owed = np.zeros(len(sizes), int), np.zeros(cells.groups.max() + 1)
    for label in sorted(np.flatnonzero(class_sizes), key=class_sizes.__getitem__):
        own = np.flatnonzero(cells.classes == label)
        groups, exact = cells.groups[own], sizes[own] * per_class[label] / class_sizes[label]
        counts[own] = _apportion(exact, per_class[label], room[own], owed[groups])
        owed[groups] += share * sizes[own] - counts[own]
    return counts


def _apportion(
    exact: np.ndarray, total: int, room: np.ndarray, bonus: np.ndarray | float
) -> np.ndarray:
    """Whole numbers near `exact` that add up to `total`, as far as there is `room`.

    The largest remainders, with their `bonus`, are rounded up.
    """
    counts = np.minimum(np.floor(exact), room).astype(int)
    lots = np.random.default_rng(0).permutation(len(exact))
    while (left := total - counts.sum()) > 0 and (counts < room).any():
        neediest = np.lexsort((lots, (counts - exact - bonus).round(9)))
        counts[neediest[counts[neediest] < room[neediest]][:left]] += 1
    return counts
