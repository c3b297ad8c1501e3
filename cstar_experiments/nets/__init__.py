"""Flax layers and models over any algebra."""

from cstar_experiments.nets.activations import activate
from cstar_experiments.nets.layers import AlgebraConv, AlgebraDense
from cstar_experiments.nets.submodel_mlp import SubmodelMLP, submodel_loss

__all__ = ["AlgebraConv", "AlgebraDense", "SubmodelMLP", "activate", "submodel_loss"]
