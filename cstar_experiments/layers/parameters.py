"""Each layer's parameters: their names, shapes and initialisers, for linen and NNX alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn.initializers import normal
from jax.typing import DTypeLike

from cstar_experiments.algebras import Algebra, AlgebraError, Parametrised
from cstar_experiments.algebras.base import check_count
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.layers.normalisation import Moments, scale_shape
from cstar_experiments.layers.operands import check_algebra, check_groups, constant_by_default
from cstar_experiments.layers.plane_groups import motions
from cstar_experiments.layers.windows import Sizes, Window

Initializer = Callable[..., Array]
#: By name, in the order in which they draw their keys.
Parameters = dict[str, tuple[Initializer, tuple[int, ...]]]


class Kernel(NamedTuple):
    """The shape of a layer's kernel, and the scale of its default initialiser."""

    algebra: Algebra
    shape: tuple[int, ...]
    features: int
    #: For each entry of the first axis: the factor from its variance to the outputs'.
    gain: np.ndarray

    def parameters(
        self,
        kernel_init: Initializer | None,
        bias_init: Initializer | None,
        constant_bias: bool | None,
    ) -> Parameters:
        """The kernel, the bias unless `bias_init` is None, and the table of `Parametrised`."""
        algebra = self.algebra
        found = _in_field(algebra, "kernel", kernel_init or self._uniform, self.shape)
        found |= _bias(algebra, self.features, bias_init, constant_bias)
        if isinstance(algebra, Parametrised):
            start = algebra.structure_constants()
            found["table"] = (lambda _key, _shape, dtype: jnp.asarray(start, dtype), start.shape)
        return found

    def _uniform(self, key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        parts = 1 if self.algebra.field == "real" else 2
        bound = np.sqrt(3 / (parts * self.gain)).reshape(-1, *[1] * len(shape[1:]))
        return uniform(key, shape, dtype) * jnp.asarray(bound, dtype)


def dense_kernel(algebra: Algebra, inputs: int, features: int, size: Sequence[int] = ()) -> Kernel:
    check_algebra(algebra)
    check_count("features", features)
    check_count("The number of input features", inputs)
    gain = algebra.fan * math.prod(size) * inputs
    return Kernel(algebra, (algebra.dim, *size, inputs, features), features, gain)


def conv_kernel(
    algebra: Algebra, inputs: int, features: int, size: Sizes, groups: int = 1
) -> Kernel:
    check_count("features", features)
    check_groups(inputs, features, groups)
    return dense_kernel(algebra, inputs // groups, features, Window.of(size).size)


def transposed_kernel(
    algebra: Algebra, inputs: int, features: int, size: Sizes, transpose_kernel: bool
) -> Kernel:
    kernel = conv_kernel(algebra, inputs, features, size)
    swapped = (*kernel.shape[:-2], features, inputs)
    return kernel._replace(shape=swapped) if transpose_kernel else kernel


def sandwich_kernel(algebra: Algebra, inputs: int, features: int, size: Sizes) -> Kernel:
    kernel = dense_kernel(algebra, inputs, features, Window.of(size).size if size != () else ())
    if not algebra.laws.involutive:
        raise AlgebraError(f"A sandwich needs an involution, which '{algebra.name}' lacks.")
    # Each weight acts twice.
    return kernel._replace(gain=np.sqrt(kernel.gain * algebra.fan))


def spectral_kernel(algebra: Algebra, inputs: int, features: int, modes: Sizes) -> Kernel:
    size = [2 * count - 1 for count in Window.of(modes, name="modes").size]
    # A frequency of the outputs meets the weights of that frequency alone.
    return dense_kernel(algebra, inputs, features, size)._replace(gain=algebra.fan * inputs)


def group_kernel(group: Algebra, inputs: int, features: int, size: Sizes) -> Kernel:
    motions(group)
    if not isinstance(size, Sequence) or len(size) != 2:
        raise AlgebraError(f"kernel_size must be a pair, such as (3, 3); got {size}.")
    return conv_kernel(group, inputs, features, size)


def lifting_kernel(group: Algebra, inputs: int, features: int, size: Sizes) -> Kernel:
    shape = group_kernel(group, inputs, features, size).shape[1:]
    return Kernel(group, shape, features, np.array([math.prod(shape[:-1])]))


def norm_parameters(
    algebra: Algebra,
    features: int,
    scale_init: Initializer | None,
    bias_init: Initializer | None,
    whiten: bool,
    constant_bias: bool | None,
) -> Parameters:
    check_algebra(algebra)
    check_count("The number of features", features)
    found: Parameters = {}
    if scale_init is not None:
        init = _on_diagonal(scale_init) if whiten else scale_init
        found["scale"] = (init, scale_shape(algebra, features, whiten))
    return found | _bias(algebra, features, bias_init, constant_bias, whiten)


def embedding(algebra: Algebra, tokens: int, features: int, init: Initializer | None) -> Parameters:
    check_algebra(algebra)
    check_count("num_embeddings", tokens)
    check_count("features", features)
    parts = 1 if algebra.field == "real" else 2
    init = init or normal(1 / math.sqrt(parts * features * algebra.dim))
    return _in_field(algebra, "embedding", init, (tokens, features, algebra.dim))


def initial_moments(algebra: Algebra, features: int, whiten: bool) -> Moments:
    dtype = jnp.float32 if algebra.field == "real" else jnp.complex64
    eye = jnp.broadcast_to(jnp.eye(algebra.dim, dtype=dtype), scale_shape(algebra, features, True))
    var = eye if whiten else jnp.ones(features, jnp.float32)
    return Moments(jnp.zeros((features, algebra.dim), dtype), var)


def joined(values: Mapping[str, Array]) -> dict[str, Any]:
    """The parameters as the layers' functions take them, with their imaginary parts added."""
    return {
        name: value + 1j * values[f"{name}_imag"] if f"{name}_imag" in values else value
        for name, value in values.items()
        if not name.endswith("_imag")
    }


def _bias(
    algebra: Algebra,
    features: int,
    init: Initializer | None,
    constant: bool | None,
    whiten: bool = False,
) -> Parameters:
    if init is None:
        return {}
    if constant is None:
        constant = constant_by_default(algebra, whiten)
    return _in_field(algebra, "bias", init, (features,) if constant else (features, algebra.dim))


def _in_field(algebra: Algebra, name: str, init: Initializer, shape: tuple[int, ...]) -> Parameters:
    # JAX's gradient for a complex leaf is the conjugate of the direction to descend along.
    # Two real leaves train correctly under any optimiser.
    names = [name] if algebra.field == "real" else [name, f"{name}_imag"]
    return dict.fromkeys(names, (init, shape))


def _on_diagonal(init: Initializer) -> Initializer:
    def diagonal(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return init(key, shape[:1], dtype)[:, None, None] * jnp.eye(shape[1], dtype=dtype)[None]

    return diagonal
