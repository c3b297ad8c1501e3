"""Batches for training, and chunks for scoring."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cstar_experiments.errors import InputError


def epoch_steps(samples: int, batch_size: int, what: str = "training samples") -> int:
    """The steps in one epoch, whose last partial batch is dropped."""
    if batch_size > samples:
        raise InputError(
            f"batch_size is {batch_size}, but there are only {samples} {what}. "
            f"Pass batch_size={samples} or less."
        )
    return samples // batch_size


def shuffled_batches(
    items: np.ndarray, batch_size: int, seed: int, start: int, count: int
) -> np.ndarray:
    """Returns batches `start` to `start + count` of an endless stream, reshuffled each epoch.

    Batches are cut from the last axis of `items`, so the result is count × ... × batch_size. A
    batch depends only on `seed` and its number, so a resumed run sees the same ones.
    """
    per_epoch = items.shape[-1] // batch_size
    first, offset = divmod(start, per_epoch)
    epochs = []
    for epoch in range(first, (start + count - 1) // per_epoch + 1):
        order = np.random.default_rng([seed, 1, epoch]).permuted(items, axis=-1)
        split = order[..., : per_epoch * batch_size].reshape(*items.shape[:-1], per_epoch, -1)
        epochs.append(np.moveaxis(split, -2, 0))
    return np.concatenate(epochs)[offset : offset + count]


def unequal_batches(
    subsets: Sequence[np.ndarray], batch_size: int, seed: int, start: int, count: int
) -> np.ndarray:
    """As `shuffled_batches`, for subsets of different sizes: count × subsets × batch_size.

    Each subset has its own epochs. One that is smaller than a batch is repeated to fill it.
    """
    # Copies fill a batch from a small subset, and save shuffling it at every step.
    filled = [np.tile(items, -(-16 * batch_size // len(items))) for items in subsets]
    return np.stack([shuffled_batches(own, batch_size, seed, start, count) for own in filled], 1)


def in_chunks(score: Callable[[np.ndarray], Any], items: np.ndarray, size: int) -> np.ndarray:
    """Applies `score` to `size` of `items` at a time, and joins the outputs' first axes.

    The last chunk is padded, so that a compiled `score` sees one shape.
    """
    padded = np.concatenate([items, np.repeat(items[:1], -len(items) % size, axis=0)])
    chunks = [np.asarray(score(padded[i : i + size])) for i in range(0, len(padded), size)]
    return np.concatenate(chunks)[: len(items)]
