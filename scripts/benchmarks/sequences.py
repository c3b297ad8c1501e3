"""Attention and an LSTM over the quaternions, forward and backward, beside Flax's real ones."""

from benchmarks.harness import Row, Side, Timed
from benchmarks.layers import passes

BATCH, LENGTH, FEATURES, HEADS = 32, 64, 64, 4


def ours(layer: str) -> Timed:
    from flax import linen as nn

    from cstar_experiments.algebras import Quaternion
    from cstar_experiments.nets import AlgebraAttention, AlgebraLSTMCell

    layers = {
        "attention": AlgebraAttention(Quaternion(), HEADS),
        "LSTM": nn.RNN(AlgebraLSTMCell(Quaternion(), FEATURES)),
    }
    return passes(layers[layer], (BATCH, LENGTH, FEATURES, 4))


def flax(layer: str) -> Timed:
    from flax import linen as nn

    layers = {
        "attention": nn.MultiHeadAttention(HEADS),
        "LSTM": nn.RNN(nn.OptimizedLSTMCell(4 * FEATURES)),
    }
    return passes(layers[layer], (BATCH, LENGTH, 4 * FEATURES))


ROWS = [
    Row(
        f"sequences-{layer.lower()}",
        f"Quaternion {layer}, {FEATURES} features, length {LENGTH}, batch {BATCH}",
        Side("ours", ours, {"layer": layer}),
        Side("Flax's of equal real width", flax, {"layer": layer}),
        1,
    )
    for layer in ("attention", "LSTM")
]
