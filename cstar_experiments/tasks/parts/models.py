"""What the models share: the keys `nonlinearity`, `dropout`, `loss`, `model` and `coupling`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array

from cstar_experiments.algebras import Real
from cstar_experiments.errors import InputError
from cstar_experiments.layers.activations import nonlinearity
from cstar_experiments.nets.calling import in_training, mode
from cstar_experiments.nets.couplings import CoupledNet, Coupling, FedAvg, Graph
from cstar_experiments.records.sources import imported, is_outside
from cstar_experiments.settings import DENSE, MODEL_KEYS, NetSettings
from cstar_experiments.training.task import Params

#: Each use of randomness in a step folds one of these into the step's key. Scenes fold in their
#: rays' numbers, which are smaller.
DROPOUT, AUGMENT, TURN, INPUT_DROPOUT = (2**31 - number for number in range(1, 5))


def activation_of(settings: NetSettings) -> Callable[[Array], Array]:
    return nonlinearity(settings.nonlinearity, getattr(settings, "slope", 0.01))


def forward(net: nn.Module, params: Params, key: Array, *inputs: Any) -> tuple[Any, dict[str, Any]]:
    """The outputs in a training step, with dropout, and the new state, such as batch statistics."""
    return in_training(net, params, jax.random.fold_in(key, DROPOUT), *inputs)


def with_state(loss: Array, state: dict[str, Any]) -> Any:
    """What `Task.loss` returns: the loss alone, for a net without state."""
    return (loss, state) if state else loss


def value_errors(loss: str, values: Array, targets: Array) -> Array:
    """Each value's error under the `loss` "squared" or "huber"."""
    return optax.huber_loss(values, targets) if loss == "huber" else (values - targets) ** 2


def class_errors(loss: str, logits: Array, labels: Array) -> Array:
    """On the last axis, an error for each class; or under cross-entropy, one for all."""
    if loss == "cross_entropy":
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels)[..., None]
    return value_errors(loss, logits, jax.nn.one_hot(labels, logits.shape[-1]))


def own_model(settings: Any, item: tuple[int, ...], outputs: int) -> nn.Module:
    """The user's `model`, checked to map each item of this shape to `outputs` numbers."""
    model = settings.model
    offered = {key: getattr(settings, key) for key in MODEL_KEYS}
    offered |= {"outputs": outputs, "nonlinearity": activation_of(settings)}
    try:
        net = model.build(**{k: v for k, v in offered.items() if model.takes(k) and v is not None})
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


def coupling_of(settings: Any, federated: bool = False) -> Coupling | None:
    """The `coupling`, or None for the dense one. FedAvg needs a task that is `federated`."""
    node = settings.coupling
    if node == DENSE:
        return None
    if not isinstance(node, dict) or "_target_" not in node:
        raise InputError(f"coupling is {node}, with no _target_. The dense one takes no arguments.")
    kind, name = imported("coupling", node["_target_"]), node.get("name", node["_target_"])
    arguments = {k: v for k, v in node.items() if k not in ("_target_", "name", "source")}
    try:
        coupling = kind(**arguments)
    except TypeError as error:
        raise InputError(f"Cannot build coupling={name}: {error}.") from error
    if not isinstance(coupling, Coupling):
        raise InputError(f"coupling={name} must be a subclass of nets.couplings.Coupling.")
    if isinstance(coupling, FedAvg) and not federated:
        raise InputError(f"coupling={name} trains in rounds, which only experiment=sharing has.")
    if isinstance(settings.algebra, Real):
        raise InputError(f"algebra=real is one net, so coupling={name} has nothing to join.")
    if settings.model.build:
        raise InputError(f"coupling={name} joins the layers of our nets, and not those of a model.")
    return coupling


def coupled_net(
    settings: Any, coupling: Coupling, units: Sequence[int], shape: Sequence[int] | None = None
) -> CoupledNet:
    """With the `shape` of an image, its hidden layers are convolutions."""
    s = settings
    return CoupledNet(s.algebra, units, coupling, s.init, activation_of(s), s.dropout, shape)


def coupling_class(config: Mapping[str, Any]) -> Any:
    """The class that a config's `coupling` names, or None for the dense one."""
    node = config.get("coupling")
    if isinstance(node, Mapping) and "_target_" in node:
        return imported("coupling", node["_target_"])
    return None


def idle_under_coupling(config: Mapping[str, Any]) -> set[str]:
    """A coupling has one `method`. The usual `run` has no outputs off the diagonal to penalise."""
    if (kind := coupling_class(config)) is None:
        return set()
    return {"method", "penalty"} if getattr(kind, "run", Graph.run) is Coupling.run else {"method"}


def check_coupling(settings: Any, net: Any) -> None:
    """Refuses what would give wrong scores in silence: a user's subclass that builds a net without
    the coupling, and a user's coupling that mixes the sub-models' samples."""
    if settings.coupling == DENSE:
        return
    if not isinstance(net, CoupledNet):
        raise InputError("coupling has no effect here: this task's net does not read it.")
    if not is_outside(type(net.coupling)):
        return
    name, size = type(net.coupling).__name__, net.algebra.size
    x = np.random.default_rng(0).normal(size=(size, 2, net.units[0])).astype(np.float32)
    params = jax.jit(net.init)(jax.random.key(0), x)
    # A weight that starts at zero would hide what it mixes.
    params = jax.tree.map(lambda weight: weight + 0.01, params)
    outputs = jax.jit(net.apply)
    before = outputs(params, x).diagonal
    if before.shape != (wanted := (size, 2, net.units[-1])):
        raise InputError(
            f"The {name} coupling gives outputs of shape {before.shape}, not {wanted}."
        )
    # JAX may share the array's memory and read it later, so it must not change in place.
    changed = x.copy()
    changed[0, 0] += 1
    after = outputs(params, changed).diagonal
    moved = ~np.isclose(after, before, rtol=1e-6, atol=0, equal_nan=True).all(-1)
    if moved.ravel()[1:].any():
        raise InputError(
            f"In the {name} coupling, one sample changes another's output. Each sub-model has "
            "samples of its own, so share weights and not activations."
        )
