"""MNIST's file format, under the names that its sites and torchvision use."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from cstar_experiments.data.labelled import LabelledImages, labelled_images
from cstar_experiments.errors import InputError

#: In the order of `LabelledImages.digests`.
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


def idx_files(folder: Path) -> list[Path] | None:
    """The four files in `folder` or its `raw` subfolder, or None if it has none of them."""
    found = [_find(folder, name) for name in FILES]
    if not any(found):
        return None
    if missing := [name for name, path in zip(FILES, found, strict=True) if path is None]:
        raise InputError(f"{folder} lacks {' and '.join(missing)} (gzipped or not).")
    return [path for path in found if path]


def read_idx_set(files: list[Path]) -> LabelledImages:
    arrays = [_read(path, axes) for path, axes in zip(files, (3, 1, 3, 1), strict=True)]
    return labelled_images(files[0].parent, arrays[:2], arrays[2:])


def _find(folder: Path, name: str) -> Path | None:
    # The archives store the second spelling, so some programs unpack to it.
    names = (name, name.replace("-idx", ".idx"), f"{name}.gz")
    paths = (place / spelling for place in (folder, folder / "raw") for spelling in names)
    return next((path for path in paths if path.is_file()), None)


def _read(path: Path, axes: int) -> np.ndarray:
    try:
        content = path.read_bytes()
        # Browsers unpack a download and leave its suffix, so the name does not tell.
        content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or unreadable ({error}).") from error
    start = 4 + 4 * axes
    if content[:4] != bytes([0, 0, 8, axes]) or len(content) < start:
        raise InputError(f"{path} is not an IDX file of {'labels' if axes == 1 else 'images'}.")
    shape = np.frombuffer(content, ">u4", axes, 4).tolist()
    if len(content) - start != math.prod(shape):
        raise InputError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} bytes, "
            f"and {len(content) - start:,} follow."
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
