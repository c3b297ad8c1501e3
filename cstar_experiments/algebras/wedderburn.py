"""Finds the matrix blocks of an algebra from its product alone, in NumPy's double precision.

The spectral projections p of a generic self-adjoint element are the blocks' diagonal matrix
units. For a generic r, v_a = p_a r p_1 is non-zero just when p_a and p_1 lie in one block, and
p_1 A p_1 is that block's ring of entries: ℝ, ℂ or ℍ. With u a unit of that ring, the elements
v_a u v_b* are the block's basis.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from cstar_experiments.algebras.splitting import Blocks

Left = Callable[[np.ndarray], np.ndarray]


def decompose(
    left: Left, unit: np.ndarray, real: bool, projections: Sequence[np.ndarray] = ()
) -> tuple[list[Blocks], np.ndarray]:
    """The blocks of a C*-algebra, and the matrix whose columns are their basis.

    `left(a)` is the matrix of x ↦ ax in a basis where its adjoint is that of x ↦ a*x. If
    `projections` sum to the unit, each element of the basis lies in Ap for one of them.
    """
    # RandomState's stream is frozen, so the Fourier components are the same on every machine.
    draws = np.random.RandomState(0).standard_normal((2, 5, len(unit)))
    seed, *generic = (left(r) for r in (draws[0] if real else draws[0] + 1j * draws[1]))
    if len(projections) > 1:
        seed = left(np.sum([left(p) @ (seed @ p) for p in projections], 0))
    ideals = _eigenspaces(seed)
    # Random eigenvalues can lie close together; evenly spaced ones give exact projections.
    ideals = _eigenspaces(left(np.sum([k * _project(q, unit) for k, q in enumerate(ideals)], 0)))

    found = defaultdict(list)
    while ideals:
        first, *others = ideals
        p = _project(first, unit)
        probes = [r @ p for r in generic]
        links = [_project(q, probes[0]) for q in others]
        linked = [np.linalg.norm(v) > 1e-8 * np.linalg.norm(probes[0]) for v in links]
        column = [p] + [_as_long_as(p, v) for v, yes in zip(links, linked, strict=True) if yes]
        ideals = [q for q, yes in zip(others, linked, strict=True) if not yes]
        parts = first.shape[1] // len(column)
        units = _entry_units(left, p, [_project(first, y) for y in probes[1:parts]])
        found[parts, len(column)].append(_matrix_units(left, unit, column, units))

    kinds = sorted(found)
    blocks = [Blocks(parts, len(found[parts, size]), size) for parts, size in kinds]
    basis = np.concatenate([np.stack(found[kind], 1).reshape(-1, len(unit)) for kind in kinds]).T
    return blocks, np.where(abs(basis) < 1e-15, 0, basis)


def _eigenspaces(matrix: np.ndarray) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(matrix + matrix.conj().T)
    return np.split(vectors, 1 + np.flatnonzero(np.diff(values) > 1e-10 * abs(values).max()), 1)


def _project(space: np.ndarray, a: np.ndarray) -> np.ndarray:
    return space @ (space.conj().T @ a)


def _as_long_as(p: np.ndarray, a: np.ndarray) -> np.ndarray:
    return a * (np.linalg.norm(p) / np.linalg.norm(a))


def _entry_units(left: Left, p: np.ndarray, others: list[np.ndarray]) -> list[np.ndarray]:
    """1, i, j, k (as many as there are) of the ring that `p` and `others` span."""
    units = [p]
    imaginary = np.linalg.qr(np.stack([p, *others], 1))[0][:, 1:]
    for _ in others[:2]:
        # Following the algebra's own basis makes ℂ and ℍ their own Fourier transforms.
        weights = np.linalg.norm(imaginary, axis=1)
        direction = imaginary[np.argmax(weights > 0.49 * weights.max())]
        direction = direction / np.linalg.norm(direction)
        units.append(_as_long_as(p, imaginary @ direction))
        imaginary = imaginary - np.outer(imaginary @ direction, direction)
    return [*units, left(units[1]) @ units[2]] if len(units) == 3 else units


def _matrix_units(
    left: Left, unit: np.ndarray, column: list[np.ndarray], units: list[np.ndarray]
) -> np.ndarray:
    """v_a u v_b* at [u, a, b]."""
    if len(column) == 1:
        return np.array(units)[:, None, None]
    adjoints = np.stack([left(v).conj().T @ unit for v in column], 1)
    rows = np.stack([left(u) @ adjoints for u in units])
    return np.stack([left(v) @ rows for v in column], 1).swapaxes(2, 3)
