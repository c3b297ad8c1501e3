"""Reading and checking a user's functions, from an `.npz` or from arrays in memory."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.functions.pairs import Grid, Pairs, Sites
from cstar_experiments.errors import InputError

#: Values are held in float32, and need room to be added up.
LARGEST = 1e30
#: For each split, the prefix of its grid's arrays. The training and test functions share a grid.
GRID_PREFIXES = {"train": "", "test": "", "fine": "fine_"}
#: A file names the sites of a split in one of three ways.
WAYS = "{0}grid, or {0}rows and {0}columns, or points_{1}"


def read_pairs(path: Path) -> dict[str, Pairs]:
    """Reads the splits `train`, `test` and, if the file has it, `fine`. Grids are sorted."""
    arrays, names = _read_arrays(path)
    splits = {}
    for split, prefix in GRID_PREFIXES.items():
        x_key, y_key = f"x_{split}", f"y_{split}"
        if split == "fine" and not any("fine" in key for key in arrays):
            continue
        missing = [key for key in (x_key, y_key) if key not in arrays]
        if not (places := _places_in(arrays, split)):
            missing.append(WAYS.format(prefix, split))
        if missing:
            raise InputError(f"{path} lacks {', '.join(missing)}. It has {names}.")
        try:
            splits[split] = _pairs({key: arrays[key] for key in (x_key, y_key)}, places)
        except InputError as error:
            raise InputError(f"In {path}, {error}") from error
    if len({(pairs.inputs.shape[-1], pairs.outputs.shape[-1]) for pairs in splits.values()}) > 1:
        raise InputError(f"The splits in {path} differ in their numbers of channels.")
    if len({(pairs.sites.axes, len(pairs.sites.grid)) for pairs in splits.values()}) > 1:
        raise InputError(f"The splits in {path} must all have grids or all points, on equal axes.")
    return splits


def sites_beside(stored: Mapping[str, Any]) -> dict[str, Any]:
    """From a file of functions to predict for: their `grid` or `points`, and where to answer."""
    names = {"grid": "grid", "rows": "rows", "columns": "columns", "at": "at"}
    names |= dict.fromkeys(("points", "points_test"), "points_test")
    arrays = {names[key.lower()]: stored[key] for key in stored if key.lower() in names}
    return _places_in(arrays, "test") | ({"at": arrays["at"]} if "at" in arrays else {})


def _places_in(arrays: Mapping[str, Any], split: str) -> dict[str, Any]:
    """The `grid` or the `points` of a split, as `sites_of` takes them. Empty if there are none."""
    prefix = GRID_PREFIXES[split]
    if f"points_{split}" in arrays:
        return {"points": arrays[f"points_{split}"]}
    if f"{prefix}rows" in arrays and f"{prefix}columns" in arrays:
        return {"grid": (arrays[f"{prefix}rows"], arrays[f"{prefix}columns"])}
    return {"grid": arrays[f"{prefix}grid"]} if f"{prefix}grid" in arrays else {}


def sites_of(count: int, grid: Any = None, points: Any = None) -> Sites:
    """The sites of so many functions. A grid keeps its order.

    Args:
        grid: What all functions share: points of an interval, a pair of those for the rows and the
            columns of a rectangle, or points × 2 in the plane.
        points: Each function's own: count × points, or count × points × axes.
    """
    if grid is None:
        own = real_numbers("points", points)
        if own.ndim not in (2, 3) or len(own) != count or np.atleast_3d(own).shape[2] > 2:
            raise InputError(
                f"points must have shape ({count}, points), or ({count}, points, 2) in the plane; "
                f"they have {own.shape}."
            )
        own = np.atleast_3d(own)
        return Sites(points=np.where(np.isnan(own).any(2, keepdims=True), np.nan, own))
    if isinstance(grid, tuple | list) and len(grid) == 2 and not np.isscalar(grid[0]):
        return Sites((_axis("rows", grid[0]), _axis("columns", grid[1])))
    shared = real_numbers("grid", grid)
    if shared.ndim == 2 and shared.shape[1] == 2 and len(shared) > 2:
        return sites_of(count, points=np.broadcast_to(shared, (count, *shared.shape)))
    return Sites((_axis("grid", shared),))


def values_at(name: str, values: np.ndarray, sites: Sites) -> np.ndarray:
    """The values in float32 and with a channel axis. They are NaN at any point that is padding."""
    rank = 1 + len(sites.shape)
    if values.ndim not in (rank, rank + 1) or values.shape[1:rank] != sites.shape:
        lengths = ", ".join(map(str, sites.shape))
        raise InputError(
            f"the functions are given at {sites}, so {name} must have shape (functions, {lengths}) "
            f"or (functions, {lengths}, channels); it has {values.shape}."
        )
    values = values.reshape(*values.shape[:rank], -1).astype(np.float32)
    if sites.points is not None:
        values[np.isnan(sites.points[..., 0])] = np.nan
    if np.isnan(values).all():
        raise InputError(f"{name} has no observed value.")
    return values


def real_numbers(name: str, raw: Any) -> np.ndarray:
    """As floats. NaN is allowed, and stands for what a masked array hides."""
    try:
        array = np.ma.asarray(raw)
    except ValueError as error:
        raise InputError(f"{name} must have one shape. Pad shorter functions with NaN.") from error
    if array.dtype.kind not in "buif" or not array.size or not array.ndim:
        raise InputError(f"{name} must be an array of real numbers, and hold at least one.")
    values = np.ma.filled(array.astype(float), np.nan)
    if (abs(values) > LARGEST).any():
        raise InputError(
            f"{name} has values beyond ±{LARGEST:g}. Change their unit, or write NaN for one that "
            "was not observed."
        )
    return values


def sorted_grid(grid: Grid) -> tuple[Grid, tuple[Any, ...]]:
    """The grid with ascending axes, and the index that puts functions' values in that order."""
    orders = [np.argsort(axis) for axis in grid]
    return tuple(map(np.sort, grid)), (slice(None), *np.ix_(*orders))


def _read_arrays(path: Path) -> tuple[dict[str, np.ndarray], str]:
    """Those that we know, by their names in lower case; and a list of all names."""
    known = {f"{kind}_{split}" for kind in ("x", "y", "points") for split in GRID_PREFIXES}
    known |= {p + axis for p in GRID_PREFIXES.values() for axis in ("grid", "rows", "columns")}
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is missing, truncated or not an .npz file.")
    try:
        with np.load(path) as stored:
            arrays = {name.lower(): stored[name] for name in stored if name.lower() in known}
            return arrays, ", ".join(stored) or "no arrays"
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} holds an array that cannot be read: {error}.") from error


def _pairs(values: Mapping[str, np.ndarray], places: Mapping[str, Any]) -> Pairs:
    (x_key, x), (y_key, y) = ((key, real_numbers(key, array)) for key, array in values.items())
    if len(x) != len(y):
        raise InputError(f"{x_key} has {len(x)} functions and {y_key} has {len(y)}.")
    sites = sites_of(len(x), **places)
    inputs, outputs = values_at(x_key, x, sites), values_at(y_key, y, sites)
    if sites.points is not None:
        return Pairs(sites, inputs, outputs)
    grid, order = sorted_grid(sites.grid)
    return Pairs(Sites(grid), inputs[order], outputs[order])


def _axis(name: str, raw: Any) -> np.ndarray:
    axis = real_numbers(name, raw).squeeze()
    if axis.ndim != 1 or np.isnan(axis).any():
        raise InputError(
            f"{name} must list two or more points, with no NaN; it has shape {np.shape(raw)}. "
            "For a rectangle, give the coordinates of its rows and of its columns."
        )
    if len(np.unique(axis)) < len(axis):
        raise InputError(f"{name} must list points with none repeated.")
    return axis
