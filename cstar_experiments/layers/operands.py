"""What every layer does to its arguments: checks their shapes, and settles type and precision."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import Precision, PrecisionLike
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike

from cstar_experiments.algebras import Algebra, AlgebraError, GroupAlgebra
from cstar_experiments.algebras.base import check_count
from cstar_experiments.layers.corrections import correction_applies


class Operands(NamedTuple):
    """A linear layer's arrays, all of one type."""

    #: (batch, *space, in, dim), with the axes of `batch` flattened into the first.
    x: Array
    #: (dim, *window, in, out)
    kernel: Array
    #: (out, dim), or (out, 1) if it is constant.
    bias: Array | None
    batch: tuple[int, ...]

    @classmethod
    def of(
        cls,
        algebra: Algebra,
        x: ArrayLike,
        kernel: ArrayLike,
        bias: ArrayLike | None,
        dtype: DTypeLike | None,
        groups: int = 1,
    ) -> "Operands":
        kernel = checked_kernel(algebra, kernel)
        x, rank = checked_input(algebra, x, kernel.ndim - 3), kernel.ndim - 1
        inputs, outputs = kernel.shape[-2:]
        check_groups(x.shape[-2], outputs, groups)
        if x.shape[-2] != groups * inputs:
            raise AlgebraError(
                f"The kernel takes {groups * inputs} features, but the input, of shape {x.shape}, "
                f"has {x.shape[-2]}."
            )
        if bias is not None:
            bias = checked_shape("bias", bias, (outputs, algebra.dim), (outputs,))
        dtype = common_type(dtype, x, kernel, bias)
        batch = x.shape[:-rank]
        return cls(
            x.reshape(math.prod(batch), *x.shape[-rank:]).astype(dtype),
            kernel.astype(dtype),
            None if bias is None else jnp.asarray(bias, dtype).reshape(outputs, -1),
            batch,
        )

    def unflattened(self, y: Array) -> Array:
        """`y` with the input's batch axes in place of its first axis."""
        return y.reshape(*self.batch, *y.shape[1:])


def check_algebra(algebra: object) -> None:
    if not isinstance(algebra, Algebra):
        raise AlgebraError(
            f"A layer takes a finite-dimensional algebra, such as Quaternion(); got {algebra}."
        )


def checked_input(algebra: Algebra, x: ArrayLike, axes: int = 0) -> Array:
    """`x` as an array, checked to be (..., *space, features, dim) with `axes` spatial axes."""
    check_algebra(algebra)
    x = jnp.asarray(x)
    if x.ndim < axes + 2 or x.shape[-1] != algebra.dim:
        raise AlgebraError(
            f"A layer over '{algebra.name}' takes inputs of shape (..., "
            f"{'length, ' * axes}features, {algebra.dim}); got {x.shape}."
        )
    return x


def checked_kernel(algebra: Algebra, kernel: ArrayLike) -> Array:
    check_algebra(algebra)
    kernel = jnp.asarray(kernel)
    if kernel.ndim < 3 or len(kernel) != algebra.dim:
        raise AlgebraError(
            f"A kernel over '{algebra.name}' has the shape ({algebra.dim}, ..., in, out); "
            f"got {kernel.shape}."
        )
    return kernel


def checked_shape(name: str, a: ArrayLike, *shapes: tuple[int, ...]) -> Array:
    a = jnp.asarray(a)
    if a.shape not in shapes:
        raise AlgebraError(
            f"{name} must have the shape {' or '.join(map(str, shapes))} here; got {a.shape}."
        )
    return a


def check_groups(inputs: int, outputs: int, groups: int) -> None:
    check_count("feature_group_count", groups)
    if inputs % groups or outputs % groups:
        raise AlgebraError(
            f"feature_group_count is {groups}, which must divide both the {inputs} input features "
            f"and the {outputs} output features."
        )


def check_heads(features: int, num_heads: int, name: str = "features") -> None:
    check_count("num_heads", num_heads)
    if features % num_heads:
        raise AlgebraError(f"num_heads is {num_heads}, which must divide the {features} {name}.")


def constant_by_default(algebra: Algebra, whiten: bool = False) -> bool:
    """Whether a bias or a running mean is one number for all coordinates, unless a user chooses.

    Over a group it is, since one for each group element would break the layer's equivariance.
    Whitening breaks that anyway.
    """
    has_symmetry = isinstance(algebra, GroupAlgebra) and algebra.dim > 1 and not whiten
    return has_symmetry and correction_applies()


def common_type(dtype: DTypeLike | None, *arrays: ArrayLike | None) -> Any:
    """`dtype`, or else the arrays' own. For complex arrays, it is that of each of the two parts."""
    own = jnp.result_type(float, *(a for a in arrays if a is not None))
    if dtype is None:
        return own
    if not jnp.issubdtype(dtype, jnp.inexact):
        raise AlgebraError(f"dtype must be a floating-point type; got {jnp.dtype(dtype).name}.")
    if not jnp.issubdtype(own, jnp.complexfloating):
        return dtype
    if jnp.finfo(dtype).bits < 32:
        raise AlgebraError(
            f"There are no complex numbers in {jnp.dtype(dtype).name}. Use float32, or an algebra "
            "with field=real, such as Complex()."
        )
    return jnp.promote_types(dtype, jnp.complex64)


def at_precision(precision: PrecisionLike) -> AbstractContextManager:
    """Sets the precision of the products that are traced within. Of a pair, the higher counts."""
    if precision is None:
        return nullcontext()
    if isinstance(precision, jax.lax.DotAlgorithmPreset):
        return jax.default_matmul_precision(precision.name)
    pair: Any = precision if isinstance(precision, tuple) else (precision,)
    try:
        highest = max(map(Precision, pair), key=lambda level: level.value)
    except ValueError as error:
        raise AlgebraError(
            f"precision must be default, high, highest or a DotAlgorithmPreset; got {precision!r}."
        ) from error
    return jax.default_matmul_precision(highest.name.lower())
