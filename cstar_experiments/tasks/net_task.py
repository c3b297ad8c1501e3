"""What the package's tasks share: one Flax module, which a record's details are enough to build."""

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import flax.linen as nn
import jax
import optax
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.layers.activations import nonlinearity
from cstar_experiments.nets.calling import in_training, mode
from cstar_experiments.settings import MODEL_KEYS, Model, Settings, stock_value
from cstar_experiments.training.task import Params, Task

S = TypeVar("S", bound=Settings)
#: Folded into a step's key. Scenes fold in their rays' numbers, which lie below these.
DROPOUT, AUGMENT, TURN, INPUT_DROPOUT = (2**31 - number for number in range(1, 5))
_ERRORS = {"squared": lambda y, target: (y - target) ** 2, "huber": optax.huber_loss}


class NetTask(Task[S]):
    net: Any

    def _build(self, details: Mapping[str, Any]) -> None:
        """Makes `net`, and all else that `predictor` reads, from the settings and what the record
        keeps of the data. Training builds it this way too, so that the two cannot differ."""
        raise NotImplementedError

    @classmethod
    def from_record(cls, settings: S, details: Mapping[str, Any]) -> Self | None:
        task = cls.__new__(cls)
        task.settings = settings
        try:
            task._build(details)
        except (KeyError, AttributeError, NotImplementedError):
            return None  # The record is an older one, or a subclass reads the data.
        return task

    def is_trained(self, collection: str) -> bool:
        return collection == "params"

    @property
    def _nonlinearity(self) -> Callable[[Array], Array]:
        name = stock_value(self.settings, "nonlinearity")
        return nonlinearity(name, getattr(self.settings, "slope", 0.01))

    @property
    def _dropout(self) -> float:
        return stock_value(self.settings, "dropout")

    def _forward(self, params: Params, key: Array, *inputs: Any) -> tuple[Any, dict[str, Any]]:
        return in_training(self.net, params, jax.random.fold_in(key, DROPOUT), *inputs)

    def _errors(self, values: Array, targets: Array) -> Array:
        return _ERRORS[stock_value(self.settings, "loss")](values, targets)

    def _class_errors(self, logits: Array, labels: Array) -> Array:
        """For each class, or under cross-entropy one for all, on the last axis."""
        if self._probabilistic:
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels)[..., None]
        return self._errors(logits, jax.nn.one_hot(labels, logits.shape[-1]))

    @property
    def _probabilistic(self) -> bool:
        return stock_value(self.settings, "loss") == "cross_entropy"

    def _own_model(self, model: Model, item: tuple[int, ...], outputs: int) -> nn.Module:
        """A user's model, which must map a batch of such items to `outputs` numbers each."""
        build: Any = model.build
        offered = {key: getattr(self.settings, key) for key in MODEL_KEYS} | {"outputs": outputs}
        offered |= {"nonlinearity": self._nonlinearity, "dropout": self._dropout}
        try:
            net = build(**{k: v for k, v in offered.items() if model.takes(k) and v is not None})
        except TypeError as error:
            raise InputError(f"Cannot build model={model.name}: {error}.") from error
        if not isinstance(net, nn.Module):
            raise InputError(f"model={model.name} must be a flax.linen.Module.")
        y = jax.eval_shape(
            lambda x: net.init_with_output(jax.random.key(0), x, **mode(net, False))[0],
            jax.ShapeDtypeStruct((2, *item), "float32"),
        )
        if (shape := getattr(y, "shape", type(y).__name__)) != (2, outputs):
            raise InputError(
                f"model={model.name} must map inputs of shape {(2, *item)} to {(2, outputs)}, but "
                f"gives {shape}. A field called `outputs` is set to {outputs} for it."
            )
        return net


def with_state(loss: Array, state: dict[str, Any]) -> Any:
    """What `Task.loss` returns: the loss alone, for a net without state."""
    return (loss, state) if state else loss
