"""The equivariant layers as plain functions: the symmetry, the inputs, and then the weights.

Inputs and outputs are elements (..., features, dim), and weights are real numbers. Every layer
takes a `mask` of booleans (...), false for padding. The output is zero there, and whatever the
input holds there, even NaN, reaches no other output and no gradient.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.numerics import widened
from cstar_experiments.equivariant import kernels, parameters
from cstar_experiments.equivariant.parameters import Parameters
from cstar_experiments.equivariant.symmetry import Symmetry, check_symmetry
from cstar_experiments.layers.operands import checked_input, checked_shape, common_type
from cstar_experiments.layers.tracing import on_any_mesh


@on_any_mesh
def dense(
    symmetry: Symmetry,
    x: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    method: str = "auto",
) -> Array:
    """The most general equivariant affine layer, from (..., in, dim) to (..., out, dim).

    y_o = Σ_mi kernel[m, i, o] linear_maps[m] x_i + Σ_n bias[n, o] invariants[n]

    Args:
        kernel: (linear maps, in, out).
        bias: (invariants, out).
        method: `sparse` skips the maps' zeros, and `literal` is one dense contraction. `auto`
            takes `sparse` on a CPU, unless the algebra is large.

    >>> from cstar_experiments.algebras import Quaternion
    >>> from cstar_experiments.equivariant import rotations
    >>> kernel = jnp.array([10.0, -1.0]).reshape(2, 1, 1)  # For the real and the imaginary part
    >>> dense(rotations(Quaternion()), jnp.array([[1.0, 2, 3, 4]]), kernel).tolist()
    [[10.0, -2.0, -3.0, -4.0]]
    """
    x = checked_elements(symmetry, x)
    wanted = parameters.dense(symmetry, x.shape[-2], _outputs(kernel))
    weights = _checked_weights(wanted, kernel=kernel, bias=bias)
    return _run(
        _dense, symmetry, [x], weights, mask, method=kernels.chosen_method(symmetry, method)
    )


@on_any_mesh
def weighted_product(
    symmetry: Symmetry,
    x: ArrayLike,
    y: ArrayLike,
    path_weights: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    method: str = "auto",
) -> Array:
    """The product of x and y, feature by feature, with a weight for each of `symmetry.paths`.

    With x_a for the part of x in component a, it is Σ w_abc (x_a y_b)_c. If all weights are 1, that
    is the algebra's own product.

    Args:
        x: (..., features, dim).
        y: The same shape.
        path_weights: (paths, features).
        method: `sparse` writes out the nonzero terms, and `literal` is one dense contraction.
            `auto` takes `sparse` on a CPU, unless the algebra is large.
    """
    x = checked_elements(symmetry, x)
    y = checked_shape("y", y, x.shape)
    shape = (len(symmetry.paths), x.shape[-2])
    weights = {"weights": checked_shape("path_weights", path_weights, shape)}
    method = kernels.chosen_method(symmetry, method)
    return _run(_weighted_product, symmetry, [x, y], weights, mask, method=method)


@on_any_mesh
def product(
    symmetry: Symmetry,
    x: ArrayLike,
    kernel: ArrayLike,
    right_kernel: ArrayLike,
    damping: ArrayLike,
    path_weights: ArrayLike,
    bias: ArrayLike | None = None,
    left_kernel: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    method: str = "auto",
) -> Array:
    """A quadratic layer, from (..., in, dim) to (..., out, dim), in which components interact.

    It is (dense(x) + weighted_product(x, y)) / √2. Here y is a second dense layer of x, with each
    component divided by s ‖y_k‖ + 1 − s for s = σ(damping). That keeps a stack of these layers from
    squaring its inputs' size again and again.

    Args:
        kernel: (linear maps, in, out), for the linear term.
        right_kernel: The same shape, for y.
        damping: (components, out).
        path_weights: (paths, out).
        bias: (invariants, out).
        left_kernel: As `kernel`, for a dense layer on the left factor. It is needed if the numbers
            of input and output features differ.
        method: As in `weighted_product`.
    """
    x = checked_elements(symmetry, x)
    inputs, outputs = x.shape[-2], _outputs(kernel)
    if left_kernel is None and inputs != outputs:
        raise AlgebraError(f"A product from {inputs} to {outputs} features needs a left_kernel.")
    wanted = parameters.product(symmetry, inputs, outputs)
    weights = _checked_weights(
        wanted | {"left_kernel": wanted["kernel"]},
        kernel=kernel,
        right_kernel=right_kernel,
        damping=damping,
        path_weights=path_weights,
        bias=bias,
        left_kernel=left_kernel,
    )
    method = kernels.chosen_method(symmetry, method)
    return _run(_product, symmetry, [x], weights, mask, method=method)


@on_any_mesh
def gate(
    symmetry: Symmetry,
    x: ArrayLike,
    scale: ArrayLike,
    bias: ArrayLike,
    *,
    mask: ArrayLike | None = None,
) -> Array:
    """The activation: each component x_k of (..., features, dim) times σ(scale_k s_k + bias_k).

    s_k is the component's squared norm under `symmetry.form`, which may be negative. For a single
    invariant coordinate, such as the scalar part, s_k is that coordinate, so the gate is a SiLU.

    Args:
        scale: (components, features).
        bias: The same shape.
    """
    x = checked_elements(symmetry, x)
    weights = _checked_weights(parameters.gate(symmetry, x.shape[-2]), scale=scale, bias=bias)
    return _run(_gate, symmetry, [x], weights, mask)


@on_any_mesh
def norm(
    symmetry: Symmetry, x: ArrayLike, scale: ArrayLike, *, mask: ArrayLike | None = None
) -> Array:
    """Divides (..., features, dim) by the mean of ‖x‖ over the features, and multiplies by `scale`.

    ‖x‖² is 10⁻⁶ plus the absolute values of the components' squared norms. So timelike and
    spacelike components cannot cancel, and zero and null vectors have finite gradients.

    Args:
        scale: (features,).
    """
    x = checked_elements(symmetry, x)
    weights = _checked_weights(parameters.norm(symmetry, x.shape[-2]), scale=scale)
    return _run(_norm, symmetry, [x], weights, mask)


@on_any_mesh
def attention(
    symmetry: Symmetry,
    x: ArrayLike,
    query_kernel: ArrayLike,
    key_kernel: ArrayLike,
    value_kernel: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    num_heads: int,
    mask: ArrayLike | None = None,
) -> Array:
    """Self-attention among the points of (..., points, features, dim).

    Queries, keys and values are dense layers of x, and each head takes a run of their features. A
    score is `query @ symmetry.form @ key`, summed over the head's features and divided by the root
    of the number of its terms. A last dense layer mixes the heads.

    Args:
        query_kernel: (linear maps, features, features).
        key_kernel: The same shape.
        value_kernel: The same shape.
        kernel: The same shape, for the last layer.
        bias: (invariants, features), for the last layer.
        mask: (..., points). No point attends to a padded one.
    """
    x = checked_elements(symmetry, x, axes=1)
    weights = _checked_weights(
        parameters.attention(symmetry, x.shape[-2], num_heads),
        query_kernel=query_kernel,
        key_kernel=key_kernel,
        value_kernel=value_kernel,
        kernel=kernel,
        bias=bias,
    )
    if mask is not None:
        weights["present"] = checked_mask(mask, x.shape[:-2])
    return _run(_attention, symmetry, [x], weights, mask, num_heads=num_heads)


def checked_elements(symmetry: Symmetry, x: ArrayLike, axes: int = 0) -> Array:
    """`x`, which must have so many axes before its features and coordinates."""
    check_symmetry(symmetry)
    return checked_input(symmetry.algebra, x, axes)


def checked_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    mask = checked_shape("mask", mask, shape)
    if mask.dtype != bool:
        raise AlgebraError(f"mask must hold booleans, false for padding; got {mask.dtype}.")
    return mask


def _outputs(kernel: ArrayLike) -> int:
    shape = jnp.asarray(kernel).shape
    if len(shape) != 3:
        raise AlgebraError(f"kernel must have the shape (linear maps, in, out); got {shape}.")
    return shape[-1]


def _checked_weights(wanted: Parameters, **given: ArrayLike | None) -> dict[str, Array]:
    return {
        name: checked_shape(name, weight, wanted[name][1])
        for name, weight in given.items()
        if weight is not None
    }


def _run(
    layer: Callable[..., Array],
    symmetry: Symmetry,
    inputs: list[Array],
    weights: dict[str, Array],
    mask: ArrayLike | None,
    **options: Any,
) -> Array:
    """Calls `layer` in one type, of single precision at least, with zeros for the padding."""
    dtype = common_type(None, *inputs, *weights.values())
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise AlgebraError("Equivariant layers take real numbers; got complex ones.")
    inputs, weights = jax.tree.map(lambda a: widened(a.astype(dtype)), (inputs, weights))
    if mask is None:
        return layer(symmetry, *inputs, **weights, **options).astype(dtype)
    present = checked_mask(mask, inputs[0].shape[:-2])[..., None, None]
    inputs = [jnp.where(present, x, 0) for x in inputs]
    return jnp.where(present, layer(symmetry, *inputs, **weights, **options), 0).astype(dtype)


def _on_elements(kernel: Callable[..., kernels.Coordinates], *static: str) -> Callable[..., Array]:
    """A kernel as a compiled function of elements (..., features, dim)."""

    def layer(symmetry: Symmetry, *inputs: Array, **others: Any) -> Array:
        coordinates = [kernels.to_coordinates(symmetry, x) for x in inputs]
        outputs = kernel(symmetry, *coordinates, **others)
        return kernels.to_elements(symmetry, outputs, inputs[0].shape[:-2])

    return jax.jit(layer, static_argnums=0, static_argnames=static)


_weighted_product = _on_elements(kernels.weighted_product, "method")
_product = _on_elements(kernels.product, "method")
_gate = _on_elements(kernels.gate)
_norm = _on_elements(kernels.norm)


@partial(jax.jit, static_argnames=("symmetry", "method"))
def _dense(
    symmetry: Symmetry, x: Array, kernel: Array, bias: Array | None = None, *, method: str
) -> Array:
    if method == "sparse":
        y = kernels.linear_on_elements(symmetry, x, kernel)
    else:
        matrix = jnp.einsum("mio,mkj->ijok", kernel, jnp.asarray(symmetry.linear_maps, x.dtype))
        y = jnp.tensordot(x, matrix, axes=2)
    if bias is None:
        return y
    return y + jnp.broadcast_to(bias.T @ jnp.asarray(symmetry.invariants, x.dtype), y.shape)


@partial(jax.jit, static_argnames=("symmetry", "num_heads"))
def _attention(
    symmetry: Symmetry,
    x: Array,
    query_kernel: Array,
    key_kernel: Array,
    value_kernel: Array,
    kernel: Array,
    bias: Array | None = None,
    present: Array | None = None,
    *,
    num_heads: int,
) -> Array:
    points, features, dim = x.shape[-3:]
    clouds, width = math.prod(x.shape[:-3]), features // num_heads
    coordinates = kernels.to_coordinates(symmetry, x)
    query, key, value = (
        kernels.linear(symmetry, coordinates, weights)
        for weights in (query_kernel, key_kernel, value_kernel)
    )
    # A degenerate form ignores some coordinates, which the scores can then leave out.
    form = symmetry.adapted.form
    seen = np.flatnonzero(form.any(1))
    query = [query[i] for i in seen]
    key = kernels.transformed(form[seen], key)

    def in_heads(parts: kernels.Coordinates) -> Array:
        """(heads, clouds, coordinates × width, points)"""
        split = [part.reshape(num_heads, width, clouds, points).swapaxes(1, 2) for part in parts]
        return jnp.concatenate(split, axis=2)

    scores = jnp.einsum("hbcq,hbck->hbqk", in_heads(query), in_heads(key))
    scores = scores / math.sqrt(len(query) * width)
    if present is not None:
        # A finite floor, so that a cloud of padding alone has no NaN.
        lowest = jnp.finfo(scores.dtype).min
        scores = jnp.where(present.reshape(1, clouds, 1, points), scores, lowest)
    mixed = jnp.einsum("hbqk,hbck->hbcq", jax.nn.softmax(scores), in_heads(value))
    merged = [
        part.swapaxes(1, 2).reshape(features, clouds * points)
        for part in jnp.split(mixed, dim, axis=2)
    ]
    outputs = kernels.linear(symmetry, merged, kernel, bias)
    return kernels.to_elements(symmetry, outputs, x.shape[:-2])
