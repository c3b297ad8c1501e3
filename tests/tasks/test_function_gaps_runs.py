"""experiment=operators on a user's functions with gaps, with own points, and on a rectangle."""

import json

import numpy as np
import pytest
from support.commands import composed_run

import cstar_experiments as cs
from cstar_experiments.cli import predict
from cstar_experiments.data.functions.pairs import nodes_of
from cstar_experiments.errors import InputError

SMALL = "experiment=operators dataset.path=pairs.npz terms=4 width=8 depth=2 curve_points=1"
ROWS, COLUMNS = (np.arange(10) + 0.5) / 10, 1000 + 200 * (np.arange(8) + 0.5) / 8


def fields(points, count=80):
    """Inputs near 290 at (functions ×) points × 2, and outputs that depend on all of an input."""
    s, t = points[..., 0], (points[..., 1] - 1000) / 200
    a, b = np.random.default_rng(0).normal(size=(2, count, 1))
    return 290 + a * np.cos(np.pi * s) + b * t, a * t + b * np.sin(2 * s)


def on_grid(rows=ROWS, columns=COLUMNS):
    return [v.reshape(-1, len(rows), len(columns)) for v in fields(nodes_of((rows, columns)))]


def with_gaps(values, share, seed):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def save(**arrays):
    """The first 64 functions train."""
    for name in {"x", "y", "points"} & arrays.keys():
        arrays[f"{name}_train"], arrays[f"{name}_test"] = np.split(arrays.pop(name), [64])
    np.savez("pairs.npz", **arrays)


def error(found, truth):
    return np.sqrt(np.nanmean((found - truth) ** 2) / np.nanmean(truth**2))


@pytest.mark.slow
def test_a_net_learns_through_gaps_and_answers_on_other_grids_and_at_any_points(cstar):
    x, y = on_grid()
    save(x=with_gaps(x, 0.4, 1), y=with_gaps(y, 0.7, 2), rows=ROWS, columns=COLUMNS)
    (record,) = cstar.train(*SMALL.split(), "lr=2e-2", "steps=400", "batch_size=8")
    net, gappy = cs.load(record), with_gaps(x, 0.4, 1)[64:]
    found = net.predict(gappy)
    assert error(found, with_gaps(y, 0.7, 2)[64:]) == pytest.approx(record.metrics["error"], 1e-3)
    assert error(found, y[64:]) < 0.15 and "Figure: " in cstar.report("operators")
    finer = (np.arange(20) + 0.5) / 20, 1200 - 200 * (np.arange(16) + 0.5) / 16
    fine_x, fine_y = on_grid(*finer)
    assert error(net.predict(with_gaps(fine_x, 0.4, 3), grid=finer), fine_y) < 0.2
    at = np.random.default_rng(0).uniform([0, 1000], [1, 1200], (7, 2))
    np.savez("new.npz", x=gappy, at=at)
    cstar.output()
    predict.main([str(record.folder), "new.npz"])
    values = np.array([json.loads(line)["values"] for line in cstar.output().splitlines()])
    assert error(values, fields(at)[1][64:]) < 0.2
    with pytest.raises(InputError, match="lies outside"):
        net.predict(gappy, at=at[:, ::-1])


@pytest.mark.slow
def test_a_net_that_trained_on_gaps_is_about_as_good_without_them(cstar):
    grid = (np.arange(48) + 0.5) / 48
    x = np.random.default_rng(0).normal(size=(80, 4)) @ np.cos(np.pi * np.outer(range(4), grid))
    y = np.cumsum(x, 1) / 48
    save(x=with_gaps(x, 0.6, 1), y=y, grid=grid)
    (record,) = cstar.train("experiment=operators", "dataset.path=pairs.npz", "curve_points=1")
    assert error(cs.load(record).predict(x[64:]), y[64:]) < 1.2 * record.metrics["error"] < 0.15


@pytest.mark.slow
def test_each_function_may_have_its_own_points(cstar):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 2, (80, 30))
    points[np.arange(30) >= rng.integers(15, 31, (80, 1))] = np.nan
    a, b = rng.normal(size=(2, 80, 1))
    x, y = a + b * points, a * points + b * points**2 / 2
    save(x=np.nan_to_num(x, nan=99), y=y, points=points)
    keys = "interval=[0,2]", "lr=2e-2", "steps=400", "batch_size=8"
    (record,) = cstar.train(*SMALL.split(), *keys)
    net = cs.load(record)
    found = net.predict(x[64:], points=points[64:])
    np.testing.assert_array_equal(np.isnan(found), np.isnan(y[64:]))
    assert error(found, y[64:]) == pytest.approx(record.metrics["error"], 1e-3)
    s = np.linspace(2, 0, 21)
    assert error(net.predict(a + b * s, grid=s), a * s + b * s**2 / 2) < 0.1
    with pytest.raises(InputError, match="Give points= or grid="):
        net.predict(x)


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "most"), [(0, 1.1), (1, 0.5)])
def test_by_default_a_net_on_few_noisy_functions_far_from_zero_fits_no_noise(cstar, signal, most):
    x, y = (values[:, :, 3] for values in on_grid())
    noise = np.random.default_rng(1).normal(size=y.shape) / 4
    save(x=with_gaps(x, 0.2, 2), y=signal * (x - 290)[:, ::-1] + noise, grid=ROWS)
    (record,) = cstar.train("experiment=operators", "dataset.path=pairs.npz")
    assert record.metrics["error"] < most and (signal or record.metrics["error"] > 0.97)


@pytest.mark.slow
def test_the_darcy_experiment_runs_and_reports(cstar):
    records = cstar.train("-m", "experiment=darcy", "scale=smoke", "epochs=1")
    text = cstar.report("darcy")
    assert len(records) == 3 and "50 %, at random" in text and "Figure: " in text
    for record in records:
        assert f"{record.metrics['fine_mean_error']:.4f} (n=1)" in text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"columns": None}, "lacks grid, or rows and columns"),
        ({"rows": COLUMNS, "columns": ROWS}, "must have shape (functions, 8, 10)"),
        ({"rows": np.ones((10, 8))}, "coordinates of its rows and of its columns"),
        ({"points": np.ones((80, 10, 3))}, "points must have shape (64, points)"),
        ({"x": np.full((80, 10, 8), np.inf)}, "write NaN for one that was not observed"),
        ({"x": np.ones((80, 10, 8, 2)) * [1, np.nan]}, "No training function has input channel 1"),
    ],
)
def test_a_bad_file_is_refused(cstar, changes, message):
    x, y = on_grid()
    arrays = {"x": x, "y": y, "rows": ROWS, "columns": COLUMNS} | changes
    save(**{name: array for name, array in arrays.items() if array is not None})
    assert message in cstar.refused(*SMALL.split())


def test_points_in_the_plane_that_all_functions_share_are_each_ones_own(cstar):
    points = np.random.default_rng(0).uniform([0, 1000], [1, 1200], (50, 2))
    x, y = fields(points)
    save(x=x, y=y, grid=points)
    shared = composed_run(*SMALL.split())
    save(x=x, y=y, points=np.tile(points, (80, 1, 1)))
    assert composed_run(*SMALL.split()).folder == shared.folder
