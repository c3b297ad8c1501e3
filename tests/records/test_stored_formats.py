"""What earlier releases stored still opens. A fixture is never regenerated: add one beside it.

`fixtures/format1` holds a finished and an interrupted run of the command in `RUN`, and an
interrupted one with another optimiser. `fixtures/exports` holds an exported net of each format, and
`fixtures/coupled` a run through a graph, and one through hubs with a newcomer. `fixtures/tables`
holds runs on a table: two without a `rows.npz`, and one with it, a newcomer and an export.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.cells import cell
from support.commands import composed_run
from support.stored import FIXTURE, RUN

import cstar_experiments as cs
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import read_record
from cstar_experiments.records.weights import load_weights


@pytest.fixture
def interrupted(cstar):
    shutil.copytree(FIXTURE / "interrupted", cstar.runs)
    (checkpoint,) = cstar.runs.glob("*/checkpoints/*")
    return checkpoint


def test_a_finished_run_opens_and_is_not_trained_again(cstar):
    shutil.copytree(FIXTURE / "finished", cstar.runs)
    (record,) = cstar.train(*RUN)
    assert "has finished before" in cstar.errors()
    assert [point["step"] for point in record.history()] == [10, 20, 30, 40]
    weights = load_weights(record.folder)["params"].values()
    assert sum(array.size for array in weights) == record.metrics["parameters"]
    assert f"{record.metrics['average']:.3f} (n=1)" in cstar.report("demo")


def test_a_checkpoint_resumes(cstar, interrupted):
    (record,) = cstar.train(*RUN)
    assert "Resuming at step 20 of 40" in cstar.errors()
    stored = read_record(FIXTURE / "finished" / record.folder.name)
    assert record.metrics["loss"] == pytest.approx(stored.metrics["loss"], rel=1e-4)


def test_a_checkpoint_of_another_optimiser_resumes(cstar):
    shutil.copytree(FIXTURE / "adamw", cstar.runs)
    study = "nonlinearity=tanh optimizer=adamw weight_decay=0.1 dropout=0.1"
    (record,) = cstar.train(*RUN, *study.split())
    assert "Resuming at step 20 of 40" in cstar.errors()
    assert record.metrics["loss"] == pytest.approx(0.239652, rel=1e-4)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_the_documented_functions_evaluate_every_exported_format(version, evaluate, evaluate_raw):
    folder = FIXTURE.with_name("exports")
    path, expected = folder / f"format{version}.npz", np.load(folder / "expected.npz")
    assert np.load(path)["format"] == version
    found = (evaluate_raw if version == 3 else evaluate)(path, expected[f"x{version}"])
    np.testing.assert_allclose(found, expected[f"y{version}"], atol=1e-4)


@pytest.mark.parametrize("name", ["graph", "hub", "hub/joined/new.npz"])
def test_coupled_runs_and_a_newcomer_answer_as_they_did(name):
    folder = FIXTURE.with_name("coupled")
    expected = np.load(folder / "expected.npz")
    found = cs.load(folder / name).outputs(expected["x"])
    np.testing.assert_allclose(found, expected[Path(name).stem], atol=1e-4)


def largest_file(folder):
    files = [path for path in folder.glob("d/*") if path.is_file()]
    return max(files, key=lambda path: path.stat().st_size)


def flip(path):
    content = bytearray(path.read_bytes())
    content[::50] = bytes(byte ^ 1 for byte in content[::50])
    path.write_bytes(content)


@pytest.mark.parametrize(
    "harm",
    [
        lambda folder: largest_file(folder).unlink(),
        lambda folder: flip(largest_file(folder)),
        lambda folder: (folder / "_CHECKPOINT_METADATA").write_text("{"),
    ],
)
def test_a_damaged_checkpoint(cstar, interrupted, harm):
    harm(interrupted)
    assert f"The checkpoint {interrupted} is damaged" in cstar.fails(cstar.train, *RUN)
    assert len(cstar.train(*RUN, "force=true")) == 1


def test_a_checkpoint_of_a_later_release(cstar, interrupted):
    path = interrupted / "_CHECKPOINT_METADATA"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    assert "has format 2; this release reads 1" in cstar.fails(cstar.train, *RUN)
    assert path.exists()


def test_a_record_of_a_later_release(tmp_path):
    (tmp_path / "result.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        read_record(tmp_path)


@pytest.mark.parametrize("name", ["hub", "subclass", "hub/joined/new.npz"])
def test_runs_on_a_table_answer_with_the_encoding_that_they_were_trained_with(name):
    """It had a counter, a constant, gaps, NA as a category, and a split that is now another."""
    folder = FIXTURE.with_name("tables")
    net = cs.load(folder / name, data=folder / "train.csv", code=folder)
    expected, file, stem = np.load(folder / "expected.npz"), folder / "new.csv", Path(name).stem
    np.testing.assert_allclose(net.scores(file), expected[f"{stem}_file"], atol=1e-5)
    np.testing.assert_allclose(net.scores(pd.read_csv(file)), expected[f"{stem}_frame"], atol=1e-5)
    np.testing.assert_array_equal(net.predict(file), expected[f"{stem}_labels"])


@pytest.mark.parametrize("task", ["PackedImages", "DigitSums"])
def test_a_record_that_describes_no_data_answers_with_names_as_it_did(shared_run, tmp_path, task):
    shutil.copytree(shared_run(*cell(task)).folder, old := tmp_path / "old")
    stored = json.loads((old / "result.json").read_text())
    (old / "result.json").write_text(json.dumps(stored | {"details": {}}))
    (old / "rows.npz").unlink()
    assert cs.load(old).classes == list("0123456789")


def test_a_runs_rows_its_newcomers_groups_and_its_marked_export_open(evaluate_raw):
    folder = FIXTURE.with_name("tables")
    new = pd.read_csv(folder / "new.csv", keep_default_na=False)
    expected = np.load(folder / "rows/expected.npz")
    found = cs.load(folder / "rows/joined/new.npz").scores(new.replace({"site": {"EU": "SA"}}))
    np.testing.assert_allclose(found, expected["joined"], atol=1e-5)
    found = evaluate_raw(folder / "format5.npz", new)
    np.testing.assert_allclose(found, expected["exported"], atol=1e-4)
    # Only digests that are computed as they were show that it has trained on these rows.
    data = f"dataset.path={folder / 'train.csv'}", "dataset.target=label", "dataset.group=site"
    with pytest.raises(InputError, match="has seen too many"):
        composed_run(
            *data, "dataset.missing=[None]", f"init_from={folder / 'rows'}", "val_size=0.5"
        )
