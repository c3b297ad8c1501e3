"""Layers over any algebra, as plain functions of arrays.

Each takes the algebra, the inputs and then its weights, so bare JAX or Equinox can call it. The
linen modules over them are in `cstar_experiments.nets`, and the NNX ones in
`cstar_experiments.nnx`.
"""

from cstar_experiments.layers.activations import activate, activate_length
from cstar_experiments.layers.dropout import drop_elements
from cstar_experiments.layers.equivariance import assert_equivariant
from cstar_experiments.layers.fourier import fourier_conv
from cstar_experiments.layers.hecke import hecke_dense
from cstar_experiments.layers.linear import conv, conv_transpose, dense, sandwich, spectral_conv
from cstar_experiments.layers.normalisation import batch_norm, group_norm, layer_norm
from cstar_experiments.layers.plane_groups import (
    group_conv,
    group_pool,
    lifting_conv,
    move_features,
    move_picture,
)
from cstar_experiments.layers.pooling import avg_pool, max_pool

__all__ = [
    "activate",
    "activate_length",
    "assert_equivariant",
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_transpose",
    "dense",
    "drop_elements",
    "fourier_conv",
    "group_conv",
    "group_norm",
    "group_pool",
    "hecke_dense",
    "layer_norm",
    "lifting_conv",
    "max_pool",
    "move_features",
    "move_picture",
    "sandwich",
    "spectral_conv",
]
