"""The shallow net over matrices, fitted to a target of the form that it can approximate."""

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

from cstar_experiments.algebras import BlockDiagonal
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.data.labelled.splits import CURVE_ITEMS
from cstar_experiments.errors import InputError
from cstar_experiments.nets.shallow import ShallowNet
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import Count, NetSettings, Nonlinearity, ValueLoss, added
from cstar_experiments.tasks.parts.composed import (
    ComposedTask,
    DataInfo,
    DataPart,
    ModelOutputs,
    ModelPart,
    Parts,
    Scorer,
)
from cstar_experiments.tasks.parts.models import activation_of, forward, value_errors
from cstar_experiments.training.task import Cost, Params, Predictor, Results

TEST_ITEMS = 10_000
#: Gaussian bumps in each row of the target.
BUMPS = 4


@dataclass(frozen=True, kw_only=True)
class UniversalitySettings(NetSettings):
    algebra: BlockDiagonal
    #: d, the size of the matrices.
    submodels: Annotated[int, Field(ge=1, le=32)]
    #: N₀, how many matrices the input has.
    inputs: Annotated[int, Field(ge=1, le=16)]
    width: Count
    steps: Annotated[int, Field(ge=1, lt=2**31)]
    batch_size: Count
    val_size: Annotated[int, Field(ge=0, le=TEST_ITEMS)]
    test_size: Count | None
    nonlinearity: Nonlinearity = added("relu")
    loss: ValueLoss = added("squared")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one input."""
        return self.inputs, self.submodels, self.submodels


class Bumps:
    """Entry (k, l) is Σ_n c_kn exp(−|xˡ − μ_kn|² / 2s²), where xˡ is column l of the inputs.

    Gaussians and their Fourier transforms are integrable, as the theorem asks.
    """

    def __init__(self, size: int, inputs: int) -> None:
        rng = np.random.default_rng(0)
        self.centres = rng.normal(size=(size, BUMPS, inputs, size))
        self.heights = np.resize([1.0, -1.0], BUMPS)
        self.variance, self._shape = inputs * size / 2, (inputs, size, size)

    def __call__(
        self, x: Float[Array, "batch inputs d d"], seen: np.ndarray | None = None
    ) -> Float[Array, "batch d d"]:
        """With `seen`, row k is the mean over standard normal values in the rows m of the inputs
        for which `seen[k, m]` is false: the best prediction from the other rows alone."""
        size = x.shape[-1]
        known = (np.ones((size, size), bool) if seen is None else seen)[:, None, None]
        wider = self.variance + 1
        means = np.log(self.variance / wider) / 2 - self.centres**2 / (2 * wider)
        weights = np.broadcast_to(known / (2 * self.variance), self.centres.shape)
        constant = (np.where(known, 0, means) - weights * self.centres**2).sum((2, 3))
        contract = partial(jnp.einsum, "knim,biml->bkln")
        exponent = contract(2 * weights * self.centres, x) - contract(weights, x * x)
        return jnp.exp(exponent + constant[None, :, None]) @ self.heights

    def examples(self, stream: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The first standard normal inputs of a numbered random stream, and their values."""
        x = np.random.default_rng([1, stream]).standard_normal((count, *self._shape), np.float32)
        return x, in_chunks(self._compiled, x, CURVE_ITEMS)

    @cached_property
    def scale(self) -> np.ndarray:
        """The values' root mean square. The net learns them in this unit."""
        return np.sqrt(np.square(self.examples(0, CURVE_ITEMS)[1]).mean())

    @cached_property
    def _compiled(self) -> Callable[[Any], Array]:
        return jax.jit(self)


class BumpData(DataPart):
    """Every step draws new inputs, so the error is one of approximation and not of overfitting."""

    def __init__(self, settings: UniversalitySettings, target: Bumps) -> None:
        self.settings, self.target, self.steps = settings, target, settings.steps
        self.info, self.description = DataInfo(), {}
        self.memory = 12 * TEST_ITEMS * math.prod(settings.shape)

    def arrays(self) -> np.ndarray:
        return self.target.scale

    def draw(self, start: int, count: int) -> None:
        return None

    def batch(self, arrays: Array, drawn: None, key: Array) -> tuple[Array, Array]:
        x = jax.random.normal(key, (self.settings.batch_size, *self.settings.shape))
        return x, self.target(x) / arrays


class ShallowModel(ModelPart):
    """The settings decide the target, so it needs no description of the data."""

    def __init__(self, s: UniversalitySettings, stored: Mapping[str, Any]) -> None:
        if s.algebra.size != s.submodels or s.algebra.field != "real":
            raise InputError(
                f"submodels is {s.submodels}, so the algebra must be real and have as many rows; "
                f"it is {s.algebra.field} {s.algebra.name}."
            )
        self.settings, self.target = s, Bumps(s.submodels, s.inputs)
        self.net = ShallowNet(s.algebra, s.width, activation_of(s), s.dropout)

    def cost(self) -> Cost:
        s = self.settings
        hidden = s.width * s.submodels**2
        flops = 6 * s.batch_size * hidden * (s.inputs + 1) * max(s.algebra.blocks)
        return Cost(flops, 16 * max(s.batch_size, CURVE_ITEMS) * hidden)

    def init(self, key: Array) -> Params:
        return self.net.init(key, jnp.zeros((1, *self.settings.shape)))

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Array:
        x, values = batch
        return value_errors(self.settings.loss, forward(self.net, params, key, x)[0], values).mean()

    def function(self, params: Params) -> Callable[[Any], Array]:
        """The net, in the target's units."""
        return partial(self._predict, params, self.target.scale)

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        if (x := numbers(raw)).shape[1:] != self.settings.shape:
            raise InputError(
                f"This run takes examples of shape {self.settings.shape}; got {x.shape}."
            )
        return in_chunks(self.function(params), x.astype(np.float32), CURVE_ITEMS)[None]

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params))

    @cached_property
    def _predict(self) -> Callable[..., Array]:
        return jax.jit(lambda params, scale, x: scale * self.net.apply(params, x))


class BumpScorer(Scorer):
    """The root mean square of the error over that of the target, and the least that the algebra's
    blocks allow."""

    def __init__(self, model: ShallowModel) -> None:
        self.model, self.settings = model, model.settings

    def declared_metrics(self) -> dict[str, Metric]:
        return on_splits({"error": "lower"}, bool(self.settings.val_size))

    def curve_point(self, params: Params, arrays: Array) -> dict[str, float]:
        return self._errors(self.model.function(params), CURVE_ITEMS)

    def results(self, params: Params, arrays: Array) -> Results:
        blocks = self.settings.algebra.blocks
        block = np.repeat(np.arange(len(blocks)), blocks)
        best = jax.jit(partial(self.model.target, seen=block[:, None] == block))
        floor = self._errors(best, TEST_ITEMS)["error"] if len(blocks) > 1 else 0.0
        return Results(self._errors(self.model.function(params), TEST_ITEMS), {"floor": floor})

    def _errors(self, predict: Callable[[Any], Array], most: int) -> dict[str, float]:
        counts = {"error": self.settings.test_size or most, "val_error": self.settings.val_size}
        errors = {}
        for stream, (name, count) in enumerate(counts.items(), start=1):
            if count:
                x, truth = self.model.target.examples(stream, min(count, most))
                error = in_chunks(predict, x, CURVE_ITEMS) - truth
                errors[name] = float(np.linalg.norm(error) / np.linalg.norm(truth))
        return errors


class Universality(ComposedTask[UniversalitySettings]):
    settings_type = UniversalitySettings
    build_model = ShallowModel
    usual_schedule = "linear"

    def __init__(self, settings: UniversalitySettings, data_dir: Path) -> None:
        model = ShallowModel(settings, {})
        data = BumpData(settings, model.target)
        super().__init__(settings, Parts(data, model, BumpScorer(model)))
