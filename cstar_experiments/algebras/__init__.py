"""Finite-dimensional algebras behind one interface."""

from cstar_experiments.algebras.base import Algebra, AlgebraError, Laws
from cstar_experiments.algebras.constants import Parametrised, TableAlgebra
from cstar_experiments.algebras.groups import (
    Circulant,
    CyclicGroup,
    DihedralGroup,
    DirectProduct,
    GroupAlgebra,
    SymmetricGroup,
)
from cstar_experiments.algebras.hecke import Hecke
from cstar_experiments.algebras.hypercomplex import (
    Bicomplex,
    CayleyDickson,
    Clifford,
    Complex,
    Coquaternion,
    Dual,
    Hyperbolic,
    KleinFour,
    Octonion,
    Quaternion,
    Real,
    Tessarine,
)
from cstar_experiments.algebras.laws import assert_laws, law_errors
from cstar_experiments.algebras.matrices import BlockDiagonal, Diagonal, Matrices
from cstar_experiments.algebras.table_files import load_algebra

__all__ = [
    "Algebra",
    "AlgebraError",
    "Bicomplex",
    "BlockDiagonal",
    "CayleyDickson",
    "Circulant",
    "Clifford",
    "Complex",
    "Coquaternion",
    "CyclicGroup",
    "Diagonal",
    "DihedralGroup",
    "DirectProduct",
    "Dual",
    "GroupAlgebra",
    "Hecke",
    "Hyperbolic",
    "KleinFour",
    "Laws",
    "Matrices",
    "Octonion",
    "Parametrised",
    "Quaternion",
    "Real",
    "SymmetricGroup",
    "TableAlgebra",
    "Tessarine",
    "assert_laws",
    "law_errors",
    "load_algebra",
]
