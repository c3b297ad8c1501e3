"""The layers as Flax NNX modules, with the names, options and parameters of the linen ones.

As in NNX, each is told its number of input features, and takes `rngs`.
"""

from cstar_experiments.nnx.convolutions import (
    AlgebraConv,
    AlgebraConvTranspose,
    AlgebraGroupConv,
    AlgebraLiftingConv,
    AlgebraSpectralConv,
)
from cstar_experiments.nnx.hecke import HeckeDense
from cstar_experiments.nnx.linear import AlgebraDense, AlgebraSandwich
from cstar_experiments.nnx.norms import (
    AlgebraBatchNorm,
    AlgebraDropout,
    AlgebraGroupNorm,
    AlgebraLayerNorm,
    AlgebraLengthActivation,
)
from cstar_experiments.nnx.sequences import (
    AlgebraAttention,
    AlgebraEmbed,
    AlgebraGRUCell,
    AlgebraLSTMCell,
)

__all__ = [
    "AlgebraAttention",
    "AlgebraBatchNorm",
    "AlgebraConv",
    "AlgebraConvTranspose",
    "AlgebraDense",
    "AlgebraDropout",
    "AlgebraEmbed",
    "AlgebraGRUCell",
    "AlgebraGroupConv",
    "AlgebraGroupNorm",
    "AlgebraLSTMCell",
    "AlgebraLayerNorm",
    "AlgebraLengthActivation",
    "AlgebraLiftingConv",
    "AlgebraSandwich",
    "AlgebraSpectralConv",
    "HeckeDense",
]
