"""The copy of each run in W&B, read back with W&B's own tools, and the dashboard."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import composed_run
from support.processes import started, wait_for
from support.records import store
from support.stored import FIXTURE, RUN
from support.wandb_server import Server

import dashboard


def read(record, *command):
    (log,) = record.folder.glob("wandb/offline-run-*")
    leet = [sys.executable, "-m", "wandb", "leet", *command, log]
    return json.loads(subprocess.run(leet, capture_output=True, check=True).stdout)


@pytest.mark.slow
@pytest.mark.lowest
def test_a_resumed_run_is_one_whole_run(cstar):
    shutil.copytree(FIXTURE / "interrupted", cstar.runs)
    (status,) = cstar.runs.glob("*/status.json")
    first_id = json.loads(status.read_bytes())["wandb_id"]
    (status.parent / "wandb/offline-run-1").mkdir(parents=True)
    (record,) = cstar.train(*RUN, wandb="offline")
    logged = read(record, "history", "--keys", "loss,average")
    assert (logged["run_id"], logged["state"]) == (first_id, "finished")
    assert [(row["_step"], row["loss"], row["average"]) for row in logged["rows"]] == [
        (point["step"], point["loss"], point["average"]) for point in record.history()
    ]
    sync = [sys.executable, Path(dashboard.__file__).with_name("sync.py"), "--dry-run"]
    synced = subprocess.run(sync, capture_output=True, text=True, check=True)
    assert "Would sync 1 run" in synced.stderr


def test_a_failed_run_is_marked_so(cstar):
    cstar.fails(lambda: cstar.train(*RUN, "lr=1e30", wandb="offline"))
    (log,) = cstar.runs.glob("*/wandb/offline-run-*")
    leet = [sys.executable, "-m", "wandb", "leet", "summary", log]
    assert json.loads(subprocess.run(leet, capture_output=True).stdout)["state"] == "failed"


def test_wandbs_own_variable_turns_it_off(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert composed_run(*RUN).options.wandb.mode == "disabled"
    assert composed_run(*RUN, "wandb.mode=offline").options.wandb.mode == "offline"


def test_cells_never_share_a_run_id(cstar, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "one")
    sweep = "-m", *RUN, "algebra=matrix", "seed=0,1"
    assert "names one run" in cstar.fails(lambda: cstar.train(*sweep, wandb="offline"))
    assert not cstar.records()


@pytest.fixture
def server():
    with Server() as serving:
        yield serving
        serving.shutdown()


def steps_on(server):
    (lines,) = server.runs.values()
    return [point["_step"] for point in map(json.loads, lines) if "loss" in point]


@pytest.mark.slow
def test_an_online_run_that_is_stopped_goes_on_under_its_id(cstar, server):
    keys, options = (*RUN[:3], "steps=30", "curve_points=30"), {"wandb": "online"}
    with started(cstar, *keys, env=os.environ | server.environment, **options) as process:
        process.terminate()
    assert 0 < len(steps_on(server)) < 30
    output = cstar.start(*keys, env=os.environ | server.environment, **options).communicate()[0]
    assert "Resuming" in output and "Warning" not in output, output
    assert steps_on(server) == [*range(1, 31)]


@pytest.mark.slow
def test_sync_says_whether_it_uploaded(cstar, server):
    cstar.train(*RUN, wandb="offline")
    sync = [sys.executable, Path(dashboard.__file__).with_name("sync.py")]
    for server.refusing in (True, False):
        done = subprocess.run(sync, env=os.environ | server.environment, timeout=120)
        assert done.returncode == server.refusing
    assert steps_on(server) == [10, 20, 30, 40]


@pytest.mark.slow
def test_an_unreachable_server_costs_no_result(cstar):
    closed = {"WANDB_BASE_URL": "http://127.0.0.1:9", "WANDB_API_KEY": "0" * 40}
    process = cstar.start(*RUN, wandb="online", env=os.environ | closed)
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0 and "logging offline" in output, output
    (record,) = cstar.records()
    assert len(read(record, "history", "--keys", "loss")["rows"]) == 4


@pytest.mark.slow
def test_a_server_that_goes_away_costs_no_result(cstar, server):
    keys = *RUN[:3], "steps=30", "curve_points=30"
    env = os.environ | server.environment | {"WANDB_RUN_ID": "mine"}
    with started(cstar, *keys, env=env, wandb="online") as process:
        server.shutdown()
        server.server_close()
        wait_for(lambda: cstar.records(), process)
        process.terminate()  # W&B would go on trying for a minute.
    (record,) = cstar.records()
    assert len(record.history()) == 30 and [*server.runs] == ["mine"]


def grids(records):
    """As W&B is sent them: the names of each grid's runs, and its panels."""
    spec = dashboard.report("team", "project", records)._to_model().spec
    for block in json.loads(spec.model_dump_json(by_alias=True, exclude_none=True))["blocks"]:
        if block["type"] == "panel-grid":
            (runs,) = block["metadata"]["runSets"]
            assert runs["grouping"] == [{"section": "run", "name": "jobType"}]
            (named,) = runs["filters"]["filters"]
            assert (named["key"], named["op"]) == ({"section": "run", "name": "displayName"}, "IN")
            panels = block["metadata"]["panelBankSectionConfig"]["panels"]
            yield sorted(named["value"]), [panel["config"] for panel in panels]


def test_a_panel_compares_like_with_like(cstar):
    for seed in range(11):
        store(cstar.runs, 0.9, seed=seed, lr=seed / 10)
    for other in ({"submodels": 10}, {"data": "other"}, {"scale": "smoke"}, {"trial": True}):
        store(cstar.runs, 0.9, **other)
    for folder in cstar.runs.iterdir():
        (folder / "history.jsonl").write_text('{"step": 1, "loss": 2}')
    *others, (names, panels) = sorted(grids(cstar.records()), key=lambda grid: len(grid[0]))
    assert names == sorted(f"run{number}" for number in range(11))
    assert sorted(names for names, _ in others) == [["run11"], ["run12"], ["run13"]]
    assert {(panel["limit"], panel["groupBy"]) for panel in panels} == {(11, "jobType")}


@pytest.mark.slow
def test_the_dashboard_is_saved(cstar, server):
    shutil.copytree(FIXTURE / "finished", cstar.runs)
    command = [sys.executable, dashboard.__file__, "--project=project"]
    subprocess.run(command, env=os.environ | server.environment, check=True, timeout=120)
    assert cstar.records()[0].folder.name in json.dumps(*server.reports)


@pytest.mark.slow
def test_the_dashboard_names_only_what_is_logged(cstar):
    for experiment in ("table1", "image2d dataset=photos"):
        records = cstar.train(*f"experiment={experiment} scale=smoke".split(), wandb="offline")
    logged = {record.folder.name: read(record, "summary")["summary"] for record in records}
    plotted = set()
    for (name,), panels in grids(records):
        named = {key for panel in panels for key in panel.get("metrics") or panel["mediaKeys"]}
        assert named <= logged[name].keys()
        plotted |= named
    assert {"final/average", "psnr", "snapshot", "final/prediction"} <= plotted
    score = next(r.metrics["average"] for r in records if "average" in r.metrics)
    blocks = dashboard.report("team", "project", records).blocks
    assert any(f"{score:.3f} (n=1)" in getattr(block, "text", "") for block in blocks)
