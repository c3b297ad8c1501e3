"""Separate MLPs with skip connections, as a control for the noncommutative net."""

from collections.abc import Sequence
from itertools import accumulate

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.errors import unknown
from cstar_experiments.nets.submodel_dropout import masked
from cstar_experiments.nets.submodel_methods import Layer, Outputs, SkipLayer, stacked_product
from cstar_experiments.nets.submodel_mlp import Prepared, SubmodelMLP


class SkipMLP(SubmodelMLP):
    """Each layer of a sub-model reads its input and all its earlier hidden layers.

    A noncommutative sub-model is such a net too (see `submodel_methods.fold`), but its skips are
    products of weights that all sub-models train. Here they are free, and nothing is shared.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.blocks()) > 1:
            raise AlgebraError("The nets of model=skips do not interact. Pass algebra=diagonal.")

    def prepare(self, batch: int, diagonal_only: bool = False) -> list[Prepared]:
        if diagonal_only and self.method == "folded":
            return [Prepared(None, _folded(layers, self.units)) for layers in self.layers()]
        return super().prepare(batch, diagonal_only)

    @nn.nowrap
    def flops(self, batch: int) -> int:
        weights = sum(self._inputs(depth) * size for depth, size in enumerate(self.units[1:]))
        return 6 * len(self.blocks()) * batch * weights

    @nn.nowrap
    def activation_bytes(self, batch: int) -> int:
        read = sum(map(self._inputs, range(len(self.units) - 1)))
        return super().activation_bytes(batch) + 4 * len(self.blocks()) * batch * read

    @nn.nowrap
    def _inputs(self, depth: int) -> int:
        return sum(self.units[: depth + 1])

    @nn.nowrap
    def _method(self, size: int, batch: int, diagonal_only: bool) -> str:
        return "column"

    @nn.nowrap
    def _run(
        self, weights: Prepared, x: Float[Array, "g j batch i"], masks: Sequence[Array] = ()
    ) -> Outputs:
        activation, read = masked(self.activation, masks), x[:, 0]
        for kernel, bias in weights.layers or ():
            z = stacked_product(kernel[:, 0, :, 0], read) + bias[:, 0]
            read = jnp.concatenate([read, activation(z)], -1)
        return Outputs(z[:, None], jnp.zeros_like(z[:, None]))


def _folded(layers: Sequence[Layer], units: Sequence[int]) -> list[SkipLayer]:
    """The same function in the form of `fold`, whose layers read σ(z) − z in place of σ(z).

    The missing z is itself linear in what came before it, so its weights join theirs.
    """
    done: list[SkipLayer] = []
    for depth, (kernel, stored) in enumerate(layers):
        free = jnp.split(kernel[:, :, :, 0].mT, list(accumulate(units[:depth])), axis=2)
        kernels, bias = list(free), stored[:, 0]
        for earlier, weights in zip(done, free[1:], strict=True):
            for source, through in enumerate(earlier.kernels):
                kernels[source] += through @ weights
            bias += earlier.bias @ weights[:, 0]
        done.append(SkipLayer(kernels, bias))
    return done


def mlp_named(model: str, coupled: bool) -> type[SubmodelMLP]:
    """The class that a `model` setting names. `skips` is not available under a coupling."""
    models = {"cstar": SubmodelMLP} | ({} if coupled else {"skips": SkipMLP})
    if model not in models:
        raise unknown("model for this experiment and coupling", model, models)
    return models[model]
