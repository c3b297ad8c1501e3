"""From arrays as files hold them to items × height × width × channels."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from cstar_experiments.data.naming import WORDS
from cstar_experiments.errors import InputError

#: Splits whose values differ in size by this factor are on different scales.
_SCALES_APART = 8


def channel_axis(source: object, shape: Sequence[int]) -> str:
    """`first` or `last`, for one item of three axes."""
    first, middle, last = shape
    if last in (1, 3, 4):
        return "last"
    if first in (1, 3) or (first < last and (middle == last or first <= 4 < middle)):
        return "first"
    if first == middle != last or last < min(first, middle):
        return "last"
    raise InputError(
        f"The items in {source} have shape {tuple(shape)}, and their channels could be on either "
        "end. Say which with dataset.channels=first or dataset.channels=last."
    )


def arranged(
    source: object, items: np.ndarray, shape: Sequence[int] | None, channels: str | None
) -> np.ndarray:
    """Rows become pictures of `shape`; without one, they stay rows, of height 1."""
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
            f"dataset.shape is {list(shape)}, but the items in {source} have shape "
            f"{list(items.shape[1:])}. Only rows take a shape; dataset.resolution resizes."
        )
    return items


def check_scales(source: object, splits: Mapping[str, np.ndarray]) -> None:
    """Refuses splits of which one was scaled or centred, and another was not."""

    def sizes(items: np.ndarray) -> tuple[np.ndarray, float]:
        sample = items[:: -(-len(items) // 500)].astype(float)
        return np.array([np.abs(sample).max(), np.abs(sample).mean()]), (sample < 0).mean()

    train = splits["train"]
    ours, negative = sizes(train)
    for split, items in splits.items():
        theirs, also_negative = sizes(items)
        apart = (ours > _SCALES_APART * theirs).all() or (theirs > _SCALES_APART * ours).all()
        centred = min(negative, also_negative) == 0 and max(negative, also_negative) > 0.25
        if (apart and theirs.any()) or (centred and items.size > 500):
            raise InputError(
                f"In {source}, the training values range from {train.min():g} to {train.max():g}, "
                f"but the {WORDS[split]} values from {items.min():g} to {items.max():g}. Put "
                "them on one scale."
            )
