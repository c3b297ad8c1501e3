"""experiment=sets on a user's file."""

from itertools import combinations

import numpy as np
import pytest
from support.commands import composed_run

import cstar_experiments as cs
from cstar_experiments.errors import InputError
from cstar_experiments.training.estimates import check


def sets(count, seed=0, most=5):
    """Of 2 to `most` numbers in awkward units, labelled by whether two of them are close."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(count, most))
    x[np.arange(most) >= rng.integers(2, most + 1, (count, 1))] = np.nan
    gaps = np.nanmin(np.diff(np.sort(x)), axis=1)
    return 1e6 + 300 * x, np.where(gaps < 0.1, "close", "apart")


def run_of(tmp_path, *overrides, **arrays):
    np.savez(tmp_path / "sets.npz", **arrays)
    return composed_run("experiment=sets", f"dataset.path={tmp_path / 'sets.npz'}", *overrides)


@pytest.mark.slow
def test_sets_of_any_size_train_and_predict(cstar):
    x, y = sets(1500)
    np.savez("sets.npz", x=x, y=y)
    keys = "experiment=sets dataset.path=sets.npz width=12 lr=1e-2 curve_points=2 epochs=25"
    (record,) = cstar.train(*keys.split())
    assert record.metrics["accuracy"] > 0.9 and "Hecke, order 2" in cstar.report("sets")
    net, (larger, truth) = cs.load(record), sets(200, seed=1, most=6)
    assert (net.predict(larger) == truth).mean() > 0.9
    listed = [one[~np.isnan(one)][::-1] for one in larger]
    np.testing.assert_allclose(net.scores(listed), net.scores(larger), atol=1e-3)
    with pytest.raises(InputError, match="needs 2 or more"):
        net.predict([[1e6]])


def test_reordered_copies_of_a_set_stay_on_one_side(tmp_path):
    x, y = sets(100)
    task = run_of(tmp_path, "width=4", x=np.vstack([x, x[:, ::-1]]), y=np.tile(y, 2)).task
    trained, scored = task.item_digests()
    assert len(set(trained)) * 2 == len(trained) and not set(trained) & set(scored)


def test_what_cannot_be_read_or_held_is_refused(tmp_path):
    x, y = sets(100)
    with pytest.raises(InputError, match="members that are NaN"):
        run_of(tmp_path, x=np.nan_to_num(x), y=y, mask=~np.isnan(x))
    with pytest.raises(InputError, match="only some NaN, in set"):
        run_of(tmp_path, x=np.dstack([x, np.nan_to_num(x)]), y=y)
    with pytest.raises(InputError, match="lower algebra.order"):
        run_of(tmp_path, "algebra.order=3", "width=4", x=x, y=y)
    large = np.random.default_rng(0).normal(size=(100, 1000))
    with pytest.raises(InputError, match="GB of memory"):
        check(run_of(tmp_path, "algebra.order=3", "width=4", x=large, y=y))


@pytest.mark.slow
def test_the_sum_of_digits_draws_each_split_from_its_own_images(cstar):
    keys = "experiment=sets dataset=digits model=deepset_mlp set_size=3 width=16 steps=400"
    (record,) = cstar.train(*keys.split(), "curve_points=1")
    assert record.metrics["r2"] > 0.7 and 0.8 < record.details["summed_readings"] < 1
    data = composed_run(*keys.split()).task.parts.data
    first_features = [data.splits.items()[rows, :, 0] for rows in data.rows[2:]]
    for one, other in combinations(first_features, 2):
        assert not np.intersect1d(one, other).size
