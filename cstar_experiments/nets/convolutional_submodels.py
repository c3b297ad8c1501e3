"""The C*-algebra net over matrices with convolutions in place of its hidden dense layers."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError, BlockDiagonal, Matrices
from cstar_experiments.layers.activations import activate
from cstar_experiments.layers.dropout import keep_mask
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.layers.linen import AlgebraConv, AlgebraDense
from cstar_experiments.layers.windows import Window
from cstar_experiments.nets.submodel_dropout import with_zero_sample
from cstar_experiments.nets.submodel_methods import Activation, Outputs, read_columns
from cstar_experiments.nets.submodel_mlp import SubmodelMLP

WINDOW = Window.of((3, 3), strides=2)
METHODS = ("auto", "literal", "column")

#: A kernel (g, k, m, *window, i, o) and a bias (g, k, c, o), lettered as in `submodel_methods`.
Weights = tuple[Array, Array]


class SubmodelCNN(nn.Module):
    """`SubmodelMLP` on flattened images, whose hidden layers are 3 × 3 convolutions of stride 2.

    Attributes:
        shape: An image's height, width and channels.
        units: The channels of each hidden layer, and then the outputs.
        method: `literal`, or `column`, which `auto` stands for.
        dropout: As in `SubmodelMLP`, for whole channels.
    """

    algebra: BlockDiagonal
    shape: Sequence[int]
    units: Sequence[int]
    method: str = "auto"
    initialisation: str = "standard"
    activation: Activation = nn.leaky_relu
    dropout: float = 0.0

    def __post_init__(self) -> None:
        # It refuses the algebras that have no sub-models.
        SubmodelMLP(self.algebra, self.units, initialisation=self.initialisation, parent=None)
        if self.method not in METHODS:
            raise AlgebraError(
                f"Convolutional sub-models have no method '{self.method}'. Valid choices: "
                f"{', '.join(METHODS)}."
            )
        super().__post_init__()

    def __call__(self, x: Float[Array, "submodels batch pixels"]) -> Outputs:
        widths = self.units[:-1] if self.dropout and self.has_rng("dropout") else ()
        masks = [
            keep_mask(self.make_rng("dropout"), self.dropout, (*x.shape[:2], 1, 1, width))
            for width in widths
        ]
        return self.run(self.layers(), x, masks)

    @nn.compact
    def layers(self) -> list[list[Weights]]:
        """The weights, for each run of equal blocks."""
        return [
            [self._layer(f"run{run}_layer{n}", count, size, n) for n in range(len(self.units))]
            for run, (count, size) in enumerate(self._runs())
        ]

    def prepare(self, batch: int, diagonal_only: bool = False) -> list[list[Weights]]:
        return self.layers()

    @nn.nowrap
    def run(
        self, weights: Sequence[Sequence[Weights]], x: Array, masks: Sequence[Array] = ()
    ) -> Outputs:
        method = _literal if self.method == "literal" else _column
        ends = np.cumsum([count * size for count, size in self._runs()])
        parts = []
        runs = (jnp.split(array, ends[:-1]) for array in (x, *masks))
        for layers, part, *own in zip(weights, *runs, strict=True):
            blocks = layers[0][1].shape[:2]
            own = [mask.reshape(*blocks, *mask.shape[1:]).astype(x.dtype) for mask in own]
            outputs = method(layers, part.reshape(*blocks, -1, *self.shape), self.activation, own)
            parts.append([array.reshape(len(part), *array.shape[2:]) for array in outputs])
        return Outputs(*map(jnp.concatenate, zip(*parts, strict=True)))

    @nn.nowrap
    def predict(self, weights: Sequence[Sequence[Weights]], x: Array) -> Array:
        return self.run(weights, x).diagonal

    @nn.nowrap
    def flops(self, batch: int) -> int:
        first, *later = (positions * math.prod(kernel) for positions, kernel in self._sizes())
        if self.method == "literal":
            return 6 * batch * (first + sum(later)) * sum(s**4 for s in self.algebra.blocks)
        return 6 * batch * sum(s**2 * first + s**3 * sum(later) for s in self.algebra.blocks)

    @nn.nowrap
    def activation_bytes(self, batch: int) -> int:
        values = math.prod(self.shape) + 4 * sum(n * kernel[-1] for n, kernel in self._sizes())
        power = 3 if self.method == "literal" else 2
        return 4 * batch * values * sum(size**power for size in self.algebra.blocks)

    @nn.nowrap
    def _runs(self) -> list[tuple[int, int]]:
        return [(len(list(run)), size) for size, run in groupby(self.algebra.blocks)]

    @nn.nowrap
    def _sizes(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each layer's positions, and the shape of one entry's kernel."""
        *space, inputs = self.shape
        for outputs in self.units[:-1]:
            space = [-(-side // step) for side, step in zip(space, WINDOW.strides, strict=True)]
            yield math.prod(space), (*WINDOW.size, inputs, outputs)
            inputs = outputs
        yield 1, (math.prod(space) * inputs, self.units[-1])

    @nn.nowrap
    def _layer(self, name: str, count: int, size: int, depth: int) -> Weights:
        shape = list(self._sizes())[depth][1]
        # Only one row of the input is non-zero, so the first layer sums over fewer terms.
        scale = 1 / (size if depth else 1)
        if self.initialisation == "calibrated":
            scale = 4 / self.algebra.size**2
        bound = (3 * scale / math.prod(shape[:-1])) ** 0.5
        init = partial(uniform, bound=bound)
        kernel = self.param(f"{name}_kernel", init, (count, size, size, *shape))
        bias = self.param(f"{name}_bias", nn.zeros, (count, size, size, shape[-1]), jnp.float32)
        return kernel, bias


def _literal(
    layers: Sequence[Weights],
    x: Float[Array, "g j b h w i"],
    act: Activation,
    masks: Sequence[Array],
) -> Outputs:
    """The definition, by the general layers: every channel of every pixel is a whole matrix."""
    size = x.shape[1]
    algebra, eye = Matrices(size), np.eye(size, dtype=bool)
    entry = (eye[:, :, None] & eye[:, None]).reshape(size, 1, 1, -1)
    cross = (eye[:, :, None] ^ eye[:, None]).reshape(size, 1, 1, -1)

    def block(layers: Sequence[Weights], x: Array, masks: Sequence[Array]) -> Outputs:
        z: Any = jnp.where(entry[:, None, None], x[..., None], 0)
        for depth, (kernel, bias) in enumerate(layers):
            z = activate(algebra, z, act, "diagonal") if depth else z
            if depth and masks:
                z = jnp.where(entry[:, None, None], z * masks[depth - 1][..., None], z)
            features = bias.shape[-1]
            layer: nn.Module
            if depth < len(layers) - 1:
                layer = AlgebraConv(
                    algebra,
                    features,
                    WINDOW.size,
                    strides=WINDOW.strides,
                    method="literal",
                    parent=None,
                )
            else:
                layer = AlgebraDense(algebra, features, parent=None)
                z = z.reshape(*z.shape[:2], -1, algebra.dim)
            params = {
                "kernel": jax.lax.collapse(kernel, 0, 2),
                "bias": bias.reshape(-1, features).T,
            }
            z = layer.apply({"params": params}, z)
        return Outputs(jnp.where(entry, z, 0).sum(-1), jnp.where(cross, z**2, 0).sum(-1))

    return jax.lax.map(lambda each: block(*each), (layers, x, masks))


def _column(
    layers: Sequence[Weights],
    x: Float[Array, "g j b h w i"],
    act: Activation,
    masks: Sequence[Array],
) -> Outputs:
    """Carries column j alone, as the channels of an ordinary convolution."""
    g, size, batch = x.shape[:3]
    own = np.eye(size, dtype=bool).reshape(1, size, 1, 1, 1, size, 1)
    z = jnp.concatenate([x, jnp.zeros_like(x[:, :, :1])], axis=2)
    for depth, (kernel, bias) in enumerate(layers):
        if depth:
            kept = with_zero_sample(masks[depth - 1])[..., None, :] if masks else 1
            z = jnp.where(own, act(z) * kept, z)
        if depth and kernel.ndim == 5:
            kernel = kernel.reshape(g, size, size, -1, z.shape[-1], kernel.shape[-1])
        # The first layer has a kernel W[:, j] for each j, and the others one for all columns.
        matrix = jnp.einsum("gkm...io->g...miko" if depth else "gkj...io->gj...iko", kernel)
        stack, channels = g if depth else g * size, size * bias.shape[-1]
        if depth < len(layers) - 1:
            z = z.reshape(stack, -1, *z.shape[3:5], math.prod(z.shape[5:]))
            z = WINDOW.convolve(z, matrix.reshape(stack, *WINDOW.size, -1, channels))
            space = z.shape[2:4]
        else:
            z = z.reshape(stack, -1, math.prod(z.shape[3:])) @ matrix.reshape(stack, -1, channels)
            space = (1, 1)
        z = z.reshape(g, size, batch + 1, *space, size, -1)
        z += bias.swapaxes(1, 2)[:, :, None, None, None]
    return read_columns(z[:, :, :, 0, 0])
