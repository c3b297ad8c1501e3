"""An MLP over C(Z), which holds a real-valued sub-model for every z of an interval."""

from collections.abc import Callable
from itertools import pairwise

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.functions import Functions
from cstar_experiments.layers.dropout import dropped

Layers = list[tuple[Array, Array]]


def constant_in_z(key: Array, shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """Coefficients `[term, input, output]` of constant functions, of variance 1/inputs.

    All sub-models then start as one net, so a hidden unit means the same at neighbouring z.
    """
    return jnp.zeros(shape, dtype).at[0].set(nn.initializers.lecun_uniform()(key, shape[1:], dtype))


def check_points(values: Array, z: npt.ArrayLike, axis: int) -> None:
    """Refuses functions that are not sampled at the points `z`."""
    if np.shape(z) != (values.shape[axis],):
        raise AlgebraError(
            f"The grid does not match the data: it has {np.size(z)} points, but the data has "
            f"{values.shape[axis]} values along axis {axis} of its shape {values.shape}."
        )


def submodel_logits(
    layers: Layers,
    x: Float[Array, "z batch inputs"],
    nonlinearity: Callable[[Array], Array] = nn.leaky_relu,
) -> Float[Array, "z batch outputs"]:
    """Plain MLPs side by side, from kernels `[z, input, output]` and biases."""
    for depth, (kernel, bias) in enumerate(layers):
        x = jnp.matmul(nonlinearity(x) if depth else x, kernel) + bias[:, None]
    return x


class FunctionMLP(nn.Module):
    """`depth` dense layers whose weights and biases are functions.

    Parameters `kernel_l[term, input, output]` and `bias_l[term, output]` hold the coefficients.
    docs/more-experiments.md has an example.
    """

    algebra: Functions
    outputs: int
    width: int
    depth: int
    nonlinearity: Callable[[Array], Array] = nn.leaky_relu
    dropout: float = 0.0

    def __call__(
        self, x: Float[Array, "z batch inputs"], z: npt.ArrayLike
    ) -> Float[Array, "z batch outputs"]:
        """Sends `x[j]` through the sub-model at `z[j]`."""
        check_points(x, z, axis=0)
        layers = self.submodels(x.shape[-1], z)
        return submodel_logits(
            layers, x, lambda h: dropped(self, self.nonlinearity(h), self.dropout)
        )

    @nn.compact
    def submodels(self, inputs: int, z: npt.ArrayLike) -> Layers:
        """Each layer's kernel and bias evaluated at `z`: the weights of ordinary MLPs."""
        basis, terms = self.algebra.basis_at(z), self.algebra.terms
        sizes = [inputs, *[self.width] * (self.depth - 1), self.outputs]
        layers = []
        for depth, shape in enumerate(pairwise(sizes)):
            kernel = self.param(f"kernel_{depth}", constant_in_z, (terms, *shape))
            bias = self.param(f"bias_{depth}", nn.initializers.zeros, (terms, shape[1]), float)
            layers.append((jnp.tensordot(basis, kernel, 1), jnp.tensordot(basis, bias, 1)))
        return layers
