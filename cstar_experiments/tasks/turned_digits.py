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
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import Count, Depth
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
    outputs_on,
    read_splits,
)
from cstar_experiments.tasks.parts.models import activation_of, class_errors, forward
from cstar_experiments.tasks.parts.scores import SingleScoring
from cstar_experiments.tasks.parts.single import SingleData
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


class AngleModel(LabelledModel):
    """A net over C(Z), with a sub-model at every angle; or a separate net at each training angle.

    Each step turns its batch to all the training angles.
    """

    def __init__(self, s: TurnedDigitSettings, stored: Mapping[str, Any]) -> None:
        self.settings, self.description = s, Description.of(stored)
        self.angles = np.linspace(*s.interval, s.submodels)
        self.check_angles(self.angles)
        classes, activation = self.description.outputs, activation_of(s)
        self.units = (math.prod(self.description.shape), *[s.width] * (s.depth - 1), classes)
        if isinstance(s.algebra, Functions):
            self.net = FunctionMLP(s.algebra, classes, s.width, s.depth, activation, s.dropout)
        elif s.algebra.size == s.submodels:
            self.net = SubmodelMLP(s.algebra, self.units, activation=activation, dropout=s.dropout)
        else:
            raise InputError(f"submodels is {s.submodels}, but algebra.size is {s.algebra.size}.")

    def check_angles(self, angles: Sequence[float] | np.ndarray) -> None:
        """Refuses any outside the `interval`, or outside that of the algebra."""
        for algebra in (Functions(1, self.settings.interval), self.settings.algebra):
            if isinstance(algebra, Functions):
                algebra.basis_at(angles)

    def cost(self) -> Cost:
        s = self.settings
        weights = float(np.dot(self.units[1:], self.units[:-1]))
        rows = s.submodels * s.batch_size
        held = 4 * rows * sum(self.units) + PROFILE_STEPS * s.submodels * weights
        return Cost(6 * rows * weights, 4 * held)

    def init(self, key: Array) -> Params:
        x = jnp.zeros((len(self.angles), 1, self.units[0]))
        return self.net.init(key, x, self.angles) if self._is_continuous else self.net.init(key, x)

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Array:
        images, labels = batch
        x = jax.vmap(turn, (None, 0))(images, jnp.asarray(self.angles))
        if self._is_continuous:
            logits = forward(self.net, params, key, x, self.angles)[0]
        else:
            logits = forward(self.net, params, key, x)[0].diagonal
        labels = jnp.broadcast_to(labels, logits.shape[:2])
        return class_errors(self.settings.loss, logits, labels).mean()

    def at(self, params: Params, z: float, degrees: float) -> Callable[[Any], np.ndarray]:
        """The sub-model at `z`, or the nearest separate ones, as a function from images, which it
        first turns by `degrees`, to images × sub-models × classes."""
        weights, nearest = self._weights_at(params, z)
        return lambda x: np.asarray(self._predict(weights, np.float32(degrees), x))[:, nearest]

    def on_encoded(self, params: Params) -> Callable[[Array], Array]:
        """For upright images."""
        weights, nearest = self._weights_at(params, 0.0)
        return lambda x: self._logits(weights, x.reshape(len(x), -1))[:, np.flatnonzero(nearest)]

    def outputs(self, params: Params, raw: Any, z: float = 0.0) -> np.ndarray:
        """For images that are turned by `z` degrees already."""
        self.check_angles([z])
        x = self.description.inputs.prepare(raw)
        return in_chunks(self.at(params, z, 0), x, min(len(x), CHUNK)).swapaxes(0, 1)

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params), *self.description.labels.values())

    @property
    def _is_continuous(self) -> bool:
        return isinstance(self.net, FunctionMLP)

    def _weights_at(self, params: Params, z: float) -> tuple[Any, np.ndarray]:
        """The weights for `_logits`, and which of their sub-models answer at `z`."""
        if self._is_continuous:
            return self.net.apply(params, self.units[0], [z], method="submodels"), np.array([True])
        return params, np.isclose(abs(self.angles - z), abs(self.angles - z).min())

    def _logits(self, weights: Any, x: Array) -> Array:
        if self._is_continuous:
            return submodel_logits(weights, x[None], self.net.nonlinearity).swapaxes(0, 1)
        return self.net.apply(weights, x[None].repeat(len(self.angles), 0)).diagonal.swapaxes(0, 1)

    @cached_property
    def _predict(self) -> Callable[..., Array]:
        return jax.jit(lambda weights, degrees, x: self._logits(weights, turn(scaled(x), degrees)))


class AngleScorer(Scorer):
    """The mean scores at the angles `z`, and a profile of the accuracy over the whole interval."""

    def __init__(self, data: SingleData, model: AngleModel) -> None:
        self.data, self.model, self.settings = data, model, model.settings
        self.scoring = SingleScoring(None, self.settings.loss)
        halfway = (model.angles[1:] + model.angles[:-1]) / 2
        self.angles = halfway if self.settings.z is None else np.array(self.settings.z)
        model.check_angles(self.angles)

    def declared_metrics(self) -> dict[str, Metric]:
        declared = on_splits(self.scoring.directions(), self.data.is_validated)
        return declared | {"trained_accuracy": Metric("test", "higher")}

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        return self._scores(params, arrays, curve=True)

    def results(self, params: Params, arrays: Any) -> Results:
        s, test = self.settings, self.data.rows.test
        angles = np.linspace(*s.interval, PROFILE_STEPS * (s.submodels - 1) + 1)
        profile = [self._scores_at(params, arrays, test, z)["accuracy"] for z in angles]
        metrics = self._scores(params, arrays, curve=False)
        metrics["trained_accuracy"] = float(np.mean(profile[::PROFILE_STEPS]))
        return Results(metrics, {"z": angles.tolist(), "accuracies": profile})

    def _scores(self, params: Params, arrays: Any, curve: bool) -> dict[str, float]:
        scores: dict[str, float] = {}
        for prefix, rows in self.data.scored(curve).items():
            each = [self._scores_at(params, arrays, rows, z) for z in self.angles]
            scores |= {prefix + k: float(np.mean([one[k] for one in each])) for k in each[0]}
        return scores

    def _scores_at(
        self, params: Params, arrays: Any, rows: np.ndarray, z: float
    ) -> dict[str, float]:
        chunk = min(len(self.data.rows.test), CHUNK)
        logits = outputs_on(self.model.at(params, z, z), arrays[0], rows, chunk)
        return self.scoring.metrics(logits, self.data.splits.labels[rows])


class TurnedDigits(ComposedTask[TurnedDigitSettings]):
    settings_type = TurnedDigitSettings
    build_model = AngleModel
    description_keys = DESCRIPTION_KEYS
    usual_schedule = "linear"

    def __init__(self, settings: TurnedDigitSettings, data_dir: Path) -> None:
        data = SingleData(settings, read_splits(settings, data_dir))
        model = AngleModel(settings, data.description)
        super().__init__(settings, Parts(data, model, AngleScorer(data, model)))
