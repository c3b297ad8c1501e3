"""Input and output functions sampled on a grid: generated, or from a user's `.npz`."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from jaxtyping import Float
from pydantic import Field

from cstar_experiments.data.copies import array_digests
from cstar_experiments.data.generated import boundary_problem
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset

#: The `fine` split of the generated data has this many times the points of the others.
REFINEMENT = 4
#: Values are held in float32, and need room to be added up.
LARGEST = 1e30
#: The arrays of a file, by split: the grid, the inputs, the outputs.
KEYS = {
    "train": ("grid", "x_train", "y_train"),
    "test": ("grid", "x_test", "y_test"),
    "fine": ("fine_grid", "x_fine", "y_fine"),
}


@dataclass(frozen=True, kw_only=True)
class FunctionDataset(Dataset):
    #: Of the grid that generated data is sampled on. A file brings its own grid.
    points: Annotated[int, Field(ge=2, le=4096)] = 64


class Pairs(NamedTuple):
    """Input functions and their output functions, sampled on one ascending grid."""

    grid: Float[np.ndarray, " points"]
    inputs: Float[np.ndarray, "count points inputs"]
    outputs: Float[np.ndarray, "count points outputs"]

    def take(self, rows: slice) -> "Pairs":
        return Pairs(self.grid, self.inputs[rows], self.outputs[rows])


def midpoints(points: int) -> Float[np.ndarray, " points"]:
    """The centres of `points` equal intervals of [0, 1]."""
    return (np.arange(points) + 0.5) / points


def generated_pairs(points: int, train: int, test: int) -> dict[str, Pairs]:
    """Returns the splits `train`, `test` and `fine` of `boundary_problem`'s functions.

    They are the same for every seed. `fine` holds the test functions again, on a finer grid.
    """
    plan = {"train": (0, train, 1), "test": (1, test, 1), "fine": (1, test, REFINEMENT)}
    splits = {}
    for split, (stream, count, factor) in plan.items():
        grid = midpoints(factor * points)
        inputs, outputs = boundary_problem.sample_pairs(stream, count, grid)
        splits[split] = Pairs(grid, inputs.astype(np.float32), outputs.astype(np.float32))
    return splits


def describe_pairs(splits: dict[str, Pairs]) -> str:
    """Says in one line how many functions, points and channels the splits have."""
    counts = [f"{len(p.inputs):,} {name} on {len(p.grid):,} points" for name, p in splits.items()]
    _, inputs, outputs = splits["train"]
    channels = f"{inputs.shape[2]} in and {outputs.shape[2]} out"
    return f"pairs of functions, {', '.join(counts)}; channels: {channels}, divided by their RMS."


def overlap_of(splits: dict[str, Pairs]) -> str:
    """Says how many test functions are also training functions, if any are."""
    train, test = (array_digests(splits[name].inputs) for name in ("train", "test"))
    count = np.isin(test, train).sum()
    return f"{count:,} of {len(test):,} test functions are also training functions" if count else ""


def read_pairs(path: Path) -> dict[str, Pairs]:
    """Reads the splits that `KEYS` lists from an `.npz`, of which `fine` may be absent.

    Values are finite float32 with a channel axis, and are sorted by their place on the grid.
    """
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is missing, truncated or not an .npz file.")
    try:
        with np.load(path) as stored:
            names = {name.lower(): name for name in stored}
            wanted = {key for keys in KEYS.values() for key in keys} & set(names)
            arrays = {key: np.asarray(stored[names[key]]) for key in wanted}
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} holds an array that cannot be read: {error}.") from error
    splits = {}
    for split, keys in KEYS.items():
        missing = [key for key in keys if key not in arrays]
        if split == "fine" and len(missing) == len(keys):
            continue
        if missing:
            found = ", ".join(names.values()) or "no arrays"
            raise InputError(f"{path} lacks {', '.join(missing)}. It has {found}.")
        splits[split] = _checked(path, {key: arrays[key] for key in keys})
    if len({(pairs.inputs.shape[2], pairs.outputs.shape[2]) for pairs in splits.values()}) > 1:
        raise InputError(f"The splits in {path} differ in their numbers of channels.")
    return splits


def fingerprint(splits: dict[str, Pairs]) -> str:
    """Returns 16 hex digits that change with any shape or value in the splits."""
    digest = hashlib.sha256()
    for array in (array for pairs in splits.values() for array in pairs):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:16]


def _checked(path: Path, arrays: dict[str, np.ndarray]) -> Pairs:
    for key, array in arrays.items():
        if array.dtype.kind not in "buif" or not array.size or not np.isfinite(array).all():
            raise InputError(f"{key} in {path} must hold finite real numbers, and at least one.")
        if abs(array.astype(float)).max() > LARGEST:
            raise InputError(f"{key} in {path} has values beyond ±{LARGEST:g}. Change their unit.")
    grid_key, x_key, y_key = arrays
    grid = arrays.pop(grid_key).astype(float).squeeze()
    if grid.ndim != 1:
        raise InputError(
            f"{grid_key} in {path} must list two or more points; it has shape {grid.shape}."
        )
    for key, array in arrays.items():
        if array.ndim not in (2, 3) or array.shape[1] != len(grid):
            raise InputError(
                f"The grid does not match the data in {path}: {grid_key} has {len(grid)} points, "
                f"so {key} must have shape (functions, {len(grid)}) or (functions, {len(grid)}, "
                f"channels); it has {array.shape}."
            )
    inputs, outputs = (np.atleast_3d(array).astype(np.float32) for array in arrays.values())
    if len(inputs) != len(outputs):
        raise InputError(
            f"In {path}, {x_key} has {len(inputs)} functions and {y_key} has {len(outputs)}."
        )
    order = np.argsort(grid)
    return Pairs(grid[order], inputs[:, order], outputs[:, order])
