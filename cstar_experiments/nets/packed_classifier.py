"""A classifier of images over any algebra, whose coordinates the pixels are packed into."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from cstar_experiments.algebras import Algebra, Parametrised
from cstar_experiments.layers.activations import activate
from cstar_experiments.layers.dropout import dropped
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.layers.linen import AlgebraConv, AlgebraDense

KERNEL, STRIDE, PATCH = 3, 2, 2


def pack(algebra: Algebra, x: Float[Array, "... features"]) -> Inexact[Array, "... elements dim"]:
    """Consecutive features as the coordinates of elements, the last of them filled with zeros.

    Over the complex field, a coordinate takes two features.

    >>> from cstar_experiments.algebras import Quaternion
    >>> pack(Quaternion(), jnp.arange(1.0, 7.0)).tolist()
    [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 0.0, 0.0]]
    """
    x = _filled(x, -1, real_dim(algebra))
    x = x.reshape(*x.shape[:-1], -1, real_dim(algebra))
    return x if algebra.field == "real" else jax.lax.complex(x[..., ::2], x[..., 1::2])


def real_dim(algebra: Algebra) -> int:
    """The real numbers in one element."""
    return algebra.dim * (1 if algebra.field == "real" else 2)


class PackedClassifier(nn.Module):
    """Hidden layers over the algebra, then one real layer from all their coordinates to logits.

    With `convolutional`, each 2 × 2 patch of pixels is packed, and all hidden layers but the last
    are 3 × 3 convolutions of stride 2.
    """

    algebra: Algebra
    #: Elements in each hidden layer.
    widths: Sequence[int]
    classes: int
    convolutional: bool = False
    method: str = "auto"
    #: As `on` in `activate`.
    activation: str = "coordinates"
    slope: float = 0.01
    #: An activation function to use in place of the leaky ReLU.
    nonlinearity: Callable[[Array], Array] | None = None
    #: The rate at which whole elements are dropped.
    dropout: float = 0.0
    #: Whether the channels come in pairs of a real and an imaginary part, which stay together.
    complex_inputs: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width channels"]) -> Float[Array, "batch _"]:
        algebra, batch = self.algebra, len(x)
        function = self.nonlinearity or partial(nn.leaky_relu, negative_slope=self.slope)
        if self.convolutional:
            x = pack(algebra, _patches(x, together=2 if self.complex_inputs else 1))
        else:
            x = pack(algebra, x.reshape(batch, -1))
        for depth, width in enumerate(self.widths):
            options: dict[str, Any] = {"method": self.method, "name": f"layer_{depth}"}
            # Packed pixels have no symmetry to keep, so a group's net gets a whole bias too.
            options["constant_bias"] = False
            if self._convolves(depth):
                x = AlgebraConv(algebra, width, (KERNEL, KERNEL), strides=STRIDE, **options)(x)
            else:
                x = AlgebraDense(algebra, width, **options)(x.reshape(batch, -1, algebra.dim))
            x = dropped(self, activate(algebra, x, function, self.activation), self.dropout, -1)
        x = x if algebra.field == "real" else jnp.concatenate([x.real, x.imag], -1)
        x = x.reshape(batch, -1)
        init = partial(uniform, bound=(3 / x.shape[1]) ** 0.5)
        return nn.Dense(self.classes, kernel_init=init, name="logits")(x)

    @nn.nowrap
    def layer_sizes(self, shape: Sequence[int]) -> list[tuple[int, int, int]]:
        """Each hidden layer's positions, inputs at a position and outputs, for such images."""
        space, features = [], math.prod(shape)
        if self.convolutional:
            space, features = [-(-side // PATCH) for side in shape[:2]], PATCH**2 * shape[2]
        inputs, sizes = -(-features // real_dim(self.algebra)), []
        for depth, width in enumerate(self.widths):
            if self._convolves(depth):
                space, window = [-(-side // STRIDE) for side in space], KERNEL**2
            else:
                space, window = [], math.prod(space)
            sizes.append((math.prod(space), window * inputs, width))
            inputs = width
        return sizes

    @nn.nowrap
    def parameters(self, shape: Sequence[int]) -> int:
        """The number of real parameters, for images of this shape."""
        elements = sum((inputs + 1) * outputs for _, inputs, outputs in self.layer_sizes(shape))
        elements += self.widths[-1] * self.classes
        has_tables = isinstance(self.algebra, Parametrised)
        tables = len(self.widths) * self.algebra.dim**3 if has_tables else 0
        return real_dim(self.algebra) * elements + self.classes + tables

    @nn.nowrap
    def matched(self, parameters: int, shape: Sequence[int]) -> "PackedClassifier":
        """This net at the width that comes closest to `parameters`.

        The last hidden layer's width is then chosen again, which makes up most of the difference.
        """
        even = self._closest(0, parameters, shape)
        return even._closest(len(self.widths) - 1, parameters, shape)

    @nn.nowrap
    def _closest(self, kept: int, parameters: int, shape: Sequence[int]) -> "PackedClassifier":
        def resized(width: int) -> PackedClassifier:
            return self.clone(widths=(*self.widths[:kept], *[width] * len(self.widths[kept:])))

        widths = range(1, parameters + 1)
        above = bisect(widths, parameters, key=lambda width: resized(width).parameters(shape))
        nearest = map(resized, widths[max(above - 1, 0) : above + 1])
        return min(nearest, key=lambda net: abs(net.parameters(shape) - parameters))

    @nn.nowrap
    def _convolves(self, depth: int) -> bool:
        return self.convolutional and depth < len(self.widths) - 1


def _filled(x: Array, axis: int, multiple: int) -> Array:
    """With zeros at the end of an axis. jax2onnx cannot convert `jnp.pad` for any size of batch."""
    shape = list(x.shape)
    shape[axis] = -shape[axis] % multiple
    return jnp.concatenate([x, jnp.zeros(shape, x.dtype)], axis) if shape[axis] else x


def _patches(
    x: Float[Array, "batch height width channels"], together: int
) -> Float[Array, "batch _ _ _"]:
    """Each patch's pixels as channels, colour by colour. A colour has `together` parts."""
    x = _filled(_filled(x, 1, PATCH), 2, PATCH)
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // PATCH, PATCH, width // PATCH, PATCH, channels // together, -1)
    return x.transpose(0, 1, 3, 5, 2, 4, 6).reshape(batch, height // PATCH, width // PATCH, -1)
