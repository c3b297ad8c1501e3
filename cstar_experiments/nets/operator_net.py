"""A net whose weights are operators on L², and which maps functions to functions."""

from collections.abc import Callable
from itertools import pairwise

import flax.linen as nn
import jax.numpy as jnp
import numpy.typing as npt
from jaxtyping import Array, Float

from cstar_experiments.algebras.operators import IntegralOperators, MultiplicationOperators
from cstar_experiments.layers.dropout import dropped
from cstar_experiments.nets.function_mlp import check_points, constant_in_z


class OperatorNet(nn.Module):
    """`depth` layers v ↦ Wv + b over vectors of functions, with a pointwise nonlinearity.

    A function takes the place of one column in a net over matrices. The parameters are
    coefficients, so one net runs on any grid: `multiplier_l[p, input, output]`, `bias_l[p, output]`
    and, over `IntegralOperators`, `kernel_l[q, input, p, output]` for the term φ_p(s) φ_q(t).
    docs/operators.md has an example.
    """

    algebra: MultiplicationOperators | IntegralOperators
    outputs: int
    width: int
    depth: int
    nonlinearity: Callable[[Array], Array] = nn.gelu
    #: The rate at which whole functions are dropped, which means the same on every grid.
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, values: Float[Array, "batch points inputs"], grid: npt.ArrayLike
    ) -> Float[Array, "batch points outputs"]:
        """Maps functions given by their values on `grid` to functions on the same grid."""
        check_points(values, grid, axis=1)
        algebra = self.algebra
        functions = algebra.functions if isinstance(algebra, IntegralOperators) else algebra
        widths = functions.cell_widths(grid)
        basis, terms = functions.basis_at(grid), functions.terms
        sizes = [values.shape[-1], *[self.width] * (self.depth - 1), self.outputs]
        v = values.swapaxes(0, 1)
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            v = dropped(self, self.nonlinearity(v), self.dropout, shared=0) if depth else v
            multiplier = self.param(f"multiplier_{depth}", constant_in_z, (terms, inputs, outputs))
            bias = self.param(f"bias_{depth}", nn.initializers.zeros, (terms, outputs), float)
            expansion = bias[:, None]
            if isinstance(algebra, IntegralOperators):
                # Zero kernels make the net start as the one over multiplication operators.
                shape = (terms, inputs, terms, outputs)
                kernel = self.param(f"kernel_{depth}", nn.initializers.zeros, shape, float)
                # ∫ φ_q v first: the points × points matrix of an operator is never formed.
                moments = jnp.tensordot(basis.T * widths, v, 1)
                expansion = expansion + jnp.einsum("qbi,qipo->pbo", moments, kernel)
            v = v @ jnp.tensordot(basis, multiplier, 1) + jnp.tensordot(basis, expansion, 1)
        return v.swapaxes(0, 1)
