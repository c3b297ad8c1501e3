"""The features of digit images, from a CNN that is trained once and cached."""

import hashlib
import sys
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from filelock import FileLock
from jaxtyping import Array, Float, Int

from cstar_experiments.data.batches import in_chunks, shuffled_batches
from cstar_experiments.data.generated.digit_sets import DIGITS
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.records.files import replacing
from cstar_experiments.records.weights import by_path, nested
from cstar_experiments.settings import cache_dir
from cstar_experiments.training.task import Params

#: Part of a cached file's name. Raised whenever the file's layout or the CNN's recipe changes.
FORMAT = 2
BATCH_SIZE, FEATURES = 64, 32


class DigitCNN(nn.Module):
    """Two strided convolutions, a dense layer of 32 features, and a classifier to train them."""

    classes: int

    @nn.compact
    def __call__(
        self, images: Float[Array, "batch height width channels"]
    ) -> tuple[Float[Array, "batch features"], Float[Array, "batch classes"]]:
        """The features, taken before their ReLU, and the logits."""
        x = images
        for channels in (16, 32):
            x = nn.relu(nn.Conv(channels, (5, 5), strides=2)(x))
        features = nn.Dense(FEATURES)(x.reshape(len(x), -1))
        return features, nn.Dense(self.classes)(nn.relu(features))


CNN = DigitCNN(DIGITS)


class Features(NamedTuple):
    values: Float[np.ndarray, "images features"]
    #: The digit that the CNN reads in each image.
    readings: Int[np.ndarray, " images"]
    cnn: Params


def cached_features(images: np.ndarray, labels: np.ndarray, steps: int, data_dir: Path) -> Features:
    """`compute_features`, done by one process while any others wait for its file."""
    digest = hashlib.sha256(repr((images.shape, images.dtype.name, steps)).encode())
    digest.update(np.ascontiguousarray(images).data)
    digest.update(labels.astype("<i8").data)
    name = Path("digit_features", f"v{FORMAT}-{digest.hexdigest()[:16]}.npz")
    try:
        return _read_or_write(data_dir / name, images, labels, steps)
    except OSError:  # Data shared between users is often read-only.
        return _read_or_write(cache_dir() / name, images, labels, steps)


def compute_features(images: np.ndarray, labels: np.ndarray, steps: int) -> Features:
    """Trains the CNN on the first `len(labels)` of the images, then applies it to all."""
    # Runs of any seed and precision share the result, so it depends on neither.
    with jax.default_matmul_precision("highest"):
        params = jax.jit(CNN.init)(jax.random.key(0), scaled(images[:1]))
        optimiser = _adam(steps).init(params)
        size = min(BATCH_SIZE, len(labels))
        # One call a step: on a CPU, convolutions inside a compiled loop are ten times slower.
        for batch in shuffled_batches(np.arange(len(labels)), size, 0, 0, steps):
            params, optimiser = _step(params, optimiser, images[batch], labels[batch], steps)
    return read_digits(jax.device_get(params), images, 4 * size)


def read_digits(cnn: Params, images: np.ndarray, chunk: int = 4 * BATCH_SIZE) -> Features:
    with jax.default_matmul_precision("highest"):
        outputs = in_chunks(lambda some: _outputs(cnn, some), images, chunk)
    return Features(outputs[:, :-DIGITS], outputs[:, -DIGITS:].argmax(1), cnn)


def _read_or_write(path: Path, images: np.ndarray, labels: np.ndarray, steps: int) -> Features:
    if features := _read(path):
        return features
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if features := _read(path):
            return features
        with replacing(path) as file:
            print(f"Training the feature CNN, once, for {path}.", file=sys.stderr)
            features = compute_features(images, labels, steps)
            np.savez(file, **by_path(features._asdict()))
    return features


def _read(path: Path) -> Features | None:
    """None for a file that is missing or damaged, which is then made again."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return Features(**nested(stored))
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        return None


def _adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.linear_schedule(2e-3, 0, steps))


@jax.jit(static_argnames="steps")
def _step(
    params: Params, optimiser: Any, images: Array, labels: Array, steps: int
) -> tuple[Params, Any]:
    def loss(params: Params) -> Array:
        _, logits = CNN.apply(params, scaled(images))
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    updates, optimiser = _adam(steps).update(jax.grad(loss)(params), optimiser)
    return optax.apply_updates(params, updates), optimiser


@jax.jit
def _outputs(params: Params, images: Array) -> Array:
    outputs: Any = CNN.apply(params, scaled(images))
    return jnp.concatenate(outputs, axis=1)
