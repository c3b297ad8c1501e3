"""Pairs of functions (f, u) on [0, 1] with −εu″ + u + u³ = f and u(0) = u(1) = 0.

The cube makes f ↦ u nonlinear, and the second derivative makes u(s) depend on all of f.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from scipy.integrate import solve_bvp

from cstar_experiments.errors import RunError

EPSILON = 0.1
MODES = 6
#: The standard deviation of the constant term of f; that of frequency k is this over √(1 + k).
AMPLITUDE = 8.0

#: From points to the values there.
Function = Callable[[np.ndarray], np.ndarray]


def solve(source: Function) -> Function:
    """The solution for any f, by SciPy's collocation solver, as a spline."""

    def slopes(s: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.stack([y[1], (y[0] + y[0] ** 3 - source(s)) / EPSILON])

    mesh = np.linspace(0, 1, 100)
    solution = solve_bvp(
        slopes,
        lambda left, right: np.array([left[0], right[0]]),
        mesh,
        np.zeros((2, 100)),
        tol=1e-3,
    )
    if not solution.success:
        raise RunError(f"SciPy could not solve the boundary problem: {solution.message}")
    return lambda s: solution.sol(s)[0]


def sample_pairs(
    stream: int, count: int, grid: Float[np.ndarray, " points"]
) -> tuple[Float[np.ndarray, "count points 1"], Float[np.ndarray, "count points 1"]]:
    """The first `count` random f of a numbered stream and their u, both on `grid`."""
    pairs = [_pair(stream, number) for number in range(count)]
    sources, solutions = np.array([(f(grid), u(grid)) for f, u in pairs]).swapaxes(0, 1)
    return sources[..., None], solutions[..., None]


@lru_cache(maxsize=4096)
def _pair(stream: int, number: int) -> tuple[Function, Function]:
    rng = np.random.default_rng([stream, number])
    k = np.arange(MODES)
    amplitudes = AMPLITUDE * rng.normal(size=MODES) / np.sqrt(1 + k)
    phases = rng.uniform(0, 2 * np.pi, MODES) * (k > 0)

    def source(s: np.ndarray) -> np.ndarray:
        return np.cos(np.pi * np.outer(s, k) + phases) @ amplitudes

    return source, solve(source)
