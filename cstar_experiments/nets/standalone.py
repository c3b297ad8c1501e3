"""Sub-models taken out of their net, as small nets whose size does not depend on the others."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.nets.couplings.net import CoupledNet
from cstar_experiments.nets.submodel_methods import SkipLayer, run_folded
from cstar_experiments.nets.submodel_mlp import SubmodelMLP

#: Every sub-model computes this many unit vectors at a time.
CHUNK = 16


def standalone(net: SubmodelMLP, params: Any, chosen: Sequence[int]) -> list[SkipLayer]:
    """The `chosen` sub-models as MLPs with skip connections, in one block for `run_folded`."""
    fold = partial(net.clone(method="folded").apply, batch=1, diagonal_only=True, method="prepare")
    with jax.default_matmul_precision("highest"):
        groups = [prepared.skips for prepared in jax.jit(fold)(params)]
    order = np.argsort(np.concatenate([members.ravel() for members in net.members()]))

    def pick(*leaves: Array) -> np.ndarray:
        joined = np.concatenate([np.reshape(leaf, (-1, *leaf.shape[2:])) for leaf in leaves])
        return joined[None, order[list(chosen)]]

    return jax.tree.map(pick, *groups)


def as_arrays(skips: Sequence[SkipLayer]) -> dict[str, np.ndarray]:
    """The first sub-model's `kernel_l` and `bias_l` by name.

    Layer l reads the concatenation of the input and all earlier layers.
    """
    arrays = {}
    for depth, (kernels, bias) in enumerate(skips):
        arrays[f"kernel_{depth}"] = np.concatenate([kernel[0, 0] for kernel in kernels])
        arrays[f"bias_{depth}"] = np.asarray(bias[0, 0])
    return arrays


def folded(net: CoupledNet, params: Any, submodel: int) -> list[SkipLayer]:
    """One coupled sub-model's weights as `standalone` returns them.

    Apart from its activations a sub-model is affine. So with each activation σ(z) replaced by
    z + φ, every z is an affine function of the input and the earlier φ, which is read off at the
    unit vectors.

    Raises `AlgebraError` if the folded net would not compute what the sub-model does.
    """
    weights = net.apply(params, method="layers")
    sizes = _widths(net, weights)
    ends = np.cumsum(sizes)
    probe = jax.jit(partial(_affine_parts, net, submodel))
    with jax.default_matmul_precision("highest"):
        # The first row is all zero, and gives the biases.
        rows = (np.eye(CHUNK, ends[-1], at, np.float32) for at in range(-1, ends[-1], CHUNK))
        parts = [probe(weights, np.split(some, ends[:-1], 1)) for some in rows]
        skips = []
        for number, chunks in enumerate(zip(*parts, strict=True)):
            values = np.concatenate(chunks)[None, None]
            kernels = np.split(values[:, :, 1:] - values[:, :, :1], ends[: number + 1], 2)[:-1]
            skips.append(SkipLayer(list(map(jnp.asarray, kernels)), jnp.asarray(values[:, :, 0])))
        x = np.random.default_rng(0).normal(size=(net.algebra.size, 4, sizes[0])).astype(np.float32)
        wanted = jax.jit(net.predict)(weights, x)[submodel]
        found = run_folded(skips, jnp.asarray(x[None, None, submodel]), net.activation)[0, 0]
    if not jnp.abs(found - wanted).max() <= 1e-3 * jnp.abs(wanted).max():
        raise AlgebraError("This coupling is not affine between its activations, as exports are.")
    return skips


def _widths(net: CoupledNet, weights: Any) -> list[int]:
    """The width of the input, and then that of each activation's argument."""
    sizes = [net.units[0]]

    def noting(z: Array) -> Array:
        sizes.append(math.prod(z.shape[2:]))
        return z

    x = jax.ShapeDtypeStruct((net.algebra.size, 1, sizes[0]), jnp.float32)
    jax.eval_shape(partial(_run, net, noting), weights, x)
    return sizes


def _affine_parts(
    net: CoupledNet, submodel: int, weights: Any, sources: Sequence[Array]
) -> list[Array]:
    """What each activation is given, and then the output. `sources` are the input and the φ."""
    seen: list[Array] = []

    def freed(z: Array) -> Array:
        seen.append(z[submodel, :CHUNK].reshape(CHUNK, -1))
        return z.at[submodel, :CHUNK].add(sources[len(seen)].reshape(CHUNK, *z.shape[2:]))

    x = jnp.broadcast_to(sources[0], (net.algebra.size, *sources[0].shape))
    outputs = _run(net, freed, weights, x)[submodel]
    return [*seen, outputs]


def _run(net: CoupledNet, activation: Any, weights: Any, x: Array) -> Array:
    *hidden, last = net.plan()
    layers = [*(replace(layer, activation=activation) for layer in hidden), last]
    return net.coupling.run(layers, weights, x, True).diagonal
