"""A run's encoding of raw items in JAX's operations, so that an exported graph can hold it.

It repeats `Inputs.prepare` without its checks. Every export is compared with the run itself.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from cstar_experiments.data.labelled.inputs import Inputs
from cstar_experiments.data.naming import listed
from cstar_experiments.data.tables.columns import Columns
from cstar_experiments.errors import InputError


def item_shape(inputs: Inputs) -> tuple[int, ...]:
    """As the training file held an item. A complex number takes a last axis for its two parts."""
    if inputs.columns and inputs.columns.categories:
        raise InputError(
            "An ONNX graph takes numbers, and this run reads text in "
            f"{listed(list(inputs.columns.categories))}. Export a sub-model as an .npz, which "
            "lists the categories, or use cstar-predict."
        )
    if _is_table(inputs):
        assert inputs.columns
        return (len(inputs.columns.names),)
    parts = (2,) if inputs.is_complex else ()
    height, width, channels = _stored_sides(inputs)
    is_flat = inputs.row_shape or inputs.columns or (height, channels) == (1, 1)
    if is_flat and not inputs.resolution:
        return (height * width * channels, *parts)
    if inputs.channels == "first":
        return (channels, height, width, *parts)
    return (height, width, *parts) if channels == 1 else (height, width, channels, *parts)


def encoded(inputs: Inputs, item: Array) -> Array:
    """One item of `item_shape`, as the net takes it."""
    if _is_table(inputs):
        assert inputs.columns
        return _encoded_row(inputs, inputs.columns, item).reshape(inputs.shape)
    height, width, channels = _stored_sides(inputs)
    if inputs.channels == "first":
        item = item.reshape(channels, height, width, -1).transpose(1, 2, 0, 3)
    item = item.reshape(height, width, -1)
    if inputs.transposed:
        item = item.swapaxes(0, 1)
    if inputs.mean:
        item = _standardised(inputs, item.ravel()).reshape(inputs.shape)
    elif inputs.eight_bit:
        item = jnp.clip(jnp.round(item * (255 / (inputs.divisor or 255))), 0, 255) / 255
    else:
        item = item / (inputs.divisor or 255)
    if inputs.unused:
        item = jnp.where(np.isin(np.arange(width), inputs.unused)[:, None], 0, item)
    return item


def typical_items(inputs: Inputs, shape: tuple[int, ...]) -> np.ndarray:
    """Random raw items on the training data's scale. `shape` ends with `item_shape`."""
    rng = np.random.default_rng(0)
    if not (inputs.mean and inputs.scale):
        items = rng.uniform(0, inputs.divisor or 255, shape)
        return items.astype(np.uint8 if inputs.divisor is None else np.float32)
    mean, scale = np.array(inputs.mean), np.array(inputs.scale)
    if inputs.columns and inputs.are_rows:
        places = [name for name, _ in inputs.columns.inputs()]
        first = [places.index(name) for name in inputs.columns.names]
        mean, scale = mean[first], scale[first]
    elif inputs.are_rows:
        mean, scale = mean.reshape(item_shape(inputs)), scale.reshape(item_shape(inputs))
    else:
        mean, scale = np.median(mean), scale.min()
    return (mean + scale * rng.normal(size=shape)).astype(np.float32)


def _is_table(inputs: Inputs) -> bool:
    """Whether the items are a table's rows of measurements, as opposed to pixels."""
    return bool(inputs.columns and inputs.mean and inputs.are_rows)


def _stored_sides(inputs: Inputs) -> tuple[int, int, int]:
    """The height, the width and the channels of an item in the file."""
    height, width, channels = inputs.shape
    if inputs.transposed:
        height, width = width, height
    return height, width, channels // 2 if inputs.is_complex else channels


def _standardised(inputs: Inputs, values: Array) -> Array:
    """The mean goes in two parts, since float32 may round it by more than a column's spread."""
    mean, scale = (np.array(numbers)[: len(values)] for numbers in (inputs.mean, inputs.scale))
    coarse = mean.astype(np.float32)
    return (values - coarse - np.float32(mean - coarse)) / np.float32(scale)


def _encoded_row(inputs: Inputs, columns: Columns, row: Array) -> Array:
    """`Columns.encode` for numbers. A cell is empty if it is NaN or a mark of `dataset.missing`."""
    is_empty = jnp.isnan(row)
    marks = pd.to_numeric(pd.Series(columns.missing or [], dtype=object), errors="coerce")
    for mark in marks.dropna():
        is_empty |= row == np.float32(mark)
    names = list(columns.names)
    valued = np.array([names.index(name) for name in names if name not in columns.ticked], int)
    values = jnp.where(is_empty[valued], 0, _standardised(inputs, row[valued]))
    if not columns.gapped:
        return values
    gapped = np.array([names.index(name) for name in columns.gapped])
    return jnp.concatenate([values, jnp.where(is_empty[gapped], 0.0, 1.0)])
