"""The paper's net, with weights and biases on the diagonal and on a graph's edges only."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.nets.couplings.base import Coupling, Layer, Weights
from cstar_experiments.nets.submodel_methods import Outputs, stacked_product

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


@dataclass(frozen=True)
class Graph(Coupling):
    """After l layers, column j is zero beyond l edges from j, so only those entries are carried.

    The kernel is blocks × outputs × inputs, with W[k, m] in the order of `entries`.
    """

    #: Pairs of sub-models, counted from 0. An edge joins them both ways.
    edges: Sequence[Sequence[int]] = ()

    def entries(self, layer: Layer) -> Entries:
        return entries_of(self._edges(layer.submodels), layer.submodels, layer.depth)

    def weights(self, layer: Layer, key: Array) -> Weights:
        entries = self.entries(layer)
        rows = entries.rows[: entries.within[1]]
        kernel = layer.draw(key, (len(rows), layer.outputs, layer.inputs))
        # Only one row of the input is non-zero, so the first layer sums over one block.
        if layer.number and not layer.calibrated:
            kernel /= np.sqrt(np.bincount(rows)[rows, None, None])
        return {"kernel": kernel, "bias": jnp.zeros((len(rows), layer.outputs))}

    def apply(self, layer: Layer, weights: Weights, h: Array, diagonal_only: bool = False) -> Array:
        """On entries × samples × units, of which the last sample is all zero."""
        entries, done = self.entries(layer), layer.number + 1
        # An entry matters to the prediction only if the later layers can carry it back.
        count = entries.within[min(done, layer.depth - done) if diagonal_only else done]
        blocks, sources, targets = route(entries, len(h), count)
        kernel, bias = weights["kernel"], weights["bias"][:count, None]
        kernel = kernel if np.array_equal(blocks, np.arange(len(kernel))) else kernel[blocks]
        products = stacked_product(kernel, h[sources].reshape(len(blocks), -1, layer.inputs))
        products = products.reshape(targets.size, h.shape[1], layer.outputs)
        z = jax.ops.segment_sum(products, targets.ravel(), count)
        z += jnp.pad(bias, [(0, count - len(bias)), (0, 0), (0, 0)])
        return jnp.concatenate([layer.activation(z[: layer.submodels]), z[layer.submodels :]])

    def run(
        self,
        layers: Sequence[Layer],
        weights: Sequence[Weights],
        x: Float[Array, "submodels batch ..."],
        diagonal_only: bool = False,
    ) -> Outputs:
        size, z = len(x), jnp.concatenate([x, jnp.zeros((len(x), 1, x.shape[2]), x.dtype)], 1)
        for layer, own in zip(layers, weights, strict=True):
            z = self.apply(layer, own, z, diagonal_only)
        rows, columns = (each[size : len(z)] for each in self.entries(layers[0])[:2])
        # A sample leaves every other column as the zero sample has it, and those hold its row.
        in_column = jax.ops.segment_sum(z[size:, :-1] ** 2, columns, size)
        in_row = jax.ops.segment_sum(z[size:, -1:] ** 2, rows, size)
        return Outputs(z[:size, :-1], in_column + in_row)

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        if any(layer.window for layer in layers):
            raise AlgebraError("Convolutional sub-models take coupling=dense, mixture or hub.")
        owner = np.repeat(np.arange(len(blocks)), blocks)
        for edge in self._edges(len(owner)):
            if len(edge) != 2 or not all(0 <= end < len(owner) for end in edge):
                raise AlgebraError(
                    f"The edge {list(edge)} must join two sub-models, counted from 0 to "
                    f"{len(owner) - 1}."
                )
            if owner[edge[0]] != owner[edge[1]]:
                raise AlgebraError(
                    f"The edge {list(edge)} joins sub-models that this algebra keeps apart. Pass "
                    "algebra=matrix."
                )
        self.entries(layers[0])

    def _edges(self, size: int) -> tuple:
        return tuple(map(tuple, self.edges))


@dataclass(frozen=True, init=False)
class Ring(Graph):
    """Each sub-model is joined to the one before it and the one after it."""

    def __init__(self) -> None:
        super().__init__()

    def _edges(self, size: int) -> tuple:
        return tuple((j, (j + 1) % size) for j in range(size))
