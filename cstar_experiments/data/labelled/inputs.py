"""What is done to raw inputs before a net sees them. A run stores it, and prediction repeats it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from cstar_experiments.data.pictures.files import fit_picture, read_picture
from cstar_experiments.data.scaling import FARTHEST, LARGEST
from cstar_experiments.data.tables.columns import Columns
from cstar_experiments.data.tables.files import may_be_table
from cstar_experiments.errors import InputError


@dataclass(frozen=True)
class Inputs:
    """The encoding of a data set's inputs, as fitted to its training rows."""

    #: Of one item as the net takes it: height, width, channels.
    shape: tuple[int, ...]
    #: The raw value that becomes 1. None with a `mean`, and in records that did not store it.
    divisor: float | None = None
    #: Whether the values are 8-bit levels, which are held as uint8.
    eight_bit: bool = True
    resolution: int | None = None
    #: For each input of a row that is standardised, in place of `divisor`.
    mean: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    columns: Columns | None = None
    #: The file's layout of an image: `first` if its channels came first, and whether its rows and
    #: columns were swapped.
    channels: str | None = None
    transposed: bool = False
    #: `dataset.shape`, to which flat rows are reshaped.
    row_shape: Sequence[int] | None = None
    #: The columns of an array's rows that are set to zero: constant ones, and counters.
    unused: Sequence[int] = ()
    #: Whether the file holds complex numbers. Each of its channels is then two: see `in_pairs`.
    is_complex: bool = False

    @classmethod
    def from_record(cls, details: Mapping[str, Any]) -> Self:
        """Restores the encoding from a record's details, as `for_record` wrote them."""
        stored = dict(details.get("inputs", {}))
        columns = Columns(**stored.pop("columns")) if "columns" in stored else None
        return cls(tuple(details["image_shape"]), columns=columns, **stored)

    def for_record(self) -> dict[str, Any]:
        """Returns the entries `image_shape` and `inputs` of a record's details."""
        always = ("divisor", "eight_bit", "resolution")
        stored = {key: value for key, value in asdict(self).items() if value or key in always}
        return {"image_shape": list(stored.pop("shape")), "inputs": stored}

    @property
    def are_rows(self) -> bool:
        """Whether the items are feature vectors, which have height 1 and one channel."""
        return self.shape[::2] == (1, 1)

    def levels(self, images: np.ndarray) -> np.ndarray:
        """Encodes raw items × height × width × channels as uint8, or as float32 that is scaled."""
        images = self._without_unused(images)
        if self.mean and self.scale:
            rows = (images.reshape(len(images), -1) - np.array(self.mean)) / np.array(self.scale)
            if (far := (abs(rows) > FARTHEST).any(1)).any():
                raise InputError(f"Example {far.argmax()} lies far beyond the training values.")
            return rows.astype(np.float32, "C").reshape(images.shape)
        divisor = self.divisor or 255
        if not self.eight_bit:
            return np.ascontiguousarray(images.astype(np.float32) / divisor)
        if images.dtype != np.uint8 or divisor != 255:
            images = (images.astype(np.float32) * (255 / divisor)).round().clip(0, 255)
        return np.ascontiguousarray(images, np.uint8)

    def prepare(self, raw: Any) -> np.ndarray:
        """Encodes new data for prediction, and returns float32 of shape (items, *`shape`).

        `raw` is an array or a table in the layout and units of the training file, or the paths of
        images. Data of another shape or scale raises an `InputError`.
        """
        if self.columns and (table := self.columns.table(raw)) is not None:
            if self.mean and self.scale and self.are_rows:
                return self.columns.prepare(table, (self.mean, self.scale)).reshape(-1, *self.shape)
            raw = self.columns.prepare(table, None)
        elif self.columns and self.are_rows:
            raise InputError("This run takes one table, as a file, a frame or an array of rows.")
        raw = [raw] if isinstance(raw, str | Path) else raw
        if isinstance(raw, list | tuple) and raw and isinstance(raw[0], str | Path):
            return scaled(np.stack([self._picture(Path(file).expanduser()) for file in raw]))
        images = self._complex_items(raw) if self.is_complex else self._arranged(numbers(raw))
        if not self.mean:
            self._check_range(self._without_unused(images))
        images = self.levels(images)
        if self.resolution:
            images = np.stack([resized(image, self.resolution) for image in images])
        return scaled(images)

    def _without_unused(self, items: np.ndarray) -> np.ndarray:
        if not self.unused:
            return items
        is_unused = np.isin(np.arange(items.shape[2]), self.unused)[:, None]
        return np.where(is_unused, np.reshape(self.mean, (-1, 1)) if self.mean else 0, items)

    def _complex_items(self, raw: Any) -> np.ndarray:
        height, width, channels = self.shape
        as_stored = replace(self, shape=(height, width, channels // 2))
        return in_pairs(as_stored._arranged(numbers(raw, may_be_complex=True)))

    def _arranged(self, raw: np.ndarray) -> np.ndarray:
        items, shape = raw, self.row_shape or self.shape
        if raw.ndim == 2 and raw.shape[1] == np.prod(shape):
            items = arranged("the array", raw, shape, self.channels)
        elif raw.ndim in (3, 4):
            depth = self.shape[2]
            first = raw.shape[1] == depth and (self.channels == "first" or raw.shape[-1] != depth)
            items = arranged("the array", raw, None, "first" if first else "last")
        if items.ndim == 4:
            items = items.swapaxes(1, 2) if self.transposed else items
            can_be_resized = self.resolution and items.shape[3] == self.shape[2]
            if items.shape[1:] == self.shape or can_be_resized:
                return items
        raise InputError(
            f"This run takes examples of shape {self.shape}, one after another on the first "
            f"axis; the array has shape {raw.shape}."
        )

    def _check_range(self, raw: np.ndarray) -> None:
        """Refuses values on another scale than in training, which would give wrong answers."""
        if self.divisor is None:
            if raw.dtype != np.uint8:
                raise InputError(
                    "This run's record does not say how its data was scaled. Give it image "
                    "files or uint8 levels from 0 to 255, or train it again with force=true."
                )
            return
        peak = float(np.abs(raw.astype(np.float32)).max())
        fractions = self.eight_bit and self.divisor == 255 and peak <= 1 and (raw % 1).any()
        if fractions or peak > (1.01 if self.eight_bit else 10) * self.divisor:
            raise InputError(
                f"These values reach {peak:g}, but the run's training data was on a scale of 0 "
                f"to {self.divisor:g}. Give them as its file held them."
            )

    def _picture(self, file: Path) -> np.ndarray:
        height, width, channels = self.shape
        if may_be_table(file):
            raise InputError(f"{file} is a table, but this run was not trained on one.")
        if self.is_complex:
            raise InputError("This run was trained on complex numbers, so it takes no images.")
        if self.are_rows:
            raise InputError(
                f"This run was trained on rows of {width} values, so it takes such rows and no "
                "images. If they are pixels, train with dataset.shape=[height,width]."
            )
        if self.mean:
            raise InputError("This run has a dataset.scaling for arrays, so it takes no files.")
        if channels not in (1, 3):
            raise InputError(f"This run's inputs have {channels} channels, so are not images.")
        picture = Image.fromarray(read_picture(file, (height, width)))
        return np.asarray(picture.convert("L" if channels == 1 else "RGB")).reshape(self.shape)


def numbers(raw: Any, may_be_complex: bool = False) -> np.ndarray:
    """Returns a user's input as an array. Refuses it unless it holds finite numbers."""
    try:
        array = np.asarray(raw)
    except ValueError as error:
        raise InputError("The inputs must all have one shape.") from error
    kinds, what = ("buifc", "numbers") if may_be_complex else ("buif", "real numbers")
    if array.dtype.kind not in kinds or not array.size or not fits_float32(array):
        raise InputError(f"The inputs must be finite {what} below {LARGEST:.0e}, and at least one.")
    return array


def fits_float32(array: np.ndarray) -> bool:
    """Whether float32 can hold every value, and none is NaN."""
    if array.dtype.kind == "c":
        return fits_float32(array.real) and fits_float32(array.imag)
    return array.dtype.kind != "f" or -LARGEST < float(array.min()) <= float(array.max()) < LARGEST


def in_pairs(items: np.ndarray) -> np.ndarray:
    """Each complex channel as two neighbours: its real part, then its imaginary part.

    >>> in_pairs(np.array([1 + 2j, 3j])).tolist()
    [1.0, 2.0, 0.0, 3.0]
    """
    return np.stack([items.real, items.imag], -1).reshape(*items.shape[:-1], -1)


def scaled(images: Any) -> Any:
    """Converts uint8 images to float32 in [0, 1], and returns others unchanged. NumPy or JAX."""
    return images.astype(np.float32) / 255 if images.dtype == np.uint8 else images


def resized(image: np.ndarray, resolution: int | None) -> np.ndarray:
    """Crops an image with any number of channels to its central square, and resizes that."""
    if resolution is None or image.shape[:2] == (resolution, resolution):
        return image
    channels = np.moveaxis(image, -1, 0)
    return np.stack([fit_picture(plane, (resolution, resolution)) for plane in channels], -1)


def arranged(
    source: object, items: np.ndarray, shape: Sequence[int] | None, channels: str | None
) -> np.ndarray:
    """Returns `items` as items × height × width × channels.

    Flat rows are reshaped to `shape`. Without one, they get height 1 and one channel. `channels` is
    `first` if the file has that axis first.
    """
    if shape and items.ndim == 2:
        height, width, depth = (*shape, 1)[:3]
        if items.shape[1] != math.prod(shape):
            raise InputError(
                f"dataset.shape is {list(shape)}, which takes {math.prod(shape):,} values, but "
                f"the rows of {source} have {items.shape[1]:,}."
            )
        stored = (depth, height, width) if channels == "first" else (height, width, depth)
        items = items.reshape(-1, *stored)
    if items.ndim == 4 and channels == "first":
        items = items.transpose(0, 2, 3, 1)
    items = np.expand_dims(items, {2: (1, 3), 3: (3,), 4: ()}[items.ndim])
    if shape and items.shape[1 : len(shape) + 1] != tuple(shape):
        raise InputError(
            f"dataset.shape is {list(shape)}, but the examples in {source} have shape "
            f"{list(items.shape[1:])}. Only rows take a shape; dataset.resolution resizes."
        )
    return items
