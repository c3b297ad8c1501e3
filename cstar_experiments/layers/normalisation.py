"""Batch, layer and group normalisation: by the elements' length, or by whitening them.

All three view their input as (*items, samples, features, dim), and take moments over an item's
samples and a group of its features. A whole batch is one item, with no axis for it. Sums and
scalings run with the last two axes flattened, which a CPU does several times faster.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Inexact

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.algebras.numerics import widened
from cstar_experiments.layers.operands import (
    checked_input,
    checked_shape,
    common_type,
    constant_by_default,
)
from cstar_experiments.layers.tracing import on_any_mesh

#: The share by which variances are raised if rounding has left a covariance indefinite.
_SHRINKAGE = 1e-3


class Moments(NamedTuple):
    """What batch normalisation keeps of each feature."""

    #: (features, dim)
    mean: Array
    #: (features,), the mean variance of a coordinate; or for whitening (features, dim, dim).
    var: Array


def batch_norm(
    algebra: Algebra,
    x: Inexact[Array, "*batch features dim"],
    scale: Float[Array, "features ..."] | None = None,
    bias: Inexact[Array, "features ..."] | None = None,
    moments: tuple[Array, Array] | None = None,
    *,
    whiten: bool = False,
    constant_bias: bool | None = None,
    epsilon: float = 1e-5,
    axis_name: str | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Array, Moments]:
    """Normalises each feature over all leading axes. Returns the outputs, and the moments used.

    By length, y = scale · (x − mean) / √(var + ε) + bias, where the mean is an element and var is
    the mean of |x − mean|² / dim. With the batch's own moments and no bias, this commutes with
    every map of the coordinates that keeps lengths.

    Args:
        scale: A number for each feature; for whitening, a dim × dim matrix.
        bias: An element for each feature; with `constant_bias`, a number.
        moments: A mean and a variance to use in place of the batch's, such as running averages.
        whiten: y = scale · L⁻¹ (x − mean) + bias, where L Lᵀ is the Cholesky factorisation of the
            coordinates' covariance plus ε. It keeps no symmetry of the coordinates.
        constant_bias: The mean, like the bias, is one number for all coordinates. The layer then
            commutes with their permutations, such as a group's, under running averages too.
            By default the shape of `bias` decides; without a bias, it is on over a group.
        axis_name: A mapped axis over which the batch is spread.
        dtype: Of the outputs. Moments are taken in single precision at least.
    """
    x = checked_input(algebra, x)
    features, dim = x.shape[-2:]
    rows = widened(x).reshape(math.prod(x.shape[:-2]), features, dim)
    if constant_bias is None and bias is None:
        constant_bias = constant_by_default(algebra, whiten)
    elif constant_bias is None:
        constant_bias = _is_constant(bias, whiten)
    _check_options(whiten, constant_bias, epsilon)
    if moments is None:
        mean, var = _moments(rows, features, whiten, constant_bias, axis_name)
    else:
        mean = checked_shape("The mean", moments[0], (features, dim))
        mean = _levelled(mean) if constant_bias else mean
        var = checked_shape("The variance", moments[1], scale_shape(algebra, features, whiten))
    y = _normalised(algebra, rows, Moments(mean, var), scale, bias, constant_bias, epsilon)
    return y.reshape(x.shape).astype(common_type(dtype, x, scale, bias)), Moments(mean, var)


@on_any_mesh
def layer_norm(
    algebra: Algebra,
    x: Inexact[Array, "*batch features dim"],
    scale: Float[Array, "features ..."] | None = None,
    bias: Inexact[Array, "features ..."] | None = None,
    *,
    whiten: bool = False,
    constant_bias: bool | None = None,
    epsilon: float = 1e-6,
    dtype: DTypeLike | None = None,
) -> Inexact[Array, "*batch features dim"]:
    """As `batch_norm`, with the moments of each position's features."""
    x = checked_input(algebra, x)
    return group_norm(
        algebra,
        x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]),
        scale,
        bias,
        num_groups=1,
        whiten=whiten,
        constant_bias=constant_bias,
        epsilon=epsilon,
        dtype=dtype,
    ).reshape(x.shape)


@on_any_mesh
def group_norm(
    algebra: Algebra,
    x: Inexact[Array, "items *space features dim"],
    scale: Float[Array, "features ..."] | None = None,
    bias: Inexact[Array, "features ..."] | None = None,
    *,
    num_groups: int,
    whiten: bool = False,
    constant_bias: bool | None = None,
    epsilon: float = 1e-6,
    dtype: DTypeLike | None = None,
) -> Inexact[Array, "items *space features dim"]:
    """As `batch_norm`, with the moments of one item's positions and a group of its features."""
    x = checked_input(algebra, x)
    if x.ndim < 3:
        raise AlgebraError(f"Group normalisation needs a first axis of items; got {x.shape}.")
    groups = group_count(x.shape[-2], num_groups, None)
    if constant_bias is None:
        # With no running averages, only a bias can break a group's symmetry.
        constant_bias = _is_constant(bias, whiten)
    _check_options(whiten, constant_bias, epsilon)
    rows = widened(x).reshape(x.shape[0], math.prod(x.shape[1:-2]), *x.shape[-2:])
    moments = _moments(rows, groups, whiten, constant_bias, None)
    y = _normalised(algebra, rows, moments, scale, bias, constant_bias, epsilon)
    return y.reshape(x.shape).astype(common_type(dtype, x, scale, bias))


def group_count(features: int, num_groups: int | None, group_size: int | None) -> int:
    """The number of groups, from exactly one of `num_groups` and `group_size`."""
    if (num_groups is None) == (group_size is None):
        raise AlgebraError("Give one of num_groups and group_size, and None for the other.")
    name, given = ("num_groups", num_groups) if group_size is None else ("group_size", group_size)
    check_count(name, given)
    if not given or features % given:
        raise AlgebraError(f"{name} is {given}, which does not divide the {features} features.")
    return num_groups or features // given


def scale_shape(algebra: Algebra, features: int, whiten: bool) -> tuple[int, ...]:
    """The shape of the scale and of the variance, which are matrices when whitening."""
    return (features, algebra.dim, algebra.dim) if whiten else (features,)


def _is_constant(bias: Array | None, whiten: bool) -> bool:
    return bias is not None and jnp.ndim(bias) == 1 and not whiten


def _check_options(whiten: bool, constant_bias: bool, epsilon: float) -> None:
    if whiten and constant_bias:
        raise AlgebraError(
            "Whitening keeps no symmetry, so constant_bias would not either. Choose one of the two."
        )
    if epsilon < 0:
        raise AlgebraError(f"epsilon cannot be negative; got {epsilon}.")


@on_any_mesh
def _moments(
    rows: Array, groups: int, whiten: bool, constant: bool, axis_name: str | None
) -> Moments:
    """Each with the leading axes (*items, groups)."""
    *items, samples, features, dim = rows.shape
    grouped = groups, features // groups, dim

    def everywhere(mean: Array) -> Array:
        return mean if axis_name is None else jax.lax.pmean(mean, axis_name)

    def average(a: Array) -> Array:
        return everywhere(a.mean(-2).reshape(*items, *grouped).mean(-2))

    flat = _flat(rows)
    mean = _levelled(average(flat)) if constant else average(flat)
    if not whiten:
        fixed, moving = _held(mean)
        squares = average(_squares(flat - _as_row(fixed, rows)))
        return Moments(mean, (squares - _squares(moving)).mean(-1))
    centred = (flat - _as_row(mean, rows)).reshape(*items, samples, *grouped)
    sums = jnp.einsum("...sgfi,...sgfj->...gij", centred, centred.conj(), precision="highest")
    return Moments(mean, everywhere(sums / (samples * features // groups)))


def _normalised(
    algebra: Algebra,
    rows: Array,
    moments: Moments,
    scale: Array | None,
    bias: Array | None,
    constant: bool,
    epsilon: float,
) -> Array:
    """The result's last two axes are flattened."""
    features, whiten = rows.shape[-2], moments.var.ndim > moments.mean.ndim
    items = range(rows.ndim - 3)
    if scale is not None:
        scale = checked_shape("scale", scale, scale_shape(algebra, features, whiten))
        scale = jnp.expand_dims(scale, items)
    shape = (features,) if constant else (features, algebra.dim)
    bias = jnp.zeros(shape, rows.dtype) if bias is None else checked_shape("bias", bias, shape)
    offset = jnp.expand_dims(bias.reshape(features, -1), items)
    if whiten:
        matrix = _per_feature(_whitening(moments.var, epsilon), rows)
        matrix = matrix if scale is None else jnp.matmul(scale, matrix, precision="highest")
        centred = (_flat(rows) - _as_row(moments.mean, rows)).reshape(rows.shape)
        y = _flat(jnp.einsum("...fij,...sfj->...sfi", matrix, centred, precision="highest"))
    else:
        factor = _per_feature(jax.lax.rsqrt(moments.var + epsilon), rows)
        factor = (factor if scale is None else factor * scale)[..., None]
        fixed, moving = _held(moments.mean)
        y = (_flat(rows) - _as_row(fixed, rows)) * _as_row(factor, rows)
        offset -= factor * _per_feature(moving, rows)
    return y + _as_row(offset, rows)


def _held(mean: Array) -> tuple[Array, Array]:
    """The mean as a constant, and a zero that has its derivatives.

    Only the constant is subtracted from the samples, which spares the gradient two passes.
    """
    fixed = jax.lax.stop_gradient(mean)
    return fixed, mean - fixed


def _squares(a: Array) -> Array:
    return (a * a.conj()).real


def _flat(a: Array) -> Array:
    return jax.lax.collapse(a, a.ndim - 2)


def _as_row(a: Array, rows: Array) -> Array:
    """From (*items, groups, dim or 1) to (*items, 1, features · dim), which suits every sample."""
    each = jnp.broadcast_to(_per_feature(a, rows), (*a.shape[:-2], *rows.shape[-2:]))
    return _flat(each)[..., None, :]


def _levelled(mean: Array) -> Array:
    return jnp.broadcast_to(mean.mean(-1, keepdims=True), mean.shape)


def _per_feature(of_groups: Array, rows: Array) -> Array:
    axis = rows.ndim - 3
    return jnp.repeat(of_groups, rows.shape[-2] // of_groups.shape[axis], axis)


def _whitening(covariance: Array, epsilon: float) -> Array:
    """L⁻¹. Unlike the symmetric root by eigenvectors, it has a gradient where variances tie."""
    dim = covariance.shape[-1]
    eye = jnp.broadcast_to(jnp.eye(dim, dtype=covariance.dtype), covariance.shape)

    def factor(covariance: Array, share: Array | float) -> Array:
        return jnp.linalg.cholesky(covariance + eye * (epsilon + share * covariance))

    # Where large coordinates depend on each other, as a grey image's do, ε is lost in rounding.
    rounding = float(4 * dim * jnp.finfo(covariance.dtype).eps)
    failed = jnp.isnan(factor(jax.lax.stop_gradient(covariance), rounding))
    share = jnp.where(failed.any((-2, -1), keepdims=True), _SHRINKAGE, rounding)
    return solve_triangular(factor(covariance, share), eye, lower=True)
