"""Labelled sets: arrays of sets × members × features, in which absent members are NaN."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from cstar_experiments.data.copies import array_digests, scrambled
from cstar_experiments.data.labelled.array_inputs import labelled_examples
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import Inputs, fits_float32
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.scaling import FARTHEST, Scaling
from cstar_experiments.errors import InputError

PADDING = "Pad smaller sets with members that are NaN."


@dataclass(frozen=True)
class SetInputs:
    """The `RawInputs` of sets. `encoded_sets` says how a net gets them."""

    #: sets × members × features.
    sets: np.ndarray
    layout = None
    are_real_rows = False

    def digests(self) -> np.ndarray:
        """They ignore the order of the members, and the padding."""
        present, members = is_present(self.sets), np.nan_to_num(self.sets)
        each = array_digests(members.reshape(present.size, -1)).reshape(present.shape)
        return scrambled(((each + np.uint64(1)) * present).sum(1, dtype=np.uint64))

    def columns(self) -> Iterator[np.ndarray]:
        return iter([self.digests()])

    def with_columns(self, stored: object) -> NoReturn:
        raise InputError("Sets have no columns.")

    def fitted(self, rows: np.ndarray, scaling: Scaling, remarks: list[str]) -> Inputs:
        """The mean and the deviation of each feature, and last those of the sets' sizes."""
        present = is_present(self.sets[rows])
        members, sizes = self.sets[rows][present].astype(float), present.sum(1)
        mean = [*members.mean(0).tolist(), float(sizes.mean())]
        scale = [*members.std(0).tolist(), float(sizes.std())]
        shape = (self.sets.shape[1], len(mean) + 1, 1)
        return Inputs(shape, eight_bit=False, mean=mean, scale=scale)

    def encoded(self, inputs: Inputs, remarks: list[str]) -> np.ndarray:
        return encoded_sets(inputs, self.sets)


def is_present(sets: np.ndarray) -> np.ndarray:
    return ~np.isnan(sets[:, :, 0])


def encoded_sets(inputs: Inputs, sets: np.ndarray) -> np.ndarray:
    """sets × members × (features + 2) × 1. After a member's standardised features come its set's
    size, likewise, and a 1. An absent member is all zero, as is what was constant in training."""
    mean, scale, present = np.array(inputs.mean), np.array(inputs.scale), is_present(sets)
    if sets.shape[2] != len(mean) - 1:
        raise InputError(f"A member has {len(mean) - 1} features here, not {sets.shape[2]}.")
    sizes = np.broadcast_to(present.sum(1)[:, None], present.shape)
    values = (np.dstack([sets, sizes]) - mean) / np.where(scale > 0, scale, np.inf)
    values = np.where(present[..., None], values, 0)
    if (far := (abs(values) > FARTHEST).any((1, 2))).any():
        raise InputError(f"Set {far.argmax()} lies far beyond the training values.")
    return np.dstack([values, present]).astype(np.float32)[..., None]


def checked_sets(what: str, raw: Any) -> np.ndarray:
    """Sets × members × features, from that, from sets × members, or from a list of sets."""
    try:
        is_list = isinstance(raw, list | tuple) and len(raw)
        sets = _stacked([np.asarray(one)[None] for one in raw]) if is_list else np.asarray(raw)
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"{what} must be sets whose members have equally many numbers.") from error
    if sets.ndim not in (2, 3) or sets.dtype.kind not in "buif" or not sets.size:
        raise InputError(
            f"{what} must be real numbers, as sets × members × features; it has shape "
            f"{sets.shape} and type {sets.dtype}. {PADDING}"
        )
    sets = np.atleast_3d(sets).astype(float)
    gaps = np.isnan(sets)
    if (is_partial := (gaps.any(2) != gaps.all(2)).any(1)).any():
        raise InputError(f"{what} has a member with only some NaN, in set {is_partial.argmax()}.")
    if not fits_float32(np.where(gaps, 0, sets)):
        raise InputError(f"{what} holds infinite values, or ones too large for float32.")
    return sets


def set_examples(
    source: object, splits: Mapping[str, Sequence[np.ndarray]], keys: LabelledDataset
) -> Examples:
    """From each split's sets and labels."""
    sets = {split: checked_sets(f"x in {source}", x) for split, (x, _) in splits.items()}
    if len({x.shape[2] for x in sets.values()}) > 1:
        raise InputError(f"In {source}, the splits' members differ in their number of features.")
    if (joined := _stacked(list(sets.values()))).shape[1] < 2:
        raise InputError(f"The sets in {source} have one member each, so read it as a table.")
    pairs = {split: (np.nan_to_num(sets[split]), y) for split, (_, y) in splits.items()}
    return labelled_examples(source, pairs, keys, lambda _: SetInputs(joined))


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenates arrays of sets, and pads them to the most members."""
    arrays = [np.atleast_3d(array).astype(float) for array in arrays]
    most = max(array.shape[1] for array in arrays)
    widths = [((0, 0), (0, most - array.shape[1]), (0, 0)) for array in arrays]
    padded = [np.pad(a, w, constant_values=np.nan) for a, w in zip(arrays, widths, strict=True)]
    return np.concatenate(padded)
