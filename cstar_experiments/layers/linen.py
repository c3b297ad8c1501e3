"""Linen modules for the layers that multiply by weights. Each calls the function of its name."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import PrecisionLike
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike

from cstar_experiments.algebras import Algebra
from cstar_experiments.layers import parameters
from cstar_experiments.layers.linear import conv, conv_transpose, dense, sandwich, spectral_conv
from cstar_experiments.layers.operands import checked_input
from cstar_experiments.layers.parameters import Initializer, Kernel, Parameters, joined
from cstar_experiments.layers.plane_groups import checked_picture, group_conv, lifting_conv
from cstar_experiments.layers.windows import Padding, Sizes


def declared(module: nn.Module, wanted: Parameters, dtype: DTypeLike) -> dict[str, Any]:
    """Declares these parameters on `module`, and returns them as a layer's function takes them."""
    return joined({name: module.param(name, *made, dtype) for name, made in wanted.items()})


def bias_choice(module: nn.Module, constant_bias: bool | None) -> bool | None:
    """Whether the bias is constant: as asked, or else as the bias that `module` was given is.

    None leaves it to the algebra's default.
    """
    if constant_bias is None and module.has_variable("params", "bias"):
        return jnp.ndim(nn.meta.unbox(module.get_variable("params", "bias"))) == 1
    return constant_bias


class _Layer(nn.Module):
    algebra: Algebra
    features: int
    _: KW_ONLY
    use_bias: bool = True
    kernel_init: Initializer | None = None
    bias_init: Initializer = nn.initializers.zeros
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32
    precision: PrecisionLike = None

    def _sizes(self, x: ArrayLike, window: Sizes = ()) -> tuple[Algebra, int, int]:
        """The algebra, and the numbers of input and output features."""
        axes = len(window) if isinstance(window, Sequence) else 1
        return self.algebra, checked_input(self.algebra, x, axes).shape[-2], self.features

    def _apply(self, function: Callable, kernel: Kernel, x: ArrayLike, *fields: str) -> Array:
        """`fields` are those that `function` takes under the same names."""
        bias_init = self.bias_init if self.use_bias else None
        constant_bias = bias_choice(self, getattr(self, "constant_bias", True))
        wanted = kernel.parameters(self.kernel_init, bias_init, constant_bias)
        options = {name: getattr(self, name) for name in (*fields, "dtype", "precision")}
        return function(self.algebra, x, **declared(self, wanted, self.param_dtype), **options)


class _AlgebraLayer(_Layer):
    _: KW_ONLY
    method: str = "auto"
    constant_bias: bool | None = None


_WINDOW = ("strides", "padding", "kernel_dilation")


class AlgebraDense(_AlgebraLayer):
    """y_o = Σ_i w_io x_i + b_o, from inputs (..., in, dim) to outputs (..., features, dim).

    The parameters are `kernel` (dim, in, features) and `bias` (features, dim), or (features,) if it
    is constant, whatever the method. A complex field adds `kernel_imag` and `bias_imag`, and
    `Parametrised` adds `table`. `dense` has its symmetries.

    Attributes:
        method: `literal` multiplies by the table and `fourier` through the algebra's matrix
            blocks; `auto` takes the cheaper.
        constant_bias: One number for all of an output's coordinates, which keeps a layer over a
            group equivariant. By default a new bias is constant over a group, and only there; a
            bias that the layer is given keeps its shape.
        kernel_init: By default uniform, such that the output has the input's variance.

    >>> import jax
    >>> from cstar_experiments.algebras import Quaternion
    >>> layer, x = AlgebraDense(Quaternion(), 5), jnp.ones((2, 3, 4))
    >>> layer.apply(layer.init(jax.random.key(0), x), x).shape
    (2, 5, 4)
    """

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        return self._apply(dense, parameters.dense_kernel(*self._sizes(x)), x, "method")


class AlgebraConv(_AlgebraLayer):
    """`conv`, from inputs (..., *space, in, dim) with an axis for each entry of `kernel_size`.

    The kernel is (dim, *kernel_size, in / feature_group_count, features). The rest is as in
    `AlgebraDense`.

    >>> import jax
    >>> from cstar_experiments.algebras import Quaternion
    >>> layer, x = AlgebraConv(Quaternion(), 5, (3, 3), strides=2), jnp.ones((2, 8, 6, 1, 4))
    >>> layer.apply(layer.init(jax.random.key(0), x), x).shape
    (2, 4, 3, 5, 4)
    """

    kernel_size: Sizes
    _: KW_ONLY
    strides: Sizes | None = 1
    padding: Padding = "SAME"
    kernel_dilation: Sizes | None = 1
    feature_group_count: int = 1

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        size = self.kernel_size
        kernel = parameters.conv_kernel(*self._sizes(x, size), size, self.feature_group_count)
        return self._apply(conv, kernel, x, *_WINDOW, "feature_group_count", "method")


class AlgebraConvTranspose(_AlgebraLayer):
    """`conv_transpose`, with the parameters of `AlgebraConv`."""

    kernel_size: Sizes
    _: KW_ONLY
    strides: Sizes | None = 1
    padding: Padding = "SAME"
    kernel_dilation: Sizes | None = 1
    transpose_kernel: bool = False

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        size = self.kernel_size
        kernel = parameters.transposed_kernel(*self._sizes(x, size), size, self.transpose_kernel)
        return self._apply(conv_transpose, kernel, x, *_WINDOW, "transpose_kernel", "method")


class AlgebraSandwich(_Layer):
    """`sandwich`: y_o = Σ_i w_io x_i w_io* + b_o. With a `kernel_size` it is a convolution."""

    kernel_size: Sizes = ()
    _: KW_ONLY
    strides: Sizes | None = 1
    padding: Padding = "SAME"
    constant_bias: bool = False

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        kernel = parameters.sandwich_kernel(*self._sizes(x, self.kernel_size), self.kernel_size)
        return self._apply(sandwich, kernel, x, "strides", "padding")


class AlgebraSpectralConv(_AlgebraLayer):
    """`spectral_conv`, which keeps the frequencies below `modes` along each spatial axis."""

    modes: Sizes

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        kernel = parameters.spectral_kernel(*self._sizes(x, self.modes), self.modes)
        return self._apply(spectral_conv, kernel, x, "method")


class _PlaneLayer(_Layer):
    kernel_size: Sequence[int]
    _: KW_ONLY
    strides: Sizes | None = 1
    padding: Padding = "SAME"
    kernel_dilation: Sizes | None = 1


class AlgebraLiftingConv(_PlaneLayer):
    """`lifting_conv`: from images (..., height, width, channels) to features on p4 or p4m.

    The kernel is (*kernel_size, channels, features), and the bias has a number for each feature.
    """

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        channels = checked_picture(x).shape[-1]
        kernel = parameters.lifting_kernel(self.algebra, channels, self.features, self.kernel_size)
        return self._apply(lifting_conv, kernel, x, *_WINDOW)


class AlgebraGroupConv(_PlaneLayer):
    """`group_conv`: over p4 with `CyclicGroup(4)`, and over p4m with `DihedralGroup(4)`.

    The kernel is (dim, *kernel_size, in, features), and the bias has a number for each feature.
    """

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        kernel = parameters.group_kernel(*self._sizes(x, self.kernel_size), self.kernel_size)
        return self._apply(group_conv, kernel, x, *_WINDOW)
