"""NNX modules for the equivariant layers.

They hold the same weights under the same names as the linen modules, and also take the number of
input features and `rngs`.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.equivariant import functions, parameters
from cstar_experiments.equivariant.parameters import Parameters
from cstar_experiments.equivariant.symmetry import Symmetry

__all__ = [
    "EquivariantAttention",
    "EquivariantDense",
    "EquivariantGate",
    "EquivariantNorm",
    "EquivariantProduct",
]


class _Layer(nnx.Module):
    _function: Callable[..., Array]

    def __init__(
        self,
        symmetry: Symmetry,
        wanted: Parameters,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
        **options: Any,
    ) -> None:
        self.symmetry, self._weights, self._options = symmetry, tuple(wanted), tuple(options)
        for name, (init, shape) in wanted.items():
            setattr(self, name, nnx.Param(init(rngs.params(), shape, dtype)))
        for name, value in options.items():
            setattr(self, name, value)

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        weights = {name: getattr(self, name)[...] for name in self._weights}
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(self.symmetry, x, **weights, **options, mask=mask)


class EquivariantDense(_Layer):
    """`dense`, from inputs (..., in_features, dim) to outputs (..., out_features, dim)."""

    _function = functions.dense

    def __init__(
        self,
        symmetry: Symmetry,
        in_features: int,
        out_features: int,
        *,
        use_bias: bool = True,
        method: str = "auto",
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        wanted = parameters.dense(symmetry, in_features, out_features, use_bias)
        super().__init__(symmetry, wanted, param_dtype, rngs, method=method)


class EquivariantProduct(_Layer):
    """`product`, from inputs (..., in_features, dim) to outputs (..., out_features, dim)."""

    _function = functions.product

    def __init__(
        self,
        symmetry: Symmetry,
        in_features: int,
        out_features: int,
        *,
        use_bias: bool = True,
        method: str = "auto",
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        wanted = parameters.product(symmetry, in_features, out_features, use_bias)
        super().__init__(symmetry, wanted, param_dtype, rngs, method=method)


class EquivariantGate(_Layer):
    """`gate`, on (..., num_features, dim)."""

    _function = functions.gate

    def __init__(
        self,
        symmetry: Symmetry,
        num_features: int,
        *,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(symmetry, parameters.gate(symmetry, num_features), param_dtype, rngs)


class EquivariantNorm(_Layer):
    """`norm`, on (..., num_features, dim)."""

    _function = functions.norm

    def __init__(
        self,
        symmetry: Symmetry,
        num_features: int,
        *,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(symmetry, parameters.norm(symmetry, num_features), param_dtype, rngs)


class EquivariantAttention(_Layer):
    """`attention`, on (..., points, num_features, dim)."""

    _function = functions.attention

    def __init__(
        self,
        symmetry: Symmetry,
        num_features: int,
        num_heads: int,
        *,
        use_bias: bool = True,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        wanted = parameters.attention(symmetry, num_features, num_heads, use_bias)
        super().__init__(symmetry, wanted, param_dtype, rngs, num_heads=num_heads)
