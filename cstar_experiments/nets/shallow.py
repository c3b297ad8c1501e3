"""The shallow net over matrices that the universality theorem is about."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from cstar_experiments.algebras import AlgebraError, BlockDiagonal
from cstar_experiments.layers.dropout import dropped


class ShallowNet(nn.Module):
    """f(x) = W₂* ReLU(W₁x + b), from vectors of d × d matrices to one d × d matrix.

    The entries of W₁ and W₂ lie in `algebra`: diagonal, block-diagonal or full matrices. Inputs
    and biases are full matrices in every case, and ReLU acts on all their entries. For block n of
    size s, `first_n[input, m, unit·s + j]` is entry (j, m) of W₁ and `second_n[unit, j, k]` entry
    (j, k) of W₂; `bias[l, unit, j]` is entry (j, l) of b.

    >>> import jax
    >>> from cstar_experiments.algebras import Matrices
    >>> x = jnp.ones((5, 2, 3, 3))
    >>> net = ShallowNet(Matrices(3), width=8)
    >>> jax.eval_shape(net.init_with_output, jax.random.key(0), x)[0].shape
    (5, 3, 3)
    """

    algebra: BlockDiagonal
    width: int
    #: An activation function to use in place of ReLU.
    nonlinearity: Callable[[Array], Array] = nn.relu
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: Float[Array, "batch inputs rows columns"]) -> Float[Array, "batch d d"]:
        d, inputs = self.algebra.size, x.shape[1]
        if x.shape[2:] != (d, d):
            raise AlgebraError(f"The net takes {d} × {d} matrices; got the shape {x.shape}.")
        uniform = nn.initializers.variance_scaling(1, "fan_in", "uniform", (0, 1), -1, (), float)
        bias = self.param("bias", nn.initializers.zeros, (d, self.width, d), float)
        rows, start = [], 0
        for n, size in enumerate(self.algebra.blocks):
            block = slice(start, start + size)
            first = self.param(f"first_{n}", uniform, (inputs, size, self.width * size))
            second = self.param(f"second_{n}", uniform, (self.width, size, size))
            hidden = jnp.einsum("bnml,nmh->blh", x[:, :, block], first)
            hidden = self.nonlinearity(hidden + bias[:, :, block].reshape(1, d, -1))
            hidden = dropped(self, hidden, self.dropout)
            rows.append(jnp.einsum("blh,hk->bkl", hidden, second.reshape(-1, size)))
            start += size
        return jnp.concatenate(rows, axis=1)
