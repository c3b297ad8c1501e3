"""Nets that commute with a group of automorphisms of an algebra, such as the rotations of space.

A `Symmetry` derives the layers from the algebra's structure constants. They are here as functions
and as linen modules; the NNX modules are in `cstar_experiments.equivariant.nnx`.
"""

from cstar_experiments.equivariant.functions import (
    attention,
    dense,
    gate,
    norm,
    product,
    weighted_product,
)
from cstar_experiments.equivariant.geometry import (
    dual,
    embed_planes,
    embed_points,
    embed_scalars,
    embed_vectors,
    exp,
    extract_planes,
    extract_points,
    extract_scalars,
    extract_vectors,
    grade,
    grades,
    join,
    sandwich,
    wedge,
)
from cstar_experiments.equivariant.groups import euclidean, on_blades, orthogonal, rotations
from cstar_experiments.equivariant.linen import (
    EquivariantAttention,
    EquivariantDense,
    EquivariantGate,
    EquivariantNorm,
    EquivariantProduct,
)
from cstar_experiments.equivariant.particles import ParticleNet, PointOutputs
from cstar_experiments.equivariant.symmetry import Symmetry, assert_equivariant

__all__ = [
    "EquivariantAttention",
    "EquivariantDense",
    "EquivariantGate",
    "EquivariantNorm",
    "EquivariantProduct",
    "ParticleNet",
    "PointOutputs",
    "Symmetry",
    "assert_equivariant",
    "attention",
    "dense",
    "dual",
    "embed_planes",
    "embed_points",
    "embed_scalars",
    "embed_vectors",
    "euclidean",
    "exp",
    "extract_planes",
    "extract_points",
    "extract_scalars",
    "extract_vectors",
    "gate",
    "grade",
    "grades",
    "join",
    "norm",
    "on_blades",
    "orthogonal",
    "product",
    "rotations",
    "sandwich",
    "wedge",
    "weighted_product",
]
