"""Point clouds from an `.npz` or a dictionary of arrays. docs/point-clouds.md lists the arrays."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from cstar_experiments.data.copies import array_digests
from cstar_experiments.data.scaling import LARGEST
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.memory import require

#: The arrays that have an entry for each point, and whether that is made of vectors.
PER_POINT = {
    "positions": True,
    "scalars": False,
    "vectors": True,
    "target_positions": True,
    "target_vectors": True,
    "target_scalars": False,
}
TARGETS = ("target_positions", "target_vectors", "target_scalars", "target_cloud")
SPLITS = ("train", "val", "test")
#: Fewer clouds than this can lie close to their neighbours by chance.
_FEWEST_FRAMES = 20
_NAMES = (*PER_POINT, "target_cloud", "mask", "sizes", "split")


@dataclass(frozen=True)
class Clouds:
    """Clouds in their file's units, padded to one size with zeros. Real points may be anywhere."""

    #: By name, in float64: clouds × points × channels, and × axes for vectors. `target_cloud` is
    #: clouds × channels.
    arrays: Mapping[str, np.ndarray]
    #: clouds × points, false for padding.
    mask: np.ndarray
    #: For each target, whether its file had an axis of channels.
    has_channels: Mapping[str, bool]
    #: Each cloud's split, if the file says.
    split: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.mask)

    @property
    def targets(self) -> list[str]:
        return [name for name in TARGETS if name in self.arrays]

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return type(self)(arrays, self.mask[rows], self.has_channels)

    def digests(self) -> np.ndarray:
        """Of each cloud's inputs. They ignore the order of its points, and any padding."""
        inputs = [array for name, array in self.arrays.items() if name not in TARGETS]
        points = np.concatenate([array.reshape(self.mask.size, -1) for array in inputs], 1)
        return (array_digests(points).reshape(self.mask.shape) * self.mask).sum(1, dtype=np.uint64)

    def are_frames(self) -> bool:
        """Whether a cloud's shape is far closer to the next one's than to a random other's."""
        if len(self) < _FEWEST_FRAMES:
            return False
        positions, present = self.arrays["positions"][:, :, 0], self.mask[..., None]
        centres = positions.sum(1, keepdims=True) / present.sum(1, keepdims=True)
        shapes = ((positions - centres) * present).reshape(len(self), -1)

        def usual_step(shapes: np.ndarray) -> float:
            steps = np.linalg.norm(np.diff(shapes, axis=0), axis=1)
            return float(np.median(steps[steps > 0])) if steps.any() else 0

        return usual_step(shapes) < usual_step(np.random.default_rng(0).permutation(shapes)) / 2

    def fingerprint(self) -> str:
        total = hashlib.sha256(repr((self.has_channels, self.mask.shape)).encode())
        for name, array in {**self.arrays, "mask": self.mask}.items():
            total.update(name.encode() + array.tobytes())
        if self.split is not None:
            total.update(" ".join(self.split).encode())
        return total.hexdigest()[:16]


def read_clouds(source: str | Path | Mapping[str, Any]) -> Clouds:
    """Checks the arrays of a file or a dictionary, and pads them. Targets may be absent."""
    stored = dict(source) if isinstance(source, Mapping) else _load(source)
    where = "The dictionary" if isinstance(source, Mapping) else str(source)
    given = {str(name).lower(): _array(where, name, value) for name, value in stored.items()}
    for name in given.keys() - _NAMES:
        raise unknown("array of point clouds", name, _NAMES)
    if "positions" not in given:
        raise InputError(f"{where} has no array called positions.")
    split = given.pop("split", None)
    for name, array in given.items():
        if array.dtype.kind not in "buif":
            raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    mask = _pad(given) if "sizes" in given else _mask(given)
    axes = given["positions"].shape[-1]
    arrays, has_channels = {}, {}
    for name in (name for name in (*PER_POINT, "target_cloud") if name in given):
        array = given[name].astype(float)
        present = mask if name in PER_POINT else np.ones(len(mask), bool)
        plain = (*present.shape, axes) if PER_POINT.get(name) else present.shape
        arrays[name] = _with_channels(name, array, present, plain)
        if name in TARGETS:
            has_channels[name] = array.shape != plain
    return Clouds(arrays, mask, has_channels, _split_names(split, len(mask)))


def _load(source: Any) -> dict[str, Any]:
    if not isinstance(source, str | Path):
        raise InputError("Give point clouds as an .npz file, or as a dictionary of its arrays.")
    path = Path(source).expanduser()
    if not path.is_file() or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is missing, truncated or not an .npz file.")
    try:
        with np.load(path) as stored:
            return dict(stored)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} holds an array that cannot be read ({error}). If its clouds differ in size, "
            "concatenate their points, and give their `sizes`."
        ) from error


def _array(where: str, name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(
            f"{where} has clouds of different sizes in {name}. Concatenate their points, and give "
            "their `sizes`."
        ) from error


def _pad(given: dict[str, np.ndarray]) -> np.ndarray:
    """Cuts the concatenated points of `given` into padded clouds, and returns their mask."""
    sizes = given.pop("sizes")
    if sizes.ndim != 1 or not len(sizes) or not (sizes >= 1).all() or (sizes % 1).any():
        raise InputError("sizes must list each cloud's number of points, which is at least 1.")
    if "mask" in given or given["positions"].ndim != 2:
        raise InputError("With sizes, positions must be points × axes, and there is no mask.")
    per_point = [name for name in PER_POINT if name in given]
    for name in per_point:
        if given[name].shape[:1] != (total := int(sizes.sum()),):
            raise InputError(f"sizes sum to {total:,}, but {name} is {given[name].shape}.")
    each = sum(given[name][0].size for name in per_point)
    require(32 * len(sizes) * int(sizes.max()) * each, "The padded clouds", "Leave out the largest")
    mask = np.arange(sizes.max()) < sizes[:, None]
    for name in per_point:
        padded = np.zeros((*mask.shape, *given[name].shape[1:]))
        padded[mask] = given[name]
        given[name] = padded
    return mask


def _mask(given: dict[str, np.ndarray]) -> np.ndarray:
    """The real points: those of the `mask`, or else those whose position is not NaN."""
    positions = given["positions"]
    if positions.ndim != 3 or not positions.size:
        raise InputError(
            f"positions must be clouds × points × axes, but is {positions.shape}. For the "
            "concatenated points of several clouds, give their `sizes` too."
        )
    mask = given.pop("mask", None)
    if mask is None:
        mask = ~np.isnan(positions).all(-1)
        if (~positions.any(-1)).sum(1).max() > 1:
            raise InputError(
                "A cloud has several points at the origin. If they are padding, set their "
                "positions to NaN. Otherwise give a `mask` that is true for every point."
            )
    elif mask.shape != positions.shape[:2] or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"mask must be booleans of shape {positions.shape[:2]}, false for padding."
        )
    if not mask.any(1).all():
        raise InputError(f"Cloud {mask.any(1).argmin()} has no points.")
    return mask.astype(bool)


def _with_channels(
    name: str, array: np.ndarray, present: np.ndarray, plain: tuple[int, ...]
) -> np.ndarray:
    """`array` with an axis of channels, which its `plain` shape lacks, and zero for padding."""
    axis = present.ndim
    found = np.expand_dims(array, axis) if array.shape == plain else array
    has_one = name.endswith("positions")
    is_shaped = found.shape[:axis] + found.shape[axis + 1 :] == plain and found.size
    if not is_shaped or (has_one and array.shape != plain):
        several = "" if has_one else f", or that with an axis of channels at place {axis}"
        raise InputError(f"{name} is {array.shape}, but must be {plain}{several}.")
    found[~present] = 0
    if (wrong := ~(abs(found) < LARGEST).reshape(len(found), -1).all(1)).any():
        raise InputError(f"In cloud {wrong.argmax()}, {name} is NaN, infinite or too large.")
    return found


def _split_names(split: np.ndarray | None, count: int) -> np.ndarray | None:
    if split is None:
        return None
    names = np.char.lower(np.char.strip(split.astype(str)))
    names = np.where(np.isin(names, ("valid", "validation")), "val", names)
    if names.shape != (count,) or not np.isin(names, SPLITS).all():
        raise InputError(f"split must say train, val or test for each of the {count:,} clouds.")
    return names
