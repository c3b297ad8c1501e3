"""Input functions with their output functions, and the places at which they were observed."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cstar_experiments.data.copies import array_digests

#: For each axis, its ascending coordinates. The grid's nodes are all their combinations.
Grid = tuple[np.ndarray, ...]
#: For each axis, its two ends.
Domain = tuple[tuple[float, float], ...]


class Sites(NamedTuple):
    """Where functions have their values: on one grid, or else each at points of its own."""

    grid: Grid = ()
    #: A point that is NaN pads a function that has fewer than others.
    points: Float[np.ndarray, "count points axes"] | None = None

    @property
    def axes(self) -> int:
        return len(self.grid) if self.points is None else self.points.shape[2]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one function's values in one channel."""
        return tuple(map(len, self.grid)) if self.points is None else self.points.shape[1:2]

    def coordinates(self, axis: int) -> np.ndarray:
        """All that occur along one axis."""
        if self.points is None:
            return self.grid[axis]
        return self.points[..., axis][~np.isnan(self.points[..., axis])]

    def take(self, rows: slice | np.ndarray) -> "Sites":
        return self if self.points is None else Sites(points=self.points[rows])

    def __str__(self) -> str:
        size = " × ".join(f"{length:,}" for length in self.shape)
        return f"{size} points" if self.points is None else f"up to {size} points of their own"


class Pairs(NamedTuple):
    """Values are float32, and NaN where they were not observed."""

    sites: Sites
    inputs: Float[np.ndarray, "count *shape inputs"]
    outputs: Float[np.ndarray, "count *shape outputs"]

    def take(self, rows: slice | np.ndarray) -> "Pairs":
        return Pairs(self.sites.take(rows), self.inputs[rows], self.outputs[rows])

    def input_digests(self) -> np.ndarray:
        return array_digests(np.nan_to_num(self.inputs))


def nodes_of(grid: Grid) -> Float[np.ndarray, "nodes axes"]:
    """In the order of the flattened values."""
    return np.stack(np.meshgrid(*grid, indexing="ij"), -1).reshape(-1, len(grid))


def describe_pairs(splits: Mapping[str, Pairs]) -> str:
    """Says in one line how many functions, points, channels and gaps the splits have."""
    counts = [f"{len(pairs.inputs):,} {name} on {pairs.sites}" for name, pairs in splits.items()]
    sites, inputs, outputs = splits["train"]
    text = f"pairs of functions, {', '.join(counts)}; "
    text += f"channels: {inputs.shape[-1]} in and {outputs.shape[-1]} out"
    for name, values in {"inputs": inputs, "outputs": outputs}.items():
        gaps = np.isnan(values if sites.points is None else values[~np.isnan(sites.points[..., 0])])
        if gaps.any():
            text += f"; {100 * gaps.mean():.3g} % of the training {name} are not observed"
    return f"{text}."


def overlap_of(splits: Mapping[str, Pairs]) -> str:
    """Says how many test functions are also training functions, if any are."""
    train, test = (splits[name].input_digests() for name in ("train", "test"))
    count = np.isin(test, train).sum()
    return f"{count:,} of {len(test):,} test functions are also training functions" if count else ""


def fingerprint(splits: Mapping[str, Pairs]) -> str:
    """Returns 16 hex digits that change with any shape or value in the splits."""
    digest = hashlib.sha256()
    for sites, inputs, outputs in splits.values():
        places = sites.grid if sites.points is None else [sites.points]
        for array in (*places, inputs, outputs):
            digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:16]
