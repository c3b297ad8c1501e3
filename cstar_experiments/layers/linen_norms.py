"""Linen modules for normalisation, dropout and the activation on lengths."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from cstar_experiments.algebras import Algebra
from cstar_experiments.layers.activations import activate_length
from cstar_experiments.layers.dropout import check_rate, drop_elements
from cstar_experiments.layers.linen import bias_choice, declared
from cstar_experiments.layers.normalisation import batch_norm, group_count, group_norm, layer_norm
from cstar_experiments.layers.operands import checked_input
from cstar_experiments.layers.parameters import Initializer, initial_moments, norm_parameters


class _Norm(nn.Module):
    algebra: Algebra
    _: KW_ONLY
    whiten: bool = False
    constant_bias: bool | None = None
    epsilon: float = 1e-6
    use_bias: bool = True
    use_scale: bool = True
    bias_init: Initializer = nn.initializers.zeros
    scale_init: Initializer = nn.initializers.ones
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32

    def _arguments(self, x: Array) -> dict[str, Any]:
        wanted = norm_parameters(
            self.algebra,
            checked_input(self.algebra, x).shape[-2],
            self.scale_init if self.use_scale else None,
            self.bias_init if self.use_bias else None,
            self.whiten,
            bias_choice(self, self.constant_bias),
        )
        options = {
            key: getattr(self, key) for key in ("whiten", "constant_bias", "epsilon", "dtype")
        }
        return declared(self, wanted, self.param_dtype) | options


class AlgebraBatchNorm(_Norm):
    """`batch_norm`, with running averages `mean` and `var` in the collection `batch_stats`.

    Attributes:
        whiten: Decorrelates an element's coordinates, in place of scaling its length.
        constant_bias: One mean and one bias for all coordinates, which keeps a net over a group
            equivariant. By default it is on over a group, unless the layer whitens or is given a
            bias for each coordinate.
    """

    use_running_average: bool | None = None
    _: KW_ONLY
    momentum: float = 0.99
    epsilon: float = 1e-5
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Array, use_running_average: bool | None = None) -> Array:
        fixed = nn.merge_param("use_running_average", self.use_running_average, use_running_average)
        arguments = self._arguments(x)
        start = initial_moments(self.algebra, jnp.shape(x)[-2], self.whiten)._asdict()
        mean, var = (self.variable("batch_stats", k, jnp.asarray, v) for k, v in start.items())
        y, moments = batch_norm(
            self.algebra,
            x,
            moments=(mean.value, var.value) if fixed else None,
            axis_name=None if self.is_initializing() else self.axis_name,
            **arguments,
        )
        if not fixed and not self.is_initializing():
            for average, new in zip((mean, var), moments, strict=True):
                average.value = self.momentum * average.value + (1 - self.momentum) * new
        return y


class AlgebraLayerNorm(_Norm):
    """`layer_norm`: normalises the features at each position. Options are `AlgebraBatchNorm`'s."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return layer_norm(self.algebra, x, **self._arguments(x))


class AlgebraGroupNorm(_Norm):
    """`group_norm`, in `num_groups` groups; or with None for that, in groups of `group_size`."""

    num_groups: int | None = 32
    group_size: int | None = None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        arguments = self._arguments(x)
        groups = group_count(jnp.shape(x)[-2], self.num_groups, self.group_size)
        return group_norm(self.algebra, x, num_groups=groups, **arguments)


class AlgebraDropout(nn.Module):
    """`drop_elements`, with a key from `rng_collection`, unless it is `deterministic`."""

    algebra: Algebra
    rate: float
    broadcast_dims: Sequence[int] = ()
    deterministic: bool | None = None
    rng_collection: str = "dropout"

    @nn.compact
    def __call__(
        self, x: Array, deterministic: bool | None = None, rng: Array | None = None
    ) -> Array:
        check_rate(self.rate)
        if nn.merge_param("deterministic", self.deterministic, deterministic) or not self.rate:
            return self.algebra.element(x)
        key = self.make_rng(self.rng_collection) if rng is None else rng
        return drop_elements(self.algebra, x, self.rate, key, self.broadcast_dims)


class AlgebraLengthActivation(nn.Module):
    """`activate_length`, with a learned `bias` for each feature. By default it is the modReLU."""

    algebra: Algebra
    function: Callable[[Array], Array] = nn.relu
    _: KW_ONLY
    bias_init: Initializer = nn.initializers.zeros
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        features = checked_input(self.algebra, x).shape[-2]
        bias = self.param("bias", self.bias_init, (features,), self.param_dtype)
        return activate_length(self.algebra, x, self.function, bias)
