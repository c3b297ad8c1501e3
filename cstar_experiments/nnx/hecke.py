"""The NNX module of a Hecke algebra's dense layer."""

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.algebras import Hecke
from cstar_experiments.layers.hecke import hecke_dense, hecke_parameters
from cstar_experiments.nnx.linear import Weighted


class HeckeDense(Weighted):
    """As its linen namesake, with the number of input features given."""

    algebra: Hecke

    def __init__(
        self,
        algebra: Hecke,
        in_features: int,
        out_features: int,
        *,
        use_bias: bool = True,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        wanted = hecke_parameters(algebra, in_features, out_features, use_bias)
        super().__init__(algebra, wanted, param_dtype, rngs, {})

    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        return hecke_dense(self.algebra, x, **self._arguments(), mask=mask)
