"""The linear algebra behind a symmetry: invariant subspaces, and the maps and forms on them.

Everything here is NumPy in float64, and `group` is a stack of matrices (generators, size, size).

Stored weights refer to the bases found here, so a basis must depend on its subspace alone. LAPACK
may return any basis of a null space or an eigenspace. Each is therefore brought to a unique form:
a null space to reduced row echelon form, and an eigenspace to its orthogonal projection.
"""

from itertools import product

import numpy as np
from scipy.sparse.csgraph import connected_components

#: Among numbers of order one, anything smaller is rounding error.
ROUNDING = 1e-13
#: Singular values, pivots and gaps between eigenvalues count as zero below this.
RANK_TOLERANCE = 1e-8


def tidied(a: np.ndarray) -> np.ndarray:
    """`a`, with the entries that are whole numbers but for rounding made exactly so."""
    whole = np.round(a)
    return np.where(abs(a - whole) < ROUNDING, whole, a) + 0.0  # Adding zero turns −0 into 0.


def null_space(equations: np.ndarray) -> np.ndarray:
    """The solutions v of `equations @ v = 0`, as the rows of a reduced row echelon form."""
    unknowns = equations.shape[1]
    _, singular_values, directions = np.linalg.svd(np.linalg.qr(equations, mode="r"))
    rank = np.count_nonzero(singular_values > RANK_TOLERANCE)
    solutions = directions[rank:]
    # The pivots are the first columns that are independent of those before them.
    pivots, _ = _orthonormalised(solutions)
    if not pivots:
        return np.zeros((0, unknowns))
    return tidied(np.linalg.solve(solutions[:, pivots], solutions))


def commuting_maps(target: np.ndarray, source: np.ndarray) -> np.ndarray:
    """A basis (count, target size, source size) of the maps M with target[g] M = M source[g]."""
    shape = (target.shape[1], source.shape[1])
    return null_space(_commuting_equations(target, source)).reshape(-1, *shape)


def fixed_vectors(group: np.ndarray) -> np.ndarray:
    """A basis (count, size) of the vectors that every generator leaves alone."""
    return null_space(np.concatenate(group - np.eye(group.shape[1])))


def invariant_form(group: np.ndarray) -> np.ndarray:
    """A symmetric matrix Q with gᵀ Q g = Q for every generator, or zeros if there is none.

    A diagonal one is preferred, so that an orthogonal group gets the identity and the Lorentz
    group gets diag(1, −1, −1, −1). Its largest entry has the size 1.
    """
    size = group.shape[1]
    equations = np.concatenate([np.kron(g.T, g.T) - np.eye(size**2) for g in group])
    diagonals = null_space(equations[:, :: size + 1])
    if len(diagonals):
        form = np.diag(diagonals.sum(0))
    else:
        forms = null_space(np.concatenate([equations, _symmetric_equations(size)]))
        if not len(forms):
            return np.zeros((size, size))
        form = forms[0].reshape(size, size)
    return tidied(form / abs(form).max())


def invariant_subspaces(group: np.ndarray) -> list[np.ndarray]:
    """Mutually orthogonal invariant subspaces that fill the space, each as orthonormal columns.

    They start as the sets of coordinates that the group mixes, such as a Clifford algebra's grades,
    and are then split for as long as possible. They are ordered by their first coordinate, and
    then by their dimension.
    """
    size = group.shape[1]
    count, labels = connected_components(abs(group).max(0) > ROUNDING, directed=False)
    found = []
    for label in range(count):
        found += _split(group, np.eye(size)[:, labels == label])
    return sorted(found, key=lambda basis: (np.flatnonzero(basis[:, 0])[0], basis.shape[1]))


def restricted(group: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """How the generators act on the invariant subspace that has these orthonormal columns."""
    return basis.T @ group @ basis


def equivariant_maps(group: np.ndarray, components: tuple[range, ...]) -> np.ndarray:
    """A basis (count, size, size) of the maps that commute with a block-diagonal group.

    Each map leads from one block to one block, and has the spectral norm 1. Those that stay within
    a block come first; the others follow by their target, and then by their source.
    """
    pairs = sorted(product(components, repeat=2), key=lambda pair: pair[0] != pair[1])
    found = []
    for target, source in pairs:
        on_target, on_source = group[:, target][:, :, target], group[:, source][:, :, source]
        for block in commuting_maps(on_target, on_source):
            whole = np.zeros(group.shape[1:])
            whole[np.ix_(target, source)] = block / np.linalg.norm(block, 2)
            found.append(whole)
    return tidied(np.array(found))


def _split(group: np.ndarray, basis: np.ndarray) -> list[np.ndarray]:
    """The eigenspaces of a symmetric map that commutes with the group are invariant too."""
    within, size = restricted(group, basis), basis.shape[1]
    equations = np.concatenate([_commuting_equations(within, within), _symmetric_equations(size)])
    for symmetric in null_space(equations).reshape(-1, size, size):
        eigenvalues, eigenvectors = np.linalg.eigh(symmetric)
        gaps = np.flatnonzero(np.diff(eigenvalues) > RANK_TOLERANCE)
        if not len(gaps):
            continue
        spans = np.split(basis @ eigenvectors, gaps + 1, axis=1)
        pieces = [_orthonormalised(span @ span.T)[1] for span in spans]
        # The boosts of a plane keep its two light rays apart, but neither ray has a length for a
        # gate to read. Such pieces stay together.
        if all(invariant_form(restricted(group, piece)).any() for piece in pieces):
            return [part for piece in pieces for part in _split(group, piece)]
    return [basis]


def _orthonormalised(matrix: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Gram–Schmidt from the left: the independent columns' numbers, and their orthonormal basis."""
    kept: list[int] = []
    basis = np.zeros((len(matrix), 0))
    for number, column in enumerate(matrix.T):
        rest = column - basis @ (basis.T @ column)
        if (length := np.linalg.norm(rest)) > RANK_TOLERANCE:
            kept.append(number)
            basis = np.column_stack([basis, rest / length])
    return kept, tidied(basis)


def _commuting_equations(target: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The equations target[g] M − M source[g] = 0, for the entries of M in row-major order."""
    rows, columns = np.eye(target.shape[1]), np.eye(source.shape[1])
    pairs = zip(target, source, strict=True)
    return np.concatenate([np.kron(t, columns) - np.kron(rows, s.T) for t, s in pairs])


def _symmetric_equations(size: int) -> np.ndarray:
    """The equations M − Mᵀ = 0, for the entries of M in row-major order."""
    entries = np.eye(size**2).reshape(size, size, -1)
    return (entries - entries.swapaxes(0, 1)).reshape(size**2, -1)
