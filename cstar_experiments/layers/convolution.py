"""A stack of convolutions of scalars: by tiles on a CPU, and by XLA's own kernels elsewhere.

⟨y, x ⋆ w⟩ is linear in each of x, w and y. So one JAX primitive, which gives any of the three from
the other two, is its own derivative and transpose, to any order and in both modes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from cstar_experiments.layers.convolution_costs import (
    cheapest,
    mirrors_input_gradient,
    mirrors_kernel_gradient,
)
from cstar_experiments.layers.tiled import route
from cstar_experiments.layers.tilings import Axis
from cstar_experiments.layers.tracing import (
    has_symbolic_shape,
    is_in_shard_map,
    wants_plain_operations,
)

#: Up to this many of XLA's convolutions are written out in the program; more make a loop.
_UNROLL = 16
X, W, Y = range(3)


class Plan(NamedTuple):
    axes: tuple[Axis, ...]
    #: The numbers of the axes with minimal filtering, or None to ask `cheapest`.
    filtered: tuple[int, ...] | None
    #: JAX's default when the call was traced, which may have ended by the time it is compiled.
    precision: str | None


def suits_tiles(x: Array) -> bool:
    """Whether `by_tiles` can take `x`. Otherwise, `by_xla` can.

    Tiles are planned for known lengths. And under `shard_map`, the primitive would not tell JAX
    that its result differs between devices, so a kernel's gradient would not be summed over them.
    """
    if has_symbolic_shape(x) or is_in_shard_map() or wants_plain_operations():
        return False
    return jnp.issubdtype(x.dtype, jnp.inexact)


def by_tiles(
    x: Array, w: Array, axes: tuple[Axis, ...], filtered: tuple[int, ...] | None = None
) -> Array:
    """The convolutions (stack, batch, *space, out), by tiles on a CPU and by XLA elsewhere.

    x is (stack, batch, *space, in) and w is (stack, *window, in, out), of one floating-point type.
    """
    plan = Plan(axes, filtered, jax.default_matmul_precision.value)
    return _convolution.bind(x, w, wanted=Y, plan=plan)


def by_xla(x: Array, w: Array, axes: tuple[Axis, ...]) -> Array:
    """As `by_tiles`, with one `conv_general_dilated` for each entry of the stack."""
    return _each_by_xla(
        x,
        w,
        window_strides=[a.stride for a in axes],
        padding=[(a.before, max(a.after, 0)) for a in axes],
        rhs_dilation=[a.dilation for a in axes],
    )


def transposed_by_xla(x: Array, w: Array, strides: Sequence[int], dilation: Sequence[int]) -> Array:
    """As `by_xla` on inputs that are spread `strides` apart, at every place that they reach."""
    overhangs = [(taps - 1) * step for taps, step in zip(w.shape[1:-2], dilation, strict=True)]
    return _each_by_xla(
        x,
        w,
        window_strides=[1] * len(strides),
        padding=[(overhang, overhang) for overhang in overhangs],
        lhs_dilation=strides,
        rhs_dilation=dilation,
    )


def _each_by_xla(x: Array, w: Array, **geometry: Any) -> Array:
    n = w.ndim - 3
    channels_last = (0, n + 1, *range(1, n + 1))
    layout = jax.lax.ConvDimensionNumbers(channels_last, (n + 1, n, *range(n)), channels_last)

    def one(x: Array, w: Array) -> Array:
        return jax.lax.conv_general_dilated(x, w, dimension_numbers=layout, **geometry)

    # `vmap` would make one grouped convolution, whose gradient is far slower on a CPU.
    return jax.lax.scan(lambda _, pair: (None, one(*pair)), None, (x, w), unroll=_UNROLL)[1]


def _shape(a: Any, b: Any, wanted: int, plan: Plan) -> tuple[int, ...]:
    """The operands are the other two of x, w and y, in that order."""
    if wanted == W:
        return (a.shape[0], *(axis.taps for axis in plan.axes), a.shape[-1], b.shape[-1])
    if wanted == X:
        return (*b.shape[:2], *(axis.inputs for axis in plan.axes), a.shape[-2])
    return (*a.shape[:2], *(axis.outputs for axis in plan.axes), b.shape[-1])


def _on_cpu(a: Array, b: Array, wanted: int, plan: Plan) -> Array:
    shapes = [a.shape, b.shape]
    shapes.insert(wanted, _shape(a, b, wanted, plan))
    if any(0 in shape for shape in shapes):
        return jnp.zeros(shapes[wanted], a.dtype)
    batch, (inputs, outputs) = shapes[X][1], shapes[W][-2:]
    mirror = plan._replace(axes=tuple(axis.mirrored() for axis in plan.axes))
    if wanted == X and mirrors_input_gradient(plan.axes, inputs, outputs):
        return _on_cpu(b, _reversed(a), Y, mirror)
    if wanted == W and mirrors_kernel_gradient(plan.axes, inputs, outputs):
        return _reversed(_on_cpu(b, a, W, mirror))
    filtered = plan.filtered
    if filtered is None:
        filtered = cheapest(plan.axes, batch, inputs, outputs)
    # `fold` has no filtering, and the transforms would cost half precision its few digits.
    if wanted == X or jnp.finfo(a.dtype).bits < 32:
        filtered = ()

    def by(filtered: tuple[int, ...]) -> Callable[[Array, Array], Array]:
        tiled = route(plan.axes, filtered, inputs, outputs)
        return (tiled.by_inputs, tiled.by_kernel, tiled.outputs)[wanted]

    def one(a: Array, b: Array) -> Array:
        if wanted == W or not filtered:
            return by(filtered)(a, b)
        # Minimal filtering adds taps together, so an input would get past a mask's zero.
        kernel = b
        return jax.lax.cond((kernel == 0).any(), by(()), by(filtered), a, b)

    with jax.default_matmul_precision(plan.precision):
        return one(a[0], b[0])[None] if len(a) == 1 else jax.lax.map(lambda ab: one(*ab), (a, b))


def _reversed(w: Array) -> Array:
    """The kernels of the mirrored convolutions."""
    return jnp.flip(w, range(1, w.ndim - 2)).mT


def _elsewhere(a: Array, b: Array, wanted: int, plan: Plan) -> Array:
    convolve = partial(by_xla, axes=plan.axes)
    with jax.default_matmul_precision(plan.precision):
        if wanted == Y:
            return convolve(a, b)
        linear = (lambda x: convolve(x, a)) if wanted == X else (lambda w: convolve(a, w))
        like = jax.ShapeDtypeStruct(_shape(a, b, wanted, plan), a.dtype)
        return jax.linear_transpose(linear, like)(b)[0]


def _transposed(cotangent: Any, *operands: Any, wanted: int, plan: Plan) -> list[Any]:
    """The result's cotangent takes its place among the three, and the linear operand is wanted."""
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    three = list(operands)
    three.insert(wanted, cotangent)
    linear = list(map(ad.is_undefined_primal, three)).index(True)
    found = _convolution.bind(*three[:linear], *three[linear + 1 :], wanted=linear, plan=plan)
    return [found if ad.is_undefined_primal(operand) else None for operand in operands]


def _batched(operands: Any, axes: Any, wanted: int, plan: Plan) -> tuple[Array, int]:
    """A mapped axis joins the batch where the kernel is shared, and else the stack."""
    kernel = {X: 0, Y: 1}.get(wanted)
    shared = kernel is not None and axes[kernel] is None
    size = next(a.shape[axis] for a, axis in zip(operands, axes, strict=True) if axis is not None)
    joined, place = list(operands), 1 if shared else 0
    for number, (a, axis) in enumerate(zip(operands, axes, strict=True)):
        if not shared or number != kernel:
            a = (
                jnp.broadcast_to(a, (size, *a.shape))
                if axis is None
                else jnp.moveaxis(a, axis, place)
            )
            length, joined[number] = a.shape[place + 1], jax.lax.collapse(a, place, place + 2)
    result = _convolution.bind(*joined, wanted=wanted, plan=plan)
    return result.reshape(*result.shape[:place], size, length, *result.shape[place + 1 :]), place


def _eagerly(a: Array, b: Array, wanted: int, plan: Plan) -> Array:
    """The primitive exists only as a lowering, so it is compiled even under `disable_jit`."""
    with jax.disable_jit(False):
        return _compiled(a, b, wanted=wanted, plan=plan)


_convolution = Primitive("tiled_convolution")
_compiled = jax.jit(_convolution.bind, static_argnames=("wanted", "plan"))
_convolution.def_impl(_eagerly)
_convolution.def_abstract_eval(
    lambda a, b, **params: jax.core.ShapedArray(_shape(a, b, **params), a.dtype)
)
ad.defjvp(
    _convolution,
    lambda tangent, a, b, **params: _convolution.bind(tangent, b, **params),
    lambda tangent, a, b, **params: _convolution.bind(a, tangent, **params),
)
ad.primitive_transposes[_convolution] = _transposed
batching.primitive_batchers[_convolution] = _batched
mlir.register_lowering(_convolution, mlir.lower_fun(_elsewhere, multiple_results=False))
mlir.register_lowering(_convolution, mlir.lower_fun(_on_cpu, multiple_results=False), "cpu")
