"""Checks on random elements that an algebra obeys the laws that it claims, and no others."""

from dataclasses import asdict

import jax
import numpy as np
from jax.typing import ArrayLike

from cstar_experiments.algebras.base import Algebra, AlgebraError


def law_errors(algebra: Algebra, seed: int = 0, samples: int = 4) -> dict[str, float]:
    """The largest relative error of each field of `Laws`, in double precision.

    It is infinite if the algebra lacks the unit, involution or norm that the law speaks of.
    """
    parts = np.random.default_rng(seed).standard_normal((2, 3, samples, algebra.dim))
    a, b, c = parts[0] if algebra.field == "real" else parts[0] + 1j * parts[1]
    mul, star, norm = algebra.mul, algebra.star, algebra.norm
    identities = {
        "commutative": lambda: [(mul(a, b), mul(b, a))],
        "associative": lambda: [(mul(mul(a, b), c), mul(a, mul(b, c)))],
        "unital": lambda: [(mul(algebra.unit, a), a), (mul(a, algebra.unit), a)],
        "involutive": lambda: [(star(mul(a, b)), mul(star(b), star(a))), (star(star(a)), a)],
        "cstar": lambda: [
            (norm(mul(star(a), a)), norm(a) ** 2),
            (norm(mul(a, b)).clip(min=norm(a) * norm(b)), norm(a) * norm(b)),
        ],
    }
    errors = {}
    with jax.enable_x64():
        for law, sides in identities.items():
            try:
                errors[law] = max(_error(*pair) for pair in jax.jit(sides)())
            except AlgebraError:
                errors[law] = np.inf
    return errors


def assert_laws(algebra: Algebra, seed: int = 0, tolerance: float = 1e-9) -> None:
    """Raises `AssertionError` if `algebra.laws` claims a false law or denies a true one."""
    errors = law_errors(algebra, seed)
    for law, claimed in asdict(algebra.laws).items():
        if claimed != (errors[law] <= tolerance):
            raise AssertionError(
                f"'{algebra.name}' says {law}={claimed}, but the law's error is {errors[law]:.1e}."
            )


def _error(left: ArrayLike, right: ArrayLike) -> float:
    x, y = np.asarray(left), np.asarray(right)
    return float(np.nan_to_num(abs(x - y).max() / (abs(y).max() or 1), nan=np.inf))
