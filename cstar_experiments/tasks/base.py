"""What the training loop needs from an experiment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.settings import Settings

#: Nested dictionaries of arrays, as Flax's `init` returns them.
Params = Any
S = TypeVar("S", bound=Settings)


class Cost(NamedTuple):
    """Rough needs of one training step, for ordering cells and refusing what cannot fit."""

    flops: float
    #: Bytes of data and activations; the loop adds the weights and the optimiser's state.
    memory: float


@dataclass(frozen=True)
class Results:
    #: The final scores. The loop adds `loss` and `parameters`.
    metrics: dict[str, float]
    #: Anything else for the record, as JSON values.
    details: dict[str, Any] = field(default_factory=dict)
    #: uint8 arrays: height × width × 3 is saved as a PNG, and a stack of those as a GIF.
    pictures: dict[str, np.ndarray] = field(default_factory=dict)


class Task(ABC, Generic[S]):
    """An experiment's data, model, loss and metrics.

    The constructor reads and checks the input, and raises `InputError` for whatever is wrong with
    it. A sweep calls it for every cell, finished or not, so it keeps slow work behind a cache or
    leaves it to `data`. If the settings have an `algebra` field, it holds the algebra itself.
    """

    settings_type: ClassVar[type[Settings]]
    #: Raised whenever a change to the code alters this task's results.
    revision: ClassVar[int]
    #: The axes of a weight that may run over sub-models, where `devices` can split it.
    submodel_axes: ClassVar[tuple[int, ...]] = ()
    #: Whether one compiled call loops over many steps. On a CPU, XLA runs convolutions several
    #: times slower inside a loop, so a task that has them makes a call per step.
    looped: bool = True

    #: The number of training steps.
    steps: int
    #: For each data set, by name, a digest of its decoded contents.
    fingerprints: Mapping[str, str]
    #: Caveats that every report on this run must show, such as stand-in data.
    notes: Sequence[str] = ()
    #: The `val_` metrics that `results` will hold, the main one first.
    validation_metrics: Sequence[str] = ()

    def __init__(self, settings: S, data_dir: Path) -> None:
        self.settings = settings

    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def init(self, key: Array) -> Params:
        """The initial weights. Compiled."""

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
    def loss(self, params: Params, data: Any, batch: Any, key: Array) -> Array:
        """One step's loss. Compiled; `key` derives from the seed and the step."""

    def loss_and_grad(
        self, params: Params, data: Any, batch: Any, key: Array
    ) -> tuple[Array, Params]:
        """As `jax.value_and_grad`; the loop conjugates complex gradients."""
        return jax.value_and_grad(self.loss)(params, data, batch, key)

    def schedule(self, step: Array) -> Array | float:
        """The factor on the learning rate. Compiled."""
        return 1.0

    @abstractmethod
    def curve_point(self, params: Params, data: Any) -> Mapping[str, float | np.ndarray]:
        """Cheap scores during training. An array is a picture, as in `Results`."""

    @abstractmethod
    def results(self, params: Params, data: Any) -> Results: ...


def epoch_steps(samples: int, batch_size: int, what: str = "training samples") -> int:
    """The steps in one epoch, whose last partial batch is dropped."""
    if batch_size > samples:
        raise InputError(
            f"batch_size is {batch_size}, but there are only {samples} {what}. "
            f"Pass batch_size={samples} or less."
        )
    return samples // batch_size


def shuffled_batches(
    items: np.ndarray, batch_size: int, seed: int, start: int, count: int
) -> np.ndarray:
    """Batches from the last axis of `items`, reshuffled each epoch: count × ... × batch_size."""
    per_epoch = items.shape[-1] // batch_size
    first, offset = divmod(start, per_epoch)
    epochs = []
    for epoch in range(first, (start + count - 1) // per_epoch + 1):
        order = np.random.default_rng([seed, 1, epoch]).permuted(items, axis=-1)
        split = order[..., : per_epoch * batch_size].reshape(*items.shape[:-1], per_epoch, -1)
        epochs.append(np.moveaxis(split, -2, 0))
    return np.concatenate(epochs)[offset : offset + count]


def in_chunks(score: Callable[[np.ndarray], Array], items: np.ndarray, size: int) -> np.ndarray:
    """Applies `score` to `size` of `items` at a time, and joins the outputs' first axes.

    The last chunk is padded, so that a compiled `score` sees one shape.
    """
    padded = np.concatenate([items, np.repeat(items[:1], -len(items) % size, axis=0)])
    chunks = [np.asarray(score(padded[i : i + size])) for i in range(0, len(padded), size)]
    return np.concatenate(chunks)[: len(items)]
