"""Small labelled pictures that a net can learn."""

import gzip

import numpy as np

from cstar_experiments.data.labelled.idx import FILES
from cstar_experiments.data.sampling import Strata, sample


def labelled(count, seed=0, shape=(28, 28), classes=10, split=0):
    """Each class is a fixed pattern under noise."""
    patterns = np.random.default_rng(seed).integers(0, 2, (classes, *shape))
    rng = np.random.default_rng([seed, split])
    labels = rng.permutation(count) % classes
    images = 180 * patterns[labels] + rng.integers(0, 76, (count, *shape))
    return images.astype(np.uint8), labels.astype(np.uint8)


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def write_idx_set(folder, seed=0, train=600, test=200):
    folder.mkdir(parents=True)
    arrays = (*labelled(train, seed), *labelled(test, seed, split=1))
    for name, array in zip(FILES, arrays, strict=True):
        (folder / f"{name}.gz").write_bytes(gzip.compress(idx_bytes(array), 1))
    return arrays


def raw_test(seed, count=100):
    """The test items that `test_size` scores, as `write_idx_set` wrote them."""
    images, labels = labelled(200, seed, split=1)
    scored = np.sort(sample(Strata.of(labels), count))
    return images[scored], labels[scored]
