"""Grids: which cells run, in what order, and under each launcher."""

import re
import subprocess

import pytest
from support.commands import composed_run

from cstar_experiments.sweeps import launching
from cstar_experiments.sweeps.plan import Plan
from cstar_experiments.sweeps.workers import offer_gpus

TINY = ("-m", "experiment=table1", "scale=smoke")
ONE = (*TINY, "dataset=mnist", "submodels=5", "algebra=diagonal")


def finish(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    return output


@pytest.mark.parametrize(
    ("arguments", "cells"),
    [
        ("experiment=table1", 24),
        ("experiment=table1 dataset=kmnist", 8),
        ("experiment=table1 dataset=kmnist submodels=5 lr=1e-3,1e-2 seed=range(3)", 12),
        ("experiment=table1 dataset=mnist algebra=matrix submodels=2,2,4", 2),
        ("experiment=table2 seed=0,1", 12),
        ("experiment=table3", 3),
    ],
)
def test_a_dry_run_counts_the_cells(cstar, arguments, cells):
    cstar.train("-m", "scale=smoke", "dry_run=true", *arguments.split())
    (line,) = cstar.output().splitlines()
    assert re.fullmatch(rf"{cells} of {cells} runs to do: roughly \d+ \w+ on this device.*", line)
    assert not cstar.runs.exists()


@pytest.mark.parametrize("lr", ["lr=1,0.5", "lr=1,0.5 weight_decay=${lr}"])
def test_siblings_are_planned_under_the_names_that_they_run_under(cstar, monkeypatch, lr):
    planned = []
    monkeypatch.setattr(Plan, "summary", lambda plan: planned.extend(plan.next_round()))
    cstar.train(*ONE, "dry_run=true", "seed=0,7", "dropout=0,0.5", *lr.split())
    assert len(planned) == 8
    for job in planned:
        assert composed_run(*job.overrides).folder == job.folder
    assert "dropout is 1.5" in cstar.refused(*ONE, "dropout=0.5,1.5")


@pytest.mark.slow
def test_cheap_cells_come_first_and_finished_ones_are_skipped(cstar):
    records = cstar.train(*ONE, "steps=9,3")
    names = {record.config["steps"]: record.folder.name for record in records}
    assert re.findall(r"^(\S+):", cstar.output(), re.MULTILINE) == [names[3], names[9]]
    written = [(record.folder / "result.json").stat().st_mtime_ns for record in records]

    assert len(cstar.train(*ONE, "steps=9,3,4")) == 3
    assert "1 of 3 runs to do" in cstar.output()
    assert written == [(record.folder / "result.json").stat().st_mtime_ns for record in records]

    cstar.train(*ONE, "steps=9,3", "force=true")
    assert "2 of 2 runs to do" in cstar.output()
    again = {record.folder: record for record in cstar.records()}
    for record, before in zip(records, written, strict=True):
        assert (record.folder / "result.json").stat().st_mtime_ns > before
        assert again[record.folder].metrics == record.metrics


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["basic", "auto", "submitit_local"])
@pytest.mark.lowest
def test_a_failed_cell_is_reported_and_the_others_go_on(cstar, launcher):
    process = cstar.start(*ONE, "lr=1e30,1e-3", f"hydra/launcher={launcher}")
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 1 and "Traceback" not in output
    assert re.search(r"(?s)Failed: \S+ The loss became.*Error: 1 of 2 runs failed", output)
    assert [record.config["lr"] for record in cstar.records()] == [1e-3]
    assert "1 finished, 1 failed" in cstar.report("status")


@pytest.mark.slow
def test_processes_that_share_cells_train_each_once(cstar):
    commands = (*ONE, "seed=0,1,2"), (*ONE, "seed=2,1,0"), (*ONE[1:], "seed=0")
    processes = [cstar.start(*command, "steps=2000") for command in commands]
    for process in processes:
        finish(process)
    shared = cstar.records()
    cstar.runs.rename("shared")
    alone = cstar.train(*commands[0], "steps=2000")
    assert [r.metrics for r in shared] == [r.metrics for r in alone] and len(alone) == 3
    for record in alone:
        theirs = cstar.runs.with_name("shared") / record.folder.name / "history.jsonl"
        assert theirs.read_bytes() == (record.folder / "history.jsonl").read_bytes()


@pytest.mark.slow
def test_optuna_optimises_the_validation_score(cstar):
    search = (
        "hydra/sweeper=optuna",
        "hydra.sweeper.storage=sqlite:///o.db",
        "hydra.sweeper.sampler.seed=1",
    )
    keys = *ONE, *search, "lr=tag(log,interval(1e-4,1e-1))", "val_size=100", "init=standard"
    assert len(cstar.train(*keys, "hydra.sweeper.n_trials=1")) == 1
    records, output = cstar.train(*keys, "hydra.sweeper.n_trials=3"), cstar.output()
    assert len({record.config["lr"] for record in records}) == 3 and "has 1 of 3 trials" in output
    best = max(record.metrics["val_average"] for record in records)
    assert float(re.findall(r"Best value: (\S+)", output)[-1]) == best


@pytest.mark.slow
@pytest.mark.lowest
def test_optuna_takes_the_direction_that_the_objective_declares(cstar):
    search = "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.study_name=one"
    keys = *ONE, *search, "hydra.sweeper.storage=sqlite:///o.db", "clip_norm=null,1e-9"
    keys += ("val_size=100", "loss=cross_entropy", "steps=5")
    records, output = cstar.train(*keys, "objective=val_nll"), cstar.output()
    scores = {record.metrics["val_nll"] for record in records}
    assert len(scores) == 2 and "0 of 2 trials failed" in output
    assert float(re.findall(r"Best value: (\S+)", output)[-1]) == min(scores)
    assert "has scores of val_nll" in cstar.refused(*keys, "objective=val_calibration_error")
    assert "on other data" in cstar.refused(*keys, "objective=val_nll", "dataset=kmnist")
    wrong = cstar.refused(*keys, "objective=val_nll", "hydra.sweeper.direction=maximize")
    assert "Leave the direction out" in wrong and "Failed" not in wrong


@pytest.mark.slow
def test_a_stopped_study_takes_up_its_unfinished_trial(cstar, monkeypatch):
    search = "hydra/sweeper=optuna", "hydra.sweeper.storage=sqlite:///o.db", "val_size=100"
    keys, asked = (*ONE, *search, "hydra.sweeper.n_trials=1", "lr=interval(1e-4,1e-1)"), []

    def stop(launcher, jobs):
        asked.extend(jobs[0])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(launching.Launcher, "run", stop)
        cstar.fails(cstar.train, *keys)
    (record,) = cstar.train(*keys)
    assert f"lr={record.config['lr']}" in asked


@pytest.mark.slow
def test_a_failed_trial_does_not_end_a_study(cstar):
    search = "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"
    records = cstar.train(*ONE, *search, "lr=1e30,1e-3,1e31", "val_size=100")
    assert [record.config["lr"] for record in records] == [1e-3]
    assert "2 of 3 trials failed" in cstar.output()


@pytest.mark.slow
def test_optuna_without_validation_data_is_refused(cstar):
    process = cstar.start(*ONE, "hydra/sweeper=optuna", "lr=1e-3,1e-2", stderr=subprocess.STDOUT)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 1 and "Traceback" not in output
    assert "Only a validation metric" in output and cstar.records() == []


@pytest.mark.parametrize(
    ("visible", "each", "workers", "shares"),
    [
        ("", 1, -1, ["0", "1", "2", "3"]),
        ("4,5,6,7", 2, -1, ["4,5", "6,7"]),
        ("", 2, 3, ["0,1", "2,3", "0,1"]),
    ],
)
def test_workers_get_their_own_gpus(tmp_path, monkeypatch, visible, each, workers, shares):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert offer_gpus(tmp_path, 4, each, workers) == len(shares)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == shares
