"""Sharing training items out among sub-models."""

from typing import Literal

import numpy as np

Partition = Literal["disjoint", "shared", "dirichlet", "shuffled"]


def subsets(
    labels: np.ndarray,
    submodels: int,
    per_class: int,
    partition: Partition,
    alpha: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Positions in `labels`, one row per sub-model, `per_class` × classes in each.

    `disjoint` rows are balanced and share no item. `shared` repeats the first of those rows.
    `dirichlet` rows share no item, and draw their classes' shares from Dirichlet(`alpha`).
    `shuffled` rows are the disjoint ones; the task shuffles their labels.
    """
    pools = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    if partition == "shared":
        return np.tile(np.concatenate([pool[:per_class] for pool in pools]), (submodels, 1))
    counts = np.full((submodels, len(pools)), per_class)
    if partition == "dirichlet":
        counts = _skewed(np.array([len(pool) for pool in pools]), submodels, per_class, alpha, rng)
    ends = counts.cumsum(axis=0)
    return np.array(
        [
            np.concatenate([pool[a:b] for pool, a, b in zip(pools, start, end, strict=True)])
            for start, end in zip(ends - counts, ends, strict=True)
        ]
    )


def _skewed(
    available: np.ndarray, submodels: int, per_class: int, alpha: float, rng: np.random.Generator
) -> np.ndarray:
    """Each sub-model's count of each class. A class that runs out gives way to the others."""
    counts = np.zeros((submodels, len(available)), int)
    for row in counts:
        # A small alpha rounds most shares to zero, and the rest may belong to spent classes.
        shares = rng.dirichlet(np.full(len(available), alpha)) + 1e-12
        while missing := per_class * len(available) - row.sum():
            left = available - counts.sum(axis=0)
            weights = shares * (left > 0)
            row += np.minimum(rng.multinomial(missing, weights / weights.sum()), left)
    return counts
