"""The layers that no experiment uses, at sizes that a user might choose."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from cstar_experiments import nets
from cstar_experiments.algebras import Clifford, Quaternion
from cstar_experiments.equivariant import EquivariantAttention, euclidean

H, RIGID = Quaternion(), euclidean(Clifford(3, 0, 1))
SEQUENCES = np.zeros((32, 128, 64, H.dim), np.float32)
#: Each layer and its input.
LAYERS: dict[str, tuple[nn.Module, np.ndarray]] = {
    "AlgebraAttention": (nets.AlgebraAttention(H, 4), SEQUENCES),
    "AlgebraEmbed": (nets.AlgebraEmbed(H, 10_000, 64), np.zeros((32, 128), np.int32)),
    "AlgebraGRUCell": (nn.RNN(nets.AlgebraGRUCell(H, 64)), SEQUENCES),
    "AlgebraLSTMCell": (nn.RNN(nets.AlgebraLSTMCell(H, 64)), SEQUENCES),
    "EquivariantAttention": (EquivariantAttention(RIGID, 4), np.zeros((32, 64, 32, 16), "f4")),
}


def forward_and_backward(layer: nn.Module, x: np.ndarray) -> None:
    def loss(weights: Any, x: jax.Array) -> jax.Array:
        y: Any = layer.apply(weights, x)
        return (y**2).sum()

    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)
    jax.jit(jax.grad(loss))(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes), x)
