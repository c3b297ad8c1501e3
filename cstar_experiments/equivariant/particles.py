"""A message-passing net for point clouds, over any symmetry that has vectors.

Over Cl(3,0) it is the n-body net of Ruhe, Brandstetter and Forré (2023). It stays in the layout of
`kernels` from its first layer to its last. The rows of the points' features are ordered as
(batch, points), and those of the edges as (batch, points − 1, points): edge (s, i) leads to point i
from point i + s + 1, counted round the cloud. So no work is spent on a point's edge to itself.
"""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.algebras.base import check_count
from cstar_experiments.algebras.numerics import widened
from cstar_experiments.equivariant import kernels, parameters
from cstar_experiments.equivariant.functions import checked_mask
from cstar_experiments.equivariant.geometry import (
    embed_scalars,
    embed_vectors,
    extract_scalars,
    extract_vectors,
)
from cstar_experiments.equivariant.kernels import Coordinates
from cstar_experiments.equivariant.parameters import Parameters
from cstar_experiments.equivariant.symmetry import Symmetry, check_symmetry
from cstar_experiments.layers.operands import common_type

#: For each layer of a block, by its name, the weights by theirs.
Block = dict[str, dict[str, Array]]


class PointOutputs(NamedTuple):
    """What `ParticleNet` returns. Both are zero at padded points."""

    #: (batch, points, scalar_outputs), which the symmetry leaves alone.
    scalars: Array
    #: (batch, points, vector_outputs, axes), which turn with the inputs.
    vectors: Array


class ParticleNet(nn.Module):
    """Passes messages between all pairs of points, and returns scalars and vectors for each point.

    The positions are centred, and embedded with the other inputs in `features` elements h. In each
    round, two blocks turn (h_i − h_j, the edge's scalars) into a message from j to i. Two more turn
    (h_i, the mean of its messages) into a change of h_i. A block is a dense layer, a gate, a
    product and a norm.

    The outputs ignore translations, so add the positions to a vector that should be a position.
    Time and memory grow with the square of the number of points.

    Attributes:
        symmetry: One that has vectors, such as `orthogonal(Clifford(3))`.
        method: How the products are computed, as in `weighted_product`.

    >>> import jax
    >>> from cstar_experiments.algebras import Clifford
    >>> from cstar_experiments.equivariant import orthogonal
    >>> net = ParticleNet(orthogonal(Clifford(2)), scalar_outputs=3, features=4, rounds=1)
    >>> outputs, _ = jax.eval_shape(net.init_with_output, jax.random.key(0), jnp.ones((8, 5, 2)))
    >>> outputs.scalars.shape, outputs.vectors.shape
    ((8, 5, 3), (8, 5, 1, 2))
    """

    symmetry: Symmetry
    _: KW_ONLY
    scalar_outputs: int = 0
    vector_outputs: int = 1
    features: int = 28
    rounds: int = 3
    method: str = "auto"
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        positions: ArrayLike,
        scalars: ArrayLike | None = None,
        vectors: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        edge_scalars: ArrayLike | None = None,
    ) -> PointOutputs:
        """Applies the net to a batch of clouds.

        Args:
            positions: (batch, points, axes).
            scalars: (batch, points, count), such as charges.
            vectors: (batch, points, count, axes), such as velocities.
            mask: Booleans (batch, points), false for padding. Whatever a padded point holds, even
                NaN, changes no output and no gradient.
            edge_scalars: (batch, points, points, count). Entry [b, i, j] joins the message from j
                to i; the diagonal is not read.
        """
        self._check_settings()
        symmetry, features = self.symmetry, self.features
        method = kernels.chosen_method(symmetry, self.method)
        given = (positions, scalars, vectors, edge_scalars)
        dtype = jnp.promote_types(common_type(None, *given), self.param_dtype)
        cloud = _Cloud.of(symmetry, *given, mask, dtype)

        x = cloud.embedded(symmetry)
        embedding = self._declared("embedding", parameters.dense(symmetry, x.shape[-2], features))
        h = kernels.linear(symmetry, kernels.to_coordinates(symmetry, x), **embedding)
        edges = cloud.edges()
        for number in range(self.rounds):
            message = self._blocks(f"round_{number}_message", features + len(edges.scalars))
            update = self._blocks(f"round_{number}_update", 2 * features)
            h = _round(symmetry, h, edges, message, update, method)

        outputs = max(self.scalar_outputs, self.vector_outputs)
        readout = self._declared("readout", parameters.dense(symmetry, features, outputs))
        y = kernels.to_elements(symmetry, kernels.linear(symmetry, h, **readout), x.shape[:2])
        y = jnp.where(cloud.mask[..., None, None], y, 0).astype(dtype)
        return PointOutputs(
            extract_scalars(symmetry, y[:, :, : self.scalar_outputs]),
            extract_vectors(symmetry, y[:, :, : self.vector_outputs]),
        )

    def _check_settings(self) -> None:
        check_symmetry(self.symmetry)
        check_count("rounds", self.rounds)
        check_count("scalar_outputs", self.scalar_outputs, least=0)
        check_count("vector_outputs", self.vector_outputs, least=0)
        check_count("The number of outputs", self.scalar_outputs + self.vector_outputs)

    def _blocks(self, name: str, inputs: int) -> list[Block]:
        """The weights of two blocks, of which the first takes so many features."""
        symmetry, features = self.symmetry, self.features
        blocks = []
        for number, width in enumerate((inputs, features)):
            layers = {
                "dense": parameters.dense(symmetry, width, features),
                "gate": parameters.gate(symmetry, features),
                "product": parameters.product(symmetry, features, features),
                "norm": parameters.norm(symmetry, features),
            }
            blocks.append(
                {kind: self._declared(f"{name}_{number}_{kind}", w) for kind, w in layers.items()}
            )
        return blocks

    def _declared(self, name: str, wanted: Parameters) -> dict[str, Any]:
        return _Weights(tuple(wanted.items()), self.param_dtype, name=name)()


class _Weights(nn.Module):
    """Holds one layer's weights, as the module for that layer would, and returns them."""

    wanted: tuple[tuple[str, Any], ...]
    param_dtype: DTypeLike

    @nn.compact
    def __call__(self) -> dict[str, Array]:
        return {
            name: widened(self.param(name, *made, self.param_dtype)) for name, made in self.wanted
        }


class _Edges(NamedTuple):
    """Tables of a cloud's edges. A CPU multiplies by them faster than it gathers and scatters."""

    #: (points, edges): 1 at each edge's receiver.
    receivers: Array
    #: (points, edges): 1 at each edge's sender.
    senders: Array
    #: (count, batch × edges), and zero where either end is padding.
    scalars: Array
    #: (1, batch × edges): each message's share in its receiver's mean, and zero for padding.
    shares: Array

    def differences(self, x: Array) -> Array:
        """From (features, batch × points) to (features, batch × edges): receiver minus sender."""
        clouds = x.reshape(-1, len(self.receivers))
        differences = jnp.matmul(clouds, self.receivers - self.senders, precision="highest")
        return differences.reshape(len(x), self.shares.size)

    def means(self, messages: Array, like: Array) -> Array:
        """From (features, batch × edges) to the shape of `like`, (features, batch × points)."""
        points, edges = self.receivers.shape
        clouds = (messages * self.shares).reshape(like.size // points, edges)
        return jnp.matmul(clouds, self.receivers.T, precision="highest").reshape(like.shape)


class _Cloud(NamedTuple):
    """The net's inputs: checked, of one type, and with an empty array for any that was left out."""

    positions: Array
    scalars: Array
    vectors: Array
    edge_scalars: Array
    mask: Array

    @classmethod
    def of(
        cls,
        symmetry: Symmetry,
        positions: ArrayLike,
        scalars: ArrayLike | None,
        vectors: ArrayLike | None,
        edge_scalars: ArrayLike | None,
        mask: ArrayLike | None,
        dtype: DTypeLike,
    ) -> "_Cloud":
        if jnp.issubdtype(dtype, jnp.complexfloating):
            raise AlgebraError("ParticleNet takes real numbers; got complex ones.")
        axes = len(symmetry.vector_axes())
        positions = widened(jnp.asarray(positions, dtype))
        if positions.ndim != 3 or positions.shape[2] != axes or not positions.shape[1]:
            raise AlgebraError(
                f"positions must have the shape (batch, points, {axes}) for '{symmetry.name}', "
                f"with at least one point; got {positions.shape}."
            )
        batch, points, _ = positions.shape

        def checked(name: str, a: ArrayLike | None, *shape: int | str) -> Array:
            """The axis named "count" may have any length."""
            if a is None:
                return jnp.zeros([0 if n == "count" else n for n in shape], positions.dtype)
            a = jnp.asarray(a, positions.dtype)
            pairs = zip(shape, a.shape, strict=False)
            if a.ndim != len(shape) or any(n not in ("count", found) for n, found in pairs):
                raise AlgebraError(
                    f"{name} must have the shape ({', '.join(map(str, shape))}) to go with "
                    f"positions {positions.shape}; got {a.shape}."
                )
            return a

        return cls(
            positions,
            checked("scalars", scalars, batch, points, "count"),
            checked("vectors", vectors, batch, points, "count", axes),
            checked("edge_scalars", edge_scalars, batch, points, points, "count"),
            jnp.ones((batch, points), bool)
            if mask is None
            else checked_mask(mask, (batch, points)),
        )

    def embedded(self, symmetry: Symmetry) -> Array:
        """Elements (batch, points, inputs, dim): the scalars, the centred position, the vectors."""
        present = self.mask[..., None]
        counts = jnp.maximum(present.sum(1, keepdims=True), 1).astype(self.positions.dtype)
        centres = jnp.where(present, self.positions, 0).sum(1, keepdims=True) / counts
        vectors = jnp.concatenate([(self.positions - centres)[:, :, None], self.vectors], axis=2)
        parts = [
            embed_scalars(symmetry, jnp.where(present, self.scalars, 0)),
            embed_vectors(symmetry, jnp.where(present[..., None], vectors, 0)),
        ]
        return jnp.concatenate(parts, axis=2)

    def edges(self) -> _Edges:
        points, dtype = self.mask.shape[1], self.positions.dtype
        steps, receivers = np.mgrid[1:points, :points].astype(np.int32)
        senders = (receivers + steps) % points
        present = self.mask[:, receivers] & self.mask[:, senders]
        scalars = jnp.where(present[..., None], self.edge_scalars[:, receivers, senders], 0)
        counted = present.astype(dtype)
        shares = counted / jnp.maximum(counted.sum(1, keepdims=True), 1)
        return _Edges(
            nn.one_hot(receivers.ravel(), points, dtype=dtype, axis=0),
            nn.one_hot(senders.ravel(), points, dtype=dtype, axis=0),
            scalars.reshape(present.size, scalars.shape[-1]).T,
            shares.reshape(1, present.size),
        )


def _round(
    symmetry: Symmetry,
    h: Coordinates,
    edges: _Edges,
    message: list[Block],
    update: list[Block],
    method: str,
) -> Coordinates:
    """The points' features after one round of messages."""
    first = _first_edge_layer(symmetry, h, edges, **message[0]["dense"])
    messages = _rest_of_blocks(symmetry, first, message, method)
    joined = [
        jnp.concatenate([own, edges.means(incoming, like=own)])
        for own, incoming in zip(h, messages, strict=True)
    ]
    first = kernels.linear(symmetry, joined, **update[0]["dense"])
    changes = _rest_of_blocks(symmetry, first, update, method)
    return [own + change for own, change in zip(h, changes, strict=True)]


def _rest_of_blocks(
    symmetry: Symmetry, x: Coordinates, blocks: list[Block], method: str
) -> Coordinates:
    """Applies the blocks to `x`, which has already been through the first one's dense layer."""
    for number, block in enumerate(blocks):
        if number > 0:
            x = kernels.linear(symmetry, x, **block["dense"])
        x = kernels.gate(symmetry, x, **block["gate"])
        x = kernels.product(symmetry, x, **block["product"], method=method)
        x = kernels.norm(symmetry, x, **block["norm"])
    return x


def _first_edge_layer(
    symmetry: Symmetry, h: Coordinates, edges: _Edges, kernel: Array, bias: Array
) -> Coordinates:
    """A dense layer on (h_i − h_j, the edge's scalars).

    It is linear, so it can act on the points before the differences are taken, and they are fewer.
    """
    on_points, on_edges = jnp.split(kernel, [len(h[0])], axis=1)
    x = [edges.differences(c) for c in kernels.linear(symmetry, h, on_points)]
    if len(edges.scalars):
        x = kernels.with_scalars(symmetry, x, edges.scalars, on_edges)
    return kernels.biased(symmetry, x, bias)
