"""The interface of a coupling, and the layer operations from which one is built."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.layers.windows import Window
from cstar_experiments.nets.submodel_methods import Activation, Outputs

#: One layer's arrays, by name.
Weights = dict[str, Array]


@dataclass(frozen=True)
class Layer:
    """A dense or convolution layer, without its weights.

    Its inputs are sub-models × batch × units, with an image's axes before the units if it has any.
    """

    submodels: int
    #: Its place in the net, from 0, and the number of layers there.
    number: int
    depth: int
    inputs: int
    outputs: int
    #: None in a dense layer.
    window: Window | None
    calibrated: bool
    #: With dropout. It takes any axes between the batch and the units. The last layer has none.
    activation: Activation

    @property
    def last(self) -> bool:
        return self.number == self.depth - 1

    def shared_weights(self, key: Array, *stack: int) -> Weights:
        """A `kernel` and a `bias` for `shared`, with the axes `stack` before the outputs."""
        shape = (*stack, self.outputs)
        return {"kernel": self.draw(key, (*self._reads, *shape)), "bias": jnp.zeros(shape)}

    def own_weights(self, key: Array) -> Weights:
        """A `kernel` and a `bias` for `own`."""
        kernel = self.draw(key, (self.submodels, *self._reads, self.outputs))
        return {"kernel": kernel, "bias": jnp.zeros((self.submodels, self.outputs))}

    def draw(self, key: Array, shape: Sequence[int]) -> Array:
        """Initial weights, as the `init` key has them."""
        variance = (4 / self.submodels**2 if self.calibrated else 1) / math.prod(self._reads)
        return uniform(key, shape, jnp.result_type(float), (3 * variance) ** 0.5)

    def shared(self, h: Array, kernel: Array, bias: Array) -> Array:
        """The same affine maps for every sub-model, in one product."""
        matrix = kernel.reshape(*self._reads, bias.size)
        if self.window:
            z = self.window.convolve(h.reshape(1, -1, *h.shape[2:]), matrix[None])[0]
        else:
            z = h.reshape(-1, self.inputs) @ matrix
        z += jnp.broadcast_to(bias.ravel(), z.shape)
        return z.reshape(*h.shape[:2], *z.shape[1:-1], *bias.shape)

    def own(self, h: Array, kernel: Array, bias: Array) -> Array:
        """An affine map for each sub-model."""
        if self.window:
            return self.window.convolve(h, kernel) + bias[:, None, None, None]
        return h.reshape(*h.shape[:2], self.inputs) @ kernel + bias[:, None]

    @property
    def _reads(self) -> tuple[int, ...]:
        return (*(self.window.size if self.window else ()), self.inputs)


class Coupling(ABC):
    """Confines the weights of d sub-models to a subspace of the d × d matrices.

    That subspace need not be closed under products, so this is not an `Algebra`.
    """

    #: The weights whose first axis runs over sub-models, and that act on that sub-model alone.
    #: A newcomer fits these.
    personal: tuple[str, ...] = ()

    @abstractmethod
    def weights(self, layer: Layer, key: Array) -> Weights:
        """The layer's initial weights."""

    @abstractmethod
    def apply(self, layer: Layer, weights: Weights, h: Array) -> Array:
        """The layer's output, after its activation. `h[j]` holds samples of sub-model j, which
        differ from the others', so `h[j]` alone may enter row j of the output."""

    def run(
        self,
        layers: Sequence[Layer],
        weights: Sequence[Weights],
        x: Float[Array, "submodels batch ..."],
        diagonal_only: bool = False,
    ) -> Outputs:
        """The whole net. With `diagonal_only`, nothing reads the squares off the diagonal."""
        for layer, own in zip(layers, weights, strict=True):
            x = self.apply(layer, own, x)
        return Outputs(x, jnp.zeros_like(x))

    def check(self, blocks: Sequence[int], layers: Sequence[Layer]) -> None:
        """Raises `AlgebraError` for layers that it cannot have, over matrices with these blocks."""
        if len(blocks) > 1:
            raise AlgebraError(
                f"The {type(self).__name__} coupling joins all sub-models, which this algebra "
                "keeps apart. Pass algebra=matrix."
            )
