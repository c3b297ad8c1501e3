"""Symmetries, random weights and independent group elements, for the equivariant layers' tests."""

from functools import cache
from itertools import combinations

import jax
import numpy as np
from scipy.linalg import block_diag, expm

from cstar_experiments.algebras import Clifford, Matrices, Quaternion
from cstar_experiments.equivariant import Symmetry, euclidean, on_blades, orthogonal, rotations


def permutations_of_matrices(size):
    swap, cycle = np.eye(size)[[1, 0, *range(2, size)]], np.roll(np.eye(size), 1, axis=0)
    return Symmetry(Matrices(size), [np.kron(p, p) for p in (swap, cycle)])


def random_signature(seed):
    """Cl(p, q, r) on two to four generators, under random motions that share nothing with ours."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 5)
    counts = rng.multinomial(size, [0.45, 0.35, 0.2]).tolist()
    squares = np.repeat([1, -1, 0], counts)
    motions = []
    for _ in range(3):
        angles = np.zeros((size, size))
        for a, b in combinations(range(size), 2):
            angles[a, b] = rng.normal() / 3
        motions.append(expm((angles - angles.T) * squares))
    if rng.random() < 0.5:
        motions.append(block_diag(-1, np.eye(size - 1)))
    return Symmetry(Clifford(*counts), [on_blades(motion) for motion in motions])


BUILDERS = {
    "O(3)": lambda: orthogonal(Clifford(3)),
    "SO(3)": lambda: rotations(Clifford(3)),
    "O(2)": lambda: orthogonal(Clifford(2)),
    "O(1,1)": lambda: orthogonal(Clifford(1, 1)),
    "SO(1,1)": lambda: rotations(Clifford(1, 1)),
    "O(1,3)": lambda: orthogonal(Clifford(1, 3)),
    "SO(1,3)": lambda: rotations(Clifford(1, 3)),
    "E(2)": lambda: euclidean(Clifford(2, 0, 1)),
    "E(3)": lambda: euclidean(Clifford(3, 0, 1)),
    "SE(3)": lambda: euclidean(Clifford(3, 0, 1), mirrors=False),
    "quaternions": lambda: rotations(Quaternion()),
    "3 x 3": lambda: rotations(Matrices(3)),
    "4 x 4": lambda: orthogonal(Matrices(4), axes=3),
}


@cache
def named(name):
    """One of `BUILDERS`, or for a number, the random signature with that seed."""
    return random_signature(name) if isinstance(name, int) else BUILDERS[name]()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def random_variables(module, *inputs, seed=1, **named_inputs):
    """In float64, and with no weight at its special starting value."""
    rng = np.random.default_rng(seed)
    layout = jax.eval_shape(module.init, jax.random.key(0), *inputs, **named_inputs)
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 2, layout)
