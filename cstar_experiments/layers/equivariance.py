"""A test that a function commutes with a group."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from cstar_experiments.algebras import Algebra, AlgebraError, GroupAlgebra, Real
from cstar_experiments.layers.plane_groups import move_features, move_picture

#: How the element g moves an array: by name, or as a function of the array and g.
Action = str | Callable[[np.ndarray, int], ArrayLike]


def assert_equivariant(
    function: Callable[[Any], ArrayLike],
    group: Algebra,
    x: ArrayLike,
    inputs: Action = "elements",
    outputs: Action | None = None,
    tolerance: float | None = None,
) -> None:
    """Raises `AssertionError` unless function(g · x) = g · function(x) for every element g.

    Give it random inputs and biases that are not zero: a symmetric input proves nothing.

    Args:
        inputs: How g moves `x`. `elements` is the group's `translate`, `picture` is
            `move_picture`, `features` is `move_features`, and `invariant` leaves it alone. A
            function of an array and g gives any other action.
        outputs: How g moves the outputs; by default, as it does the inputs.
        tolerance: Relative to the largest output. The default asks for half of its type's digits.

    >>> from cstar_experiments.algebras import CyclicGroup
    >>> assert_equivariant(jnp.cumsum, CyclicGroup(3), np.array([1.0, 2, 5]))
    Traceback (most recent call last):
    AssertionError: Not equivariant to g in 'C_3': the outputs differ by 0.88 of the largest, ...
    """
    if not isinstance(group, GroupAlgebra | Real):
        raise AlgebraError(f"Equivariance is to a group, which '{group.name}' is not.")
    before, after = _action(group, inputs), _action(group, inputs if outputs is None else outputs)
    x, y = np.asarray(x), np.asarray(function(x))
    if tolerance is None:
        tolerance = float(jnp.finfo(jnp.result_type(y, float)).eps) ** 0.5
    for g, name in enumerate(group.basis):
        found, wanted = np.asarray(function(before(x, g))), np.asarray(after(y, g))
        problem = f"Not equivariant to {name} in '{group.name}': the outputs"
        if found.shape != wanted.shape:
            raise AssertionError(f"{problem} have the shape {found.shape}, not {wanted.shape}.")
        found, wanted = found.astype(complex), wanted.astype(complex)
        if not (np.isfinite(found).all() and np.isfinite(wanted).all()):
            raise AssertionError(f"{problem} are not finite.")
        if (error := abs(found - wanted).max() / (abs(wanted).max() or 1)) > tolerance:
            raise AssertionError(
                f"{problem} differ by {error:.2g} of the largest, where {tolerance:.2g} is allowed."
            )


def _action(group: GroupAlgebra | Real, action: Action) -> Callable[[np.ndarray, int], ArrayLike]:
    def translate(x: np.ndarray, g: int) -> np.ndarray:
        group.element(x)
        return x if isinstance(group, Real) else x[..., group.table[:, g]]

    named = {
        "elements": translate,
        "picture": lambda x, g: move_picture(group, x, g),
        "features": lambda x, g: move_features(group, x, g),
        "invariant": lambda x, g: x,
    }
    return chosen_action(action, named)


def chosen_action(action: str | Callable, named: Mapping[str, Any]) -> Callable:
    """A user's own function, or the one of that name."""
    if callable(action):
        return action
    if action not in named:
        raise AlgebraError(
            f"An action is a function, or one of {', '.join(named)}; got '{action}'."
        )
    return named[action]
