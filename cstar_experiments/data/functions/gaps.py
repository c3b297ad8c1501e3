"""From one function's observations to its values at all the nodes of a grid.

`spline` projects the observations onto the grid's piecewise linear basis, by least squares with a
penalty on roughness. That is a spline in tension. It curves smoothly across short gaps, and goes
straight across long ones, where it would otherwise overshoot.
"""

from functools import reduce
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.interpolate import NdBSpline, griddata
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree, QhullError

from cstar_experiments.data.functions.pairs import Grid, nodes_of

#: The weight of roughness beside the squared misfit, for observations that lie between nodes.
SMOOTHING = 1e-2

Values = Float[np.ndarray, " points"]
Points = Float[np.ndarray, "points axes"]


class GapFiller:
    """Each method takes one channel of one function, which is NaN where it was not observed, at
    the grid's nodes or else at `points`. It returns a value for each node."""

    def __init__(self, grid: Grid) -> None:
        # Lengths count in mean spacings, so the axes may have different units.
        self._starts = np.array([axis[0] for axis in grid])
        self._spacings = np.array([np.diff(axis).mean() for axis in grid])
        self._grid = tuple((axis - axis[0]) / np.diff(axis).mean() for axis in grid)
        self._nodes = nodes_of(self._grid)
        self._slopes, self._bends = _roughness(self._grid, 1), _roughness(self._grid, 2)

    def spline(self, values: Values, points: Points | None = None) -> Values:
        """Observations at nodes stay as they are. With none at all, the function is zero."""
        seen = ~np.isnan(values)
        if not seen.any():
            return np.zeros(len(self._nodes))
        # The spline bends over about the mean distance between observations.
        roughness = self._slopes + self._mean_distance(seen) ** 2 * self._bends
        if points is None:
            filled, rows = values.copy(), roughness[~seen]
            filled[~seen] = spsolve(rows[:, ~seen], -rows[:, seen] @ values[seen])
            return filled
        knots = tuple(np.pad(axis, 1, "edge") for axis in self._grid)
        basis = NdBSpline.design_matrix(self._places(points[seen]), knots, k=1)
        basis.resize(seen.sum(), len(self._nodes))  # SciPy leaves out trailing columns of zeros.
        return spsolve((basis.T @ basis + SMOOTHING * roughness).tocsr(), basis.T @ values[seen])

    def linear(self, values: Values, points: Points | None = None) -> Values:
        """Linear interpolation, and the nearest observation where that does not reach."""
        seen = ~np.isnan(values)
        if not seen.any():
            return np.zeros(len(self._nodes))
        places = self._nodes[seen] if points is None else self._places(points[seen])
        if len(self._grid) == 1:
            order = np.argsort(places[:, 0])
            return np.interp(self._grid[0], places[order, 0], values[seen][order])
        nearest = griddata(places, values[seen], self._nodes, "nearest")
        try:
            between = griddata(places, values[seen], self._nodes)
        except QhullError:  # The observations lie on one line.
            return nearest
        return np.where(np.isnan(between), nearest, between)

    def distances(self, values: Values, points: Points | None = None) -> Values:
        """By how much the nearest observation is farther than the mean distance between them, as a
        share of the grid's diagonal; 1 if there is none.

        So scattered gaps give zero nearly everywhere, as no gaps do. Plain distances would have
        the same mean in all training functions. A net takes that for a constant, and then errs on
        inputs with fewer gaps.
        """
        seen = ~np.isnan(values)
        if not seen.any():
            return np.ones(len(self._nodes))
        places = self._nodes[seen] if points is None else self._places(points[seen])
        distances, _ = KDTree(places).query(self._nodes)
        excess = np.maximum(distances - self._mean_distance(seen), 0)
        return excess / np.linalg.norm(self._nodes[-1])

    def _mean_distance(self, seen: np.ndarray) -> float:
        """Between neighbouring observations, if they were spread evenly."""
        return (len(self._nodes) / seen.sum()) ** (1 / len(self._grid))

    def _places(self, points: Points) -> Points:
        return np.clip((points - self._starts) / self._spacings, 0, self._nodes[-1])


def _roughness(grid: Grid, order: int) -> sparse.csr_array:
    """The quadratic form that integrates the squares of all partial derivatives of one order."""
    terms = []
    for along in product(range(len(grid)), repeat=order):
        factors = [_squared_derivative(axis, along.count(n)) for n, axis in enumerate(grid)]
        terms.append(reduce(sparse.kron, factors))
    return sparse.csr_array(sum(terms))


def _squared_derivative(axis: np.ndarray, order: int) -> sparse.sparray:
    """The same for one derivative along one axis, by divided differences."""
    derivative, widths = sparse.eye_array(len(axis), format="csr"), np.gradient(axis)
    for _ in range(order):
        widths, axis = np.diff(axis), (axis[1:] + axis[:-1]) / 2
        derivative = sparse.csr_array((derivative[1:] - derivative[:-1]) / widths[:, None])
    return derivative.T @ (derivative * widths[:, None])
