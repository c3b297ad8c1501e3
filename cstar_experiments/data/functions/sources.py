"""The `dataset` keys of pairs of functions, and the pairs that the package generates."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field

from cstar_experiments.data.functions.pairs import Pairs, Sites
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset, DropRate, added

GENERATED = ("boundary_problem", "darcy")
#: Generated functions are numbered within a stream of random numbers.
STREAMS = {"train": 0, "test": 1, "fine": 1}


@dataclass(frozen=True, kw_only=True)
class FunctionDataset(Dataset):
    #: Along each axis of the grid that generated data is sampled on. A file brings its own grid.
    points: Annotated[int, Field(ge=2, le=4096)] = 64
    #: The share of each generated input that is not observed, and where that lies.
    hidden: DropRate = added(0.0)
    hidden_in: Literal["points", "block"] = added("points")


def midpoints(points: int) -> Float[np.ndarray, " points"]:
    """The centres of `points` equal intervals of [0, 1]."""
    return (np.arange(points) + 0.5) / points


def generated_sites(dataset: FunctionDataset, split: str) -> Sites:
    """The `fine` split has a quarter of the others' spacing on the interval, and half in Darcy."""
    # Imported late: SciPy's solvers would slow the start of every other experiment.
    from cstar_experiments.data.generated import darcy

    is_fine = split == "fine"
    if dataset.name == "boundary_problem":
        return Sites((midpoints(4 * dataset.points if is_fine else dataset.points),))
    if dataset.points > (most := (darcy.SOLVER_NODES + 1) // 2):
        raise InputError(f"Darcy flow is solved finely enough for dataset.points={most} or less.")
    axis = np.linspace(0, 1, 2 * dataset.points - 1 if is_fine else dataset.points)
    return Sites((axis, axis))


def generated_pairs(dataset: FunctionDataset, split: str, count: int) -> Pairs:
    """They are the same for every seed. `fine` holds the test functions again, on a finer grid."""
    from cstar_experiments.data.generated import boundary_problem, darcy

    sites, stream = generated_sites(dataset, split), STREAMS[split]
    if dataset.name == "boundary_problem":
        inputs, outputs = boundary_problem.sample_pairs(stream, count, sites.grid[0])
    else:
        inputs, outputs = darcy.sample_pairs(stream, count, sites.shape[0])[..., None]
    inputs = inputs.astype(np.float32)
    if dataset.hidden:
        for number, values in enumerate(inputs):
            rng = np.random.default_rng([stream, number, 1])
            values[_hidden(dataset, sites.shape, rng)] = np.nan
    return Pairs(sites, inputs, outputs.astype(np.float32))


def _hidden(
    dataset: FunctionDataset, shape: tuple[int, ...], rng: np.random.Generator
) -> Bool[np.ndarray, "*shape"]:
    """Points that are drawn independently, or one square block at a random place."""
    if dataset.hidden_in == "points":
        return rng.random(shape) < dataset.hidden
    side = round(shape[0] * dataset.hidden ** (1 / len(shape)))
    starts = (rng.random(len(shape)) * (shape[0] - side + 1)).astype(int)
    block = np.zeros(shape, bool)
    block[tuple(slice(start, start + side) for start in starts)] = True
    return block
