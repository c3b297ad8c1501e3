"""Sub-models that each learn to classify pictures from a subset of their own (Tables 1 to 3)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from cstar_experiments.algebras import Algebra, Diagonal, Real
from cstar_experiments.data.image_sets import ImageDataset, data_notes, load_images
from cstar_experiments.data.labelled import LabelledImages, hold_out, scaled
from cstar_experiments.data.partitions import Partition, subsets
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.submodel_mlp import SubmodelMLP, submodel_loss
from cstar_experiments.settings import (
    Count,
    CountOrShare,
    Depth,
    EpochSettings,
    Init,
    Model,
    NonNegative,
    Positive,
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

CURVE_ITEMS = 1000
#: Scoring takes as many pictures at a time as keep its activations within this.
CHUNK_BYTES = 2**27


@dataclass(frozen=True, kw_only=True)
class SubmodelDataset(ImageDataset):
    #: Several data sets, which get equal numbers of sub-models.
    parts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ClassificationSettings(EpochSettings):
    dataset: SubmodelDataset
    algebra: Algebra
    model: Model
    submodels: Count
    width: Count
    depth: Depth
    slope: NonNegative
    init: Init
    method: Literal["auto", "literal", "column", "folded"]
    batch_size: Count
    penalty: NonNegative
    train_size: Count | None
    val_size: CountOrShare
    test_size: Count | None
    partition: Partition
    alpha: Positive


class Part(NamedTuple):
    """One data set. Its items are rows of the array that holds every set's train and test split."""

    name: str
    submodels: slice
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


class Classification(Task[ClassificationSettings]):
    settings_type: ClassVar[type[ClassificationSettings]] = ClassificationSettings
    revision = 1
    submodel_axes = (0, 1)

    def __init__(self, settings: ClassificationSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        loaded = _load(settings.dataset, data_dir)
        self.sets = {dataset.name: data for dataset, data in loaded}
        self.fingerprints = {name: data.fingerprint for name, data in self.sets.items()}
        self.notes = [note for pair in loaded for note in data_notes(*pair)]
        self.shape, self.classes = loaded[0][1].shape, len(loaded[0][1].classes)
        #: Over the reals, each data set has one plain net, which trains on all its subsets.
        self.pooled = isinstance(settings.algebra, Real)
        self.algebra: Any = Diagonal(len(self.sets)) if self.pooled else settings.algebra
        self.nets = len(self.sets) if self.pooled else settings.submodels
        self.batch_size = settings.batch_size * settings.submodels // self.nets
        self.net = self.network()
        self._check()
        self.labels = np.concatenate([split.labels for split in self._splits()])
        self.parts = self._parts()
        self.per_class = self._per_class()
        per_epoch = epoch_steps(
            self.per_class * self.classes, settings.batch_size, "training images per sub-model"
        )
        self.steps = settings.length(per_epoch)
        self.validation_metrics = ("val_average", "val_ensemble") if settings.val_size else ()

    def network(self) -> Any:
        """The net: a Flax module with the methods of `SubmodelMLP`, on flattened pictures."""
        s = self.settings
        if s.model.name != "cstar":
            raise unknown("model for this experiment", s.model.name, ["cstar"])
        units = (math.prod(self.shape), *[s.width] * (s.depth - 1), self.classes)
        activation = partial(nn.leaky_relu, negative_slope=s.slope)
        return SubmodelMLP(self.algebra, units, s.method, s.init, activation)

    def cost(self) -> Cost:
        stored = sum(split.images.nbytes for split in self._splits())
        batch = self.batch_size
        return Cost(self.net.flops(batch), 2 * stored + self.net.activation_bytes(batch))

    def init(self, key: Array) -> Params:
        return self.net.init(key, method="layers")

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        images = [split.images.reshape(len(split.images), -1) for split in self._splits()]
        labels = self.labels.copy()
        if self.settings.partition == "shuffled":
            rng = np.random.default_rng([self.settings.seed, 2])
            for part in self.parts:
                partners = self.subsets[part.submodels][1:]
                labels[partners] = rng.permuted(labels[partners], axis=1)
        mixed = len({array.dtype for array in images}) > 1
        return np.concatenate([scaled(x) if mixed else x for x in images]), labels

    def batches(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        batches = shuffled_batches(self.subsets, s.batch_size, s.seed, start, count)
        return batches.reshape(count, self.nets, self.batch_size)

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Array:
        images, labels = data
        outputs = self.net.apply(params, scaled(images[batch]))
        errors = (outputs.diagonal - jax.nn.one_hot(labels[batch], self.classes)) ** 2
        return submodel_loss(errors, outputs, self.settings.penalty)

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float]:
        return self._evaluate(params, data, CURVE_ITEMS)[0]

    def results(self, params: Params, data: Any) -> Results:
        metrics, submodels = self._evaluate(params, data, None)
        classes = {name: list(images.classes) for name, images in self.sets.items()}
        details = {"submodels": submodels, "classes": classes, "image_shape": self.shape}
        if type(self.net) is SubmodelMLP:
            details["net"] = {"blocks": self.net.blocks(), "units": self.net.units}
            if len(self.parts) > 1 and self.settings.depth > 1:
                details["interaction"] = _interaction(self.net, params).tolist()
        return Results(metrics, details)

    @cached_property
    def subsets(self) -> np.ndarray:
        """Each sub-model's training items."""
        s = self.settings
        rng = np.random.default_rng([s.seed, 0])
        draw = partial(subsets, partition=s.partition, alpha=s.alpha, rng=rng)
        each = s.submodels // len(self.parts)
        rows = [p.train[draw(self.labels[p.train], each, self.per_class)] for p in self.parts]
        return np.concatenate(rows).astype(np.int32)

    def _evaluate(
        self, params: Params, data: Any, limit: int | None
    ) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """The metrics, and each sub-model's test score, on up to `limit` evenly spread items."""
        prepare, predict = self._compiled
        longest = max(len(part.test) for part in self.parts)
        prepared = prepare(params, min(longest, limit or longest))
        per_item = self.net.activation_bytes(2) - self.net.activation_bytes(1)
        chunk = int(np.clip(CHUNK_BYTES // max(per_item, 1), 1, min(longest, 250)))
        scores: dict[str, list[float]] = {}
        submodels = []
        scored = slice(1 if self.settings.partition == "shuffled" else None)
        for part in self.parts:
            for prefix, items in (("", part.test), ("val_", part.val)):
                if len(items):
                    items = items[:: -(-len(items) // (limit or len(items)))]
                    logits = in_chunks(partial(predict, prepared, data[0]), items, chunk)
                    logits, truth = logits[:, part.submodels], self.labels[items]
                    each = (logits.argmax(-1) == truth[:, None]).mean(0)
                    together = (logits[:, scored].mean(1).argmax(-1) == truth).mean()
                    # argmax would hide a net that has diverged.
                    each = each if np.isfinite(logits).all() else each * np.nan
                    scores.setdefault(f"{prefix}average", []).append(each[scored].mean())
                    scores.setdefault(f"{prefix}ensemble", []).append(together)
                    if not prefix:
                        submodels += [{"dataset": part.name, "accuracy": a} for a in each.tolist()]
        return {name: float(np.mean(values)) for name, values in scores.items()}, submodels

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        net, submodels = self.net, self.nets

        def prepare(params: Params, items: int) -> Any:
            return net.apply(params, items, diagonal_only=True, method="prepare")

        def predict(prepared: Any, images: Array, items: Array) -> Array:
            x = jnp.broadcast_to(scaled(images[items]), (submodels, len(items), images.shape[1]))
            return net.predict(prepared, x).swapaxes(0, 1)

        return jax.jit(prepare, static_argnums=1), jax.jit(predict)

    def _splits(self) -> list[Any]:
        return [split for data in self.sets.values() for split in (data.train, data.test)]

    def _check(self) -> None:
        s = self.settings
        if (size := getattr(self.algebra, "size", None)) != self.nets:
            raise InputError(
                f"submodels is {s.submodels}, but the algebra ({s.algebra.name}) has {size} rows. "
                "With algebra=block_diagonal, blocks must sum to submodels."
            )
        if self.pooled and s.partition == "shuffled":
            raise InputError("algebra=real pools the subsets, so it has no partners to shuffle.")
        if s.submodels % len(self.sets):
            raise InputError(f"submodels must be a multiple of the {len(self.sets)} data sets.")
        if len({(data.shape, len(data.classes)) for data in self.sets.values()}) > 1:
            raise InputError(f"{', '.join(self.sets)} differ in picture size or number of classes.")

    def _parts(self) -> list[Part]:
        s, parts, start = self.settings, [], 0
        each = self.nets // len(self.sets)
        for number, (name, data) in enumerate(self.sets.items()):
            count, tests = len(data.train.labels), len(data.test.labels)
            if s.val_size >= count:
                raise InputError(f"val_size is {s.val_size}, but {name} has only {count} images.")
            train, val = np.arange(count), np.arange(0)
            if s.val_size:
                train, val = hold_out(data.train.labels, count_of(s.val_size, count))
            test = count + np.arange(tests)[: s.test_size]
            members = slice(number * each, (number + 1) * each)
            parts.append(Part(name, members, start + train, start + val, start + test))
            start += count + tests
        return parts

    def _per_class(self) -> int:
        """The images of each class in a balanced subset."""
        s = self.settings
        each = s.submodels // len(self.parts)
        smallest, name, label = min(
            (int(count), part.name, label)
            for part in self.parts
            for label, count in enumerate(np.bincount(self.labels[part.train], None, self.classes))
        )
        scarce = f"class '{self.sets[name].classes[label]}' of {name} has only {smallest} images"
        scarce += " to train on" + (f" after val_size={s.val_size}" if s.val_size else "")
        most = smallest if s.partition == "shared" else smallest // each
        if most == 0:
            raise InputError(f"There are {each} sub-models, but {scarce}. Lower submodels.")
        if s.train_size is None:
            return max(smallest // each, 1)
        least = s.submodels * self.classes
        if not 1 <= s.train_size // least <= most:
            raise InputError(
                f"train_size is {s.train_size}, but must be from {least} to {most * least}: every "
                f"sub-model takes at least one image of each class, and {scarce}."
            )
        return s.train_size // least


def _interaction(net: SubmodelMLP, params: Params) -> np.ndarray:
    """At (j, m), the root mean square of the weights from m's hidden units to j's next layer."""
    size = sum(net.blocks())
    strengths = np.zeros((size, size))
    groups: Any = net.apply(params, method="layers")
    for members, layers in zip(net.members(), groups, strict=True):
        squares = [jnp.square(layer.kernel).mean((2, 4)) for layer in layers[1:]]
        strengths[members[:, :, None], members[:, None]] = np.sqrt(np.mean(squares, axis=0))
    return strengths.round(6)


def _load(dataset: SubmodelDataset, data_dir: Path) -> list[tuple[ImageDataset, LabelledImages]]:
    if not dataset.parts:
        return [(dataset, load_images(dataset, data_dir))]
    if len(set(dataset.parts)) < len(dataset.parts):
        raise InputError("dataset.parts names a data set twice.")
    parts = [
        ImageDataset(
            name=name, path=dataset.path and dataset.path / name, resolution=dataset.resolution
        )
        for name in dataset.parts
    ]
    return [(part, load_images(part, data_dir)) for part in parts]
