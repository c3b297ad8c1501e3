"""Sub-models that combine a few shared layers, each with coefficients of its own.

Add R rows, the hubs, to the matrices. U[r, j] = B_r for every j, V[j, r] = c[j, r] · 1, and E keeps
the diagonal. `Mixture` is σ(E(VU) x), whose weights are diagonal, and `Hub` is E(V σ(U x)), which
leaves the diagonal. Both have the same parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.nets.couplings.base import Coupling, Layer, Weights

#: Adam takes steps of one size for all weights. This factor lets the coefficients converge first.
SHARPNESS = 10
MAX_RANK = 1000


@dataclass(frozen=True)
class Mixture(Coupling):
    """h ↦ σ(Σ_r c[j, r] (B_r h + b_r)) for sub-model j, with c = √R softmax(10 a)."""

    #: R, the number of shared layers at each depth.
    rank: int = 4
    personal = ("logits",)

    def __post_init__(self) -> None:
        check_count("coupling.rank", self.rank)
        if self.rank > MAX_RANK:
            raise AlgebraError(f"coupling.rank is {self.rank}, and the limit is {MAX_RANK:,}.")

    def weights(self, layer: Layer, key: Array) -> Weights:
        shared, own = jax.random.split(key)
        logits = jax.random.normal(own, (layer.submodels, self.rank)) / SHARPNESS
        return layer.shared_weights(shared, self.rank) | {"logits": logits}

    def apply(self, layer: Layer, weights: Weights, h: Array) -> Array:
        z = layer.shared(h, weights["kernel"], weights["bias"])
        return layer.activation(self._combined(weights, z))

    def shares(self, weights: Weights) -> Float[Array, "submodels rank"]:
        """c / √R, whose rows sum to 1."""
        return jax.nn.softmax(SHARPNESS * weights["logits"])

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        """Diagonal weights lie in every algebra that has sub-models."""

    def _combined(self, weights: Weights, z: Array) -> Array:
        c = jnp.expand_dims(self.rank**0.5 * self.shares(weights), (*range(1, z.ndim - 2), -1))
        return (c * z).sum(-2)


@dataclass(frozen=True)
class Hub(Mixture):
    """h ↦ Σ_r c[j, r] σ(B_r h + b_r), and the last layer as in `Mixture`."""

    def apply(self, layer: Layer, weights: Weights, h: Array) -> Array:
        z = layer.shared(h, weights["kernel"], weights["bias"])
        return self._combined(weights, layer.activation(z))

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        Coupling.check(self, blocks, layers)
