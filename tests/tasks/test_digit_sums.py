"""The sum-of-digits task: its sets, its cached features, its runs and reports."""

import csv
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from scipy.stats import chisquare
from support.commands import composed_run
from support.generated import labelled

from cstar_experiments.data.generated.digit_sets import draw_sets
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.parts.digit_features import cached_features

SMOKE = ("experiment=table4", "scale=smoke")
TRAINING = "Training the feature CNN"
#: The last loss of each smoke cell. A change here calls for a new `revision` of the task.
GOLDEN = {
    "deepset_invariant": 1.996,
    "deepset_equivariant": 1.963,
    "cstar": 1.939,
    "deepset_mlp": 1.977,
}


def small(count, split=0):
    images, labels = labelled(count, shape=(8, 8), split=split)
    return images[..., None], labels.astype(np.int32)


def saved(path, train, test):
    np.savez(path, x_train=train[0], y_train=train[1], x_test=test[0], y_test=test[1])
    return "dataset=custom", f"dataset.path={path}"


def test_sets_are_uniform_among_those_that_rejection_would_keep():
    labels = np.array([0, 0, 0, 3, 4, 4, 6, 9])
    allowed = [t for t in product(range(8), repeat=3) if labels[list(t)].sum() < 10]
    members, sums = draw_sets(labels, 20_000, 3, np.random.default_rng(0))
    counts = Counter(map(tuple, members.tolist()))
    assert set(counts) == set(allowed) and (labels[members].sum(1) == sums).all()
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_sets_that_rejection_would_almost_never_find_are_drawn():
    labels = np.array([1, *[9] * 100_000])
    assert not draw_sets(labels, 50_000, 6, np.random.default_rng(0)).members.any()
    with pytest.raises(InputError, match=r"No 6 of these images .* digits \[9\]"):
        draw_sets(labels[1:], 1, 6, np.random.default_rng(0))


@pytest.mark.slow
def test_no_test_or_validation_image_reaches_the_cnn_or_a_training_set(tmp_path):
    def task(name, train, test):
        source = saved(tmp_path / f"{name}.npz", train, test)
        return composed_run(*SMOKE, *source, "val_size=200", f"data_dir={tmp_path}").task

    train, test = small(200), small(50, split=1)
    first = task("first", train, test)
    ranges = {
        name: set(sets.members.ravel().tolist()) for name, sets in first.parts.data.sets.items()
    }
    assert ranges["train"] <= set(range(180)) and ranges["val"] <= set(range(180, 200))
    assert ranges["test"] <= set(range(200, 250))

    # Other test data must leave all that training sees as it is; other training data must not.
    other = task("other", train, (255 - test[0], test[1][::-1]))
    np.testing.assert_array_equal(first.data()[:200], other.data()[:200])
    assert (first.data()[200:] != other.data()[200:]).any(1).all()
    np.testing.assert_array_equal(first.batches(0, 20).members, other.batches(0, 20).members)
    changed = train[0].copy()
    changed[first.parts.data.rows[180:200]] = 0
    np.testing.assert_array_equal(
        first.data()[:180], task("val", (changed, train[1]), test).data()[:180]
    )
    changed[first.parts.data.rows[0]] = 0
    assert (first.data()[1:180] != task("train", (changed, train[1]), test).data()[1:180]).any()


def test_seeds_share_the_test_sets_and_not_the_training_sets():
    first, second = (composed_run(*SMOKE, f"seed={seed}").task.parts.data.sets for seed in (0, 1))
    np.testing.assert_array_equal(first["test"].members, second["test"].members)
    assert (first["train"].members != second["train"].members).mean() > 0.9


def test_jobs_that_start_together_train_the_cnn_once_and_damage_is_repaired(tmp_path, capsys):
    images, labels = small(250)
    arguments = (images, labels[:180], 10, tmp_path)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: cached_features(*arguments), range(3)))
    assert capsys.readouterr().err.count(TRAINING) == 1
    (file,) = tmp_path.rglob("*.npz")
    file.write_bytes(file.read_bytes()[:-100])
    results.append(cached_features(*arguments))
    assert capsys.readouterr().err.count(TRAINING) == 1
    for features in results[1:]:
        np.testing.assert_array_equal(features.values, results[0].values)


def test_a_data_folder_that_cannot_be_written_leaves_the_cache_to_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    (tmp_path / "digit_features").touch()
    images, labels = small(250)
    assert cached_features(images, labels[:180], 10, tmp_path).values.shape == (250, 32)
    assert len(list((tmp_path / "own").rglob("*.npz"))) == 1


@pytest.mark.slow
def test_the_group_net_learns_sums_of_scikit_learns_digits(cstar):
    settings = ("dataset=digits", "set_size=2", "cnn_steps=300", "steps=600", "curve_points=2")
    (record,) = cstar.train("experiment=table4", *settings, "val_size=100", "constant_bias=true")
    assert min(record.metrics["accuracy"], record.metrics["val_accuracy"]) > 0.75
    assert record.details["cnn_accuracy"] > 0.9 > 0.3 > record.details["commonest_sum"]


@pytest.mark.slow
def test_table4_and_its_figures_share_records(cstar):
    records = cstar.train("-m", *SMOKE, "train_size=10000")
    losses = {record.settings["model"]: record.metrics["loss"] for record in records}
    assert losses == pytest.approx(GOLDEN, rel=2e-3)
    cstar.train(*SMOKE, "lr=1e-2")
    table = cstar.report("table4")
    assert table.count("Table 4") == 1 and "0.943 ± 0.005" in table and "stand-in" in table
    with (cstar.runs / "reports/table4.csv").open(encoding="utf-8") as file:
        rows = {row["Training sets"]: row for row in csv.DictReader(file)}
    (group,) = (record for record in records if record.settings["model"] == "cstar")
    assert float(rows["10000"]["Group net"]) == pytest.approx(group.metrics["accuracy"])
    assert rows["1000"]["Group net"] == ""
    assert all(f"{record.metrics['parameters']:,}" in table for record in records)
    assert cstar.report("figure5").count("Figure: ") == 1
    assert "\n0.01 " in cstar.report("figure9")
    assert {"figure5.png", "figure9.png"} <= {path.name for path in cstar.runs.glob("reports/*")}


@pytest.mark.slow
def test_set_sizes_reports_accuracy_time_and_parameters(cstar):
    records = cstar.train(
        "-m", "experiment=set_sizes", "scale=smoke", "model=cstar", "set_size=2,5"
    )
    text = cstar.report("set-sizes")
    assert len(records) == 2 and text.count("Group net") == 2
    for record in records:
        assert f"{1000 * record.provenance['step_seconds']:.2f}" in text
        assert f"{record.metrics['parameters']:,}" in text


@pytest.mark.slow
def test_sets_of_six_train(cstar):
    settings = ("set_size=6", "width=2", "steps=2", "batch_size=4", "test_size=10")
    (record,) = cstar.train(*SMOKE, *settings)
    assert record.metrics["parameters"] == 720 * ((6 * 32 + 1) * 2 + (2 + 1) * 10)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("set_size=7", "'S_7' is too large"),
        ("set_size=1", "set_size is 1"),
        ("algebra.degree=4", "Choose the size with set_size"),
        ("algebra=matrix", "cannot use the algebra"),
        ("method=column", "'fourier'"),
        ("train_size=31", "only 31 training sets"),
        ("train_size=1000000000", "train_size is 1000000000"),
    ],
)
def test_bad_settings_are_refused(cstar, override, message):
    assert message in cstar.refused(*SMOKE, override)


def test_classes_that_are_not_digits_are_refused(cstar, tmp_path):
    images, labels = small(50)
    source = saved(tmp_path / "tens.npz", *[(images, labels + 1)] * 2)
    assert "has the class '10'" in cstar.refused(*SMOKE, *source)
