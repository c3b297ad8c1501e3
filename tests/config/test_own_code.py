"""Users' own tasks, models, algebras and names: none is mistaken for another."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from PIL import Image
from support.cells import cell
from support.commands import composed_run
from support.generated import labelled, raw_test
from support.own_code import BOWL, MINE, Bowl
from support.paths import ROOT
from support.processes import stopped

import cstar_experiments as cs
from cstar_experiments.cli import export, predict
from cstar_experiments.errors import InputError
from cstar_experiments.inference.export import export as write_export
from cstar_experiments.records.weights import load_weights
from cstar_experiments.tasks.classification import Classification
from cstar_experiments.training.task import Metric, Results

STOCK = cell("Classification", "init=standard", "wandb.mode=disabled")


def test_a_subclass_is_a_run_of_its_own_until_its_code_changes(own):
    def name():
        return composed_run(*STOCK, "task=mine.Subclass").folder.name

    first = name()
    own(mine=f"# A comment\n{MINE}".replace("\n", "\r\n"))
    assert name() == first != composed_run(*STOCK).folder.name
    own(choices="NAME = 'sinh'")
    assert name() != first
    assert composed_run(*STOCK, "task=mine.Subclass").task.net.activation.__name__ == "sinh"


def test_a_notebooks_class_counts_with_its_code(monkeypatch):
    def name(source):
        cells = {"__name__": "__main__"}
        exec(MINE.replace("from choices import NAME", source), cells)
        monkeypatch.setattr(sys.modules["__main__"], "Subclass", cells["Subclass"], raising=False)
        return composed_run(*STOCK, "task=__main__.Subclass").folder.name

    assert name("NAME = 'tanh'") == name("OTHER = 1\nNAME = 'tanh'") != name("NAME = 'sinh'")


@pytest.mark.parametrize("task", ["Subclass", "Late"])
def test_a_subclass_predicts_and_exports_the_net_that_was_trained(own, cstar, evaluate, task):
    record, (x, y) = cs.run(*STOCK, f"task=mine.{task}"), raw_test(0)
    outputs = cs.load(record).outputs(x)
    assert (outputs.argmax(2) == y.astype(int)).mean() == pytest.approx(record.metrics["average"])
    export.main([str(record.folder), "--submodel=3", "-o", "one.npz"])
    np.testing.assert_allclose(evaluate("one.npz", x.reshape(100, -1) / 255), outputs[3], atol=1e-4)
    assert np.load("one.npz")["nonlinearity"] == "tanh"
    own(choices="NAME = 'sinh'")
    assert "has changed since" in cstar.fails(predict.main, [str(record.folder), "x.png"])


def test_a_subclass_that_changes_its_inputs_needs_its_own_predictor(own):
    with pytest.raises(InputError, match="treats its data otherwise"):
        cs.load(cs.run(*STOCK, "task=mine.Inverted"))


def test_a_subclass_that_changes_its_inputs_answers_through_its_own_predictor(own):
    record, (x, y) = cs.run(*STOCK, "task=mine.Reinverted", "steps=200"), raw_test(0)
    assert (cs.load(record).predict(x) == y).mean() == record.metrics["ensemble"] > 0.5
    with pytest.raises(InputError, match="no sub-models to export"):
        write_export(cs.load(record), 0, Path("one.npz"))


def test_a_subclass_builds_its_net_from_the_documented_attributes(own):
    task = composed_run(*STOCK, "task=mine.Shallow", "dropout=0.1").task
    assert (task.net.units, task.net.blocks(), task.nets) == ((784, 10), (5,), 5)
    assert composed_run(*STOCK, "task=mine.Late", "dropout=0.1").task.net.dropout == 0.1


def test_a_bases_revision_reaches_its_subclasses(own, monkeypatch):
    def names():
        return {composed_run(*STOCK, *task).folder for task in ([], ["task=mine.Subclass"])}

    before = names()
    monkeypatch.setattr(Classification, "revision", 2)
    assert not before & names()


def test_a_typed_schedule_is_not_taken_for_that_of_a_users_task():
    assert composed_run(*BOWL).folder != composed_run(*BOWL, "schedule=constant").folder


def test_another_class_of_algebra_is_another_run_and_gets_a_table(own, cstar):
    other = "algebra._target_=cstar_experiments.algebras.Diagonal"
    assert composed_run(*STOCK, other).folder != composed_run(*STOCK).folder
    own(algebra__mine="_target_: cstar_experiments.algebras.Matrices\nsize: ${submodels}")
    mine = "--config-dir", "conf", *STOCK, "algebra=mine"
    planned = composed_run(*mine, other).folder
    first, second = cs.run(*mine), cs.run(*mine, other)
    assert second.folder == planned != first.folder
    assert first.metrics["parameters"] == 5 * second.metrics["parameters"]
    assert (cs.run(*mine, other).folder, cs.run(*mine).folder) == (second.folder, first.folder)
    assert cs.load(second).task.net.blocks() == (1,) * 5
    cstar.report("all")
    table = (cstar.runs / "reports/table1.md").read_text()
    assert all(f"{record.metrics['average']:.3f} (n=1)" in table for record in (first, second))


def test_renamed_classes_are_a_new_run(cstar):
    images, labels = labelled(40, shape=(4, 4), classes=2)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path("pets", ["cat", "dog"][label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pets/{['cat', 'dog'][label]}/{number}.png")
    keys = "dataset.path=pets", "submodels=2", "depth=1", "batch_size=2", "wandb.mode=disabled"
    first = cs.run(*keys)
    Path("pets/cat").rename("pets/ant"), Path("pets/dog").rename("pets/cat")
    second = cs.run(*keys)
    assert [cs.load(record).classes for record in (first, second)] == [
        ["cat", "dog"],
        ["ant", "cat"],
    ]
    assert cs.run(*keys).folder == second.folder and len(cstar.records()) == 2
    # Its name is the same in a folder that has no other run.
    assert composed_run(*keys, "runs_dir=empty").folder.name == second.folder.name


def test_sums_of_other_digits_are_another_run(tmp_path):
    def name(first):
        x, y = labelled(60, shape=(4, 4), classes=3)
        np.savez(tmp_path / "few.npz", x_train=x, y_train=y + first, x_test=x, y_test=y + first)
        return composed_run(*cell("DigitSums", f"dataset.path={tmp_path}/few.npz")).folder

    assert name(0) != name(1)


class Falling(Bowl):
    """Its validation metric falls as it trains, and has a name that says nothing."""

    def declared_metrics(self):
        return {"val_height": Metric("val", "lower")}

    def curve_point(self, params, data):
        return {"val_height": 10 - params["batch_stats"]["seen"]}

    def results(self, params, data):
        return Results(self.curve_point(params, data))


def test_a_metric_goes_in_its_declared_direction(cstar):
    for steps in (2, 4):
        record = cs.run(*BOWL, f"task={__name__}.Falling", "keep_best=true", f"steps={steps}")
    assert (record.details["best_step"], record.metrics["val_height"]) == (4, 6)
    assert load_weights(record.folder)["batch_stats"]["seen"] == 4
    assert re.search(r"\n1 +4 +6 .*\n2 +2 +8 ", cstar.report("compare"))
    cstar.report("all")  # It ran as experiment=demo, whose report reads other metrics.
    assert "ranked by val_height" in (cstar.runs / "reports/README.md").read_text()


def test_a_run_resumed_at_its_last_step_keeps_its_time(cstar):
    run = composed_run(*BOWL, "checkpoint_seconds=0")
    run.task.results = lambda *_: sys.exit(1)
    with pytest.raises(SystemExit):
        run.execute()
    assert cs.run(*BOWL).provenance["step_seconds"] > 0
    assert "Resuming at step 8 of 8" in cstar.errors()


def test_a_users_files_are_named_after_themselves_and_checked(own, cstar):
    own(experiment__plain="# @package _global_\nwidht: 3", experiment__bare="width: 3")
    cstar.train("dry_run=true", "--config-dir", "conf", "experiment=plain")
    assert "sets widht, which nothing reads" in cstar.errors()
    assert composed_run("-cd", "conf", "experiment=plain").folder.name.startswith("plain-digits")
    assert "@package _global_" in cstar.refused("--config-dir=conf", "experiment=bare")


def test_an_experiment_saved_on_windows_is_the_same_run(study, cstar):
    path, keys = Path("conf/experiment/products.yaml"), (*study, "experiment=products", "steps=1")
    text, clean = path.read_text(), composed_run(*keys).folder
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert cs.run(*keys).folder == clean
    path.write_text(text.split("\n", 1)[1])
    assert "@package _global_" in cstar.refused(*keys)


def test_a_sweep_shows_its_config(cstar):
    cstar.train("-m", "lr=0.5,0.25", "--cfg", "job", "width=3")
    assert {"lr: 0.5", "width: 3"} <= set(cstar.output().splitlines())


@pytest.fixture
def study(own):
    shutil.copytree(ROOT / "examples/study", ".", dirs_exist_ok=True)
    return "--config-dir", "conf", "wandb.mode=disabled"


@pytest.mark.slow
def test_the_examples_task_resumes_with_its_batch_statistics(study, cstar):
    keys = *study, "experiment=products", "steps=200", "curve_points=4"
    stopped(composed_run(*keys, "checkpoint_seconds=0"), 50)
    resumed, unbroken = cs.run(*keys), cs.run(*keys, "runs_dir=unbroken")
    assert "Resuming at step 50" in cstar.errors()
    weights = load_weights(resumed.folder)
    np.testing.assert_equal(weights, load_weights(unbroken.folder))
    assert weights["batch_stats"]["BatchNorm_0"]["mean"].all()
    net = cs.load(resumed)
    x, y = net.task.data()["test"]
    assert np.square(net.predict(x) - y).mean() == pytest.approx(resumed.metrics["mse"], 1e-5)
    assert f"{resumed.metrics['mse']:.3f} (n=1)" in cstar.report("errors", "--module", "summary")


@pytest.mark.parametrize(
    ("task", "seed", "metric"), [("PackedImages", 2, "accuracy"), ("Classification", 0, "ensemble")]
)
def test_the_examples_model_trains_in_our_tasks(own, study, cstar, task, seed, metric):
    own(
        model__real="_target_: normalised.Normalised\nmomentum: 0.5\n"
        "algebra: {_target_: cstar_experiments.algebras.Real}"
    )
    keys = *study, *cell(task, "model=real", *["algebra=diagonal"] * (task == "Classification"))
    record, (x, y) = cs.run(*keys), raw_test(seed)
    assert (cs.load(record).predict(x) == y).mean() == record.metrics[metric] > 0.2
    assert "dropout has no effect" in cstar.refused(*keys, "dropout=0.1")
    cstar.report("all")


@pytest.mark.slow
def test_the_documented_walk_through_runs_from_the_wheel(study, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert (tmp_path / "site/cstar_experiments/py.typed").exists()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": path}
    page = (ROOT / "docs/own-code.md").read_text("utf-8")
    commands, code = (
        re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("sh", "python")
    )
    options = {"env": env, "capture_output": True, "text": True}
    shell = subprocess.run(["sh", "-e", "-c", commands.split("\n", 1)[1]], **options)
    assert shell.returncode == 0, shell.stderr
    assert re.search(r"(?s)products, ranked by val_mse.*\n1 +quaternion", shell.stdout)
    check = "import numpy; numpy.testing.assert_allclose(product, [[0, 0, 0, 1]], atol=0.35)"
    python = subprocess.run([sys.executable, "-c", f"{code}{check}"], **options)
    assert python.returncode == 0 and "finished before" in python.stderr, python.stderr
    np.save("ij.npy", np.eye(4)[None, 1:3])
    run = next(tmp_path.glob("runs/products-*"))
    command = ["cstar-predict", run, tmp_path / "ij.npy", "--code", tmp_path]
    elsewhere = subprocess.run(command, cwd="/", **options)
    assert len(json.loads(elsewhere.stdout)["values"]) == 4
