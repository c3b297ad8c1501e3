"""Classifying images that are turned by any angle (Cohen and Welling, arXiv:1602.07576)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from pydantic import Field

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.errors import InputError
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.layers.plane_groups import motions
from cstar_experiments.nets.calling import evaluated
from cstar_experiments.nets.plane_cnn import KERNEL, PlaneCNN
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import Count
from cstar_experiments.tasks.parts.augmentation import turned
from cstar_experiments.tasks.parts.composed import (
    ComposedTask,
    ModelOutputs,
    Parts,
    Scorer,
)
from cstar_experiments.tasks.parts.labelled import (
    DESCRIPTION_KEYS,
    Description,
    LabelledModel,
    LabelledSettings,
    read_splits,
)
from cstar_experiments.tasks.parts.models import TURN, activation_of, class_errors, forward
from cstar_experiments.tasks.parts.scores import SingleScoring, prefixed
from cstar_experiments.tasks.parts.single import SingleData
from cstar_experiments.training.task import Cost, Params, Predictor, Results

#: The plain net's channels. A group's net has as many over √order, for about as many parameters.
PLAIN_WIDTH = 20
#: The most training images, unless `train_size` asks for more.
TRAIN_SIZE = 12_000
STAND_IN = "Stand-in data: MNIST as we turned it, not the published rotated MNIST."
TURNED = "Pictures are turned by uniform angles. Each test picture counts test_turns times."


@dataclass(frozen=True, kw_only=True)
class RotatedSettings(LabelledSettings):
    algebra: Algebra
    width: Count | None
    depth: Annotated[int, Field(ge=3, le=100)]
    train_size: Count | None
    test_turns: Annotated[Count, Field(le=360)]


def each_turned(
    images: Float[Array, "batch height width channels"], degrees: Float[Array, " batch"]
) -> Float[Array, "batch height width channels"]:
    return jax.vmap(turned)(images[:, None], degrees)[:, 0]


class PlaneModel(LabelledModel):
    """A CNN over a group of the plane's motions, which trains on images at random angles.

    Args:
        moments: The mean and deviation of the training pixels. They are kept among the weights.
    """

    def __init__(
        self,
        s: RotatedSettings,
        stored: Mapping[str, Any],
        moments: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        self.settings, self.description, self._moments = s, Description.of(stored), moments
        motions(s.algebra)  # Refuses any other algebra.
        if s.algebra.field != "real":
            raise InputError("This experiment's nets are real. Leave out algebra.field=complex.")
        width = s.width or round(PLAIN_WIDTH / math.sqrt(s.algebra.dim))
        classes = self.description.outputs
        self.net = PlaneCNN(s.algebra, classes, width, s.depth, activation_of(s), s.dropout)
        try:
            self._sides = self.net.sides(self.description.shape[:2])
        except AlgebraError as error:
            raise InputError(f"{error} Raise dataset.resolution, or lower depth.") from error

    def cost(self) -> Cost:
        channels = self.net.width * self.settings.algebra.dim
        positions = self.settings.batch_size * sum(map(math.prod, self._sides))
        return Cost(6 * positions * (KERNEL * channels) ** 2, 32 * positions * channels)

    def init(self, key: Array) -> Params:
        variables = self.net.init(key, np.zeros((1, *self.description.shape), np.float32))
        return {**variables, "pixels": {"moments": jnp.array(self._moments)}}

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Any:
        images, labels = batch
        degrees = uniform(jax.random.fold_in(key, TURN), labels.shape, bound=180)
        x = _standardised(params, each_turned(images, degrees))
        logits, state = forward(self.net, params, key, x)
        return class_errors(self.settings.loss, logits, labels).mean(), state

    @cached_property
    def logits(self) -> Callable[[Params, Any, Any], Array]:
        """Compiled: from the weights, each image's angle and the images to images × 1 × classes."""

        def logits(params: Params, degrees: Array, images: Array) -> Array:
            x = _standardised(params, each_turned(scaled(images), degrees))
            return evaluated(self.net, params, x)[:, None]

        return jax.jit(logits)

    def on_encoded(self, params: Params) -> Callable[[Array], Array]:
        return lambda x: evaluated(self.net, params, _standardised(params, x))[:, None]

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        """For the images as they are given."""
        x, size = self.description.inputs.prepare(raw), self.settings.batch_size
        upright = partial(self.logits, params, np.zeros(size, np.float32))
        return in_chunks(upright, x, size).swapaxes(0, 1)

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params), *self.description.labels.values())


class TurningScorer(Scorer):
    """Each image at `test_turns` angles, the same for every net and seed. The curve takes one."""

    def __init__(self, data: SingleData, model: PlaneModel) -> None:
        self.data, self.model, self.settings = data, model, model.settings
        self.scoring = SingleScoring(None, self.settings.loss)

    def declared_metrics(self) -> dict[str, Metric]:
        return on_splits(self.scoring.directions(), self.data.is_validated)

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        return self._scores(params, arrays, curve=True)

    def results(self, params: Params, arrays: Any) -> Results:
        details = {
            "group": self.settings.algebra.name,
            "width": self.model.net.width,
            "train_images": len(self.data.train),
        }
        return Results(self._scores(params, arrays, curve=False), details)

    def _scores(self, params: Params, arrays: Any, curve: bool) -> dict[str, float]:
        images, turns = np.asarray(arrays[0]), 1 if curve else self.settings.test_turns
        angles = np.random.default_rng(0).uniform(0, 360, (turns, len(images))).astype(np.float32)

        def net(pairs: np.ndarray) -> Array:
            turn, row = pairs.T
            return self.model.logits(params, angles[turn, row], images[row])

        scores: dict[str, float] = {}
        for prefix, rows in self.data.scored(curve).items():
            pairs = np.stack(np.meshgrid(np.arange(turns), rows), -1).reshape(-1, 2)
            logits = in_chunks(net, pairs, self.settings.batch_size)
            truth = self.data.splits.labels[pairs[:, 1]]
            scores |= prefixed(prefix, self.scoring.metrics(logits, truth))
        return scores


class RotatedImages(ComposedTask[RotatedSettings]):
    settings_type = RotatedSettings
    build_model = PlaneModel
    description_keys = DESCRIPTION_KEYS

    def __init__(self, settings: RotatedSettings, data_dir: Path) -> None:
        splits = read_splits(settings, data_dir)
        notes = [STAND_IN, TURNED] if settings.dataset.name == "mnist" else [TURNED]
        data = SingleData(settings, splits, settings.train_size, TRAIN_SIZE, notes)
        pixels = scaled(splits.first.train.items[data.train])
        moments = float(pixels.mean()), float(pixels.std()) or 1.0
        model = PlaneModel(settings, data.description, moments)
        super().__init__(settings, Parts(data, model, TurningScorer(data, model)))


def _standardised(params: Params, x: Array) -> Array:
    mean, deviation = params["pixels"]["moments"]
    return (x - mean) / deviation
