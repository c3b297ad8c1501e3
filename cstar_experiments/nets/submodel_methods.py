"""Three exact ways to evaluate a net over matrices on samples that each belong to one sub-model.

All take the same weights, for g independent blocks of s sub-models. Axis letters: g block,
j the sample's sub-model, b sample, k and m rows of an output and an input, c column, i and o
input and output units. A kernel holds W[k, m] at `[g, m, i, k, o]` and a bias b[k, c] at
`[g, c, k, o]`, so that both reshape into ordinary matrices without a transpose.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

Activation = Callable[[Array], Array]


class Layer(NamedTuple):
    kernel: Float[Array, "g m i k o"]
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
        z = jnp.einsum("gjbcmi,gmiko->gjbcko", z, kernel) + bias[:, None, None]
    cross = (eye[:, :, None] ^ eye[:, None, :])[None, :, None, :, :, None]
    return Outputs(jnp.where(entry, z, 0).sum((3, 4)), jnp.where(cross, z**2, 0).sum((3, 4)))


def column(
    layers: Sequence[Layer], x: Float[Array, "g j b i"], activation: Activation, thin: bool = False
) -> Outputs:
    """Carries column j alone, since multiplying on the left never mixes columns.

    With `thin`, the last hidden layer is computed in row j only. Its other rows are linear, so
    they reach the output through the product of the last two kernels.
    """
    size = x.shape[1]
    if size == 1:
        return _separate(layers, x, activation)
    own = jnp.eye(size, dtype=bool)[None, :, None, :, None]
    first, *rest = layers
    z = _with_zero_sample(jnp.einsum("gjbi,gjiko->gjbko", x, first.kernel)) + first.bias[:, :, None]
    for kernel, bias in rest[:-2] if thin else rest:
        z = jnp.where(own, activation(z), z)
        z = jnp.einsum("gjbmi,gmiko->gjbko", z, kernel) + bias[:, :, None]
    if thin:
        hidden, last = rest[-2:]
        a = jnp.where(own, activation(z), z)
        row = jnp.einsum("gjbmi,gmijo->gjbo", a, hidden.kernel) + _own(hidden.bias)[:, :, None]
        product = jnp.einsum("gmilh,glhko->gmiko", hidden.kernel, last.kernel)
        offset = jnp.einsum("gjlh,glhko->gjko", hidden.bias, last.kernel) + last.bias
        z = jnp.einsum("gjbmi,gmiko->gjbko", a, product) + offset[:, :, None]
        z += jnp.einsum("gjbi,gjiko->gjbko", activation(row) - row, last.kernel)
    return read_columns(z)


def folded(layers: Sequence[Layer], x: Float[Array, "g j b i"], activation: Activation) -> Outputs:
    """Runs each sub-model as a small net with skip connections; see `fold`."""
    if x.shape[1] == 1:
        return _separate(layers, x, activation)
    y = run_folded(fold(layers), _with_zero_sample(x), activation)
    return read_columns(y.reshape(*y.shape[:-1], x.shape[1], -1))


def fold(layers: Sequence[Layer]) -> list[SkipLayer]:
    """The weights of each sub-model as a net of its own.

    Off the diagonal the net is linear. With φ₀ = x, φ_l = σ(z_l[j]) − z_l[j],
    P_{l,m} = W_l ⋯ W_{m+1} and c_l = W_l c_{l−1} + b_l:

        z_l[k] = Σ_{m<l} P_{l,m}[k, j] φ_m + c_l[k, j]

    Hidden layers keep k = j. The last keeps every k, as units (k, o).
    """
    skips = []
    offset = layers[0].bias
    for depth, (kernel, bias) in enumerate(layers):
        if depth:
            offset = jnp.einsum("gjmi,gmiko->gjko", offset, kernel) + bias
        is_last = depth == len(layers) - 1
        # Products grow from the output side, where they are thinnest.
        product, kernels = kernel, []
        for earlier in reversed(layers[:depth]):
            kernels.append(_rows(product, is_last))
            if earlier is layers[0] and not is_last:
                kernels.append(jnp.einsum("gjilh,glhjo->gjio", earlier.kernel, product))
                break
            product = jnp.einsum("gmilh,glhko->gmiko", earlier.kernel, product)
        else:
            kernels.append(_rows(product, is_last))
        own = offset.reshape(*offset.shape[:2], -1) if is_last else _own(offset)
        skips.append(SkipLayer(kernels[::-1], own))
    return skips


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
        z = (activation(z) if depth else z) @ kernel[:, 0, :, 0] + bias[:, 0]
    return Outputs(z[:, None], jnp.zeros_like(z[:, None]))


def _with_zero_sample(x: Array) -> Array:
    return jnp.concatenate([x, jnp.zeros_like(x[:, :, :1])], axis=2)


def _own(bias: Array) -> Array:
    return jnp.einsum("gjjo->gjo", bias)


def _rows(kernel: Array, every: bool) -> Array:
    return kernel.reshape(*kernel.shape[:3], -1) if every else jnp.einsum("gjijo->gjio", kernel)
