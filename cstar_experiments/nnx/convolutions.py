"""NNX modules for the convolutions."""

from collections.abc import Sequence
from typing import Unpack

from flax import nnx

from cstar_experiments import layers
from cstar_experiments.algebras import Algebra
from cstar_experiments.layers import parameters
from cstar_experiments.layers.windows import Padding, Sizes
from cstar_experiments.nnx.linear import Layer, Options


class AlgebraConv(Layer):
    """`conv`, from inputs (..., *space, in_features, dim)."""

    _function = layers.conv

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        kernel_size: Sizes,
        strides: Sizes | None = 1,
        *,
        padding: Padding = "SAME",
        kernel_dilation: Sizes | None = 1,
        feature_group_count: int = 1,
        method: str = "auto",
        constant_bias: bool | None = None,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        groups = feature_group_count
        kernel = parameters.conv_kernel(algebra, in_features, out_features, kernel_size, groups)
        own = {"strides": strides, "padding": padding, "kernel_dilation": kernel_dilation}
        own |= {"feature_group_count": groups, "method": method}
        super().__init__(kernel, rngs, constant_bias, own, **options)


class AlgebraConvTranspose(Layer):
    """`conv_transpose`, with the parameters of `AlgebraConv`."""

    _function = layers.conv_transpose

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        kernel_size: Sizes,
        strides: Sizes | None = 1,
        *,
        padding: Padding = "SAME",
        kernel_dilation: Sizes | None = 1,
        transpose_kernel: bool = False,
        method: str = "auto",
        constant_bias: bool | None = None,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        kernel = parameters.transposed_kernel(
            algebra, in_features, out_features, kernel_size, transpose_kernel
        )
        own = {"strides": strides, "padding": padding, "kernel_dilation": kernel_dilation}
        own |= {"transpose_kernel": transpose_kernel, "method": method}
        super().__init__(kernel, rngs, constant_bias, own, **options)


class AlgebraSpectralConv(Layer):
    """`spectral_conv`, which keeps the frequencies below `modes` along each spatial axis."""

    _function = layers.spectral_conv

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        modes: Sizes,
        *,
        method: str = "auto",
        constant_bias: bool | None = None,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        kernel = parameters.spectral_kernel(algebra, in_features, out_features, modes)
        super().__init__(kernel, rngs, constant_bias, {"method": method}, **options)


class AlgebraGroupConv(Layer):
    """`group_conv`: over p4 with `CyclicGroup(4)`, and over p4m with `DihedralGroup(4)`."""

    _function = layers.group_conv

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        kernel_size: Sequence[int],
        strides: Sizes | None = 1,
        *,
        padding: Padding = "SAME",
        kernel_dilation: Sizes | None = 1,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        kernel = parameters.group_kernel(algebra, in_features, out_features, kernel_size)
        own = {"strides": strides, "padding": padding, "kernel_dilation": kernel_dilation}
        super().__init__(kernel, rngs, True, own, **options)


class AlgebraLiftingConv(Layer):
    """`lifting_conv`: from images (..., height, width, in_features) to features on p4 or p4m."""

    _function = layers.lifting_conv

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        kernel_size: Sequence[int],
        strides: Sizes | None = 1,
        *,
        padding: Padding = "SAME",
        kernel_dilation: Sizes | None = 1,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        kernel = parameters.lifting_kernel(algebra, in_features, out_features, kernel_size)
        own = {"strides": strides, "padding": padding, "kernel_dilation": kernel_dilation}
        super().__init__(kernel, rngs, True, own, **options)
