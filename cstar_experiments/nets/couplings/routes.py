"""Which entries of a net's matrices a graph lets be non-zero, and the products that make them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cstar_experiments.algebras import AlgebraError

#: Of a block with a sample's entry, in one layer and for one sample of every sub-model.
MAX_PRODUCTS = 5_000_000


class Entries(NamedTuple):
    """The entries (row, column) whose sub-models lie at most `depth` edges apart, nearest first.

    So the diagonal comes first, and then the edges: the entries that the weights have.
    """

    rows: np.ndarray
    columns: np.ndarray
    #: At r, the number of entries within r edges.
    within: Sequence[int]


class Route(NamedTuple):
    """One layer's products, in tiles of equal length that each use one block of weights."""

    blocks: np.ndarray
    #: Tiles × places: the entry that is read, and the one that is added to. A place that pads a
    #: tile adds to an entry past the last.
    sources: np.ndarray
    targets: np.ndarray


@lru_cache(maxsize=4)
def entries_of(edges: tuple[tuple[int, int], ...], size: int, depth: int) -> Entries:
    """The entries that `depth` layers can make non-zero, on a graph of `size` sub-models."""
    ends = np.array(edges, int).reshape(-1, 2).T
    one_way = sparse.csr_array((np.ones(len(edges), bool), tuple(ends)), (size, size))
    reach = sparse.eye_array(size, dtype=bool, format="csr")
    step = reach + one_way + one_way.T
    shells = [reach]
    for _ in range(depth):
        if (products := int(step.sum(1) @ reach.sum(1))) > MAX_PRODUCTS:
            raise AlgebraError(
                f"This graph is too dense: a layer would take {products:,} products of blocks for "
                f"one sample of each sub-model, and the limit is {MAX_PRODUCTS:,}. Remove edges, "
                "lower depth, or pass coupling=hub."
            )
        further = step @ reach
        shells.append(further > reach)
        reach = further
    places = [shell.sorted_indices().nonzero() for shell in shells]
    rows, columns = np.concatenate(places, axis=1).astype(np.int64)
    return Entries(rows, columns, np.cumsum([len(rows) for rows, _ in places]).tolist())


def route(entries: Entries, before: int, after: int) -> Route:
    """z[k, j] = Σ_m W[k, m] h[m, j], from the first `before` entries to the first `after`."""
    rows, columns, (size, blocks, *_) = entries

    def incidence(submodels: np.ndarray) -> sparse.csr_array:
        count = len(submodels)
        return sparse.csr_array((np.ones(count), (np.arange(count), submodels)), (count, size))

    block, source = (incidence(columns[:blocks]) @ incidence(rows[:before]).T).nonzero()
    known, wanted = rows[:after] * size + columns[:after], rows[block] * size + columns[source]
    order = np.argsort(known)
    target = order[np.searchsorted(known, wanted, sorter=order) % after]
    block, source, target = (each[known[target] == wanted] for each in (block, source, target))

    # Tiles of the mean length hold at most twice the products, however unequal the degrees are.
    counts = np.bincount(block, minlength=blocks)
    length = -(-len(block) // np.count_nonzero(counts))
    tiles = -(-counts // length)
    padding = tiles * length - counts
    place = np.arange(len(block)) + (np.cumsum(padding) - padding)[block]
    sources, targets = np.zeros(tiles.sum() * length, int), np.full(tiles.sum() * length, after)
    sources[place], targets[place] = source, target
    return Route(
        np.repeat(np.arange(blocks), tiles), *np.reshape([sources, targets], (2, -1, length))
    )
