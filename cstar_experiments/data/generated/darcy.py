"""Darcy flow: pairs (a, u) on the unit square with −∇·(a∇u) = 1, and u = 0 on its edge.

The recipe is that of Li et al. (2021). The permeability a takes one of two values, by the sign of a
Gaussian field, and the pressure u is found by finite differences on a fine grid.
"""

import zipfile
from pathlib import Path

import numpy as np
from filelock import FileLock
from jaxtyping import Float
from scipy import fft, sparse
from scipy.interpolate import make_interp_spline
from scipy.sparse.linalg import LinearOperator, cg
from tqdm import tqdm

from cstar_experiments.errors import RunError
from cstar_experiments.settings import cache_dir

#: The nodes along a side of the solver's grid, with those on the edge.
SOLVER_NODES = 421
#: The permeability where the field is positive, and elsewhere.
HIGH, LOW = 12.0, 3.0
#: The field has the covariance (−Δ + SHIFT)⁻².
SHIFT = 9.0
#: Part of a cached file's name. Raised whenever the recipe changes.
FORMAT = 1

Square = Float[np.ndarray, "nodes nodes"]


def solve(permeability: Square, source: Square) -> Square:
    """u with −∇·(a∇u) = f, all three at the nodes of an even grid that includes the edge.

    The five-point stencil takes a on a face as the mean of its two nodes. Conjugate gradients
    solve the sparse system, preconditioned by the solution for a constant a, which sine transforms
    give. So the number of iterations depends on the contrast of a, and not on the grid.
    """
    a, cells = permeability, len(permeability) - 1
    inner = cells - 1
    down = (a[:-1, 1:-1] + a[1:, 1:-1]) / 2
    across = (a[1:-1, :-1] + a[1:-1, 1:]) / 2
    centre = (down[:-1] + down[1:] + across[:, :-1] + across[:, 1:]).ravel()
    to_next_row = -down[1:-1].ravel()
    # The last node of a row is no neighbour of the next row's first.
    to_next_column = -np.pad(across[:, 1:-1], ((0, 0), (0, 1))).ravel()[:-1]
    matrix = sparse.diags_array(
        [to_next_row, to_next_column, centre, to_next_column, to_next_row],
        offsets=[-inner, -1, 0, 1, inner],
    )
    along_one_axis = 4 * np.sin(np.pi * np.arange(1, cells) / (2 * cells)) ** 2
    eigenvalues = np.add.outer(along_one_axis, along_one_axis).astype(np.float32)

    def solve_poisson(residual: np.ndarray) -> np.ndarray:
        """In single precision, which is faster and enough for a preconditioner."""
        sines = fft.dstn(residual.reshape(inner, inner).astype(np.float32), type=1)
        return fft.idstn(sines / eigenvalues, type=1).ravel().astype(float)

    preconditioner = LinearOperator(matrix.shape, solve_poisson, dtype=float)
    u, failure = cg(matrix, source[1:-1, 1:-1].ravel() / cells**2, rtol=1e-5, M=preconditioner)
    if failure:
        raise RunError("Conjugate gradients did not converge on the Darcy problem.")
    return np.pad(u.reshape(inner, inner), 1)


def sample_pairs(
    stream: int, count: int, points: int
) -> Float[np.ndarray, "2 count points points"]:
    """The first `count` random a of a numbered stream and their u, on an even grid that includes
    the edge. One process solves for those that are not yet cached, while any others wait."""
    path = cache_dir() / "darcy" / f"v{FORMAT}-stream{stream}-{points}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        pairs = _cached(path)
        if missing := range(len(pairs), count):
            progress = tqdm(missing, "Solving Darcy flow", leave=False, disable=None)
            pairs += [_pair(stream, number, points) for number in progress]
            np.savez(path, pairs=pairs)
    return np.stack(pairs[:count], axis=1)


def _cached(path: Path) -> list[np.ndarray]:
    """Empty for a file that is missing or damaged, which is then made again."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return list(stored["pairs"])
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        return []


def _pair(stream: int, number: int, points: int) -> Float[np.ndarray, "2 points points"]:
    field = _gaussian_field(np.random.default_rng([stream, number]))
    pressure = solve(_permeability(field), np.ones_like(field))
    sampled = [_permeability(_resampled(field, points)), _resampled(pressure, points)]
    return np.array(sampled, np.float32)


def _permeability(field: Square) -> Square:
    return np.where(field > 0, HIGH, LOW)


def _gaussian_field(rng: np.random.Generator) -> Square:
    """A sum of cosines with no constant term, in any unit, since only its sign counts."""
    squares = (np.pi * np.arange(SOLVER_NODES)) ** 2
    coefficients = rng.normal(size=(SOLVER_NODES, SOLVER_NODES))
    coefficients /= np.add.outer(squares, squares) + SHIFT
    coefficients[0, 0] = 0
    return fft.idctn(coefficients, norm="ortho")


def _resampled(values: Square, points: int) -> Float[np.ndarray, "points points"]:
    """By linear interpolation, which just picks nodes where the two grids share them."""
    nodes, wanted = np.linspace(0, 1, len(values)), np.linspace(0, 1, points)
    for axis in (0, 1):
        values = make_interp_spline(nodes, values, k=1, axis=axis)(wanted)
    return values
