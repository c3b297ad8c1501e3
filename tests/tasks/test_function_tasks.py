"""The experiments functions, operators and universality: their data, runs and reports."""

import jax
import numpy as np
import pytest
from scipy import ndimage
from support.cells import cell
from support.commands import composed_run

from cstar_experiments.data.functions.files import read_pairs
from cstar_experiments.data.functions.sources import midpoints
from cstar_experiments.data.generated import boundary_problem
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.turned_digits import turn
from cstar_experiments.tasks.universality import Bumps

#: The last loss of each smoke cell. A change here calls for a new `revision` of the task.
GOLDEN = {
    "functions": {"diagonal": 2.226, "functions": 2.256},
    "operators": {"multiplication_operators": 2.771, "integral_operators": 1.844},
    "universality": {"diagonal": 0.9957, "matrix": 0.4626},
}


def smoke(experiment):
    return f"experiment={experiment}", "scale=smoke"


def running_integrals(path, **changes):
    """A user's file: each output is the integral of its input, on [0, 2]."""
    grid, rng = 2 * midpoints(20), np.random.default_rng(0)
    x = 100 * rng.normal(size=(80, 3)) @ grid ** np.arange(3)[:, None]
    y = (x.cumsum(1) - x / 2) / 10
    splits = {"x_train": x[:64], "y_train": y[:64], "x_test": x[64:], "y_test": y[64:]}
    arrays = {"grid": grid, **splits, **changes}
    np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
    return "dataset=custom", f"dataset.path={path}", "interval=[0,2]"


def test_turning_agrees_with_scipy():
    images = np.random.default_rng(0).random((2, 7, 9, 3), np.float32)
    expected = ndimage.rotate(images, 33, (2, 1), reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(jax.jit(turn)(images, 33.0), expected.reshape(2, -1), atol=1e-5)


def test_the_solver_recovers_a_known_solution():
    def known(s):
        return 2 * np.sin(3 * np.pi * s)

    def source(s):
        return (1 + boundary_problem.EPSILON * (3 * np.pi) ** 2) * known(s) + known(s) ** 3

    s = midpoints(200)
    np.testing.assert_allclose(boundary_problem.solve(source)(s), known(s), atol=1e-4)


def test_the_finer_grid_holds_the_test_functions_and_training_none_of_them():
    splits = composed_run(*smoke("operators"), "val_size=3").task.parts.data.splits
    fine, test = splits["fine"], splits["test"]
    assert fine.sites.shape[0] == 4 * test.sites.shape[0]
    between = (fine.outputs[:, 1::4] + fine.outputs[:, 2::4]) / 2
    np.testing.assert_allclose(between, test.outputs, atol=2e-3)
    firsts = [value for name in ("train", "val", "test") for value in splits[name].inputs[:, 0, 0]]
    assert len(set(firsts)) == 32 + 3 + 4


def test_a_column_of_the_target_depends_on_that_column_of_the_input_alone():
    x = np.random.default_rng(0).normal(size=(1, 2, 3, 3))
    depends = abs(jax.jit(jax.jacobian(Bumps(3, 2)))(x)).max((0, 3, 4)) > 0  # [k, l, row, column]
    np.testing.assert_array_equal(depends, np.broadcast_to(np.eye(3)[:, None], (3, 3, 3, 3)))


def test_the_floor_is_the_mean_over_the_rows_that_are_not_seen():
    target, x = Bumps(3, 2), np.random.default_rng(0).normal(size=(50_000, 2, 3, 3))
    x[:, :, 1] = x[0, :, 1]
    best = target(x[:1], np.eye(3, dtype=bool))
    np.testing.assert_allclose(best[0, 1], jax.jit(target)(x)[:, 1].mean(0), atol=4e-3)


@pytest.mark.slow
@pytest.mark.parametrize("experiment", GOLDEN)
def test_each_experiment_runs_and_reports(cstar, experiment):
    records = cstar.train("-m", *smoke(experiment), "width=4")
    losses = {record.settings["algebra"]: record.metrics["loss"] for record in records}
    assert losses == pytest.approx(GOLDEN[experiment], rel=2e-3)
    text = cstar.report(experiment)
    for record in records:
        score = record.metrics["accuracy" if experiment == "functions" else "error"]
        assert f"{score:.{4 if experiment == 'operators' else 3}f} (n=1)" in text
    assert text.count("Figure: ") == 1 and (cstar.runs / f"reports/{experiment}.png").exists()


def test_at_a_training_angle_the_diagonal_net_answers_with_that_sub_model(cstar):
    settings = ("algebra=diagonal", "z=90", "epochs=10", "width=32", "val_size=50")
    (record,) = cstar.train(*smoke("functions"), *settings)
    profile = dict(zip(record.details["z"], record.details["accuracies"], strict=True))
    assert record.metrics["accuracy"] == profile[90] > 0.75 > 0.5 > profile[45]
    assert record.metrics["val_accuracy"] > 0.75


@pytest.mark.slow
def test_the_matrix_net_gets_below_the_floor_of_the_diagonal_one(cstar):
    records = cstar.train("-m", *smoke("universality"), "width=32", "steps=600", "test_size=1000")
    diagonal, matrix = sorted(records, key=lambda record: record.settings["algebra"])
    floor = diagonal.details["floor"]
    assert 2 * matrix.metrics["error"] < floor < diagonal.metrics["error"] < 1.05 * floor


@pytest.mark.slow
def test_a_kernel_learns_a_users_integrals_and_multiplication_cannot(cstar, tmp_path):
    source = running_integrals(tmp_path / "pairs.npz")
    settings = ("train_size=null", "test_size=null", "depth=1", "steps=1500", "lr=0.02")
    records = cstar.train("-m", *smoke("operators"), *source, *settings)
    kernel, multiplication = sorted(record.metrics["error"] for record in records)
    assert 5 * kernel < multiplication and records[0].details["affine_error"] < 1e-3
    assert "20 points" in cstar.report("operators")


def test_a_file_may_list_its_points_backwards_and_have_channels(tmp_path):
    running_integrals(tmp_path / "plain.npz")
    with np.load(tmp_path / "plain.npz") as stored:
        np.savez(
            tmp_path / "other.npz", **{k.upper(): a[..., ::-1, None] for k, a in stored.items()}
        )
    plain, other = (read_pairs(tmp_path / f"{name}.npz") for name in ("plain", "other"))
    np.testing.assert_equal(plain, other)


def test_a_file_may_hold_other_arrays_and_a_grid_in_float32(tmp_path):
    grid = np.linspace(0, 2 * np.pi, 20, dtype=np.float32)
    assert float(grid[-1]) > 2 * np.pi
    *source, _ = running_integrals(tmp_path / "pairs.npz", grid=grid, about={"solver": "mine"})
    task = composed_run(*smoke("operators"), *source, f"interval=[0,{2 * np.pi}]").task
    np.testing.assert_allclose(
        task.settings.functions.basis_at(task.parts.data.splits["test"].sites.grid[0])[-1], 1
    )


def test_subsets_of_a_sorted_file_come_from_all_of_it(tmp_path):
    numbered = np.arange(1.0, 65)[:, None] * np.ones(20)
    arrays = dict.fromkeys(("x_train", "y_train", "x_test", "y_test"), numbered)
    source = *smoke("operators"), *running_integrals(tmp_path / "pairs.npz", **arrays)
    some = composed_run(*source, "train_size=32", "val_size=16", "test_size=16")
    numbers = {name: pairs.inputs[:, 0, 0] for name, pairs in some.task.parts.data.splits.items()}
    assert all(24 < own.mean() < 41 for own in numbers.values())
    assert not set(numbers["train"]) & set(numbers["val"])
    whole = composed_run(*source, "train_size=64", "test_size=null")
    np.testing.assert_array_equal(whole.task.parts.data.splits["train"].inputs[..., 0], numbered)


def test_a_file_is_not_resampled(cstar, tmp_path):
    _, *source = running_integrals(tmp_path / "pairs.npz")
    assert "its own grid" in cstar.refused(*smoke("operators"), *source, "dataset.points=8")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": midpoints(21)}, "given at 21 points, so x_train must have shape"),
        ({"grid": 3 * midpoints(20)}, "lies outside the interval [0, 2]"),
        ({"grid": midpoints(20)}, "does not cover the interval [0, 2]"),
        ({"grid": np.ones(20)}, "none repeated"),
        ({"y_test": None}, "lacks y_test"),
        ({"fine_grid": midpoints(80)}, "lacks x_fine, y_fine"),
        ({"y_train": np.ones((3, 20))}, "x_train has 64 functions and y_train has 3"),
        ({"x_test": np.full((16, 20), np.nan)}, "x_test has no observed value"),
        ({"x_test": np.full((16, 20), 1e60)}, "Change their unit"),
        ({"y_test": np.zeros((16, 20))}, "outputs of the test functions"),
        ({"grid": np.ones(1)}, "two or more points"),
    ],
)
def test_a_bad_file_of_functions_is_refused(cstar, tmp_path, changes, message):
    source = running_integrals(tmp_path / "pairs.npz", **changes)
    assert message in cstar.refused(*smoke("operators"), *source)


@pytest.mark.parametrize(
    ("experiment", "overrides", "message"),
    [
        ("functions", "z=[10,181]", "z = 181 lies outside the interval [0, 180]"),
        ("functions", "z=-1 algebra=diagonal", "z = -1 lies outside the interval [0, 180]"),
        ("functions", "z=abc", "z.0 is 'abc'"),
        ("functions", "interval=[90,0]", "two increasing numbers"),
        ("functions", "algebra=matrix", "cannot use the algebra"),
        ("operators", "dataset=mnist", "maps functions to functions"),
        ("operators", "dataset.path=absent.npz", "absent.npz is missing"),
        ("operators", "terms=100000", "from 1 to 256"),
        ("universality", "algebra=block_diagonal", "submodels is 3"),
        ("demo", "algebra=functions", "cannot use the algebra 'functions'"),
    ],
)
def test_bad_settings_are_refused(cstar, experiment, overrides, message):
    assert message in cstar.refused(*smoke(experiment), *overrides.split())


def test_a_file_whose_test_functions_are_training_ones_says_so(tmp_path):
    same = np.random.default_rng(0).normal(size=(64, 20))
    source = running_integrals(tmp_path / "pairs.npz", x_train=same, x_test=same[:16])
    assert "16 of 16 test functions" in composed_run(*smoke("operators"), *source).task.data_summary


def test_a_warm_start_does_not_validate_on_what_its_source_trained_on(shared_run):
    source = shared_run(*cell("FunctionMaps")).folder
    with pytest.raises(InputError, match="had val_size=0"):
        composed_run(*cell("FunctionMaps", f"init_from={source}", "val_size=4"))


@pytest.mark.slow
def test_a_warm_start_on_an_edited_file_scores_no_function_that_its_source_saw(cstar, tmp_path):
    keys = *smoke("operators"), "train_size=null", "test_size=null", "val_size=0", "steps=1"
    (source,) = cstar.train(*keys, *running_integrals(tmp_path / "old.npz"))
    keys = *keys, f"init_from={source.folder}"
    assert composed_run(*keys, *running_integrals(tmp_path / "same.npz"))
    seen = np.load(tmp_path / "old.npz")["x_train"][:16]
    with pytest.raises(InputError, match="has trained on 16 of the examples"):
        composed_run(*keys, *running_integrals(tmp_path / "new.npz", x_test=seen))
