"""NNX modules for the layers that multiply by weights."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict, Unpack

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.lax import PrecisionLike
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments import layers
from cstar_experiments.algebras import Algebra
from cstar_experiments.layers import parameters
from cstar_experiments.layers.parameters import Initializer, Kernel, Parameters, joined
from cstar_experiments.layers.windows import Padding, Sizes


class Weighted(nnx.Module):
    """Holds each parameter as an attribute, under the name that it has in linen."""

    def __init__(
        self,
        algebra: Algebra,
        wanted: Parameters,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
        options: Mapping[str, Any],
    ) -> None:
        self.algebra, self._weights, self._options = algebra, tuple(wanted), tuple(options)
        for name, (init, shape) in wanted.items():
            setattr(self, name, nnx.Param(init(rngs.params(), shape, dtype)))
        for name, value in options.items():
            setattr(self, name, _frozen(value))

    def _arguments(self) -> dict[str, Any]:
        weights = joined({name: getattr(self, name)[...] for name in self._weights})
        return weights | {name: getattr(self, name) for name in self._options}


def _frozen(value: Any) -> Any:
    """Options are part of a compiled program's key, which a list cannot be."""
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class Options(TypedDict, total=False):
    """What every layer here takes, with the defaults of its linen namesake."""

    use_bias: bool
    kernel_init: Initializer | None
    bias_init: Initializer
    dtype: DTypeLike | None
    param_dtype: DTypeLike
    precision: PrecisionLike


class Layer(Weighted):
    _function: Callable[..., Array]

    def __init__(
        self,
        kernel: Kernel,
        rngs: nnx.Rngs,
        constant_bias: bool | None,
        own: Mapping[str, Any],
        *,
        use_bias: bool = True,
        kernel_init: Initializer | None = None,
        bias_init: Initializer = nnx.initializers.zeros,
        dtype: DTypeLike | None = None,
        param_dtype: DTypeLike = jnp.float32,
        precision: PrecisionLike = None,
    ) -> None:
        wanted = kernel.parameters(kernel_init, bias_init if use_bias else None, constant_bias)
        options = {**own, "dtype": dtype, "precision": precision}
        super().__init__(kernel.algebra, wanted, param_dtype, rngs, options)

    def __call__(self, x: ArrayLike) -> Array:
        return type(self)._function(self.algebra, x, **self._arguments())


class AlgebraDense(Layer):
    """`dense`, from inputs (..., in_features, dim) to outputs (..., out_features, dim).

    >>> from cstar_experiments.algebras import Quaternion
    >>> AlgebraDense(Quaternion(), 3, 5, rngs=nnx.Rngs(0))(jnp.ones((2, 3, 4))).shape
    (2, 5, 4)
    """

    _function = layers.dense

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        *,
        method: str = "auto",
        constant_bias: bool | None = None,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        kernel = parameters.dense_kernel(algebra, in_features, out_features)
        super().__init__(kernel, rngs, constant_bias, {"method": method}, **options)


class AlgebraSandwich(Layer):
    """`sandwich`: y_o = Σ_i w_io x_i w_io* + b_o. With a `kernel_size` it is a convolution."""

    _function = layers.sandwich

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        out_features: int,
        kernel_size: Sizes = (),
        strides: Sizes | None = 1,
        *,
        padding: Padding = "SAME",
        constant_bias: bool = False,
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        kernel = parameters.sandwich_kernel(algebra, in_features, out_features, kernel_size)
        own = {"strides": strides, "padding": padding}
        super().__init__(kernel, rngs, constant_bias, own, **options)
