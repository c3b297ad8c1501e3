"""Sub-models that share weights, or that interact with a few others only."""

from cstar_experiments.nets.couplings.base import Coupling, Layer
from cstar_experiments.nets.couplings.graphs import Graph, Ring
from cstar_experiments.nets.couplings.hubs import Hub, Mixture
from cstar_experiments.nets.couplings.net import CoupledNet
from cstar_experiments.nets.couplings.rivals import FedAvg, Indicator, Trunk

__all__ = [
    "CoupledNet",
    "Coupling",
    "FedAvg",
    "Graph",
    "Hub",
    "Indicator",
    "Layer",
    "Mixture",
    "Ring",
    "Trunk",
]
