"""Sets of Gaussian points, labelled by a distance between two of them."""

import numpy as np
from scipy.spatial.distance import pdist

#: How each set's label follows from the distances between its points.
LABELS = {"closest_pair": np.min, "diameter": np.max}
AXES = 4
SIZES = {"train": 10_000, "test": 2000, "val": 1000}


def point_sets(name: str, members: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each split, sets × members × `AXES` and their labels. Both names have the same points."""
    splits = {}
    for number, (split, count) in enumerate(SIZES.items()):
        sets = np.random.default_rng([members, number]).normal(size=(count, members, AXES))
        splits[split] = sets, np.array([LABELS[name](pdist(points)) for points in sets])
    return splits
