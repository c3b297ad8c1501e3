"""Dense and convolution layers whose weights are elements of any algebra."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.nets import products

Initializer = Callable[..., Array]


class _AlgebraLayer(nn.Module):
    algebra: Algebra
    features: int
    _: KW_ONLY
    method: str = "auto"
    use_bias: bool = True
    constant_bias: bool = False
    kernel_init: Initializer | None = None
    bias_init: Initializer = nn.initializers.zeros
    param_dtype: DTypeLike = jnp.float32

    def _apply(self, x: ArrayLike, window: tuple[int, ...], linear: products.Linear) -> Array:
        algebra, x = self.algebra, jnp.asarray(x)
        check_count("features", self.features)
        rank = len(window) + 2
        if x.ndim < rank or x.shape[-1] != algebra.dim:
            raise AlgebraError(
                f"A layer over '{algebra.name}' takes inputs of shape (..., "
                f"{'length, ' * len(window)}features, {algebra.dim}); got {x.shape}."
            )
        shape = (*window, x.shape[-2], self.features)
        kernel = self._weights("kernel", self.kernel_init or self._uniform, (algebra.dim, *shape))
        batch = x.shape[:-rank]
        x = x.reshape(math.prod(batch), *x.shape[-rank:])
        x, kernel = (a.astype(jnp.result_type(x, kernel)) for a in (x, kernel))

        if (
            products.choose_method(algebra, self.method, shape, math.prod(x.shape[:-2]))
            == "fourier"
        ):
            y = products.fourier(algebra, kernel, x, linear)
        else:
            y = products.literal(algebra.left_matrix(jnp.moveaxis(kernel, 0, -1)), x, linear)
        if self.use_bias:
            size = (self.features,) if self.constant_bias else (self.features, algebra.dim)
            bias = self._weights("bias", self.bias_init, size)
            y += bias.reshape(*[1] * (y.ndim - 2), self.features, -1)
        return y.reshape(*batch, *y.shape[1:])

    def _weights(self, name: str, init: Initializer, shape: tuple[int, ...]) -> Array:
        # JAX's gradient for a complex leaf is the conjugate of the direction to descend along.
        # Two real leaves train correctly under any optimiser.
        real = self.param(name, init, shape, self.param_dtype)
        if self.algebra.field == "real":
            return real
        return real + 1j * self.param(f"{name}_imag", init, shape, self.param_dtype)

    def _uniform(self, key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        parts = 1 if self.algebra.field == "real" else 2
        variance = 1 / (parts * self.algebra.fan * math.prod(shape[1:-1]))
        bound = np.sqrt(3 * variance).reshape(-1, *[1] * len(shape[1:]))
        return jax.random.uniform(key, shape, dtype, -1, 1) * jnp.asarray(bound, dtype)


class AlgebraDense(_AlgebraLayer):
    """y_o = Σ_i w_io x_i + b_o, from inputs (..., in, dim) to outputs (..., features, dim)."""

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        return self._apply(x, (), jnp.matmul)
