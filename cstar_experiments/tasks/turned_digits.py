"""A family of tasks indexed by z: classifying pictures that are turned by z degrees."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from pydantic import BeforeValidator, Field

from cstar_experiments.algebras import Diagonal
from cstar_experiments.algebras.functions import Functions
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.errors import InputError
from cstar_experiments.nets.function_mlp import FunctionMLP, submodel_logits
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.records.metrics import Metric
from cstar_experiments.settings import Count, Depth
from cstar_experiments.tasks.labelled_task import LabelledSettings, LabelledTask
from cstar_experiments.tasks.parts.augmentation import turned
from cstar_experiments.training.task import Cost, Params, Predictor, Results

#: Pictures that are scored at a time.
CHUNK = 500
#: The record holds the accuracy at so many points from each training angle to the next.
PROFILE_STEPS = 8
#: One angle or a list of them.
Angles = Annotated[
    tuple[float, ...],
    Field(min_length=1),
    BeforeValidator(lambda z: z if isinstance(z, list | tuple) else [z]),
]


@dataclass(frozen=True, kw_only=True)
class TurnedDigitSettings(LabelledSettings):
    algebra: Functions | Diagonal
    interval: tuple[float, float]
    #: How many evenly spaced angles to train at.
    submodels: Annotated[int, Field(ge=2, le=360)]
    #: The angles that `accuracy` is the mean over; None takes those halfway between the above.
    z: Angles | None
    width: Count
    depth: Depth


def turn(
    images: Float[Array, "batch height width channels"], degrees: Array | float
) -> Float[Array, "batch inputs"]:
    """Turns pictures anticlockwise about their centre, and flattens them."""
    return turned(images, degrees).reshape(len(images), -1)


class TurnedDigits(LabelledTask[TurnedDigitSettings]):
    settings_type = TurnedDigitSettings
    revision = 1
    usual_schedule = "linear"

    def __init__(self, settings: TurnedDigitSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        self._split()
        _, _, train, self.val, self.test = self.parts[0]
        self._train_on(train)

    def _build(self, details: Mapping[str, Any]) -> None:
        super()._build(details)
        s = self.settings
        self.angles = np.linspace(*s.interval, s.submodels)
        halfway = (self.angles[1:] + self.angles[:-1]) / 2
        self.scored = halfway if s.z is None else np.array(s.z)
        self._check_angles([*self.scored, *self.angles])
        if isinstance(s.algebra, Diagonal) and s.algebra.size != s.submodels:
            raise InputError(f"submodels is {s.submodels}, but algebra.size is {s.algebra.size}.")
        self.units = (math.prod(self.shape), *[s.width] * (s.depth - 1), self.classes)
        function, rate = self._nonlinearity, self._dropout
        self.net = (
            FunctionMLP(s.algebra, self.classes, s.width, s.depth, function, rate)
            if isinstance(s.algebra, Functions)
            else SubmodelMLP(s.algebra, self.units, activation=function, dropout=rate)
        )

    def declared_metrics(self) -> dict[str, Metric]:
        return super().declared_metrics() | {"trained_accuracy": Metric("test", "higher")}

    def cost(self) -> Cost:
        s = self.settings
        weights = float(np.dot(self.units[1:], self.units[:-1]))
        rows = s.submodels * s.batch_size
        held = 4 * rows * sum(self.units) + PROFILE_STEPS * s.submodels * weights
        return Cost(6 * rows * weights, 4 * (held + len(self.labels) * self.units[0]))

    def init(self, key: Array) -> Params:
        x = jnp.zeros((len(self.angles), 1, self.units[0]))
        return self.net.init(key, x, *([self.angles] if self._continuous else []))

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Array:
        images, labels = (array[batch] for array in data)
        x = jax.vmap(turn, (None, 0))(self._pictures(images, key), jnp.asarray(self.angles))
        if self._continuous:
            logits = self._forward(params, key, x, self.angles)[0]
        else:
            logits = self._forward(params, key, x)[0].diagonal
        return self._class_errors(logits, jnp.broadcast_to(labels, logits.shape[:2])).mean()

    def results(self, params: Params, data: Any) -> Results:
        z = np.linspace(*self.settings.interval, PROFILE_STEPS * (len(self.angles) - 1) + 1)
        profile = self.accuracies(params, data, self.test, z)
        metrics = self._scores(params, data, curve=False)
        metrics["trained_accuracy"] = float(np.mean(profile[::PROFILE_STEPS]))
        return Results(metrics, {"z": z.tolist(), "accuracies": profile, **self._splits.about()})

    def predictor(self, params: Params) -> Predictor:
        def outputs(raw: Any, z: float = 0.0) -> np.ndarray:
            """For pictures that are turned by `z` degrees already."""
            self._check_angles([z])
            x = self._inputs.prepare(raw)
            return in_chunks(self._at(params, z, 0), x, min(len(x), CHUNK)).swapaxes(0, 1)

        return Predictor(outputs, *self._labels.values())

    def accuracies(
        self, params: Params, data: Any, items: np.ndarray, angles: Sequence[float] | np.ndarray
    ) -> list[float]:
        """At each angle: of the sub-model there, or the mean of the nearest diagonal ones."""
        return [self._scores_at(params, data, items, z)["accuracy"] for z in angles]

    def _scores(self, params: Params, data: Any, curve: bool) -> dict[str, float]:
        scores: dict[str, float] = {}
        for prefix, items in self._splits.scored(self.parts[0], curve).items():
            each = [self._scores_at(params, data, items, z) for z in self.scored]
            scores |= {prefix + k: float(np.mean([one[k] for one in each])) for k in each[0]}
        return scores

    def _scores_at(
        self, params: Params, data: Any, items: np.ndarray, z: float
    ) -> dict[str, float]:
        net, chunk = self._at(params, z, z), min(len(self.test), CHUNK)
        return self._single_scores(self._logits_of(net, data[0], items, chunk), self.labels[items])

    def _at(self, params: Params, z: float, degrees: float) -> Callable[[Any], Any]:
        """The sub-models that answer for `z`, on pictures that it first turns by `degrees`."""
        weights, nearest = params, np.array([True])
        if self._continuous:
            weights = self.net.apply(params, self.units[0], [z], method="submodels")
        else:
            nearest = np.isclose(abs(self.angles - z), abs(self.angles - z).min())
        return lambda x: np.asarray(self._predict(weights, np.float32(degrees), x))[:, nearest]

    def _check_angles(self, angles: Sequence[float]) -> None:
        for algebra in (Functions(1, self.settings.interval), self.settings.algebra):
            if isinstance(algebra, Functions):
                algebra.basis_at(angles)

    @property
    def _continuous(self) -> bool:
        return isinstance(self.net, FunctionMLP)

    @cached_property
    def _predict(self) -> Callable[..., Array]:
        def predict(weights: Any, degrees: Array, images: Array) -> Array:
            x = turn(scaled(images), degrees)[None]
            if self._continuous:
                return submodel_logits(weights, x, self.net.nonlinearity).swapaxes(0, 1)
            return self.net.apply(weights, x.repeat(len(self.angles), 0)).diagonal.swapaxes(0, 1)

        return jax.jit(predict)
