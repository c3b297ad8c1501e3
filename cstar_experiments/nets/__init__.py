"""Flax linen layers and models over any algebra."""

from cstar_experiments.layers import (
    activate,
    activate_length,
    assert_equivariant,
    avg_pool,
    group_pool,
    max_pool,
)
from cstar_experiments.layers.hecke import HeckeDense
from cstar_experiments.layers.linen import (
    AlgebraConv,
    AlgebraConvTranspose,
    AlgebraDense,
    AlgebraGroupConv,
    AlgebraLiftingConv,
    AlgebraSandwich,
    AlgebraSpectralConv,
)
from cstar_experiments.layers.linen_norms import (
    AlgebraBatchNorm,
    AlgebraDropout,
    AlgebraGroupNorm,
    AlgebraLayerNorm,
    AlgebraLengthActivation,
)
from cstar_experiments.layers.linen_sequences import (
    AlgebraAttention,
    AlgebraEmbed,
    AlgebraGRUCell,
    AlgebraLSTMCell,
)
from cstar_experiments.nets.convolutional_submodels import SubmodelCNN
from cstar_experiments.nets.deepsets import DeepSet
from cstar_experiments.nets.fourier_net import FourierNet
from cstar_experiments.nets.function_mlp import FunctionMLP
from cstar_experiments.nets.group_net import GroupNet
from cstar_experiments.nets.operator_net import OperatorNet
from cstar_experiments.nets.packed_classifier import PackedClassifier
from cstar_experiments.nets.plane_cnn import PlaneCNN
from cstar_experiments.nets.set_nets import HeckeNet
from cstar_experiments.nets.shallow import ShallowNet
from cstar_experiments.nets.submodel_mlp import SubmodelMLP, submodel_loss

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
    "DeepSet",
    "FourierNet",
    "FunctionMLP",
    "GroupNet",
    "HeckeDense",
    "HeckeNet",
    "OperatorNet",
    "PackedClassifier",
    "PlaneCNN",
    "ShallowNet",
    "SubmodelCNN",
    "SubmodelMLP",
    "activate",
    "activate_length",
    "assert_equivariant",
    "avg_pool",
    "group_pool",
    "max_pool",
    "submodel_loss",
]
