"""A task that is composed of three parts: its data, its model and its scorer.

An experiment subclasses `ComposedTask`, builds the parts in its constructor and overrides nothing.
The model is a function of the settings and of the data's *description*, a small JSON value that the
record keeps. So `load` builds the very net that was trained, without the data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.records.metrics import Metric
from cstar_experiments.records.sources import is_outside
from cstar_experiments.training.task import Cost, Params, Predictor, Results, S, Task


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """What a run says of its data. `Task` documents each of these."""

    fingerprints: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    summary: str = ""
    extra_revision: int = 0


class DataPart(ABC):
    """The examples, and which of them each step trains on."""

    info: DataInfo
    #: All that the model needs to know of the data, as JSON values. It joins the record's details.
    description: Mapping[str, Any]
    #: The number of training steps.
    steps: int
    #: The bytes that the data takes during training.
    memory: float

    @abstractmethod
    def arrays(self) -> Any:
        """As `Task.data`."""

    @abstractmethod
    def draw(self, start: int, count: int) -> Any:
        """As `Task.batches`: for each step, the numbers of its examples."""

    @abstractmethod
    def batch(self, arrays: Any, drawn: Any, key: Array) -> Any:
        """One step's examples, in the form that the model's `loss` takes. Compiled."""

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        """As `Task.seen_rows`."""
        return {}

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        """As `Task.item_digests`."""
        return None


class ModelPart(ABC):
    """A Flax module, with its loss and its predictions."""

    net: Any
    #: As `Task.looped`.
    looped = True

    @abstractmethod
    def cost(self) -> Cost:
        """Of one step, without the data's own memory."""

    @abstractmethod
    def init(self, key: Array) -> Params: ...

    @abstractmethod
    def loss(self, params: Params, batch: Any, key: Array) -> Any:
        """As `Task.loss`, on what `DataPart.batch` returns."""

    def own_gradient(self, params: Params, batch: Any, key: Array) -> tuple[Any, Params] | None:
        """The loss and the step's gradient, for a model that does not leave them to `jax.grad`."""
        return None

    def check_source(self, source: Mapping[str, Any]) -> None:
        """As `Task.check_source`."""
        return

    @abstractmethod
    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        """For raw inputs, each sub-model's scores or values: sub-models × items × outputs."""

    @abstractmethod
    def predictor(self, params: Params) -> Predictor:
        """A predictor whose `outputs` are `ModelOutputs(self, params)`."""


class Scorer(ABC):
    """How well a model does on the data. Its methods are those of `Task`."""

    @abstractmethod
    def declared_metrics(self) -> dict[str, Metric]: ...

    @abstractmethod
    def curve_point(self, params: Params, arrays: Any) -> Mapping[str, float | np.ndarray]: ...

    @abstractmethod
    def results(self, params: Params, arrays: Any) -> Results: ...


class Parts(NamedTuple):
    data: DataPart
    model: ModelPart
    scorer: Scorer


@dataclass(frozen=True)
class ModelOutputs:
    """A model's `outputs` at given weights. A predictor that has these does nothing else to its
    inputs, so the model may stand for it in an export."""

    model: ModelPart
    params: Params

    def __call__(self, raw: Any, **options: Any) -> np.ndarray:
        return self.model.outputs(self.params, raw, **options)


class ComposedTask(Task[S]):
    """Hands each of `Task`'s hooks to one of the parts."""

    #: A function or a class that makes the model from the settings and the data's description.
    build_model: ClassVar[Callable[..., ModelPart]]
    #: The entries of the description without which it cannot be built.
    description_keys: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, settings: S, parts: Parts) -> None:
        self.settings, self.parts = settings, parts
        self.steps, self.looped = parts.data.steps, parts.model.looped
        info = parts.data.info
        self.fingerprints, self.data_names = info.fingerprints, info.names
        self.notes, self.data_summary = list(info.notes), info.summary
        self.extra_revision = info.extra_revision

    @classmethod
    def from_record(cls, settings: S, details: Mapping[str, Any]) -> ModelPart | None:
        """A user's subclass may build any net, so it is built as in training, with its data."""
        if is_outside(cls) or not cls.description_keys <= details.keys():
            return None
        return cls.build_model(settings, details)

    @property
    def net(self) -> Any:
        """The Flax module. A subclass's constructor may replace it."""
        return self.parts.model.net

    @net.setter
    def net(self, net: Any) -> None:
        self.parts.model.net = net

    def cost(self) -> Cost:
        flops, memory = self.parts.model.cost()
        return Cost(flops, memory + self.parts.data.memory)

    def init(self, key: Array) -> Params:
        return self.parts.model.init(key)

    def is_trained(self, collection: str) -> bool:
        return collection == "params"

    def data(self) -> Any:
        return self.parts.data.arrays()

    def batches(self, start: int, count: int) -> Any:
        return self.parts.data.draw(start, count)

    def loss(self, params: Params, data: Any, batch: Any, key: Array) -> Any:
        return self.parts.model.loss(params, self.parts.data.batch(data, batch, key), key)

    def loss_and_grad(
        self, params: Params, data: Any, batch: Any, key: Array
    ) -> tuple[Any, Params]:
        own = self.parts.model.own_gradient(params, self.parts.data.batch(data, batch, key), key)
        if own is None:
            return super().loss_and_grad(params, data, batch, key)
        kind = type(self)
        if kind.loss is not ComposedTask.loss and kind.loss_and_grad is ComposedTask.loss_and_grad:
            raise InputError(
                f"{kind.__name__} has a `loss` of its own, but this net computes its gradient "
                "without calling that. Define `loss_and_grad` too. To differentiate your loss, "
                "write `loss_and_grad = Task.loss_and_grad` in the class."
            )
        return own

    def declared_metrics(self) -> dict[str, Metric]:
        return self.parts.scorer.declared_metrics()

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float | np.ndarray]:
        return self.parts.scorer.curve_point(params, data)

    def results(self, params: Params, data: Any) -> Results:
        results = self.parts.scorer.results(params, data)
        return replace(results, details={**self.parts.data.description, **results.details})

    def predictor(self, params: Params) -> Predictor:
        return self.parts.model.predictor(params)

    def check_source(self, details: Mapping[str, Any]) -> None:
        self.parts.model.check_source(details)

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self.parts.data.seen_rows()

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.parts.data.item_digests()
