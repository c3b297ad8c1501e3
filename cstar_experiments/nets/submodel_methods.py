"""Three exact ways to evaluate a net over matrices on samples that each belong to one sub-model.

All take the same weights, for g independent blocks of s sub-models. Axis letters: g block,
j the sample's sub-model, b sample, k and m rows of an output and an input, c column, i and o
input and output units. A kernel holds W[k, m] at `[g, k, o, m, i]` and a bias b[k, c] at
`[g, c, k, o]`, so that both reshape into ordinary matrices without a transpose.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array, Bool, Float

Activation = Callable[[Array], Array]

#: Up to this batch size, `stacked_product` puts the samples on the right of the product.
FEW_SAMPLES = 64


class Layer(NamedTuple):
    kernel: Float[Array, "g k o m i"]
    bias: Float[Array, "g c k o"]


class Outputs(NamedTuple):
    """What the loss reads from the output y of a sample of sub-model j."""

    #: y[j, j], the sub-model's prediction.
    diagonal: Float[Array, "... batch outputs"]
    #: Σ_{l≠j} y[j, l]² + y[l, j]², which the loss pushes to zero.
    off_diagonal: Float[Array, "... batch outputs"]


class SkipLayer(NamedTuple):
    """One layer of every sub-model as a net of its own; see `fold`."""

    #: One matrix for the input and one for each earlier layer.
    kernels: list[Float[Array, "g j _ o"]]
    bias: Float[Array, "g j o"]


def literal(layers: Sequence[Layer], x: Float[Array, "g j b i"], activation: Activation) -> Outputs:
    """The definition: every unit of every sample is a whole matrix."""
    eye = jnp.eye(x.shape[1], dtype=bool)
    entry = (eye[:, :, None] & eye[:, None, :])[None, :, None, :, :, None]
    z = jnp.where(entry, x[:, :, :, None, None, :], 0)
    for depth, (kernel, bias) in enumerate(layers):
        if depth:
            z = jnp.where(eye[None, None, None, :, :, None], activation(z), z)
        z = jnp.einsum("gjbcmi,gkomi->gjbcko", z, kernel) + bias[:, None, None]
    cross = (eye[:, :, None] ^ eye[:, None, :])[None, :, None, :, :, None]
    return Outputs(jnp.where(entry, z, 0).sum((3, 4)), jnp.where(cross, z**2, 0).sum((3, 4)))


def column(
    layers: Sequence[Layer], x: Float[Array, "g j b i"], activation: Activation, thin: bool = False
) -> Outputs:
    """Carries column j alone, since multiplying on the left never mixes columns.

    With `thin`, the last hidden layer is computed in row j only. Its other rows are linear, so
    they reach the output through the product of the last two kernels.
    """
    g, size = x.shape[:2]
    if size == 1:
        return _separate(layers, x, activation)
    own = jnp.eye(size, dtype=bool)[None, :, None, :, None]
    first, *rest = layers
    z = _with_zero_sample(_from_own_row(first.kernel, x)) + first.bias[:, :, None]
    for kernel, bias in rest[:-2] if thin else rest:
        z = _apply(kernel, jnp.where(own, activation(z), z)) + bias[:, :, None]
    if thin:
        hidden, last = rest[-2:]
        a = jnp.where(own, activation(z), z)
        rows = hidden.kernel.reshape(g * size, hidden.kernel.shape[2], -1)
        row = stacked_product(rows, a.reshape(g * size, a.shape[2], -1)).reshape(*a.shape[:3], -1)
        row += _own(hidden.bias)[:, :, None]
        offset = _apply(last.kernel, hidden.bias) + last.bias
        z = _apply(_compose(last.kernel, hidden.kernel), a) + offset[:, :, None]
        z += _from_own_row(last.kernel, activation(row) - row)
    return read_columns(z)


def folded(
    skips: Sequence[SkipLayer], x: Float[Array, "g j b i"], activation: Activation
) -> Outputs:
    """Runs each sub-model as a small net with skip connections, given their weights by `fold`."""
    y = run_folded(skips, _with_zero_sample(x), activation)
    return read_columns(y.reshape(*y.shape[:-1], x.shape[1], -1))


def folded_alone(
    skips: Sequence[SkipLayer],
    x: Float[Array, "b i"],
    own: Bool[Array, " k"],
    activation: Activation,
) -> Outputs:
    """As `folded`, for one sub-model's weights. `own` marks its row in the block.

    The rest of its row is the other sub-models' to compute, so `off_diagonal` counts the zero
    sample's column in its place. The sum over a block's sub-models is the same.
    """
    y = run_folded(skips, _with_zero_sample(x[None, None]), activation)
    y, own = y.reshape(1, len(x) + 1, len(own), -1), own[None, None, :, None]
    squares = jnp.where(own, 0, y**2).sum(2)
    return Outputs(jnp.where(own, y, 0).sum(2)[:, :-1], squares[:, :-1] + squares[:, -1:])


def fold(layers: Sequence[Layer], diagonal_only: bool = False) -> list[SkipLayer]:
    """The weights of each sub-model as a net of its own.

    Off the diagonal the net is linear. With φ₀ = x, φ_l = σ(z_l[j]) − z_l[j],
    P_{l,m} = W_l ⋯ W_{m+1} and c_l = W_l c_{l−1} + b_l:

        z_l[k] = Σ_{m<l} P_{l,m}[k, j] φ_m + c_l[k, j]

    Hidden layers keep k = j. The last keeps every k, as units (k, o), unless `diagonal_only`.
    """
    *hidden, last = (layer.kernel for layer in layers)
    kernels = [*_hidden_skips(hidden), _output_skips(hidden, last, not diagonal_only)]
    offsets = [layers[0].bias]
    for kernel, bias in layers[1:]:
        offsets.append(_apply(kernel, offsets[-1]) + bias)
    final = offsets.pop()
    final = _own(final) if diagonal_only else final.reshape(*final.shape[:2], -1)
    return list(map(SkipLayer, kernels, [*map(_own, offsets), final]))


def _hidden_skips(kernels: Sequence[Array]) -> list[list[Array]]:
    """The diagonal entries P_{l,m}[j, j], for every hidden layer l and every m < l.

    Whole matrices P_{l,m} are formed for odd m alone. The diagonal of P_{l,m−1} = P_{l,m} W_m
    then takes one row times one column, in place of a product of matrices.
    """
    skips: list[list[Array]] = [[] for _ in kernels]
    for start in range(0, len(kernels), 2):
        skips[start].append(_rows(kernels[start], every=False))
        products = accumulate(kernels[start + 1 :], lambda right, left: _compose(left, right))
        for skip, product in zip(skips[start + 1 :], products, strict=True):
            skip += [_own_product(product, kernels[start]), _rows(product, every=False)]
    return skips


def _output_skips(hidden: Sequence[Array], last: Array, every: bool) -> list[Array]:
    """These products grow from the output side, where they are thinnest."""
    products = list(accumulate(hidden[:0:-1], _compose, initial=last))
    skips = [_rows(product, every) for product in products]
    if hidden and every:
        skips.append(_rows(_compose(products[-1], hidden[0]), every))
    elif hidden:
        skips.append(_own_product(products[-1], hidden[0]))
    return skips[::-1]


def run_folded(
    skips: Sequence[SkipLayer], x: Float[Array, "g j b i"], activation: Activation
) -> Float[Array, "g j b o"]:
    """Evaluates the nets that `fold` returns."""
    sources = [x]
    for kernels, bias in skips:
        z = bias[:, :, None]
        for source, kernel in zip(sources, kernels, strict=True):
            z = z + source @ kernel
        sources.append(activation(z) - z)
    return z


def read_columns(y: Float[Array, "g j samples k o"]) -> Outputs:
    """The outputs, given column j of each sample and, last, of an all-zero sample.

    A sample of sub-model j leaves every other column as the zero sample has it, and those
    columns hold the rest of row j.
    """
    own = jnp.eye(y.shape[1], dtype=bool)[None, :, None, :, None]
    squares = jnp.where(own, 0, y**2)
    in_row = squares[:, :, -1].sum(1)[:, :, None]
    return Outputs(jnp.where(own, y, 0)[:, :, :-1].sum(3), squares[:, :, :-1].sum(3) + in_row)


def _separate(layers: Sequence[Layer], x: Array, activation: Activation) -> Outputs:
    """Blocks of one are plain MLPs, with nothing off the diagonal."""
    z = x[:, 0]
    for depth, (kernel, bias) in enumerate(layers):
        z = stacked_product(_matrix(kernel), activation(z) if depth else z) + bias[:, 0]
    return Outputs(z[:, None], jnp.zeros_like(z[:, None]))


def _with_zero_sample(x: Array) -> Array:
    return jnp.concatenate([x, jnp.zeros_like(x[:, :, :1])], axis=2)


def _own(bias: Array) -> Array:
    return jnp.einsum("gjjo->gjo", bias)


def _rows(kernel: Array, every: bool) -> Array:
    """W[k, j] for each j, as input × output matrices: every k, or k = j alone."""
    if every:
        return jnp.einsum("gkoji->gjiko", kernel).reshape(len(kernel), *kernel.shape[3:], -1)
    return jnp.einsum("gjoji->gjio", kernel)


# The products below are on three-axis arrays: given more axes, XLA transposes the kernels,
# forward and backward, and that costs more than the products do.


def _matrix(kernel: Float[Array, "g k o m i"]) -> Float[Array, "g ko mi"]:
    g, k, o = kernel.shape[:3]
    return kernel.reshape(g, k * o, -1)


def _compose(left: Array, right: Array) -> Array:
    return (_matrix(left) @ _matrix(right)).reshape(*left.shape[:3], *right.shape[3:])


def _own_product(left: Array, right: Array) -> Float[Array, "g j i o"]:
    """`_rows` of the product at k = j, without computing its other rows."""
    g, size, outputs = left.shape[:3]
    columns = jnp.einsum("gkoji->gjkoi", right).reshape(g * size, -1, right.shape[-1])
    product = optimization_barrier(left.reshape(g * size, outputs, -1) @ columns)
    return product.mT.reshape(g, size, -1, outputs)


def _apply(kernel: Array, z: Float[Array, "g *samples m i"]) -> Float[Array, "g *samples k o"]:
    matrix = _matrix(kernel)
    y = stacked_product(matrix, z.reshape(len(z), -1, matrix.shape[2]))
    return y.reshape(*z.shape[:-2], *kernel.shape[1:3])


def _from_own_row(kernel: Array, x: Float[Array, "g j b i"]) -> Float[Array, "g j b k o"]:
    """W[:, j] x, for samples that are zero outside row j."""
    g, size, batch, inputs = x.shape
    columns = jnp.einsum("gkoji->gjkoi", kernel).reshape(g * size, -1, inputs)
    return stacked_product(columns, x.reshape(g * size, batch, inputs)).reshape(
        g, size, batch, size, -1
    )


def stacked_product(
    matrix: Float[Array, "g o i"], x: Float[Array, "g b i"]
) -> Float[Array, "g b o"]:
    """Applies each block's matrix to each of that block's samples."""
    if x.shape[1] > FEW_SAMPLES:
        return _samples_left(matrix, x)
    return _samples_right(matrix, x)


def _samples_left(matrix: Array, x: Array) -> Array:
    return jnp.einsum("gbi,goi->gbo", x, matrix)


@jax.custom_jvp
def _samples_right(matrix: Array, x: Array) -> Array:
    # On a CPU the right operand is repacked first, so it should be the smaller one. The barrier
    # keeps XLA from swapping them back.
    return optimization_barrier(matrix @ x.mT).mT


# The matrix's gradient is a sum over the samples, which is faster in the other form.
_samples_right.defjvps(
    lambda tangent, _, matrix, x: _samples_left(tangent, x),
    lambda tangent, _, matrix, x: _samples_right(matrix, tangent),
)


def literal_cost(size: int, batch: int, units: Sequence[int]) -> int:
    """The multiply-adds of one forward pass of `literal` through a block of `size` sub-models.

    Each has `batch` samples, and `units` are the widths from the input to the output.
    """
    return size**4 * batch * sum(i * o for i, o in pairwise(units))


def column_cost(size: int, batch: int, units: Sequence[int]) -> int:
    """As `literal_cost`, for `column`, with `thin` wherever that saves work."""
    plain = _plain_column_cost(size, batch, units)
    return plain - max(0, thin_saving(size, batch, units))


def thin_saving(size: int, batch: int, units: Sequence[int]) -> int:
    """What the column method saves by first multiplying the last two kernels."""
    if len(units) < 4 or size == 1:
        return 0
    i, h, o = units[-3:]
    plain = size**3 * batch * (i * h + h * o)
    return plain - size**3 * i * h * o - size**2 * batch * (i * h + size * i * o + h * o)


def folded_cost(size: int, batch: int, units: Sequence[int], diagonal_only: bool = False) -> int:
    """As `literal_cost`, for `fold` and then `folded`."""
    total = 0
    for depth, outputs in enumerate(units[1:]):
        last = depth == len(units) - 2
        rows = size if last and not diagonal_only else 1
        total += size * batch * rows * outputs * sum(units[: depth + 1])
        for earlier, (i, h) in enumerate(pairwise(units[: depth + 1])):
            # `fold` forms every other product whole, and all but the longest for the last layer.
            whole = earlier % 2 == 1 or (last and earlier > 0)
            total += size**2 * outputs * h * i * (size if whole else rows)
    return total


def _plain_column_cost(size: int, batch: int, units: Sequence[int]) -> int:
    later = sum(i * o for i, o in pairwise(units[1:]))
    return size**2 * batch * (units[0] * units[1] + size * later)
