"""Labelled pictures in the one form that tasks read, whatever file they came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cstar_experiments.errors import InputError


class Split(NamedTuple):
    #: items × height × width × channels: uint8, or float32 that is already scaled.
    images: np.ndarray
    #: int32 positions in `LabelledImages.classes`.
    labels: np.ndarray


@dataclass(frozen=True)
class LabelledImages:
    train: Split
    test: Split
    classes: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    @cached_property
    def digests(self) -> tuple[str, ...]:
        """Of the training images and labels, then of the test ones."""
        return tuple(_digest(array) for array in (*self.train, *self.test))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(self.digests).encode()).hexdigest()[:16]


def scaled(images: Any) -> Any:
    """NumPy or JAX images as float32, with white at 1."""
    return images.astype(np.float32) / 255 if images.dtype == np.uint8 else images


def labelled_images(
    source: object, train: Sequence[np.ndarray], test: Sequence[np.ndarray]
) -> LabelledImages:
    """Checks two pairs of images and labels from `source`. The labels may be numbers or names."""
    x_train, y_train = _checked(f"The training data in {source}", *train)
    x_test, y_test = _checked(f"The test data in {source}", *test)
    if x_train.shape[1:] != x_test.shape[1:]:
        raise InputError(
            f"In {source}, the training images have shape {x_train.shape[1:]} and the test "
            f"images {x_test.shape[1:]}."
        )
    classes, train_labels = np.unique(y_train, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"The training data in {source} has only one class.")
    names = tuple(map(str, classes))
    seen, test_labels = np.unique(y_test, return_inverse=True)
    if unseen := [str(label) for label in seen if str(label) not in names]:
        raise InputError(f"In {source}, the test class '{unseen[0]}' has no training images.")
    test_labels = np.array([names.index(str(label)) for label in seen])[test_labels]
    x_train, x_test = _levels(x_train, x_test)
    return LabelledImages(
        Split(x_train, train_labels.astype(np.int32)),
        Split(x_test, test_labels.astype(np.int32)),
        names,
    )


def hold_out(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions that remain, and `count` others that have the classes in proportion.

    The choice is the same for every seed, and a smaller one is the start of a larger one.
    """
    shuffled = np.random.default_rng(0).permutation(len(labels))
    quantile = np.empty(len(labels))
    for label in np.unique(labels):
        members = labels[shuffled] == label
        quantile[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    order = shuffled[np.argsort(quantile, kind="stable")]
    return np.sort(order[count:]), order[:count]


def split_off_test(source: object, images: np.ndarray, labels: np.ndarray) -> LabelledImages:
    """For data that comes without a test split: a fifth of each class becomes one."""
    kept, held = hold_out(labels, max(1, len(labels) // 5))
    return labelled_images(source, (images[kept], labels[kept]), (images[held], labels[held]))


def _checked(what: str, images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not 2 <= images.ndim <= 4 or images.dtype.kind not in "buif" or not images.size:
        raise InputError(
            f"{what} must be numbers with 2 to 4 axes, one item per row; it has shape "
            f"{images.shape} and type {images.dtype}."
        )
    if images.dtype.kind == "f" and not np.isfinite(images).all():
        raise InputError(f"{what} holds NaN or infinite values.")
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    images = np.expand_dims(images, {2: (1, 3), 3: (3,), 4: ()}[images.ndim])
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape != images.shape[:1]:
        raise InputError(f"{what} has {len(images)} images, but labels of shape {labels.shape}.")
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise InputError(f"{what} has labels that are not whole numbers or names.")
    return images, labels.astype(np.int64 if labels.dtype.kind in "buif" else str)


def _levels(*splits: np.ndarray) -> list[np.ndarray]:
    """uint8 stays. Other types are divided by the training split's largest magnitude, unless they
    hold 8-bit levels, as 0 to 255 or as 0 to 1, which become uint8 again."""
    if all(images.dtype == np.uint8 for images in splits) and splits[0].max() > 1:
        return [np.ascontiguousarray(images) for images in splits]
    floats = [images.astype(np.float32) for images in splits]
    peak = float(np.abs(floats[0]).max())
    levels = [images * 255 if peak <= 1 else images for images in floats]
    eight_bit = [images.round().clip(0, 255) for images in levels]
    if (peak <= 1 or peak > 127) and all(
        np.abs(exact - rounded).max() < 0.1
        for exact, rounded in zip(levels, eight_bit, strict=True)
    ):
        return [np.ascontiguousarray(images, np.uint8) for images in eight_bit]
    return [np.ascontiguousarray(images / max(peak, 1)) for images in floats]


def _digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.data)
    return digest.hexdigest()[:12]
