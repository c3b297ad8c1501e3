"""Nets on sets of any size, whose outputs ignore the order of the members: one over a Hecke
algebra, and its two usual rivals. They differ only in how they compute what they pool."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from cstar_experiments.algebras import Hecke
from cstar_experiments.layers.hecke import HeckeDense, along, tuple_mask

HEADS = 4


class SetNet(nn.Module, ABC):
    """Takes the mean and the maximum of some features over a set, and applies an MLP to them."""

    _: KW_ONLY
    outputs: int
    width: int = 32
    #: The layers before the pooling.
    depth: int = 3
    nonlinearity: Callable[[Array], Array] = nn.leaky_relu

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch members inputs"],
        mask: Bool[Array, "batch members"] | None = None,
    ) -> Float[Array, "batch outputs"]:
        """`mask` is false for padding, whose values are not read."""
        mask = jnp.ones(x.shape[:2], bool) if mask is None else jnp.asarray(mask)
        h, valid = self.features(jnp.where(mask[..., None], x, 0), mask)
        h, valid = h.reshape(len(h), -1, self.width), valid.reshape(len(h), -1, 1)
        mean = jnp.where(valid, h, 0).sum(1) / valid.sum(1)
        pooled = jnp.concatenate([mean, jnp.where(valid, h, -jnp.inf).max(1)], 1)
        return nn.Dense(self.outputs)(self.nonlinearity(nn.Dense(self.width)(pooled)))

    @abstractmethod
    def features(self, x: Array, mask: Array) -> tuple[Array, Array]:
        """`width` features of each member or tuple, and which of those count."""


class HeckeNet(SetNet):
    """Its units are functions on the ordered tuples of `algebra.order` distinct members.

    The first layer reads a tuple's members side by side, and the others are `HeckeDense`. A set
    needs at least `order` members.

    >>> import jax
    >>> net = HeckeNet(Hecke(2), outputs=3)
    >>> jax.eval_shape(net.init_with_output, jax.random.key(0), jnp.ones((8, 100, 4)))[0].shape
    (8, 3)
    """

    algebra: Hecke

    def features(self, x: Array, mask: Array) -> tuple[Array, Array]:
        order = self.algebra.order
        places = [nn.Dense(self.width, use_bias=axis == 0)(x) for axis in range(order)]
        z = sum(along(own, [axis], order) for axis, own in enumerate(places)) / order**0.5
        h = self.nonlinearity(jnp.asarray(z))
        for _ in range(self.depth - 1):
            h = self.nonlinearity(HeckeDense(self.algebra, self.width)(h, mask))
        return h, tuple_mask(mask, order)


class MemberMLP(SetNet):
    """A DeepSet: an MLP on each member alone."""

    def features(self, x: Array, mask: Array) -> tuple[Array, Array]:
        for _ in range(self.depth):
            x = self.nonlinearity(nn.Dense(self.width)(x))
        return x, mask


class SetAttention(SetNet):
    """An embedding, and then blocks of self-attention. `width` is a multiple of `HEADS`."""

    def features(self, x: Array, mask: Array) -> tuple[Array, Array]:
        h = nn.Dense(self.width)(x)
        for _ in range(self.depth - 1):
            h += nn.MultiHeadAttention(HEADS)(nn.LayerNorm()(h), mask=mask[:, None, None])
            h += nn.Dense(self.width)(self.nonlinearity(nn.Dense(self.width)(nn.LayerNorm()(h))))
        return h, mask
