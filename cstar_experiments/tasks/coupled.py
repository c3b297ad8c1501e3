"""The `coupling` key of the tasks that have sub-models."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from cstar_experiments.algebras import Real
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import CoupledNet, Coupling, FedAvg, Graph
from cstar_experiments.nets.submodel_methods import Activation
from cstar_experiments.records.sources import imported, is_outside
from cstar_experiments.settings import DENSE, stock_value


def coupling_of(settings: Any, federated: bool = False) -> Coupling | None:
    """None for the dense one. Only a task that is `federated` can train in FedAvg's rounds."""
    node = stock_value(settings, "coupling")
    if node == DENSE:
        return None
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
    if getattr(getattr(settings, "model", None), "build", None):
        raise InputError(f"coupling={name} joins the layers of our nets, and not those of a model.")
    return coupling


def coupled_net(
    settings: Any,
    coupling: Coupling,
    units: Sequence[int],
    activation: Activation,
    shape: Sequence[int] | None = None,
) -> CoupledNet:
    dropout = stock_value(settings, "dropout")
    return CoupledNet(settings.algebra, units, coupling, settings.init, activation, dropout, shape)


def idle_keys(config: Mapping[str, Any]) -> set[str]:
    """A coupling has one method, and only a graph has outputs off the diagonal."""
    node = config.get("coupling")
    if not (isinstance(node, Mapping) and "_target_" in node):
        return set()
    run = getattr(imported("coupling", node["_target_"]), "run", Graph.run)
    return {"method", "penalty"} if run is Coupling.run else {"method"}


def check_coupling(net: Any, coupling: Coupling | None) -> None:
    """Finds what would give wrong scores in silence: a user's subclass that builds a net without
    the coupling, and a user's coupling that mixes the sub-models' samples."""
    if coupling is None:
        return
    if not isinstance(net, CoupledNet):
        raise InputError("coupling has no effect here: this task's net does not read it.")
    if not is_outside(type(coupling)):
        return
    name, size = type(coupling).__name__, net.algebra.size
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
