"""A family of tasks indexed by z: classifying pictures that are turned by z degrees."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Float
from pydantic import BeforeValidator, Field

from cstar_experiments.algebras import Diagonal
from cstar_experiments.algebras.functions import Functions
from cstar_experiments.data.image_sets import ImageDataset, data_notes, load_images
from cstar_experiments.data.labelled import hold_out, scaled
from cstar_experiments.errors import InputError
from cstar_experiments.nets.function_mlp import FunctionMLP, submodel_logits
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.settings import (
    Count,
    CountOrShare,
    Depth,
    EpochSettings,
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
#: The record holds the accuracy at so many points from each training angle to the next.
PROFILE_STEPS = 8
#: One angle or a list of them.
Angles = Annotated[
    tuple[float, ...],
    Field(min_length=1),
    BeforeValidator(lambda z: z if isinstance(z, list | tuple) else [z]),
]


@dataclass(frozen=True, kw_only=True)
class TurnedDigitSettings(EpochSettings):
    dataset: ImageDataset
    algebra: Functions | Diagonal
    interval: tuple[float, float]
    #: How many evenly spaced angles to train at.
    submodels: Annotated[int, Field(ge=2, le=360)]
    #: The angles that `accuracy` is the mean over; None takes those halfway between the above.
    z: Angles | None
    width: Count
    depth: Depth
    batch_size: Count
    val_size: CountOrShare
    test_size: Count | None


def turn(
    images: Float[Array, "batch height width channels"], degrees: Array | float
) -> Float[Array, "batch inputs"]:
    """Turns pictures anticlockwise about their centre, bilinearly, and flattens them."""
    centre = (np.array(images.shape[1:3]).reshape(2, 1, 1) - 1) / 2
    row, column = np.indices(images.shape[1:3]) - centre
    cos, sin = jnp.cos(jnp.deg2rad(degrees)), jnp.sin(jnp.deg2rad(degrees))
    source = jnp.stack([cos * row + sin * column, cos * column - sin * row]) + centre
    plane = partial(map_coordinates, coordinates=list(source), order=1)
    return jax.vmap(jax.vmap(plane, 2, 2))(images).reshape(len(images), -1)


class TurnedDigits(Task[TurnedDigitSettings]):
    settings_type = TurnedDigitSettings
    revision = 1

    def __init__(self, settings: TurnedDigitSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        s, domain = settings, Functions(1, settings.interval)
        self.angles = np.linspace(*s.interval, s.submodels)
        halfway = (self.angles[1:] + self.angles[:-1]) / 2
        self.scored = halfway if s.z is None else np.array(s.z)
        for algebra in (domain, s.algebra):
            if isinstance(algebra, Functions):
                algebra.basis_at([*self.scored, *self.angles])
        if isinstance(s.algebra, Diagonal) and s.algebra.size != s.submodels:
            raise InputError(f"submodels is {s.submodels}, but algebra.size is {s.algebra.size}.")

        self._images = images = load_images(s.dataset, data_dir)
        self.fingerprints = {s.dataset.name: images.fingerprint}
        self.notes = data_notes(s.dataset, images)
        self.labels = np.concatenate([images.train.labels, images.test.labels])
        held = count_of(s.val_size, len(images.train.labels))
        self.train, self.val = hold_out(images.train.labels, held)
        self.test = np.arange(len(images.train.labels), len(self.labels))[: s.test_size]
        if not len(self.train):
            raise InputError(
                f"val_size is {s.val_size}, but there are only {len(self.val)} images."
            )
        per_epoch = epoch_steps(len(self.train), s.batch_size, "training images")
        self.steps = s.length(per_epoch)
        self.validation_metrics = ("val_accuracy",) if s.val_size else ()

        self.units = (math.prod(images.shape), *[s.width] * (s.depth - 1), len(images.classes))
        self.net: Any = (
            FunctionMLP(s.algebra, self.units[-1], s.width, s.depth)
            if isinstance(s.algebra, Functions)
            else SubmodelMLP(s.algebra, self.units)
        )

    def cost(self) -> Cost:
        s = self.settings
        weights = float(np.dot(self.units[1:], self.units[:-1]))
        rows = s.submodels * s.batch_size
        held = 4 * rows * sum(self.units) + PROFILE_STEPS * s.submodels * weights
        return Cost(6 * rows * weights, 4 * (held + len(self.labels) * self.units[0]))

    def init(self, key: Array) -> Params:
        x = jnp.zeros((len(self.angles), 1, self.units[0]))
        return self.net.init(key, x, *([self.angles] if self._continuous else []))

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        splits = (self._images.train, self._images.test)
        return np.concatenate([split.images for split in splits]), self.labels

    def batches(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        return shuffled_batches(self.train.astype(np.int32), s.batch_size, s.seed, start, count)

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Array:
        images, labels = (array[batch] for array in data)
        x = jax.vmap(turn, (None, 0))(scaled(images), jnp.asarray(self.angles))
        if self._continuous:
            logits = self.net.apply(params, x, self.angles)
        else:
            logits = self.net.apply(params, x).diagonal
        labels = jnp.broadcast_to(labels, logits.shape[:2])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def schedule(self, step: Array) -> Array:
        return 1 - step / self.steps

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float]:
        return self._metrics(params, data, CURVE_ITEMS)

    def results(self, params: Params, data: Any) -> Results:
        z = np.linspace(*self.settings.interval, PROFILE_STEPS * (len(self.angles) - 1) + 1)
        profile = self.accuracies(params, data, self.test, z)
        metrics = self._metrics(params, data, None)
        metrics["trained_accuracy"] = float(np.mean(profile[::PROFILE_STEPS]))
        return Results(metrics, {"z": z.tolist(), "accuracies": profile})

    def accuracies(
        self, params: Params, data: Any, items: np.ndarray, angles: Sequence[float] | np.ndarray
    ) -> list[float]:
        """At each angle: of the sub-model there, or the mean of the nearest diagonal ones."""
        scores = []
        for z in angles:
            weights, nearest = params, np.array([True])
            if self._continuous:
                weights = self.net.apply(params, self.units[0], [z], method="submodels")
            else:
                nearest = np.isclose(abs(self.angles - z), abs(self.angles - z).min())
            predict = partial(self._predict, weights, data[0], np.float32(z))
            logits = in_chunks(predict, items, min(len(self.test), 500))[:, nearest]
            correct = logits.argmax(2) == self.labels[items, None]
            scores.append(float(correct.mean()) if np.isfinite(logits).all() else np.nan)
        return scores

    def _metrics(self, params: Params, data: Any, limit: int | None) -> dict[str, float]:
        return {
            name: float(np.mean(self.accuracies(params, data, items[:limit], self.scored)))
            for name, items in (("accuracy", self.test), ("val_accuracy", self.val))
            if len(items)
        }

    @property
    def _continuous(self) -> bool:
        return isinstance(self.net, FunctionMLP)

    @cached_property
    def _predict(self) -> Callable[..., Array]:
        def predict(weights: Any, images: Array, z: Array, items: Array) -> Array:
            x = turn(scaled(images[items]), z)[None]
            if self._continuous:
                return submodel_logits(weights, x).swapaxes(0, 1)
            return self.net.apply(weights, x.repeat(len(self.angles), 0)).diagonal.swapaxes(0, 1)

        return jax.jit(predict)
