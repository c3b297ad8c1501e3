"""`init_from` on a user's data: no row is scored that the weights have seen, and names match."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.commands import composed_run
from support.drawn_tables import drawn_table, nearest_neighbour_lead
from support.view_files import ANGLE, PICTURES, POSES, capture

import cstar_experiments as cs
from cstar_experiments.data.labelled.loading import LabelledDataset, Purpose
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.data.labelled.stored_runs import StoredRun
from cstar_experiments.errors import InputError

NET = "algebra=real submodels=1 width=4 depth=2 steps=60 lr=3e-2 curve_points=1 wandb.mode=disabled"
FLIPS, _ = drawn_table(0, plain=True)
PLANTED = FLIPS.assign(label=np.where(FLIPS.a + (FLIPS.colour == "red") > 0.5, "high", "low"))


def keys(path, frame, *more):
    frame.to_csv(path, index=False)
    return (*NET.split(), "val_size=0", f"dataset.path={path}", "dataset.target=label", *more)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    return cs.run(*keys(folder / "t.csv", PLANTED), f"runs_dir={folder}")


def warm(source, tmp_path, frame, *more):
    return composed_run(*keys(tmp_path / "new.csv", frame, f"init_from={source}", *more)).task


def rows_of(task, split):
    """By their first two numbers in the file's units, whatever scales the run has."""
    inputs, x = (
        task.parts.data.splits.first.inputs,
        task.data()[0][getattr(task.parts.data.sets[0], split)],
    )
    return set(map(tuple, (x * np.array(inputs.scale) + inputs.mean)[:, :2].round(5)))


def test_the_same_table_keeps_its_split(source, tmp_path):
    assert warm(source.folder, tmp_path, PLANTED).fingerprints == source.provenance["data"]


def test_validating_on_rows_that_the_source_trained_on_is_refused(source, tmp_path):
    with pytest.raises(InputError, match="has seen too many.*val_size"):
        warm(source.folder, tmp_path, PLANTED, "val_size=0.2")


def test_more_rows_in_another_order_are_tested_on_unseen_ones(source, tmp_path):
    before = warm(source.folder, tmp_path, PLANTED)
    more = pd.concat([PLANTED, PLANTED[:10].assign(a=PLANTED.a + 0.00005)]).sample(
        frac=1, random_state=0
    )
    after = warm(source.folder, tmp_path, more)
    assert len(rows_of(after, "test")) >= len(rows_of(before, "test"))
    assert not rows_of(after, "test") & rows_of(before, "train")


def test_a_users_test_file_loses_the_rows_that_the_source_trained_on(source, tmp_path):
    (folder := tmp_path / "data").mkdir()
    pd.concat([PLANTED[:50], PLANTED[:50].assign(b=9)]).to_csv(folder / "test.csv", index=False)
    overrides = keys(folder / "train.csv", PLANTED[50:], f"init_from={source.folder}")
    task = composed_run(*overrides, f"dataset.path={folder}").task
    assert 50 < len(task.parts.data.sets[0].test) < 70 and "ignored" in task.data_summary


def test_columns_and_classes_are_matched_by_name(source, tmp_path):
    changed = PLANTED[PLANTED.columns[::-1]].replace({"high": "tall"})
    overrides = keys(tmp_path / "new.csv", changed, f"init_from={source.folder}", "lr=1e-9")
    record = cs.run(*overrides, f"runs_dir={tmp_path}")
    assert record.metrics["average"] == source.metrics["average"] > 0.9
    expected = np.where(cs.load(source).predict(PLANTED) == "high", "tall", "low")
    np.testing.assert_array_equal(cs.load(record).predict(changed), expected)


@pytest.mark.slow
def test_groups_keep_their_submodels(tmp_path):
    frame, grouped = PLANTED.rename(columns={"colour": "site"}), "dataset.group=site"
    net = (grouped, "algebra=diagonal", "submodels=3", "steps=1", f"runs_dir={tmp_path}")
    source = cs.run(*keys(tmp_path / "t.csv", frame, *net))
    task = warm(source.folder, tmp_path, frame.replace({"blue": "yellow"}), *net)
    assert task.parts.data.splits.first.groups.names == ["yellow", "green", "red"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.rename(columns={"a": "z"}), "reads a, which .* lacks"),
        (lambda frame: frame.assign(z=frame.a), "no input for z"),
        (lambda frame: frame.assign(a=frame.index), "reads a, which is ignored here"),
    ],
)
def test_columns_that_do_not_match_are_refused(source, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        warm(source.folder, tmp_path, change(PLANTED))


def test_a_source_that_stored_no_rows_is_known_by_its_data(source, tmp_path):
    shutil.copytree(source.folder, old := tmp_path / "old")
    (old / "rows.npz").unlink()
    assert warm(old, tmp_path, PLANTED).fingerprints == source.provenance["data"]
    with pytest.raises(InputError, match="has seen too many"):
        warm(old, tmp_path, PLANTED, "val_size=0.2")
    with pytest.raises(InputError, match="has not stored which rows"):
        warm(old, tmp_path, PLANTED[10:])


@pytest.mark.slow
def test_no_chain_of_warm_starts_scores_a_seen_row(tmp_path):
    """Each drawn table grows twice. A nearest neighbour among all rows that any of its runs
    trained on stands for the most that the last net could remember."""
    leads = []
    for seed in range(8):
        frame, own = drawn_table(seed)
        frame, run = frame.sample(frac=1, random_state=0), None
        remembered = []
        for share in (0.6, 0.8, 1):
            path = tmp_path / f"{seed}-{share}.csv"
            frame[: int(share * len(frame))].sort_index().to_csv(path, index=False)
            dataset = LabelledDataset(name="custom", path=path, target="label", **own)
            splits = Splits.read(dataset, tmp_path, Purpose(0.2, warm_start=run))
            run = StoredRun({}, splits.about(), {}, False, splits.seen())
            (part,), x, y = splits.parts(), splits.items(), splits.labels
            remembered.append((x[part.train], y[part.train]))
        known_x, known_y = map(np.concatenate, zip(*remembered, strict=True))
        x, y, train = np.r_[x, known_x], np.r_[y, known_y], len(y) + np.arange(len(known_y))
        leads += [nearest_neighbour_lead(x, y, train, rows) for rows in (part.test, part.val)]
    assert max(leads) < 3.5 and abs(np.mean(leads)) < 1


@pytest.mark.slow
def test_a_reordered_capture_scores_no_view_that_its_source_saw(cstar):
    net = "experiment=table5", "scale=smoke", "submodels=1", "batch_size=2", "steps=1"
    camera = {"camera_angle_x": ANGLE}
    (source,) = cstar.train(*net, f"dataset.path={capture(Path('old'), camera)}")
    warm = *net, f"init_from={source.folder}"
    assert composed_run(*warm, "dataset.path=old")
    capture(Path("new"), camera, POSES[::-1], PICTURES[::-1])
    assert "has trained on" in cstar.refused(*warm, "dataset.path=new")
