"""Records of the first release, which name neither their task nor their algebra's class."""

import json

import pytest
from support.paths import ROOT
from support.stored import FIXTURE

import cstar_experiments as cs
from cstar_experiments.config.components import settings_from, task_class
from cstar_experiments.config.compose import compose
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import finished_runs


def test_every_published_record_names_its_experiments_task_and_builds_its_algebra():
    records = finished_runs(ROOT / "results/records")
    kinds = {(r.config["experiment"], r.settings.get("algebra")): r for r in records}
    tasks = {name: compose(f"experiment={name}").config.task for name in {n for n, _ in kinds}}
    assert all(r.provenance["task"] == tasks[r.config["experiment"]] for r in records)
    for record in kinds.values():
        nodes = record.config | {"algebra": record.provenance["algebra"]}
        settings = settings_from(task_class(record.provenance["task"]), nodes)
        if "algebra" in record.details:
            assert settings.algebra.name == record.details["algebra"]["name"]


def test_a_record_with_a_key_of_a_users_is_not_taken_for_one_of_our_tasks(tmp_path):
    (folder,) = (FIXTURE / "finished").iterdir()
    stored = json.loads((folder / "result.json").read_bytes())
    stored["config"]["noise"] = 0.1
    (tmp_path / "result.json").write_text(json.dumps(stored))
    (tmp_path / "weights.npz").write_bytes((folder / "weights.npz").read_bytes())
    with pytest.raises(InputError, match="a task of your own"):
        cs.load(tmp_path)
