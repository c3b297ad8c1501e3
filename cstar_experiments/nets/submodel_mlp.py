"""The C*-algebra MLP over matrices, whose diagonal entries are its sub-models."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from cstar_experiments.algebras import Algebra, AlgebraError, BlockDiagonal
from cstar_experiments.layers.dropout import keep_mask
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.nets import submodel_methods as methods
from cstar_experiments.nets.submodel_dropout import masked
from cstar_experiments.nets.submodel_methods import Activation, Layer, Outputs, SkipLayer

METHODS = ("auto", "literal", "column", "folded")
_COSTS: dict[str, Callable[[int, int, Sequence[int]], int]] = {
    "literal": methods.literal_cost,
    "column": methods.column_cost,
    "folded": methods.folded_cost,
}


class Prepared(NamedTuple):
    """The weights of all blocks of one size, in the form that their method reads."""

    layers: list[Layer] | None
    skips: list[SkipLayer] | None


class SubmodelMLP(nn.Module):
    """An MLP whose weights are block-diagonal matrices, with the activation on the diagonal.

        z_l = W_l σ(z_{l−1}) + b_l

    A sample for sub-model j is zero but for entry (j, j), and the output's entry (j, j) is the
    prediction. Every `method` computes the same function of the same parameters.

    Attributes:
        algebra: `Diagonal`, `BlockDiagonal` or `Matrices`.
        units: The widths, from the input to the output.
        method: `literal`, `column`, `folded`, or `auto` for the one with the fewest operations.
        initialisation: `standard` preserves variance. `calibrated` is 4 / (inputs · size²).
        dropout: The share of its own hidden units that a sub-model drops, under a `dropout` key.

    >>> import jax
    >>> from cstar_experiments.algebras import Matrices
    >>> net = SubmodelMLP(Matrices(3), units=(5, 8, 2))
    >>> x = jnp.ones((3, 4, 5))  # sub-model, sample, feature
    >>> net.apply(net.init(jax.random.key(0), x), x).diagonal.shape
    (3, 4, 2)
    """

    algebra: Algebra
    units: Sequence[int]
    method: str = "auto"
    initialisation: str = "standard"
    activation: Activation = nn.leaky_relu
    param_dtype: Any = jnp.float32
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.algebra, BlockDiagonal) or self.algebra.field != "real":
            raise AlgebraError(
                "Sub-models need real diagonal, block_diagonal or matrix weights. In an algebra "
                "such as the circulant matrices, every diagonal entry is the same function, so "
                "all sub-models would be one net trained on the pooled data."
            )
        if self.method not in METHODS:
            raise AlgebraError(
                f"Sub-models have no method '{self.method}'. Valid choices: {', '.join(METHODS)}."
            )
        if self.initialisation not in ("standard", "calibrated"):
            raise AlgebraError("initialisation must be standard or calibrated.")
        super().__post_init__()

    def __call__(self, x: Float[Array, "submodels batch inputs"]) -> Outputs:
        if x.shape[::2] != (sum(self.blocks()), self.units[0]) or x.ndim != 3:
            expected = f"{sum(self.blocks())} sub-models × batch × {self.units[0]} inputs"
            raise AlgebraError(f"The input must be {expected}; got shape {x.shape}.")
        dropping = self.dropout and self.has_rng("dropout")
        masks = self.masks(self.make_rng("dropout"), x.shape[1]) if dropping else ()
        return self.run(self.prepare(x.shape[1]), x, masks)

    @nn.compact
    def layers(self) -> list[list[Layer]]:
        """The weights, for each size of block in the order of `members`."""
        return [
            [
                self._layer(len(members), members.shape[1], depth)
                for depth in range(len(self.units) - 1)
            ]
            for members in self.members()
        ]

    def prepare(self, batch: int, diagonal_only: bool = False) -> list[Prepared]:
        """The weights in the form that the method reads, for `batch` samples per sub-model.

        This work is done once. `run` and `predict` then take the samples in chunks of any size.
        With `diagonal_only`, the result serves `predict` alone.
        """
        return [
            Prepared(None, methods.fold(layers, diagonal_only))
            if self._method(members.shape[1], batch, diagonal_only) == "folded"
            else Prepared(layers, None)
            for members, layers in zip(self.members(), self.layers(), strict=True)
        ]

    @nn.nowrap
    def masks(self, key: Array, batch: int) -> list[Float[Array, "submodels batch _"]]:
        """Dropout's factors for each hidden layer, which `run` takes."""
        if not self.dropout:
            return []
        size = sum(self.blocks())
        return [
            keep_mask(jax.random.fold_in(key, depth), self.dropout, (size, batch, width))
            for depth, width in enumerate(self.units[1:-1])
        ]

    @nn.nowrap
    def run(
        self,
        prepared: Sequence[Prepared],
        x: Float[Array, "submodels batch i"],
        masks: Sequence[Array] = (),
    ) -> Outputs:
        """The outputs for `x`, from what `prepare` returned and, for dropout, `masks`."""
        groups = zip(prepared, *map(self._split, (x, *masks)), strict=True)
        parts = [self._run(weights, part, own) for weights, part, *own in groups]
        return Outputs(*(self._join(arrays) for arrays in zip(*parts, strict=True)))

    @nn.nowrap
    def predict(
        self, prepared: Sequence[Prepared], x: Float[Array, "submodels batch i"]
    ) -> Float[Array, "submodels batch o"]:
        """Each sub-model's prediction alone, without dropout or the off-diagonal terms."""
        return self._join(
            [
                self._run(weights, part).diagonal
                if weights.skips is None
                else methods.run_folded(weights.skips, part, self.activation)
                for weights, part in zip(prepared, self._split(x), strict=True)
            ]
        )

    @nn.nowrap
    def members(self) -> list[np.ndarray]:
        """For each size of block, its sub-models' numbers, one block per row."""
        blocks = np.array(self.blocks())
        starts = np.cumsum(blocks) - blocks
        return [starts[blocks == size, None] + np.arange(size) for size in np.unique(blocks)]

    @nn.nowrap
    def flops(self, batch: int) -> int:
        """The operations in one forward and backward pass of `batch` samples per sub-model."""
        return sum(
            6 * _COSTS[self._method(size, batch, False)](size, batch, self.units)
            for size in self.blocks()
        )

    @nn.nowrap
    def activation_bytes(self, batch: int) -> int:
        """Roughly, the memory of that pass besides the weights and their gradients."""
        inputs, hidden = self.units[0], 3 * sum(self.units[1:])
        total = 0
        for size in self.blocks():
            method = self._method(size, batch, False)
            if method == "literal":
                total += batch * size**3 * (2 * inputs + hidden)
            elif method == "column":
                total += batch * size * (inputs + size * hidden)
            else:
                total += batch * size * (inputs + hidden + 3 * size * self.units[-1])
                total += (size * len(self.units) * max(self.units[1:])) ** 2
        return 4 * total

    @nn.nowrap
    def blocks(self) -> tuple[int, ...]:
        assert isinstance(self.algebra, BlockDiagonal)
        return self.algebra.blocks

    @nn.nowrap
    def _layer(self, count: int, size: int, depth: int) -> Layer:
        inputs, outputs = self._inputs(depth), self.units[depth + 1]
        if self.initialisation == "calibrated":
            variance = 4 / (inputs * sum(self.blocks()) ** 2)
        else:
            # Only one row of the input is non-zero, so the first layer sums over fewer terms.
            variance = 1 / (inputs * (size if depth else 1))

        draw = partial(uniform, dtype=self.param_dtype, bound=(3 * variance) ** 0.5)
        name = f"size{size}_layer{depth}"
        if depth:
            kernel = self.param(f"{name}_kernel", draw, (count, size, outputs, size, inputs))
        else:
            # Stored by column, the way that the fast methods read the first layer.
            stored = self.param(f"{name}_kernel", draw, (count, size, size, outputs, inputs))
            kernel = jnp.einsum("gmkoi->gkomi", stored)
        shape = (count, size, size, outputs)
        return Layer(kernel, self.param(f"{name}_bias", nn.zeros, shape, self.param_dtype))

    @nn.nowrap
    def _inputs(self, depth: int) -> int:
        return self.units[depth]

    @nn.nowrap
    def _method(self, size: int, batch: int, diagonal_only: bool) -> str:
        if self.method != "auto":
            return self.method
        folded = methods.folded_cost(size, batch, self.units, diagonal_only)
        return "folded" if folded < methods.column_cost(size, batch, self.units) else "column"

    @nn.nowrap
    def _run(
        self, weights: Prepared, x: Float[Array, "g j batch i"], masks: Sequence[Array] = ()
    ) -> Outputs:
        activation = masked(self.activation, masks)
        if weights.layers is None:
            return methods.folded(weights.skips or [], x, activation)
        if self.method == "literal":
            return methods.literal(weights.layers, x, activation)
        thin = methods.thin_saving(x.shape[1], x.shape[2], self.units) > 0
        return methods.column(weights.layers, x, activation, thin)

    @nn.nowrap
    def _split(self, x: Array) -> list[Array]:
        groups = self.members()
        if len(groups) == 1:
            return [x.reshape(*groups[0].shape, *x.shape[1:])]
        return [x[members] for members in groups]

    @nn.nowrap
    def _join(self, parts: Sequence[Array]) -> Array:
        joined = jnp.concatenate([part.reshape(-1, *part.shape[2:]) for part in parts])
        if len(parts) == 1:
            return joined
        return joined[np.argsort(np.concatenate([m.ravel() for m in self.members()]))]


def submodel_loss(
    errors: Float[Array, "submodels batch _"], outputs: Outputs, penalty: float = 0.5
) -> Float[Array, ""]:
    """The paper's loss, given the element-wise `errors` of the predictions.

    Each sub-model's error plus `penalty` times the squares off the diagonal in its row and column,
    averaged over samples and outputs, then summed over sub-models.
    """
    return (errors + penalty * outputs.off_diagonal).mean((1, 2)).sum()
