"""Linen modules for the equivariant layers. Each calls the function of its name."""

from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.equivariant import functions, parameters
from cstar_experiments.equivariant.parameters import Parameters
from cstar_experiments.equivariant.symmetry import Symmetry


class _Layer(nn.Module):
    symmetry: Symmetry
    _: KW_ONLY
    param_dtype: DTypeLike = jnp.float32

    def _inputs(self, x: ArrayLike) -> int:
        """The number of input features."""
        return functions.checked_elements(self.symmetry, x).shape[-2]

    def _declared(self, wanted: Parameters) -> dict[str, Any]:
        return {name: self.param(name, *made, self.param_dtype) for name, made in wanted.items()}


class EquivariantDense(_Layer):
    """`dense`: mixes features by every equivariant linear map, to (..., features, dim).

    The parameters are `kernel` (linear maps, in, features) and `bias` (invariants, features).

    >>> import jax
    >>> from cstar_experiments.algebras import Quaternion
    >>> from cstar_experiments.equivariant import rotations
    >>> layer, x = EquivariantDense(rotations(Quaternion()), 5), jnp.ones((2, 3, 4))
    >>> jax.tree.map(jnp.shape, jax.eval_shape(layer.init, jax.random.key(0), x))
    {'params': {'bias': (1, 5), 'kernel': (2, 3, 5)}}
    """

    features: int
    _: KW_ONLY
    use_bias: bool = True
    method: str = "auto"

    @nn.compact
    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        wanted = parameters.dense(self.symmetry, self._inputs(x), self.features, self.use_bias)
        weights = self._declared(wanted)
        return functions.dense(self.symmetry, x, **weights, mask=mask, method=self.method)


class EquivariantProduct(_Layer):
    """`product`: a linear term plus the algebra's product with learnt weights for its paths.

    It takes (..., in, dim) to (..., features, dim), and has a `left_kernel` only if these differ.
    """

    features: int
    _: KW_ONLY
    use_bias: bool = True
    method: str = "auto"

    @nn.compact
    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        wanted = parameters.product(self.symmetry, self._inputs(x), self.features, self.use_bias)
        weights = self._declared(wanted)
        return functions.product(self.symmetry, x, **weights, mask=mask, method=self.method)


class EquivariantGate(_Layer):
    """`gate`: the activation, which scales each component by a sigmoid of its squared norm."""

    @nn.compact
    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        weights = self._declared(parameters.gate(self.symmetry, self._inputs(x)))
        return functions.gate(self.symmetry, x, **weights, mask=mask)


class EquivariantNorm(_Layer):
    """`norm`: divides each point's features by their mean length."""

    @nn.compact
    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        weights = self._declared(parameters.norm(self.symmetry, self._inputs(x)))
        return functions.norm(self.symmetry, x, **weights, mask=mask)


class EquivariantAttention(_Layer):
    """`attention` among the points of (..., points, features, dim), with invariant scores.

    `num_heads` must divide the number of features. The mask is (..., points).
    """

    num_heads: int
    _: KW_ONLY
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: ArrayLike, mask: ArrayLike | None = None) -> Array:
        wanted = parameters.attention(self.symmetry, self._inputs(x), self.num_heads, self.use_bias)
        weights = self._declared(wanted)
        return functions.attention(self.symmetry, x, **weights, num_heads=self.num_heads, mask=mask)
