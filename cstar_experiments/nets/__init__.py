"""Flax layers and models over any algebra."""

from cstar_experiments.nets.layers import AlgebraDense

__all__ = ["AlgebraDense"]
