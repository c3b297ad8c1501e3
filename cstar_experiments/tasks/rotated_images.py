"""Classifying pictures that are turned by any angle (Cohen and Welling, arXiv:1602.07576)."""

import math
from collections.abc import Mapping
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
from cstar_experiments.settings import Count
from cstar_experiments.tasks.labelled_task import LabelledSettings, LabelledTask
from cstar_experiments.tasks.net_task import TURN
from cstar_experiments.tasks.parts.augmentation import turned
from cstar_experiments.training.task import Cost, Params, Predictor, Results

#: The plain net's channels. A group's net has as many over √order, for about as many parameters.
PLAIN_WIDTH = 20
#: The most training pictures, unless `train_size` asks for more.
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


class RotatedImages(LabelledTask[RotatedSettings]):
    settings_type = RotatedSettings
    revision = 1
    #: The mean and deviation of the training pixels. A trained net has them among its weights.
    _pixels = (0.0, 1.0)

    def __init__(self, settings: RotatedSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        if len(self._splits.sets) > 1:
            raise InputError("This experiment takes one data set, and no dataset.parts.")
        self.notes = [*self.notes, *[STAND_IN] * (settings.dataset.name == "mnist"), TURNED]
        self._split()
        train = self.parts[0].train
        wanted = settings.train_size or min(TRAIN_SIZE, len(train))
        if wanted > len(train):
            raise InputError(
                f"train_size is {wanted}, but there are only {len(train)} images to train on."
            )
        self._train_on(self._splits.sample(train, wanted))
        self.data_summary += f" The net trains on {wanted:,} pictures."
        pixels = scaled(self._splits.first.train.images[self.train])
        self._pixels = (float(pixels.mean()), float(pixels.std()) or 1.0)

    def _build(self, details: Mapping[str, Any]) -> None:
        super()._build(details)
        s = self.settings
        motions(s.algebra)
        if s.algebra.field != "real":
            raise InputError("This experiment's nets are real. Leave out algebra.field=complex.")
        width = s.width or round(PLAIN_WIDTH / math.sqrt(s.algebra.dim))
        self.net = PlaneCNN(
            s.algebra, self.classes, width, s.depth, self._nonlinearity, self._dropout
        )
        try:
            self.net.sides(self.shape[:2])
        except AlgebraError as error:
            raise InputError(f"{error} Raise dataset.resolution, or lower depth.") from error

    def cost(self) -> Cost:
        channels = self.net.width * self.settings.algebra.dim
        positions = self.settings.batch_size * sum(map(math.prod, self.net.sides(self.shape[:2])))
        flops = 6 * positions * (KERNEL * channels) ** 2
        return Cost(flops, 2 * self._splits.nbytes + 32 * positions * channels)

    def init(self, key: Array) -> Params:
        variables = self.net.init(key, np.zeros((1, *self.shape), np.float32))
        return {**variables, "pixels": {"moments": jnp.array(self._pixels)}}

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Any:
        degrees = uniform(jax.random.fold_in(key, TURN), batch.shape, bound=180)
        x = each_turned(self._pictures(data[0][batch], key), degrees)
        logits, state = self._forward(params, key, _standardised(params, x))
        return self._class_errors(logits, data[1][batch]).mean(), state

    def results(self, params: Params, data: Any) -> Results:
        algebra = self.settings.algebra
        details = {"group": algebra.name, "width": self.net.width, "train_images": len(self.train)}
        return Results(self._scores(params, data, curve=False), details | self._splits.about())

    def predictor(self, params: Params) -> Predictor:
        def outputs(raw: Any) -> np.ndarray:
            """For the pictures as they are given."""
            x, size = self._inputs.prepare(raw), self.settings.batch_size
            upright = partial(self._logits, params, np.zeros(size, np.float32))
            return in_chunks(upright, x, size).swapaxes(0, 1)

        return Predictor(outputs, *self._labels.values())

    def _scores(self, params: Params, data: Any, curve: bool) -> dict[str, float]:
        """The angles are the same for every net and seed. A point of the curve takes the first."""
        images = np.asarray(data[0])
        scores: dict[str, float] = {}
        turns = 1 if curve else self.settings.test_turns
        angles = np.random.default_rng(0).uniform(0, 360, (turns, len(images))).astype(np.float32)

        def net(pairs: np.ndarray) -> Array:
            return self._logits(params, angles[*pairs.T], images[pairs[:, 1]])

        for prefix, items in self._splits.scored(self.parts[0], curve).items():
            pairs = np.stack(np.meshgrid(np.arange(turns), items), -1).reshape(-1, 2)
            logits = in_chunks(net, pairs, self.settings.batch_size)
            found = self._single_scores(logits, self.labels[pairs[:, 1]])
            scores |= {prefix + name: value for name, value in found.items()}
        return scores

    @cached_property
    def _logits(self) -> Any:
        def logits(params: Params, degrees: Array, images: Array) -> Array:
            x = _standardised(params, each_turned(scaled(images), degrees))
            return evaluated(self.net, params, x)[:, None]

        return jax.jit(logits)


def _standardised(params: Params, x: Array) -> Array:
    mean, deviation = params["pixels"]["moments"]
    return (x - mean) / deviation
