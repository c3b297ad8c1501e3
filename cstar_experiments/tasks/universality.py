"""The shallow net over matrices, fitted to a target of the form that it can approximate."""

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
from cstar_experiments.tasks.net_task import NetTask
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


class Bumps:
    """Entry (k, l) is Σ_n c_kn exp(−|xˡ − μ_kn|² / 2s²), where xˡ is column l of the inputs.

    Gaussians and their Fourier transforms are integrable, as the theorem asks.
    """

    def __init__(self, size: int, inputs: int) -> None:
        rng = np.random.default_rng(0)
        self.centres = rng.normal(size=(size, BUMPS, inputs, size))
        self.heights = np.resize([1.0, -1.0], BUMPS)
        self.variance = inputs * size / 2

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


class Universality(NetTask[UniversalitySettings]):
    """Every step draws new inputs, so the error is one of approximation and not of overfitting."""

    settings_type = UniversalitySettings
    revision = 1
    usual_schedule = "linear"
    fingerprints: Mapping[str, str] = {}

    def __init__(self, settings: UniversalitySettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        self._build({})

    def _build(self, details: Mapping[str, Any]) -> None:
        s = self.settings
        if s.algebra.size != s.submodels or s.algebra.field != "real":
            raise InputError(
                f"submodels is {s.submodels}, so the algebra must be real and have as many rows; "
                f"it is {s.algebra.field} {s.algebra.name}."
            )
        self.steps = s.steps
        self.net = ShallowNet(s.algebra, s.width, self._nonlinearity, self._dropout)
        self.target = Bumps(s.submodels, s.inputs)
        self.shape = (s.inputs, s.submodels, s.submodels)

    def declared_metrics(self) -> dict[str, Metric]:
        return on_splits({"error": "lower"}, bool(self.settings.val_size))

    def cost(self) -> Cost:
        s = self.settings
        hidden = s.width * s.submodels**2
        held = 4 * max(s.batch_size, CURVE_ITEMS) * hidden + 3 * TEST_ITEMS * np.prod(self.shape)
        return Cost(6 * s.batch_size * hidden * (s.inputs + 1) * max(s.algebra.blocks), 4.0 * held)

    def init(self, key: Array) -> Params:
        return self.net.init(key, jnp.zeros((1, *self.shape)))

    def data(self) -> np.ndarray:
        """The target's root mean square, which the net's output is a multiple of."""
        return np.sqrt(np.square(self._truth(self._sample(0, CURVE_ITEMS))).mean())

    def loss(self, params: Params, data: Array, batch: None, key: Array) -> Array:
        x = jax.random.normal(key, (self.settings.batch_size, *self.shape))
        return self._errors(self._forward(params, key, x)[0], self.target(x) / data).mean()

    def curve_point(self, params: Params, data: Array) -> Mapping[str, float]:
        return self._scores(partial(self._predict, params, data), CURVE_ITEMS)

    def results(self, params: Params, data: Array) -> Results:
        blocks = self.settings.algebra.blocks
        block = np.repeat(np.arange(len(blocks)), blocks)
        best = jax.jit(partial(self.target, seen=block[:, None] == block))
        floor = self._scores(best, TEST_ITEMS)["error"] if len(blocks) > 1 else 0.0
        errors = self._scores(partial(self._predict, params, data), TEST_ITEMS)
        return Results(errors, {"floor": floor})

    def predictor(self, params: Params) -> Predictor:
        net = partial(self._predict, params, self.data())

        def outputs(raw: Any) -> np.ndarray:
            if (x := numbers(raw)).shape[1:] != self.shape:
                raise InputError(f"This run takes items of shape {self.shape}; got {x.shape}.")
            return in_chunks(net, x.astype(np.float32), CURVE_ITEMS)[None]

        return Predictor(outputs)

    def _scores(self, predict: Callable[[Any], Array], limit: int) -> dict[str, float]:
        """The root mean square of the error, over that of the target."""
        s, errors = self.settings, {}
        for stream, name, count in (
            (1, "error", s.test_size or limit),
            (2, "val_error", s.val_size),
        ):
            if count:
                x = self._sample(stream, min(count, limit))
                truth = self._truth(x)
                error = in_chunks(predict, x, CURVE_ITEMS) - truth
                errors[name] = float(np.linalg.norm(error) / np.linalg.norm(truth))
        return errors

    def _sample(self, stream: int, count: int) -> np.ndarray:
        return np.random.default_rng([1, stream]).standard_normal((count, *self.shape), np.float32)

    @cached_property
    def _truth(self) -> Callable[[np.ndarray], np.ndarray]:
        return partial(in_chunks, jax.jit(self.target), size=CURVE_ITEMS)

    @cached_property
    def _predict(self) -> Callable[..., Array]:
        return jax.jit(lambda params, scale, x: scale * self.net.apply(params, x))
