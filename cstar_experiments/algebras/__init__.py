"""Finite-dimensional algebras behind one interface. Needs NumPy and JAX only."""

from cstar_experiments.algebras.base import Algebra, AlgebraError, Laws
from cstar_experiments.algebras.groups import (
    Circulant,
    CyclicGroup,
    DihedralGroup,
    DirectProduct,
    GroupAlgebra,
    SymmetricGroup,
)
from cstar_experiments.algebras.matrices import BlockDiagonal, Diagonal, Matrices

__all__ = [
    "Algebra",
    "AlgebraError",
    "BlockDiagonal",
    "Circulant",
    "CyclicGroup",
    "Diagonal",
    "DihedralGroup",
    "DirectProduct",
    "GroupAlgebra",
    "Laws",
    "Matrices",
    "SymmetricGroup",
]
