"""Finite-dimensional algebras behind one interface. Needs NumPy and JAX only."""

from cstar_experiments.algebras.base import Algebra, AlgebraError
from cstar_experiments.algebras.matrices import BlockDiagonal, Diagonal, Matrices

__all__ = ["Algebra", "AlgebraError", "BlockDiagonal", "Diagonal", "Matrices"]
