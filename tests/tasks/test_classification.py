"""The sub-model experiments, from the command to the record and the table."""

import csv
import getpass
import json
import socket
import subprocess

import numpy as np
import pytest
from support.commands import composed_run
from support.generated import labelled
from support.paths import ROOT

from cstar_experiments.records.weights import load_weights

TINY = ("experiment=table1", "scale=smoke")
GOLDEN = {
    "experiment=table1": 1.8858,
    "experiment=table1 algebra=diagonal init=standard partition=dirichlet": 0.47102,
    "experiment=table3 algebra=block_diagonal": 4.1549,
}


def make(target, runs, *variables):
    command = ["make", "-s", target, "SCALE=smoke", f"RUNS={runs}", *variables]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("table", "cells", "rows"), [("table1", 24, 24), ("table3", 3, 3)])
def test_make_runs_a_whole_table(tmp_path, table, cells, rows):
    runs = tmp_path / "it's my (runs)"
    printed = make(table, runs, "ARGS=wandb.mode=disabled")
    assert f"{cells} of {cells} runs to do" in printed
    assert "not run" not in printed
    assert "calibrated" in printed and "Reduced scale (smoke)" in printed and "stand-in" in printed
    with (runs / "reports" / f"{table}.csv").open(encoding="utf-8") as sheet:
        assert len(list(csv.DictReader(sheet))) == rows


def test_make_help_lists_the_targets():
    listed = [line.split()[0] for line in make("help", "runs").splitlines() if line]
    assert {"demo", "data", "table1", "table2", "table3", "bench", "test"} <= set(listed)


def test_the_record(cstar, data_dir):
    (record,) = cstar.train(*TINY, "val_size=50", "lr=1e-2", "init=standard", "epochs=20")
    text = (record.folder / "result.json").read_text()
    assert json.loads(text)["format"] == 1
    assert [record.config[key] for key in ("experiment", "protocol", "scale")] == [
        "table1",
        "paper",
        "smoke",
    ]
    for private in (str(data_dir), str(cstar.runs), socket.gethostname(), getpass.getuser()):
        assert f'"{private}' not in text
    scores = [submodel["accuracy"] for submodel in record.details["submodels"]]
    assert record.metrics["average"] == pytest.approx(np.mean(scores)) and len(scores) == 5
    assert min(record.metrics["ensemble"], record.metrics["val_ensemble"]) > 0.9
    weights = load_weights(record.folder)["params"].values()
    assert record.metrics["parameters"] == sum(array.size for array in weights)
    assert [point["step"] for point in record.history()] == [160, 320]
    assert record.history()[-1]["loss"] == record.metrics["loss"]
    assert not (record.folder / "checkpoints").exists()


def test_every_method_trains_to_the_same_net(cstar):
    cell = "dataset=mnist", "submodels=5", "algebra=matrix", "depth=3", "steps=6"
    first, *others = cstar.train("-m", *TINY, *cell, "method=literal,column,folded")
    assert len(others) == 2
    for record in others:
        assert record.metrics == pytest.approx(first.metrics, rel=1e-4)


def test_users_own_data_under_an_awkward_name(cstar):
    path = cstar.runs.with_name("my pets, (v2) é.npz")
    (x, y), (x_test, y_test) = (labelled(n, 0, (5, 7, 3), 4, n) for n in (160, 40))
    np.savez(path, x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    (record,) = cstar.train(f"dataset.path={path.name}", "submodels=2", "keep_weights=false")
    assert record.config["dataset"]["name"] == "custom" and record.config["init"] == "standard"
    assert record.metrics["average"] > 0.9
    assert not (record.folder / "weights.npz").exists()


def test_subsets_validation_and_test_items_are_apart():
    task = composed_run(*TINY, "val_size=100").task
    (part,) = task.parts.data.sets
    items = [*task.parts.data.subsets.ravel(), *part.val, *part.test]
    assert len(set(items)) == len(items) == 400 + 100 + 100
    assert all((np.bincount(task.data()[1][row]) == 8).all() for row in task.parts.data.subsets)
    epoch = np.moveaxis(task.batches(16, 16), 0, 1).reshape(5, -1)
    np.testing.assert_array_equal(np.sort(epoch), np.sort(task.parts.data.subsets))


def test_table3_gives_each_data_set_five_submodels():
    task = composed_run("experiment=table3", "scale=smoke").task
    for part, rows in zip(task.parts.data.sets, np.split(task.parts.data.subsets, 3), strict=True):
        assert np.isin(rows, part.train).all()


@pytest.mark.parametrize(("algebra", "width"), [("diagonal", 128), ("matrix", 8)])
def test_table2_widths_yield_to_the_command_line(algebra, width):
    chosen = "experiment=table2", "scale=smoke", f"algebra={algebra}"
    assert composed_run(*chosen).config["width"] == width
    assert composed_run(*chosen, "width=3", "epochs=7").config["width"] == 3


def test_what_the_run_hash_covers(data_dir, tmp_path):
    def name(*overrides):
        return composed_run(*TINY, *overrides).folder.name

    (tmp_path / "moved").symlink_to(data_dir / "mnist")
    same = "runs_dir=other", "keep_weights=false", "lr=0.0001", f"dataset.path={tmp_path}/moved"
    assert name(*same, "init=calibrated") == name()
    changes = "seed=1", "lr=1e-3", "method=column", "precision=bfloat16", "test_size=50"
    assert len({name()[-12:], *(name(change)[-12:] for change in changes)}) == 6


@pytest.mark.parametrize(("overrides", "loss"), GOLDEN.items())
def test_results_are_those_of_this_revision(cstar, overrides, loss):
    """If a change moves these on purpose, raise `Classification.revision` with them."""
    (record,) = cstar.train("scale=smoke", "lr=1e-2", "test_size=null", *overrides.split())
    assert record.provenance["revision"] == 1
    assert record.metrics["loss"] == pytest.approx(loss, rel=2e-3)
