"""Filling a function's gaps, and the Darcy flow set."""

import numpy as np
import pytest

from cstar_experiments.data.functions.gaps import GapFiller
from cstar_experiments.data.functions.pairs import nodes_of
from cstar_experiments.data.functions.sources import FunctionDataset, generated_pairs
from cstar_experiments.data.generated import darcy

LINE = (np.linspace(0, 1, 60) ** 1.5,)
RECTANGLE = (np.linspace(0, 1, 24) ** 1.2, np.linspace(1000, 3000, 20))


def smooth(points):
    return np.sin(5 * points[:, 0]) * np.cos(points[:, -1] / 700)


@pytest.mark.parametrize("grid", [LINE, RECTANGLE])
@pytest.mark.parametrize("has_own_points", [False, True])
def test_the_spline_fills_a_smooth_function_better_than_linear_interpolation(grid, has_own_points):
    rng, nodes = np.random.default_rng(0), nodes_of(grid)
    points = rng.uniform(nodes[0], nodes[-1], nodes.shape) if has_own_points else None
    values = smooth(nodes if points is None else points)
    values[rng.random(len(values)) < 0.6] = np.nan
    filler = GapFiller(grid)
    spline, linear = filler.spline(values, points), filler.linear(values, points)
    assert abs(spline - smooth(nodes)).mean() < abs(linear - smooth(nodes)).mean() < 0.05
    if points is None:
        seen = ~np.isnan(values)
        np.testing.assert_array_equal(spline[seen], values[seen])
        assert not filler.distances(values)[seen].any()


def test_distances_tell_of_a_long_gap_and_not_of_short_ones():
    filler, values = GapFiller((np.linspace(0, 1, 21),)), np.ones(21)
    values[[1, 3, *range(9, 16), 18, 19]] = np.nan
    beyond_the_mean = np.zeros(21)
    beyond_the_mean[11:14] = np.array([3, 4, 3]) - 21 / 10
    np.testing.assert_allclose(filler.distances(values), beyond_the_mean / 20, atol=1e-12)


@pytest.mark.parametrize("method", ["spline", "linear"])
def test_one_observation_gives_a_constant_and_none_gives_zero(method):
    filler, values = GapFiller(RECTANGLE), np.full(24 * 20, np.nan)
    assert not getattr(filler, method)(values).any() and (filler.distances(values) == 1).all()
    values[77] = 3
    np.testing.assert_allclose(getattr(filler, method)(values), 3, rtol=1e-6)


def test_the_darcy_solver_converges_to_a_manufactured_solution():
    def error(nodes):
        s, t = np.meshgrid(*[np.linspace(0, 1, nodes)] * 2, indexing="ij")
        u, a = np.sin(np.pi * s) * np.sin(2 * np.pi * t), 2 + s + 3 * t**2
        along_s = np.pi * np.cos(np.pi * s) * np.sin(2 * np.pi * t)
        along_t = 2 * np.pi * np.sin(np.pi * s) * np.cos(2 * np.pi * t)
        source = 5 * np.pi**2 * a * u - along_s - 6 * t * along_t
        return abs(darcy.solve(a, source) - u).max()

    assert error(81) < 1e-3 and error(41) / error(81) == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("where", ["points", "block"])
def test_darcys_finer_grid_holds_the_test_function_and_only_its_input_has_gaps(where):
    dataset = FunctionDataset(name="darcy", points=22, hidden=0.5, hidden_in=where)
    test, fine, train = (generated_pairs(dataset, split, 1) for split in ("test", "fine", "train"))
    np.testing.assert_allclose(fine.outputs[:, ::2, ::2], test.outputs, atol=1e-8)
    assert abs(train.outputs - test.outputs).max() > 1e-3 and not test.outputs[0, 0].any()
    gaps = np.isnan(test.inputs)
    assert 0.45 < gaps.mean() < 0.55 and set(test.inputs[~gaps]) == {darcy.LOW, darcy.HIGH}
    assert (gaps.any(1).sum() * gaps.any(2).sum() == gaps.sum()) == (where == "block")
