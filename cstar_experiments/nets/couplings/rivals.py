"""The usual ways to share data, which the other couplings are measured against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.nets.couplings.base import Coupling, Layer, Weights

#: For one local step: the layers, the inputs, and from the outputs the sum of the clients' losses.
Problem = tuple[Sequence[Layer], Array, Callable[[Array], Array]]
#: For each layer, the inputs and the scaled gradients so far: clients × samples × units.
Factors = list[tuple[Array, Array]]
#: Each is compiled on its own, and reads all before it.
MAX_LOCAL_STEPS = 50


@dataclass(frozen=True)
class Trunk(Coupling):
    """All sub-models share the hidden layers, and each has a last layer of its own."""

    personal = ("own_kernel", "own_bias")

    def weights(self, layer: Layer, key: Array) -> Weights:
        if not layer.last:
            return layer.shared_weights(key)
        return {f"own_{name}": array for name, array in layer.own_weights(key).items()}

    def apply(self, layer: Layer, weights: Weights, h: Array) -> Array:
        if layer.last:
            return layer.own(h, weights["own_kernel"], weights["own_bias"])
        return layer.activation(layer.shared(h, **weights))

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        """Diagonal weights lie in every algebra that has sub-models."""


@dataclass(frozen=True)
class Indicator(Coupling):
    """One net that is told whose sample it sees, as if by an input for each sub-model.

    Such an input adds a bias of that sub-model's own to the first layer.
    """

    personal = ("own_bias",)

    def weights(self, layer: Layer, key: Array) -> Weights:
        own = {"own_bias": jnp.zeros((layer.submodels, layer.outputs))}
        return layer.shared_weights(key) | (own if layer.number == 0 else {})

    def apply(self, layer: Layer, weights: Weights, h: Array) -> Array:
        z = layer.shared(h, weights["kernel"], weights["bias"])
        if layer.number == 0:
            z += jnp.expand_dims(weights["own_bias"], range(1, z.ndim - 1))
        return layer.activation(z)

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        """Diagonal weights lie in every algebra that has sub-models."""


@dataclass(frozen=True)
class FedAvg(Coupling):
    """One net. In a round, each sub-model takes SGD steps from it, and their weights are averaged.

    A client's weights after t steps are W + Σ_{s≤t} h_sᵀ δ_s, for each step's inputs h and scaled
    gradients δ of the outputs. `mean_change` keeps those factors, and so no copy of the net.
    """

    local_steps: int = 3
    #: After the last round, each sub-model trains a copy for so many passes over its data.
    fine_tuning: int = 0

    def __post_init__(self) -> None:
        check_count("coupling.local_steps", self.local_steps)
        check_count("coupling.fine_tuning", self.fine_tuning, 0)
        if self.local_steps > MAX_LOCAL_STEPS:
            raise AlgebraError(f"coupling.local_steps is limited to {MAX_LOCAL_STEPS}.")

    def weights(self, layer: Layer, key: Array) -> Weights:
        return layer.shared_weights(key)

    def apply(self, layer: Layer, weights: Weights, h: Array) -> Array:
        return layer.activation(_affine(layer, weights, h))

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        if any(layer.window for layer in layers):
            raise AlgebraError("FedAvg takes dense layers only.")

    def mean_change(
        self,
        weights: Sequence[Weights],
        problem: Callable[[int], Problem],
        rate: float,
        importance: ArrayLike | None = None,
    ) -> tuple[Float[Array, ""], list[Weights]]:
        """The mean loss of a round, and the mean of what its steps add to the clients' weights.

        `importance` weighs each client in the latter mean, and averages 1.
        """
        dtype = weights[0]["kernel"].dtype

        def step(factors: Factors, number: int) -> tuple[Array, Factors]:
            layers, x, total = problem(number)

            def loss(probes: Sequence[Array]) -> tuple[Array, list[Array]]:
                seen = [x]
                for layer, own, (h, d), probe in zip(layers, weights, factors, probes, strict=True):
                    z = _affine(layer, own, seen[-1]) + (seen[-1] @ h.mT + 1) @ d
                    seen.append(layer.activation(z + probe))
                return total(seen[-1]), seen[:-1]

            probes = [jnp.zeros((*x.shape[:2], layer.outputs), dtype) for layer in layers]
            (value, seen), slopes = jax.value_and_grad(loss, has_aux=True)(probes)
            new = [(h, -rate * slope) for h, slope in zip(seen, slopes, strict=True)]
            return value, jax.tree.map(lambda *rows: jnp.concatenate(rows, 1), factors, new)

        layers, x, _ = problem(0)
        sizes = [(layer.inputs, layer.outputs) for layer in layers]
        factors = jax.tree.map(lambda units: jnp.zeros((len(x), 0, units), dtype), sizes)
        values = []
        for number in range(self.local_steps):
            value, factors = step(factors, number)
            values.append(value)
        if importance is not None:
            factors = [(h, d * jnp.reshape(importance, (-1, 1, 1))) for h, d in factors]
        flat = jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2), factors)
        changes = [{"kernel": h.T @ d / len(x), "bias": d.sum(0) / len(x)} for h, d in flat]
        return jnp.stack(values).mean(), changes


def _affine(layer: Layer, weights: Weights, h: Array) -> Array:
    """Once fine-tuned, each sub-model has weights of its own."""
    return (layer.own if weights["bias"].ndim == 2 else layer.shared)(h, **weights)
