"""NNX modules for normalisation, dropout and the activation on lengths."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from cstar_experiments import layers
from cstar_experiments.algebras import Algebra
from cstar_experiments.algebras.base import check_count
from cstar_experiments.layers.dropout import check_rate
from cstar_experiments.layers.normalisation import group_count
from cstar_experiments.layers.operands import constant_by_default
from cstar_experiments.layers.parameters import Initializer, initial_moments, norm_parameters
from cstar_experiments.nnx.linear import Weighted


class NormOptions(TypedDict, total=False):
    """What every normalisation takes, with the defaults of its linen namesake."""

    whiten: bool
    constant_bias: bool | None
    use_bias: bool
    use_scale: bool
    bias_init: Initializer
    scale_init: Initializer
    dtype: DTypeLike | None
    param_dtype: DTypeLike


class _Norm(Weighted):
    def __init__(
        self,
        algebra: Algebra,
        num_features: int,
        *,
        epsilon: float = 1e-6,
        whiten: bool = False,
        constant_bias: bool | None = None,
        use_bias: bool = True,
        use_scale: bool = True,
        bias_init: Initializer = nnx.initializers.zeros,
        scale_init: Initializer = nnx.initializers.ones,
        dtype: DTypeLike | None = None,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        inits = scale_init if use_scale else None, bias_init if use_bias else None
        wanted = norm_parameters(algebra, num_features, *inits, whiten, constant_bias)
        own = {"whiten": whiten, "constant_bias": constant_bias, "epsilon": epsilon, "dtype": dtype}
        super().__init__(algebra, wanted, param_dtype, rngs, own)


class AlgebraLayerNorm(_Norm):
    """`layer_norm`: normalises the features at each position."""

    def __call__(self, x: Array) -> Array:
        return layers.layer_norm(self.algebra, x, **self._arguments())


class AlgebraGroupNorm(_Norm):
    """`group_norm`, in `num_groups` groups; or with None for that, in groups of `group_size`."""

    def __init__(
        self,
        algebra: Algebra,
        num_features: int,
        num_groups: int | None = 32,
        group_size: int | None = None,
        *,
        epsilon: float = 1e-6,
        rngs: nnx.Rngs,
        **options: Unpack[NormOptions],
    ) -> None:
        super().__init__(algebra, num_features, epsilon=epsilon, rngs=rngs, **options)
        self.num_groups = group_count(num_features, num_groups, group_size)

    def __call__(self, x: Array) -> Array:
        return layers.group_norm(self.algebra, x, num_groups=self.num_groups, **self._arguments())


class AlgebraBatchNorm(_Norm):
    """`batch_norm`, with running averages `mean` and `var`, which `eval()` switches to."""

    def __init__(
        self,
        algebra: Algebra,
        num_features: int,
        *,
        use_running_average: bool = False,
        momentum: float = 0.99,
        epsilon: float = 1e-5,
        axis_name: str | None = None,
        rngs: nnx.Rngs,
        **options: Unpack[NormOptions],
    ) -> None:
        whiten = options.get("whiten", False)
        if options.get("constant_bias") is None and not options.get("use_bias", True):
            options["constant_bias"] = constant_by_default(algebra, whiten)  # For the mean.
        super().__init__(algebra, num_features, epsilon=epsilon, rngs=rngs, **options)
        self.use_running_average, self.momentum = use_running_average, momentum
        self.axis_name = axis_name
        start = initial_moments(algebra, num_features, whiten)
        self.mean, self.var = nnx.BatchStat(start.mean), nnx.BatchStat(start.var)

    def __call__(self, x: Array, use_running_average: bool | None = None) -> Array:
        fixed = self.use_running_average if use_running_average is None else use_running_average
        y, moments = layers.batch_norm(
            self.algebra,
            x,
            moments=(self.mean[...], self.var[...]) if fixed else None,
            axis_name=self.axis_name,
            **self._arguments(),
        )
        if not fixed:
            for average, new in zip((self.mean, self.var), moments, strict=True):
                new = self.momentum * average[...] + (1 - self.momentum) * new
                average[...] = jax.lax.stop_gradient(new).astype(average.dtype)
        return y

    def set_view(self, use_running_average: bool | None = None) -> None:
        """Called by `nnx.view`."""
        if use_running_average is not None:
            self.use_running_average = use_running_average


class AlgebraDropout(nnx.Dropout):
    """`drop_elements`, with its keys and its `deterministic` switch as in `nnx.Dropout`."""

    def __init__(
        self,
        algebra: Algebra,
        rate: float,
        *,
        broadcast_dims: Sequence[int] = (),
        deterministic: bool = False,
        rng_collection: str = "dropout",
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_rate(rate)
        super().__init__(
            rate,
            broadcast_dims=(*broadcast_dims, -1),
            deterministic=deterministic,
            rng_collection=rng_collection,
            rngs=rngs,
        )
        self.algebra = algebra

    def __call__(
        self, inputs: Array, *, deterministic: bool | None = None, rngs: Any = None
    ) -> Array:
        return super().__call__(
            self.algebra.element(inputs), deterministic=deterministic, rngs=rngs
        )


class AlgebraLengthActivation(nnx.Module):
    """`activate_length`, with a learned `bias` for each feature. By default it is the modReLU."""

    def __init__(
        self,
        algebra: Algebra,
        num_features: int,
        function: Callable[[Array], Array] = nnx.relu,
        *,
        bias_init: Initializer = nnx.initializers.zeros,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_count("num_features", num_features)
        self.algebra, self.function = algebra, function
        self.bias = nnx.Param(bias_init(rngs.params(), (num_features,), param_dtype))

    def __call__(self, x: Array) -> Array:
        return layers.activate_length(self.algebra, x, self.function, self.bias[...])
