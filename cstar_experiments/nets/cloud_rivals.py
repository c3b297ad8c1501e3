"""The usual nets for point clouds, which `equivariant.ParticleNet` is measured against.

They take its arguments, all of which they need, with zeros at padded points.
"""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.equivariant import PointOutputs

#: At PyTorch's scale, a third of Flax's variance. EGNN's first moves overflow at Flax's.
Dense = partial(nn.Dense, kernel_init=nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"))


class EGNN(nn.Module):
    """The equivariant graph net of Satorras, Hoogeboom and Welling (2021), with velocities.

    Its features are invariant, and each round moves the points along their differences and their
    own vectors. The one vector output is how far each point has moved.
    """

    scalar_outputs: int = 0
    vector_outputs: int = 1
    features: int = 64
    rounds: int = 4

    @nn.compact
    def __call__(
        self, positions: Array, scalars: Array, vectors: Array, mask: Array, edge_scalars: Array
    ) -> PointOutputs:
        if self.vector_outputs > 1:
            raise AlgebraError("EGNN predicts one vector for each point. Pass model=cstar.")
        width, shares, x = self.features, _shares(mask), positions
        lengths = jnp.sqrt(jnp.square(vectors).sum(-1) + 1e-12)
        h = Dense(width)(jnp.concatenate([scalars, lengths, jnp.ones_like(x[..., :1])], -1))
        edges = jnp.concatenate([edge_scalars, _squared_distances(x)], -1)
        # With larger first moves, the points fly apart within a few rounds.
        small = nn.initializers.variance_scaling(1e-6, "fan_avg", "uniform")
        for _ in range(self.rounds):
            messages = _messages(h, jnp.concatenate([edges, _squared_distances(x)], -1))
            pulls = Dense(1, use_bias=False, kernel_init=small)(nn.silu(Dense(width)(messages)))
            x += (shares * pulls * (x[:, :, None] - x[:, None])).sum(2)
            if count := vectors.shape[2]:
                x += (_mlp(h, (width, count))[..., None] * vectors).sum(2)
            h += _mlp(jnp.concatenate([h, (shares * messages).sum(2)], -1), (width, width))
        moves = (x - positions)[:, :, None][:, :, : self.vector_outputs]
        return PointOutputs(_readout(h, self.scalar_outputs), moves)


class MessageMLP(nn.Module):
    """Message passing on plain coordinates, which knows nothing of rotations."""

    scalar_outputs: int = 0
    vector_outputs: int = 1
    features: int = 64
    rounds: int = 4

    @nn.compact
    def __call__(
        self, positions: Array, scalars: Array, vectors: Array, mask: Array, edge_scalars: Array
    ) -> PointOutputs:
        width, shares, (batch, points, axes) = self.features, _shares(mask), positions.shape
        flat = vectors.reshape(batch, points, vectors.shape[2] * axes)
        h = Dense(width)(jnp.concatenate([positions, flat, scalars], -1))
        for _ in range(self.rounds):
            incoming = (shares * _messages(h, edge_scalars)).sum(2)
            h += _mlp(jnp.concatenate([h, incoming], -1), (width, width))
        moves = _readout(h, self.vector_outputs * axes)
        moves = moves.reshape(batch, points, self.vector_outputs, axes)
        return PointOutputs(_readout(h, self.scalar_outputs), moves)


def _mlp(x: Array, units: Sequence[int]) -> Array:
    hidden, outputs = units
    return Dense(outputs)(nn.silu(Dense(hidden)(x)))


def _readout(h: Array, outputs: int) -> Array:
    return _mlp(h, (h.shape[-1], outputs)) if outputs else h[..., :0]


def _messages(h: Array, edges: Array) -> Array:
    """An MLP of (h_i, h_j, the edge's scalars). Its first layer acts on the points, for speed."""
    width = h.shape[-1]
    z = Dense(width)(h)[:, :, None] + Dense(width, use_bias=False)(h)[:, None]
    if edges.shape[-1]:
        z += Dense(width, use_bias=False)(edges)
    return nn.silu(Dense(width)(nn.silu(z)))


def _shares(mask: Array) -> Array:
    """batch × points × points × 1: each sender's share in a mean over the other real points."""
    is_edge = mask[:, :, None] & mask[:, None] & ~jnp.eye(mask.shape[1], dtype=bool)[None]
    return (is_edge / jnp.maximum(is_edge.sum(2, keepdims=True), 1))[..., None]


def _squared_distances(x: Array) -> Array:
    return jnp.square(x[:, :, None] - x[:, None]).sum(-1, keepdims=True)
