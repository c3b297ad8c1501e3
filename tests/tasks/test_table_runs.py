"""Runs on tables, values, groups and moved captures: their scores, predictions and exports."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, root_mean_squared_error
from support.commands import composed_run
from support.patients import RUNS, TEST, TRAIN, written
from support.view_files import ANGLE, POSES, capture

import cstar_experiments as cs
from cstar_experiments.cli import export, predict
from cstar_experiments.data.sampling import Strata, sample
from cstar_experiments.errors import InputError
from cstar_experiments.records.identity import flatten


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Finished runs, whose data is gone."""
    root = tmp_path_factory.mktemp("tables")
    options = (written(root / "data"), f"runs_dir={root / 'runs'}", "wandb.mode=disabled")
    made = {name: cs.run(*words.split(), *options) for name, words in RUNS.items()}
    shutil.rmtree(root / "data")
    return made


@pytest.fixture(scope="module")
def nets(runs):
    return {name: cs.load(record) for name, record in runs.items()}


def test_values_are_scored_and_predicted_in_their_units(runs, nets):
    record, found = runs["values"], nets["values"].predict(TEST)
    assert record.metrics["rmse"] == pytest.approx(root_mean_squared_error(TEST.price, found), 1e-3)
    assert record.metrics["r2"] == pytest.approx(r2_score(TEST.price, found), 1e-4)
    assert record.metrics["r2"] > 0.95 and found.shape == (12,)
    assert (record.objective, record.metric("val_rmse").better) == ("val_rmse", "lower")


def test_raw_rows_in_any_form_get_the_same_answers(runs, nets, cstar):
    net, rows = nets["values"], TEST[["dose", "drug"]]
    expected = net.predict(TEST)
    rows[["drug", "dose"]].rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    for raw in ("new.csv", rows.to_numpy(), rows.to_dict("list"), rows.set_index("drug")):
        np.testing.assert_allclose(net.predict(raw), expected, rtol=1e-6)
    predict.main([str(runs["values"].folder), "new.csv"])
    printed = [json.loads(line)["values"][0] for line in cstar.output().splitlines()]
    np.testing.assert_allclose(printed, expected, rtol=1e-6)
    with pytest.raises(InputError, match="no column 'drug'"):
        net.predict(rows[["dose"]])
    with pytest.raises(InputError, match="2 columns in order: dose, drug"):
        net.predict(np.ones((4, 3)))


def test_each_group_is_answered_by_a_submodel_of_its_own(runs, nets, cstar):
    record, net = runs["groups"], nets["groups"]
    assert record.config["submodels"] == 3 and record.metrics["average"] == 1
    scores = [(s["group"], s["test_rows"], s.get("accuracy")) for s in record.details["submodels"]]
    assert scores == [("a", 8, 1), ("b", 4, 1), ("c", 0, None)]
    assert net.predict(TEST).tolist() == TEST.sick.tolist()
    np.testing.assert_array_equal(net.scores(TEST, submodel="B"), net.outputs(TEST)[1])
    with pytest.raises(InputError, match="Unknown group 'S03'"):
        net.predict(TEST, submodel="S03")
    strangers = net.scores(TEST.assign(ward="z"))
    np.testing.assert_allclose(strangers, net.outputs(TEST).mean(0), rtol=1e-5)
    assert "12 rows whose ward" in cstar.errors()
    with pytest.raises(InputError, match="column 'ward', or choose a submodel"):
        net.predict(TEST.drop(columns="ward"))


def test_a_submodel_trains_on_all_its_own_rows_and_no_others(tmp_path):
    task = composed_run(*RUNS["groups"].split(), written(tmp_path / "data")).task
    batches = task.batches(0, 120)
    for number, ward in enumerate("abc"):
        assert set(batches[:, number].ravel()) == set(TRAIN.index[TRAIN.ward == ward])
    np.testing.assert_array_equal(task.batches(50, 30), batches[50:80])


@pytest.mark.parametrize("name", RUNS)
def test_the_documented_function_takes_the_raw_table(runs, nets, evaluate_raw, cstar, name):
    second = "b" if name == "groups" else 1
    export.main([str(runs[name].folder), f"--submodel={second}", "-o", "one.npz"])
    gaps = TEST.assign(dose=TEST.dose.mask(TEST.index == 2), drug=TEST.drug.mask(TEST.index == 3))
    expected = nets[name].outputs(gaps)[1]
    np.testing.assert_allclose(evaluate_raw("one.npz", gaps), expected, rtol=1e-5, atol=1e-5)


def test_reports_show_errors_and_groups(runs, cstar):
    for record in runs.values():
        shutil.copytree(record.folder, cstar.runs / record.folder.name)
    shown = cstar.report("demo")
    assert "Gradient boosting" in shown and f"{runs['values'].metrics['rmse']:.4g}" in shown
    assert re.search(r"\nb\s+24\s+4\s.*1\.000", shown) and "Predicted yes" in shown
    assert "ranked by val_rmse" in cstar.report("compare")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("dataset.target=price loss=cross_entropy", "is for classes"),
        ("dataset.target=price partition=dirichlet", "needs classes"),
        ("dataset.target=sick dataset.group=ward submodels=2", "Pass submodels=3"),
        ("dataset.target=sick experiment=functions dataset=custom", "takes images"),
    ],
)
def test_settings_that_the_table_rules_out(tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        composed_run(*overrides.split(), written(tmp_path / "data"))


def test_a_table_does_not_go_by_the_name_of_the_experiments_usual_data(tmp_path):
    run = composed_run("experiment=algebras", "dataset.target=price", written(tmp_path / "data"))
    assert (run.config["dataset"]["name"], run.config["loss"]) == ("custom", "squared")


def test_unset_keys_of_the_data_stay_out_of_the_hash():
    assert [key for key in flatten(composed_run().config) if key.startswith("dataset.")] == [
        "dataset.resolution",
        "dataset.parts",
    ]


@pytest.mark.slow
def test_one_net_learns_values_from_an_npz_and_says_once_what_it_read(cstar):
    x = np.random.default_rng(0).normal([5, 9000], [0.01, 300], (100, 2))
    np.savez("sizes.npz", x=x, y=(y := np.c_[100 * x[:, 0], x[:, 1] / 50]))
    words = ["experiment=algebras", "dataset.path=sizes.npz", "algebra=complex", "model=cstar"]
    words += ["-m", "seed=0", "width=8", "depth=2", "steps=200", "lr=3e-2"]
    (record,) = cstar.train(*words)
    assert cstar.errors().count("80 training and 20 test rows of 2 numbers") == 1
    assert record.config["loss"] == "squared" and r2_score(y, cs.load(record).predict(x)) > 0.95
    cstar.train(*words)
    assert "80 training" not in cstar.errors()
    assert "Test RMSE by algebra" in cstar.report("algebras") and cstar.report("all")


@pytest.mark.slow
def test_a_moved_capture_is_drawn_from_poses_in_its_files_coordinates(cstar):
    poses = np.array(POSES)
    poses[:, :3, 3] = 10 * poses[:, :3, 3] + [300, -200, 100]
    capture(Path("moved"), {"camera_angle_x": ANGLE}, poses)
    words = "experiment=table5 scale=smoke submodels=1 density=softplus resolution=12 lr=1e-2"
    (record,) = cstar.train(*words.split(), "dataset.path=moved", "near=25", "batch_size=2")
    assert "near 25, far 60; centred on (300, -200, 100)" in cstar.errors()
    kept = np.asarray(Image.open(record.folder / "pictures" / "prediction.png"), int)[:12]
    assert kept.std() > 3
    np.testing.assert_allclose(255 * cs.load(record).predict(poses[3])[0, 0], kept, atol=1)
    predict.main([str(record.folder), "--azimuth=210", "--elevation=37", "-o", "orbit.png"])
    np.testing.assert_allclose(np.asarray(Image.open("orbit.png"), int), kept, atol=1)
    export.main([str(record.folder), "--submodel=0", "-o", "one.npz"])
    with np.load("one.npz") as stored:
        assert (stored["format"], stored["centre"].tolist()) == (4, [300, -200, 100])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "linear", "metric"),
    [
        (load_wine(as_frame=True), LogisticRegression(), "ensemble"),
        (load_diabetes(as_frame=True, scaled=False), LinearRegression(), "r2"),
    ],
    ids=["wine", "diabetes"],
)
def test_the_ensemble_keeps_up_with_a_linear_model(cstar, table, linear, metric):
    table.frame.to_csv("table.csv", index=False)
    (record,) = cstar.train("dataset.path=table.csv", "dataset.target=target")
    x, y = table.data.to_numpy(), table.target.to_numpy()
    test = sample(Strata.of(y if metric == "ensemble" else np.zeros(len(y), int)), len(y) // 5)
    train = np.delete(np.arange(len(y)), test)
    x = (x - x[train].mean(0)) / x[train].std(0)
    assert record.metrics[metric] > linear.fit(x[train], y[train]).score(x[test], y[test]) - 0.05
