"""What pictures and scenes share: each sub-model fits a signal of its own, as a neural field."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from pydantic import Field

from cstar_experiments.algebras import Algebra
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require
from cstar_experiments.nets.couplings import CoupledNet
from cstar_experiments.nets.skip_mlp import mlp_named
from cstar_experiments.nets.submodel_methods import Outputs
from cstar_experiments.nets.submodel_mlp import Prepared, submodel_loss
from cstar_experiments.settings import (
    DENSE,
    Count,
    Dataset,
    Depth,
    GroupFile,
    Init,
    Model,
    NetSettings,
    NonNegative,
    added,
)
from cstar_experiments.tasks.parts.composed import ModelOutputs, ModelPart
from cstar_experiments.tasks.parts.models import (
    DROPOUT,
    activation_of,
    coupled_net,
    coupling_of,
    idle_under_coupling,
)
from cstar_experiments.tasks.parts.predictors import Signals
from cstar_experiments.training.devices import parameters
from cstar_experiments.training.hardware import chunk_bytes
from cstar_experiments.training.task import Cost, Params

MAX_RESOLUTION = 4096
#: For one colour value: its truth, the drawn chunks and their copies, and its error in float64.
BYTES_TO_SCORE = 32
#: Of the activations in one chunk of a split batch, on a CPU.
CHUNK_BYTES = 12e6


@dataclass(frozen=True, kw_only=True)
class SignalSettings(NetSettings):
    dataset: Dataset
    algebra: Algebra
    method: Literal["auto", "literal", "column", "folded"]
    init: Init
    submodels: Count
    width: Count
    depth: Depth
    slope: NonNegative
    penalty: NonNegative
    steps: Annotated[int, Field(ge=1, lt=2**31)]
    resolution: Annotated[int, Field(ge=1, le=MAX_RESOLUTION)]
    coupling: GroupFile = added(DENSE)
    model: Model = added(Model(name="cstar"))

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        return super().idle(config) | idle_under_coupling(config)


class FieldModel(ModelPart):
    """An MLP on Fourier features. A step's loss is a mean over pixels or rays, `chunk` at a time.

    Args:
        stored: The description, with the features' `frequencies`: axes × count.
        outputs: Of each sub-model, at one point.
        items: The pixels or rays of one sub-model in one step.
        samples: How often the net is evaluated for one of them.
    """

    def __init__(
        self, s: SignalSettings, stored: Mapping[str, Any], outputs: int, items: int, samples: int
    ) -> None:
        self.settings: Any = s
        self.items, self.samples = items, samples
        self.frequencies = np.array(stored["frequencies"])
        if s.model.build:
            raise InputError("Images and chairs take model=cstar or skips, and none of yours.")
        units = (2 * self.frequencies.shape[1], *[s.width] * (s.depth - 1), outputs)
        coupling = coupling_of(s)
        mlp = mlp_named(s.model.name, coupled=coupling is not None)
        if coupling:
            self.net = coupled_net(s, coupling, units)
        else:
            self.net = mlp(s.algebra, units, s.method, s.init, activation_of(s), dropout=s.dropout)
        if (size := sum(self.net.blocks())) != s.submodels:
            raise InputError(f"blocks sum to {size}, but submodels is {s.submodels}.")

    @abstractmethod
    def errors(
        self, prepared: Sequence[Prepared], batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        """The arguments of `submodel_loss`, for these of the step's items."""

    @cached_property
    def chunk(self) -> int:
        """The items to take at a time."""
        if isinstance(self.net, CoupledNet):
            weights = parameters(jax.eval_shape(lambda: self.init(jax.random.key(0))))
        else:
            weights = self.settings.algebra.dim * sum(i * o for i, o in pairwise(self.net.units))
        # Every chunk reads all the weights, which pays only if its activations are as large.
        budget = max(chunk_bytes(CHUNK_BYTES), 4 * weights)
        points = self.items * self.samples
        growing = self.net.activation_bytes(2 * points) - self.net.activation_bytes(points)
        chunks = int(np.clip(np.ceil(growing / budget), 1, self.items))
        return -(-self.items // chunks)

    def cost(self) -> Cost:
        memory = self.net.activation_bytes(self.chunk * self.samples)
        return Cost(self.net.flops(self.items * self.samples), memory)

    def init(self, key: Array) -> Params:
        return self.net.init(key, method="layers")

    def loss(self, params: Params, batch: Any, key: Array) -> Array:
        return self._chunk_loss(self.prepare(params), batch, key, jnp.arange(self.items))

    def predictor(self, params: Params) -> Signals:
        return Signals(ModelOutputs(self, params))

    def field(self, params: Params) -> Partial:
        """The sub-models' predictions, as a function of their features."""
        return Partial(self._predict, self._prepare_prediction(params))

    def net_details(self) -> dict[str, Any]:
        return {"blocks": self.net.blocks(), "units": self.net.units}

    def check_source(self, source: Mapping[str, Any]) -> None:
        if not np.array_equal(source.get("frequencies", ()), self.frequencies):
            raise InputError(
                "init_from names a run with other Fourier features, to which its weights are "
                "fitted. Give this run the same frequencies; those of images follow the seed."
            )

    def prepare(self, params: Params) -> Any:
        """The weights in the form that a training step uses, folded where that is faster."""
        return self.net.apply(params, self.items * self.samples, method="prepare")

    def masks(self, key: Array, items: Array) -> list[Array]:
        """Dropout's factors, keyed by the item so that they do not depend on the chunks."""

        def draw(item: Array) -> list[Array]:
            own = jax.random.fold_in(jax.random.fold_in(key, DROPOUT), item)
            return self.net.masks(own, self.samples)

        return [jax.lax.collapse(mask, 1, 3) for mask in jax.vmap(draw, 0, 1)(items)]

    def chunked_gradient(self, params: Params, batch: Any, key: Array) -> tuple[Any, Params] | None:
        """Folds the weights once, and sums the chunks' gradients before unfolding them.

        None if the step is one chunk.
        """
        if self.chunk >= self.items:
            return None
        prepared, pull_back = jax.vjp(self.prepare, params)
        share = partial(self._chunk_loss, batch=batch, key=key)
        loss, grads = self.summed(share, prepared, self.chunk)
        return loss, pull_back(grads)[0]

    def summed(self, share: Callable[..., Array], weights: Any, chunk: int) -> tuple[Array, Any]:
        """The value and the gradient of `share(weights, items=...)`, summed over the chunks."""

        def add(total: Any, start: Array) -> tuple[Any, None]:
            part = jax.value_and_grad(share)(weights, items=start + jnp.arange(chunk))
            return jax.tree.map(jnp.add, total, part), None

        zero = jnp.zeros((), jax.tree.leaves(weights)[0].dtype)
        nothing = zero, jax.tree.map(jnp.zeros_like, weights)
        return jax.lax.scan(add, nothing, jnp.arange(0, self.items, chunk))[0]

    def share_of_loss(self, errors: Array, outputs: Outputs, items: Array) -> Array:
        """What these items add to the step's loss. Those that only pad a chunk add nothing."""
        mask = (items < self.items)[None, :, None]
        outputs = outputs._replace(off_diagonal=mask * outputs.off_diagonal)
        mean = submodel_loss(mask * errors, outputs, self.settings.penalty)
        return mean * (len(items) / self.items)

    def _chunk_loss(self, prepared: Any, batch: Any, key: Array, items: Array) -> Array:
        errors, outputs = self.errors(prepared, batch, key, items % self.items)
        return self.share_of_loss(errors, outputs, items)

    @cached_property
    def _prepare_prediction(self) -> Any:
        points = self.settings.resolution**2 * self.samples
        return jax.jit(partial(self.net.apply, batch=points, diagonal_only=True, method="prepare"))

    def _predict(self, prepared: Sequence[Prepared], x: Array) -> Array:
        return self.net.predict(prepared, x)


def picture_bytes(settings: SignalSettings, further: int = 0) -> int:
    """Of drawing and scoring a picture for each sub-model, and of so many `further` 8-bit ones."""
    return 3 * settings.resolution**2 * (BYTES_TO_SCORE * settings.submodels + further)


def require_room(size: int) -> None:
    require(size, "Images of this size", "Lower resolution or submodels")


def digest(arrays: Iterable[np.ndarray]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(repr(array.shape).encode() + array.tobytes())
    return total.hexdigest()[:16]
