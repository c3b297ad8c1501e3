"""What the training loop needs from an experiment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.records.metrics import Metric, undeclared
from cstar_experiments.settings import Settings

#: Nested dictionaries of arrays, as Flax's `init` returns them.
Params = Any
S = TypeVar("S", bound=Settings)
#: Factors on the learning rate, as functions of the share of training that is done.
SCHEDULES: dict[str, Callable[[Array], Array | float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + jnp.cos(jnp.pi * done)) / 2,
}


class Cost(NamedTuple):
    """Rough needs of one training step, for ordering cells and refusing what cannot fit."""

    flops: float
    #: Bytes of data and activations; the loop adds the weights and the optimiser's state.
    memory: float


@dataclass(frozen=True)
class Results:
    """What a task adds to the record once it has trained."""

    #: The final scores. The loop adds `loss` and `parameters`.
    metrics: dict[str, float]
    #: Anything else for the record, as JSON values.
    details: dict[str, Any] = field(default_factory=dict)
    #: uint8 arrays: height × width × 3 is saved as a PNG, and a stack of those as a GIF.
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    #: Collections to keep beside the weights, because prediction needs them.
    weights: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Predictor:
    """A trained net as a function of raw inputs. `load` answers through its task's."""

    #: From raw inputs to each sub-model's scores or values: sub-models × items × outputs. A
    #: single net is one sub-model.
    outputs: Callable[..., Any]
    #: For a classifier, the label of each output: a name, a number or a boolean.
    classes: Sequence[Any] = ()

    def scores(self, x: Any, submodel: int | None = None, **options: Any) -> np.ndarray:
        """One sub-model's outputs, or the mean of all."""
        outputs = np.asarray(self.outputs(x, **options))
        return outputs[chosen(submodel, len(outputs))].mean(0)

    def predict(self, x: Any, submodel: int | None = None, **options: Any) -> np.ndarray:
        """The label of the class with the highest score, or else the values."""
        scores = self.scores(x, submodel, **options)
        return np.array(self.classes)[scores.argmax(-1)] if len(self.classes) else scores


class Predicting(Protocol):
    """What `load` needs of a task."""

    def init(self, key: Array) -> Params: ...

    def predictor(self, params: Params) -> Predictor: ...


class Task(ABC, Generic[S]):
    """An experiment's data, model, loss and metrics.

    The constructor reads and checks the input, and raises `InputError` for whatever is wrong with
    it. A sweep calls it for every cell, finished or not, so it keeps slow work behind a cache or
    leaves it to `data`. If the settings have an `algebra` field, it holds the algebra itself.
    """

    settings_type: ClassVar[type[Settings]]
    #: Raised whenever a change to this package alters the task's results, and its subclasses'.
    revision: ClassVar[int] = 1
    #: The axes of a weight that may run over sub-models, where `devices` can split it.
    submodel_axes: ClassVar[tuple[int, ...]] = ()
    #: The schedule that applies unless the `schedule` key names another.
    usual_schedule: ClassVar[str] = "constant"
    #: The settings that decide which items it validates on. A warm start on the same data has to
    #: keep them, or it would score items that its source trained on.
    split_keys: ClassVar[tuple[str, ...]] = ()
    #: Whether one compiled call loops over many steps. On a CPU, XLA runs convolutions several
    #: times slower inside a loop, so a task that has Flax's makes a call per step.
    looped: bool = True

    #: The number of training steps.
    steps: int
    #: For each data set, by name, a digest of its decoded contents.
    fingerprints: Mapping[str, str]
    #: For each data set, the names of its classes, pictures or objects. Those of a user's
    #: `dataset` are part of the run hash.
    data_names: Mapping[str, Sequence[str]] = {}
    #: Caveats that every report on this run must show, such as stand-in data.
    notes: Sequence[str] = ()
    #: What was read and what was ignored, in a line that is printed before training.
    data_summary: str = ""
    #: Added to the revision, for a correction that alters the results of some settings only.
    extra_revision: int = 0

    def __init__(self, settings: S, data_dir: Path) -> None:
        self.settings = settings

    @classmethod
    def from_record(cls, settings: S, details: Mapping[str, Any]) -> Predicting | None:
        """Enough of the task for `init` and `predictor`, or None if that takes its data."""
        return None

    def declared_metrics(self) -> dict[str, Metric]:
        """The split and direction of what `results` scores. The first `val` metric is the one that
        `keep_best`, a search and `compare` go by."""
        return {}

    @cached_property
    def validation_metrics(self) -> Sequence[str]:
        """The metrics by which settings may be chosen, the main one first."""
        return [name for name, metric in self.declared_metrics().items() if metric.split == "val"]

    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def init(self, key: Array) -> Params:
        """The initial weights, with any state that is not trained. Compiled."""

    def is_trained(self, collection: str) -> bool:
        """Whether the optimiser moves this top-level entry of what `init` returns."""
        return collection != "batch_stats"

    @abstractmethod
    def data(self) -> Any:
        """A tree of arrays that is put on the device once and passed to the methods below."""

    def batches(self, start: int, count: int) -> Any:
        """For `count` steps from `start`, a tree of small NumPy arrays with one row per step.

        A step's row depends on the settings and its number alone, so that a resumed run sees what
        an unbroken one would.
        """
        return None

    @abstractmethod
    def loss(self, params: Params, data: Any, batch: Any, key: Array) -> Any:
        """One step's loss; or that and the new values of collections that are not trained.

        Compiled; `key` derives from the seed and the step.
        """

    def loss_and_grad(
        self, params: Params, data: Any, batch: Any, key: Array
    ) -> tuple[Any, Params]:
        """What `loss` returns, and its gradient by the trained collections, as JAX gives it."""
        trained, state = divided(self, params)

        def loss(trained: Params) -> tuple[Array, Any]:
            value = self.loss(joined(trained, state), data, batch, key)
            return loss_and_state(value)[0], value

        (_, value), grads = jax.value_and_grad(loss, has_aux=True)(trained)
        return value, grads

    def schedule(self, step: Array) -> Array | float:
        """The factor on the learning rate. Compiled."""
        return SCHEDULES[self.usual_schedule](step / self.steps)

    @abstractmethod
    def curve_point(self, params: Params, data: Any) -> Mapping[str, float | np.ndarray]:
        """Cheap scores during training. An array is a picture, as in `Results`."""

    @abstractmethod
    def results(self, params: Params, data: Any) -> Results: ...

    def predictor(self, params: Params) -> Predictor:
        """The trained net as a function of raw inputs, for `load` and `cstar-predict`."""
        raise InputError(f"{type(self).__name__} has no method `predictor`, so it cannot predict.")

    def check_source(self, details: Mapping[str, Any]) -> None:
        """Refuses to start from the weights of the run with these details, if they would mean
        something else here."""

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Of the items that it trains on, and of those that it scores. A warm start is refused if
        its source trained on one of the latter."""
        return None

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        """Digests of the rows that the net has seen, which are kept beside its weights."""
        return {}


def metric_of(task: Task, name: str) -> Metric:
    return task.declared_metrics().get(name) or undeclared(name)


def divided(task: Task, params: Params) -> tuple[Params, dict[str, Any]]:
    """The trained collections, and the others."""
    if not isinstance(params, Mapping) or all(map(task.is_trained, params)):
        return params, {}
    trained = {key: value for key, value in params.items() if task.is_trained(key)}
    return trained, {key: value for key, value in params.items() if key not in trained}


def joined(trained: Params, state: Mapping[str, Any]) -> Params:
    return {**trained, **state} if state else trained


def loss_and_state(value: Any) -> tuple[Array, Mapping[str, Any]]:
    """What `Task.loss` returned, in its longer form."""
    return value if isinstance(value, tuple) else (value, {})


def chosen(submodel: object, count: int) -> list[int]:
    """The sub-model of that number, or all for None."""
    if submodel is None:
        return list(range(count))
    if not isinstance(submodel, int | np.integer) or not 0 <= submodel < count:
        raise InputError(f"submodel is {submodel!r}, but this run has 0 to {count - 1}.")
    return [int(submodel)]
