"""One algebra of every kind, and its product in plain NumPy."""

from functools import cache, partial

import jax
import numpy as np

from cstar_experiments import algebras as a

# Compiling is all the time that these tests take.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def rebased(algebra, seed=0):
    """The same algebra in a random basis, as a table with no involution."""
    change = np.eye(algebra.dim) + np.random.default_rng(seed).normal(size=(algebra.dim,) * 2) / 4
    p = algebra.structure_constants()
    return a.TableAlgebra(np.einsum("iu,jv,uvw,wk->ijk", change, change, p, np.linalg.inv(change)))


def quaternion_group():
    """±1, ±i, ±j, ±k, whose real algebra has a block of quaternions."""
    p = a.Quaternion().structure_constants()
    elements = np.vstack([np.eye(4), -np.eye(4)])
    return a.GroupAlgebra(
        np.einsum("gi,hj,ijk,fk->ghf", elements, elements, p, elements).argmax(-1)
    )


BUILDERS = {
    "real": a.Real,
    "diagonal": lambda: a.Diagonal(3),
    "block_diagonal": lambda: a.BlockDiagonal([2, 1, 1]),
    "matrix": lambda: a.Matrices(3),
    "circulant": lambda: a.Circulant(4),
    "cyclic_group": lambda: a.CyclicGroup(5),
    "dihedral_group": lambda: a.DihedralGroup(4),
    "symmetric_group": lambda: a.SymmetricGroup(3),
    "direct_product": lambda: a.DirectProduct(["C3", "C2"]),
    "custom_group": quaternion_group,
    "hecke": lambda: a.Hecke(2, 5),
    "complex": a.Complex,
    "hyperbolic": a.Hyperbolic,
    "dual": a.Dual,
    "quaternion": a.Quaternion,
    "coquaternion": a.Coquaternion,
    "tessarine": a.Tessarine,
    "bicomplex": a.Bicomplex,
    "klein_four": a.KleinFour,
    "octonion": a.Octonion,
    "cayley_dickson": lambda: a.CayleyDickson(4),
    "clifford": lambda: a.Clifford(3),
    "degenerate_clifford": lambda: a.Clifford(1, 0, 1),
    "parametrised": lambda: a.Parametrised(4),
    "custom": lambda: rebased(a.Matrices(2)),
    "complex_matrix": lambda: a.Matrices(2, field="complex"),
    "complex_circulant": lambda: a.Circulant(3, field="complex"),
    "complex_group": lambda: a.SymmetricGroup(3, field="complex"),
    "biquaternion": lambda: a.Quaternion(field="complex"),
}


@cache
def named(name):
    return BUILDERS[name]()


def draw(algebra, *shape, seed=0):
    """An array of numbers in the algebra's field."""
    real, imaginary = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return real if algebra.field == "real" else real + 1j * imaginary


def product(constants, x, y):
    return np.einsum("...i,...j,ijk->...k", x, y, constants)
