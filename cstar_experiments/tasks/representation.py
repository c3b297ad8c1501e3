"""What the picture and the scene task share: each sub-model fits a signal of its own."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from pydantic import Field

from cstar_experiments.algebras import Algebra
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require
from cstar_experiments.nets.skip_mlp import mlp_named
from cstar_experiments.nets.submodel_methods import Outputs
from cstar_experiments.nets.submodel_mlp import Prepared, submodel_loss
from cstar_experiments.settings import (
    DENSE,
    Count,
    Dataset,
    Depth,
    Init,
    Model,
    NetSettings,
    NonNegative,
    added,
    stock_value,
)
from cstar_experiments.tasks.coupled import check_coupling, coupled_net, coupling_of, idle_keys
from cstar_experiments.tasks.net_task import DROPOUT, NetTask
from cstar_experiments.training.devices import parameters, weight_shapes
from cstar_experiments.training.hardware import chunk_bytes
from cstar_experiments.training.task import Cost, Params

MAX_RESOLUTION = 4096
#: For one colour value: its truth, the drawn chunks and their copies, and its error in float64.
BYTES_TO_SCORE = 32
#: Of the activations in one chunk of a split batch, on a CPU.
CHUNK_BYTES = 12e6


@dataclass(frozen=True, kw_only=True)
class RepresentationSettings(NetSettings):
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
    coupling: dict[str, Any] = added(DENSE)
    model: Model = added(Model(name="cstar"))

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        return super().idle(config) | idle_keys(config)


S = TypeVar("S", bound=RepresentationSettings)


class Representation(NetTask[S]):
    """A step's loss is a mean over `items` pixels or rays, taken `chunk` of them at a time."""

    submodel_axes = (0, 1)

    #: The pixels or rays of one sub-model in one step.
    items: int
    #: How often the net is evaluated for one of them.
    samples: int = 1
    #: Of the Fourier features: axes × count.
    frequencies: np.ndarray

    def __init__(self, settings: S, inputs: int, outputs: int) -> None:
        self.settings = settings
        self._build_net(inputs, outputs)

    def _build_net(self, inputs: int, outputs: int) -> None:
        settings, self.steps = self.settings, self.settings.steps
        units = (inputs, *[settings.width] * (settings.depth - 1), outputs)
        method, init, function = settings.method, settings.init, self._nonlinearity
        self._coupling = coupling_of(settings)
        if (model := stock_value(settings, "model")).build:
            raise InputError("Pictures and chairs take model=cstar or skips, and none of yours.")
        mlp = mlp_named(model.name, bool(self._coupling))
        if self._coupling:
            self.net = coupled_net(settings, self._coupling, units, function)
            check_coupling(self.net, self._coupling)
        else:
            self.net = mlp(settings.algebra, units, method, init, function, dropout=self._dropout)
        if (size := sum(self.net.blocks())) != settings.submodels:
            raise InputError(f"blocks sum to {size}, but submodels is {settings.submodels}.")

    @abstractmethod
    def errors(
        self, prepared: Sequence[Prepared], data: Any, batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        """The arguments of `submodel_loss`, for these of the step's items."""

    @cached_property
    def chunk(self) -> int:
        budget = chunk_bytes(CHUNK_BYTES)
        # Every chunk reads all the weights, which pays only if its activations are as large.
        pairs = sum(i * o for i, o in pairwise(self.net.units))
        dense = self.settings.algebra.dim * pairs
        budget = max(budget, 4 * (parameters(weight_shapes(self)) if self._coupling else dense))
        points = self.items * self.samples
        growing = self.net.activation_bytes(2 * points) - self.net.activation_bytes(points)
        return -(-self.items // int(np.clip(np.ceil(growing / budget), 1, self.items)))

    def cost(self) -> Cost:
        memory = self.net.activation_bytes(self.chunk * self.samples)
        return Cost(self.net.flops(self.items * self.samples), memory + self._picture_bytes())

    def _picture_bytes(self) -> int:
        """Of the pictures that are fitted, and of drawing and scoring them."""
        return BYTES_TO_SCORE * 3 * self.settings.submodels * self.settings.resolution**2

    def _require_room(self) -> None:
        require(self._picture_bytes(), "Pictures of this size", "Lower resolution or submodels")

    def init(self, key: Array) -> Params:
        return self.net.init(key, method="layers")

    def loss(self, params: Params, data: Any, batch: Any, key: Array) -> Array:
        return self._chunk_loss(self._prepare(params), data, batch, key, jnp.arange(self.items))

    def loss_and_grad(
        self, params: Params, data: Any, batch: Any, key: Array
    ) -> tuple[Array, Params]:
        """Folds the weights once, and sums the chunks' gradients before unfolding them."""
        if self.chunk >= self.items:
            return super().loss_and_grad(params, data, batch, key)
        prepared, pull_back = jax.vjp(self._prepare, params)
        share = partial(self._chunk_loss, data=data, batch=batch, key=key)
        loss, grads = self._summed(share, prepared, self.chunk)
        return loss, pull_back(grads)[0]

    def field(self, params: Params) -> Partial:
        """The sub-models' predictions, as a function of their features."""
        return Partial(self._predict, self._prepare_prediction(params))

    def net_details(self) -> dict[str, Any]:
        return {"blocks": self.net.blocks(), "units": self.net.units}

    def check_source(self, details: Mapping[str, Any]) -> None:
        if not np.array_equal(details.get("frequencies", ()), self.frequencies):
            raise InputError(
                "init_from names a run with other Fourier features, to which its weights are "
                "fitted. Give this run the same frequencies; those of pictures follow the seed."
            )

    def _masks(self, key: Array, items: Array) -> list[Array]:
        """Dropout's factors, keyed by the item so that they do not depend on the chunks."""

        def draw(item: Array) -> list[Array]:
            own = jax.random.fold_in(jax.random.fold_in(key, DROPOUT), item)
            return self.net.masks(own, self.samples)

        return [jax.lax.collapse(mask, 1, 3) for mask in jax.vmap(draw, 0, 1)(items)]

    def _summed(self, share: Callable[..., Array], weights: Any, chunk: int) -> tuple[Array, Any]:
        """The value and the gradient of `share(weights, items=...)`, summed over the chunks."""

        def add(total: Any, start: Array) -> tuple[Any, None]:
            part = jax.value_and_grad(share)(weights, items=start + jnp.arange(chunk))
            return jax.tree.map(jnp.add, total, part), None

        zero = jnp.zeros((), jax.tree.leaves(weights)[0].dtype)
        nothing = zero, jax.tree.map(jnp.zeros_like, weights)
        return jax.lax.scan(add, nothing, jnp.arange(0, self.items, chunk))[0]

    def _prepare(self, params: Params) -> Any:
        return self.net.apply(params, self.items * self.samples, method="prepare")

    @cached_property
    def _prepare_prediction(self) -> Any:
        points = self.settings.resolution**2 * self.samples
        return jax.jit(partial(self.net.apply, batch=points, diagonal_only=True, method="prepare"))

    def _predict(self, prepared: Sequence[Prepared], x: Array) -> Array:
        return self.net.predict(prepared, x)

    def _chunk_loss(self, prepared: Any, data: Any, batch: Any, key: Array, items: Array) -> Array:
        errors, outputs = self.errors(prepared, data, batch, key, items % self.items)
        return self._loss_from_errors(errors, outputs, items)

    def _loss_from_errors(self, errors: Array, outputs: Outputs, items: Array) -> Array:
        """What these items add to the step's loss. Those that only pad a chunk add nothing."""
        real = (items < self.items)[None, :, None]
        outputs = outputs._replace(off_diagonal=real * outputs.off_diagonal)
        mean = submodel_loss(real * errors, outputs, self.settings.penalty)
        return mean * (len(items) / self.items)


def digest(arrays: Iterable[np.ndarray]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(repr(array.shape).encode() + array.tobytes())
    return total.hexdigest()[:16]
