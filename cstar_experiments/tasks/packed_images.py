"""One classifier of pictures over any algebra, at a given number of parameters."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import optax
from jax import Array
from pydantic import Field

from cstar_experiments.algebras import Algebra
from cstar_experiments.data.image_sets import ImageDataset, data_notes, load_images
from cstar_experiments.data.labelled import hold_out, scaled
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.activations import check_activation
from cstar_experiments.nets.packed_classifier import PackedClassifier, real_dim
from cstar_experiments.nets.products import check_method, choose_method
from cstar_experiments.settings import (
    Count,
    CountOrShare,
    EpochSettings,
    Model,
    NonNegative,
    count_of,
)
from cstar_experiments.tasks.base import (
    Cost,
    Params,
    Results,
    Task,
    epoch_steps,
    in_chunks,
    shuffled_batches,
)
from cstar_experiments.tasks.classification import CURVE_ITEMS

MODELS = ("cstar", "cstar_conv")
#: A net further than this share from the wanted number of parameters gets a note.
TOLERANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class PackedSettings(EpochSettings):
    dataset: ImageDataset
    algebra: Algebra
    model: Model
    parameters: Annotated[int, Field(ge=1, le=10**12)]
    width: Count | None
    depth: Annotated[int, Field(ge=2, le=100)]
    activation: str
    slope: NonNegative
    method: str
    batch_size: Count
    train_size: Count | None
    val_size: CountOrShare
    test_size: Count | None


class PackedImages(Task[PackedSettings]):
    settings_type = PackedSettings
    revision = 1

    def __init__(self, settings: PackedSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        self._check()
        self.images = images = load_images(settings.dataset, data_dir)
        self.fingerprints = {settings.dataset.name: images.fingerprint}
        self.net = self._network()
        self.looped = not self.net.convolutional
        self.notes = data_notes(settings.dataset, images) + self._mismatch()
        self.labels = np.concatenate([images.train.labels, images.test.labels])
        self.train, self.scored = self._items()
        per_epoch = epoch_steps(len(self.train), settings.batch_size, "training images")
        self.steps = settings.length(per_epoch)
        self.validation_metrics = ("val_accuracy",) if settings.val_size else ()

    def cost(self) -> Cost:
        s, sizes = self.settings, self.net.layer_sizes(self.images.shape)
        dim, products, values = real_dim(s.algebra), 0, 0
        for positions, i, o in sizes:
            values += s.batch_size * dim * positions * (i + 3 * o)
            if choose_method(s.algebra, s.method, (i, o), s.batch_size * positions) == "literal":
                products += dim**2 * positions * i * o
                values += 2 * dim**2 * i * o
            else:
                each = s.algebra.splitting.products * (dim // s.algebra.dim) ** 2
                products += each * positions * i * o
        stored = self.images.train.images.nbytes + self.images.test.images.nbytes
        return Cost(6 * s.batch_size * products, 2 * stored + 4 * values)

    def init(self, key: Array) -> Params:
        return self.net.init(key, np.zeros((1, *self.images.shape), np.float32))

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate([self.images.train.images, self.images.test.images]), self.labels

    def batches(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        return shuffled_batches(self.train, s.batch_size, s.seed, start, count)

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Array:
        logits = self._logits(params, data[0], batch)
        return optax.softmax_cross_entropy_with_integer_labels(logits, data[1][batch]).mean()

    def schedule(self, step: Array) -> Array:
        return 1 - step / self.steps

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float]:
        return self._scores(params, data, CURVE_ITEMS)

    def results(self, params: Params, data: Any) -> Results:
        algebra = self.settings.algebra
        about = {"name": algebra.name, "dim": algebra.dim, "laws": asdict(algebra.laws)}
        details = {"algebra": about, "widths": self.net.widths}
        return Results(self._scores(params, data, len(self.labels)), details)

    def _logits(self, params: Params, images: Array, items: Array) -> Any:
        return self.net.apply(params, scaled(images[items]))

    @cached_property
    def _predict(self) -> Any:
        return jax.jit(self._logits)

    def _scores(self, params: Params, data: Any, limit: int) -> dict[str, float]:
        """The accuracies on up to `limit` evenly spread items."""
        scores, predict = {}, partial(self._predict, params, data[0])
        for name, items in self.scored.items():
            items = items[:: -(-len(items) // limit)]
            logits = in_chunks(predict, items, 2 * self.settings.batch_size)
            right = logits.argmax(-1) == self.labels[items]
            # argmax would hide a net that has diverged.
            scores[name] = float(right.mean()) if np.isfinite(logits).all() else np.nan
        return scores

    def _check(self) -> None:
        s = self.settings
        if s.model.name not in MODELS:
            raise unknown("model for this experiment", s.model.name, MODELS)
        if s.model.name == "cstar_conv" and s.depth < 3:
            raise InputError("model=cstar_conv needs depth=3 or more: its last two are dense.")
        check_method(s.algebra, s.method)
        check_activation(s.algebra, s.activation)

    def _network(self) -> PackedClassifier:
        s = self.settings
        net = PackedClassifier(
            s.algebra,
            (s.width or 1,) * (s.depth - 1),
            len(self.images.classes),
            s.model.name == "cstar_conv",
            s.method,
            s.activation,
            s.slope,
        )
        return net if s.width else net.matched(s.parameters, self.images.shape)

    def _mismatch(self) -> list[str]:
        s, count = self.settings, self.net.parameters(self.images.shape)
        if s.width or abs(count / s.parameters - 1) <= TOLERANCE:
            return []
        return [
            f"No width gives model={s.model.name} over '{s.algebra.name}' about "
            f"{s.parameters:,} parameters: it has {count:,}."
        ]

    def _items(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Rows of `data` to train on, and those behind each metric."""
        s, labels = self.settings, self.images.train.labels
        if s.val_size >= len(labels):
            raise InputError(f"val_size is {s.val_size}, but there are only {len(labels)} images.")
        train, val = hold_out(labels, count_of(s.val_size, len(labels)))
        if (s.train_size or 0) > len(train):
            raise InputError(
                f"train_size is {s.train_size}, but there are only {len(train)} images to train on."
            )
        if s.train_size:
            train = train[hold_out(labels[train], s.train_size)[1]]
        scored = {"accuracy": np.arange(len(labels), len(self.labels))[: s.test_size]}
        return train.astype(np.int32), scored | ({"val_accuracy": val} if s.val_size else {})
