"""Sub-models taken out of their net, as small nets whose size does not depend on the others."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from cstar_experiments.nets.submodel_methods import SkipLayer
from cstar_experiments.nets.submodel_mlp import SubmodelMLP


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
