"""What a user's table gets by default: its settings, its baselines and its predictions as CSV."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from support.commands import composed_run
from support.patients import FORMER

import cstar_experiments as cs
from cstar_experiments.cli import predict
from cstar_experiments.data.tables.heart import read_heart, split_heart
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.parts import baselines

QUICK = ("width=16", "steps=200", "curve_points=2", "wandb.mode=disabled")


def patients(count, seed):
    """A fifth are sick: the young, the old, and more of those in the east."""
    rng = np.random.default_rng(seed)
    site = rng.choice(["east", "west", "=tiny"], count, p=[0.3, 0.66, 0.04])
    age = rng.normal(50, 10, count)
    risk = ((age - 50) / 10) ** 2 + (site == "east") + 0.3 * rng.normal(size=count)
    frame = pd.DataFrame({"id": [f"{n:04}" for n in range(count)], "age": age, "site": site})
    return frame.assign(outcome=np.where(risk > 2, "sick", "well"))


def keys(folder):
    return f"dataset.path={folder}", "dataset.target=outcome", "dataset.group=site"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patients")
    patients(500, 0).to_csv(folder / "train.csv", index=False)
    patients(200, 1).to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return cs.run(*keys(folder), *QUICK, f"runs_dir={folder.with_name('table_runs')}")


def test_a_curved_truth_is_learnt_and_scored_beside_the_baselines(run):
    test, table = patients(200, 1), run.details["table"]
    scores, found = cs.load(run).scores(test), cs.load(run).predict(test)
    assert run.objective == "val_nll" and run.details["net_share"] > 0.8
    assert run.metrics["accuracy"] > table["baselines"]["linear"]["accuracy"] + 0.1
    assert table["baselines"]["constant"]["accuracy"] == (test.outcome == "well").mean()
    assert table["confusion"] == metrics.confusion_matrix(test.outcome, found).tolist()
    auc = metrics.roc_auc_score(test.outcome == "well", scores[:, 1] - scores[:, 0])
    balanced = metrics.balanced_accuracy_score(test.outcome, found)
    assert (run.metrics["auc"], run.metrics["balanced_accuracy"]) == pytest.approx((auc, balanced))
    assert table["net"]["groups"] == (found == test.outcome).groupby(test.site).mean().tolist()


def test_predictions_are_written_beside_their_keys(run, folder, cstar):
    command = [str(run.folder), str(folder / "test.csv"), "-o", "out.csv", "--keys", "ID", "site"]
    predict.main(command)
    out, test = pd.read_csv("out.csv", dtype={"id": str}), patients(200, 1)
    assert list(out) == ["id", "site", "prediction", "probability_sick", "probability_well"]
    assert out.id.equals(test.id) and set(out.site) == {"east", "west", "'=tiny"}
    assert out.prediction.tolist() == cs.load(run).predict(test).tolist()
    nll = metrics.log_loss(test.outcome, out.iloc[:, 3:])
    assert nll == pytest.approx(run.metrics["nll"], rel=1e-4)
    assert "no column 'name'" in cstar.fails(predict.main, [*command, "name"])
    assert "is the input" in cstar.fails(predict.main, [*command[:3], command[1]])


@pytest.mark.slow
def test_a_newcomer_learns_its_own_intercept(run):
    new = patients(200, 2).assign(site="north", outcome="sick")
    joined = cs.load(run).join(new[:40])
    members = cs.load(run).outputs(new)
    assert (np.diff(joined.scores(new)) < np.diff(members).min(0)).all()


def test_the_former_settings_name_the_former_run(folder):
    name = composed_run(*keys(folder), *FORMER.split()).folder.name
    assert name == "demo-custom-cstar-matrix-d3-seed0-576044acdccc"


def test_the_papers_experiments_keep_their_settings_on_a_table(folder):
    config = composed_run("experiment=table1", *keys(folder)).config
    assert (config["linear_base"], config["loss"], config["val_size"]) == (False, "squared", 0)
    assert config["coupling"] == {"name": "dense"}


def test_rows_and_classes_are_weighted_as_asked(folder):
    data = composed_run(*keys(folder), "val_size=0", "class_weights=balanced").task.parts.data
    train = patients(500, 0)
    by_class = np.array(data.class_weights) * train.groupby("outcome").size()
    assert by_class.tolist() == pytest.approx([250, 250])
    assert data.group_weights * 500 / 3 == pytest.approx(train.groupby("site").size())
    with pytest.raises(InputError, match="a number for each of sick, well"):
        composed_run(*keys(folder), "class_weights=[1,2,3]")


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_linear_baseline_is_scikit_learns_with_an_indicator_for_each_group(
    monkeypatch, has_classes
):
    monkeypatch.setattr(baselines, "PENALTIES", np.array([2.0]))
    monkeypatch.setattr(baselines, "INDICATORS", (0.5,))
    rng = np.random.default_rng(0)
    x, owners = rng.normal(size=(90, 3)), np.arange(90) % 3
    y, design = x[:, 0] + owners + rng.normal(size=90), np.hstack([x, np.eye(3)[owners] / 2])
    if has_classes:
        sample = baselines.Sample(x, (y > 1).astype(int), 2, owners, 3, np.ones(90))
        expected = LogisticRegression(C=0.5).fit(design, y > 1).decision_function(design)
    else:
        sample = baselines.Sample(x, y[:, None], 1, owners, 3, np.ones(90))
        expected = Ridge(2).fit(design, y).predict(design)
    np.testing.assert_allclose(baselines.linear(sample)(x, owners)[:, -1], expected, atol=1e-3)


@pytest.mark.slow
def test_fedavg_runs_on_a_table_and_the_report_chooses(folder, cstar):
    sweep = ("-m", "experiment=sharing", *keys(folder), "scale=smoke", "seed=0")
    cstar.train(*sweep, "coupling=fedavg_tuned", "coupling.local_steps=2")
    shown = cstar.report("sharing")
    assert "FedAvg, fine-tuned" in shown and "Worst group" in shown
    assert "Use: Gradient boosting." in shown  # The net had two epochs.


def test_the_hospitals_are_split_as_in_flamby(tmp_path):
    sizes = {"cleveland": 303, "hungarian": 261, "switzerland": 46, "va": 130}
    frame = pd.DataFrame({"hospital": np.repeat(list(sizes), list(sizes.values()))})
    train, test = split_heart(frame.assign(disease=frame.index % 2), 43)
    assert train.groupby("hospital").size().tolist() == [199, 172, 30, 85]
    assert test.groupby("hospital").size().tolist() == [104, 89, 16, 45]
    Path(tmp_path, "heart").mkdir()
    for name in sizes:
        Path(tmp_path, "heart", f"processed.{name}.data").write_text("63,1,1")
    with pytest.raises(InputError, match="is not UCI's file"):
        read_heart(tmp_path)
