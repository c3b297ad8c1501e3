"""MNIST's file format, under the names that its sites, torchvision, EMNIST and QMNIST use."""

import gzip
import math
import re
import zlib
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from cstar_experiments.data.labelled.array_inputs import ArrayInputs, array_examples
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.naming import listed, split_of
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require

#: In the order of `LabelledSet.digests`.
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
#: A file of any set: the set's name, its split and what it holds.
_NAME = re.compile(
    r"(.*?)[-_.]?(train|test|t10k)[-_.](images|labels)[-_.]idx\d[-_.](?:ubyte|int)(?:\.gz)?", re.I
)
#: Deflate's highest compression ratio.
_MAX_COMPRESSION = 1032
_ROLES = [(split, kind) for split in ("train", "test") for kind in ("images", "labels")]


def idx_files(place: Path) -> list[Path] | None:
    """Returns a set's four files in the order of `FILES`, or None if `place` has no IDX files.

    `place` is their folder, the parent of their folder `raw`, or any one of them. Raises an
    `InputError` if one is missing, or if a folder holds several sets.
    """
    if place.is_dir() and all(found := [_find(place, name) for name in FILES]):
        return [path for path in found if path]
    folders = (place, place / "raw") if place.is_dir() else (place.parent,)
    sets: dict[str, dict[tuple[str | None, str], Path]] = {}
    for path in sorted(path for folder in folders for path in folder.glob("[!.]*")):
        if (match := _NAME.fullmatch(path.name)) and path.is_file():
            sets.setdefault(match[1], {}).setdefault((split_of(match[2]), match[3].lower()), path)
    if not place.is_dir():
        sets = {own[1]: sets[own[1]]} if (own := _NAME.fullmatch(place.name)) else {}
    if len(sets) > 1:
        raise InputError(
            f"{place} holds the sets {listed(sets, 8)}. Point dataset.path at any file of one."
        )
    for name, files in sets.items():
        usual = [f"{name}-{split}-{kind}" for split, kind in _ROLES] if name else FILES
        if missing := [file for file, role in zip(usual, _ROLES, strict=True) if role not in files]:
            raise InputError(f"{folders[0]} lacks {' and '.join(missing)} (gzipped or not).")
        return [files[role] for role in _ROLES]
    return None


def read_idx(place: Path, keys: LabelledDataset) -> Examples:
    """Reads the set that `idx_files` finds. EMNIST's images are transposed to stand upright."""
    files = idx_files(place)
    assert files
    arrays = [_read(path, axes) for path, axes in zip(files, (3, 1, 3, 1), strict=True)]
    if emnist := files[0].name.lower().startswith("emnist"):
        arrays[::2] = [images.swapaxes(1, 2) for images in arrays[::2]]
    data = array_examples(files[0].parent, {"train": arrays[:2], "test": arrays[2:]})
    if not emnist:
        return data
    characters = _characters(files[0].with_name(re.sub("train.*", "mapping.txt", files[0].name)))
    names = [characters.get(label, label) for label in data.classes]
    if names != list(data.classes):
        data = data.with_class_names(names)
    assert isinstance(data.inputs, ArrayInputs)
    unfitted = replace(data.inputs.unfitted, transposed=True)
    data = replace(data, inputs=replace(data.inputs, unfitted=unfitted))
    return data.with_remarks("transposed, since EMNIST stores its images on their side")


def _characters(mapping: Path) -> dict[str, str]:
    """EMNIST's character for each label, from lines of a label and an ASCII code."""
    lines = (
        re.findall(rb"(?m)^(\d+) +(\d{2,3})\b", mapping.read_bytes()) if mapping.exists() else []
    )
    return {label.decode(): chr(int(code)) for label, code in lines}


def _find(folder: Path, name: str) -> Path | None:
    # The archives store the second spelling, so some programs unpack to it.
    names = (name, name.replace("-idx", ".idx"), f"{name}.gz")
    paths = (place / spelling for place in (folder, folder / "raw") for spelling in names)
    return next((path for path in paths if path.is_file()), None)


def _read(path: Path, axes: int) -> np.ndarray:
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and leave its suffix, so the name does not tell.
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            most = path.stat().st_size * (_MAX_COMPRESSION if packed else 1)
            return _array(gzip.open(file) if packed else file, path, axes, most)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or unreadable ({error}).") from error


def _array(file: BufferedIOBase, path: Path, axes: int, most: int) -> np.ndarray:
    """Reads no more than the header promises, and only if that is within `most` bytes."""
    kind = file.read(4)
    # QMNIST has a row of 32-bit numbers for each picture, of which the first is its class.
    wide = axes == 1 and kind == bytes([0, 0, 12, 2])
    rank, dtype = (2, np.dtype(">i4")) if wide else (axes, np.dtype(np.uint8))
    if not (wide or kind == bytes([0, 0, 8, axes])) or len(sides := file.read(4 * rank)) < 4 * rank:
        raise InputError(f"{path} is not an IDX file of {'labels' if axes == 1 else 'images'}.")
    shape = np.frombuffer(sides, ">u4").tolist()
    size = math.prod(shape) * dtype.itemsize
    promise = f"{path} is truncated or damaged: its header promises {size:,} bytes"
    if not 0 < size <= most:
        raise InputError(f"{promise}, in a file of {path.stat().st_size:,}.")
    require(size, f"The contents of {path}", "Take a part of the set")
    if len(content := file.read(size + 1)) != size:
        raise InputError(
            f"{promise}, and {'more' if len(content) > size else f'{len(content):,}'} follow."
        )
    array = np.frombuffer(content, dtype).reshape(shape)
    return array[:, :1] if wide else array
