"""The geometry of a convolution, and the plain and transposed convolutions of scalars."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Inexact

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.layers.convolution import by_tiles, by_xla, suits_tiles, transposed_by_xla
from cstar_experiments.layers.tilings import Axis

Sizes = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]
PADDINGS = ("SAME", "VALID", "CIRCULAR", "REFLECT", "CAUSAL")
TRANSPOSED_PADDINGS = ("SAME", "VALID", "CIRCULAR")
#: The paddings that repeat the input, and NumPy's names for them.
_REPEATING = {"CIRCULAR": "wrap", "REFLECT": "reflect"}


class Window(NamedTuple):
    """A kernel's size, strides, padding and dilation, each with an entry for every spatial axis.

    The padding is a name such as `SAME`, or a pair (before, after) for each axis.
    """

    size: tuple[int, ...]
    strides: tuple[int, ...]
    padding: str | tuple[tuple[int, ...], ...]
    dilation: tuple[int, ...]

    @classmethod
    def of(
        cls,
        size: Sizes,
        strides: Sizes | None = 1,
        padding: Padding = "SAME",
        dilation: Sizes | None = 1,
        paddings: Sequence[str] = PADDINGS,
        name: str = "kernel_size",
    ) -> "Window":
        """Checks the settings, and repeats a single number for every axis."""
        axes = len(size) if isinstance(size, Sequence) else 1
        check_count(f"The length of {name}", axes)
        pads: str | tuple[tuple[int, ...], ...]
        if isinstance(padding, str):
            pads = padding.upper()
            if pads not in paddings:
                raise AlgebraError(
                    f"padding must be {', '.join(paddings)} or numbers; got '{padding}'."
                )
            if pads == "CAUSAL" and axes > 1:
                raise AlgebraError(f"CAUSAL padding is for one axis, but the kernel has {axes}.")
        else:
            pads = tuple(_counts("padding", pad, 2, 0) for pad in _each("padding", padding, axes))
        return cls(
            _counts(name, size, axes),
            _counts("strides", 1 if strides is None else strides, axes),
            pads,
            _counts("kernel_dilation", 1 if dilation is None else dilation, axes),
        )

    @property
    def spans(self) -> list[int]:
        """The lengths that the dilated kernel covers."""
        return [(size - 1) * step + 1 for size, step in zip(self.size, self.dilation, strict=True)]

    def pads(self, space: Sequence[int]) -> Sequence[Sequence[int]]:
        """For inputs of this size, the padding before and after each axis."""
        if not isinstance(self.padding, str):
            return self.padding
        if self.padding in _REPEATING:
            return [((span - 1) // 2, span // 2) for span in self.spans]
        if self.padding == "CAUSAL":
            return [(span - 1, 0) for span in self.spans]
        return jax.lax.padtype_to_pads(space, self.spans, self.strides, self.padding)

    def axes(self, space: Sequence[int]) -> tuple[Axis, ...]:
        """The convolution of inputs of this size, axis by axis."""
        spans, pads = self.spans, self.pads(space)
        spare = np.add(space, np.sum(pads, 1)) - spans
        if (spare < 0).any():
            raise AlgebraError(f"The kernel spans {spans}, more than the padded input {space}.")
        outputs, before = (spare // self.strides + 1).tolist(), [int(pad[0]) for pad in pads]
        return tuple(map(Axis, space, outputs, self.size, self.strides, self.dilation, before))

    def convolve(
        self,
        x: Inexact[Array, "s b ... i"],
        kernel: Inexact[Array, "s ... i o"],
        literal: bool = False,
    ) -> Inexact[Array, "s b ... o"]:
        """Convolves each input of a stack with its own kernel. `literal` leaves it to XLA."""
        x, kernel = (array.astype(jnp.result_type(x, kernel)) for array in (x, kernel))
        if self.padding in _REPEATING:
            pads = [(0, 0), (0, 0), *self.pads(x.shape[2:-1]), (0, 0)]
            x = jnp.pad(x, pads, _REPEATING[str(self.padding)])
            return self._replace(padding="VALID").convolve(x, kernel, literal)
        route = by_tiles if suits_tiles(x) and not literal else by_xla
        return route(x, kernel, self.axes(x.shape[2:-1]))


def _each(name: str, value: object, axes: int) -> Sequence:
    values = value if isinstance(value, Sequence) else [value] * axes
    if len(values) != axes:
        raise AlgebraError(f"{name} must be one number or {axes}; got {value}.")
    return values


def _counts(name: str, value: object, axes: int, least: int = 1) -> tuple[int, ...]:
    for count in (counts := _each(name, value, axes)):
        check_count(name, count, least)
    return tuple(map(int, counts))


def reached(window: Window, space: Sequence[int]) -> list[int]:
    """The output's length along each axis, for a transposed convolution without padding."""
    return [(n - 1) * s + k for n, s, k in zip(space, window.strides, window.spans, strict=True)]


def convolve_transposed(
    x: Inexact[Array, "s b ... i"],
    kernel: Inexact[Array, "s ... i o"],
    window: Window,
    literal: bool,
    flipped: bool,
) -> Inexact[Array, "s b ... o"]:
    """The transposed convolution of each of a stack of inputs, with Flax's paddings.

    It is the gradient of an unpadded convolution with respect to its input, cropped or wrapped. So
    it uses the same fast kernels, and multiplies none of the zeros that a stride inserts.

    `flipped` says that the kernel was given with `transpose_kernel`, which moves the centre of an
    even kernel under circular padding.
    """
    x, kernel = (array.astype(jnp.result_type(x, kernel)) for array in (x, kernel))
    space, unpadded = x.shape[2:-1], window._replace(padding="VALID")
    shape = (*x.shape[:2], *reached(window, space), kernel.shape[-1])
    if suits_tiles(x) and not literal:
        backwards = jnp.flip(kernel, range(1, kernel.ndim - 2)).mT
        like = jax.ShapeDtypeStruct(shape, x.dtype)
        (y,) = jax.linear_transpose(lambda y: unpadded.convolve(y, backwards), like)(x)
    else:
        y = transposed_by_xla(x, kernel, window.strides, window.dilation)
    margins = [_margins(window, axis) for axis in range(len(space))]
    if any(n + sum(pair) < 1 for n, pair in zip(shape[2:-1], margins, strict=True)):
        raise AlgebraError(f"The kernel spans {window.spans}, more than the padded input {space}.")
    pads = [(*pair, 0) for pair in [(0, 0), (0, 0), *margins, (0, 0)]]
    y = jax.lax.pad(y, jnp.zeros((), y.dtype), pads)
    if window.padding == "CIRCULAR":
        for axis, (n, stride) in enumerate(zip(space, window.strides, strict=True), 2):
            y = _wrapped(y, axis, n * stride, flipped)
    return y


def _margins(window: Window, axis: int) -> tuple[int, int]:
    """The outputs to add before and after those that the inputs reach; negative ones are cut."""
    span, stride = window.spans[axis], window.strides[axis]
    if not isinstance(window.padding, str):
        before, after = window.padding[axis]
        return before + 1 - span, after + 1 - span
    if window.padding == "SAME" and span > stride:
        cut = (span - stride + 1) // 2
        return cut - (span - stride), -cut
    return 0, max(stride - span, 0)


def _wrapped(y: Array, axis: int, period: int, flipped: bool) -> Array:
    """The middle `period` outputs, with those on either side added in cyclically."""
    excess = y.shape[axis] - period
    cut = (excess + 1) // 2 if flipped else excess // 2
    before = -cut % period
    pads = [(0, 0)] * y.ndim
    pads[axis] = before, -(before + y.shape[axis]) % period
    y = jnp.pad(y, pads)
    turns = y.shape[axis] // period
    return y.reshape(*y.shape[:axis], turns, period, *y.shape[axis + 1 :]).sum(axis)
