"""Runs on a user's data under default settings: what is said is done, and answers agree."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from support.commands import composed_run
from support.drawn_tables import drawn_table

import cstar_experiments as cs
from cstar_experiments.cli import export, predict
from cstar_experiments.errors import InputError

TINY = ("width=8", "depth=2", "steps=150", "lr=3e-2", "curve_points=1", "wandb.mode=disabled")
TABLE = ("dataset.path=t.csv", "dataset.target=label")
PLAIN, _ = drawn_table(0, plain=True)
RNG = np.random.default_rng(0)
VECTORS = '''
import flax.linen as nn
import jax.numpy as jnp


class Mixing(nn.Module):
    """A weighted sum of two vectors, which turns as they do."""

    outputs: int

    @nn.compact
    def __call__(self, x):
        weights = self.param("weights", nn.initializers.ones, (2,))
        return jnp.einsum("v,nvc->nc", weights, x.reshape(len(x), 2, 3))
'''


@pytest.fixture
def table(cstar):
    PLAIN[:300].assign(site=np.arange(300) % 3).to_csv("t.csv", index=False)


@pytest.mark.parametrize(
    ("overrides", "init"),
    [
        ("experiment=table1", "calibrated"),
        ("experiment=table1 coupling=dense", "calibrated"),
        ("experiment=table1 coupling=hub", "standard"),
        ("experiment=table1 coupling=hub init=calibrated", "calibrated"),
        ("experiment=table2 submodels=2 train_size=null " + " ".join(TABLE), "standard"),
        ("experiment=image2d dataset=photos submodels=2 coupling=ring", "standard"),
    ],
)
def test_the_calibration_is_for_the_papers_data_and_net(table, overrides, init):
    assert composed_run("scale=smoke", *overrides.split()).config["init"] == init


def test_shared_rows_are_all_rows_and_fewer_are_said(table):
    task = composed_run(*TABLE, "partition=shared", "val_size=0").task
    assert len(set(task.batches(0, 100)[:, 3].ravel())) == 240 and "same 240" in task.data_summary
    task = composed_run(*TABLE, "partition=shared", "train_size=100").task
    assert len(set(task.batches(0, 100).ravel())) == 20 and "same 20 " in task.data_summary
    task = composed_run("partition=shared").task
    assert f"same {len(set(task.batches(0, 100).ravel()))} " in task.data_summary


@pytest.mark.parametrize("item", [(3,), (4, 4)], ids=["rows", "pictures"])
def test_a_lopsided_array_is_trained_on_whole(cstar, item):
    np.savez("a.npz", x=RNG.normal(size=(500, *item)), y=np.arange(500) < 50)
    task = composed_run("dataset.path=a.npz", "val_size=0").task
    assert len(set(task.batches(0, 200).ravel())) == 400


def test_typed_settings_are_obeyed_or_refused(table, cstar):
    assert composed_run(*TABLE, "dataset.group=site").config["submodels"] == 3
    with pytest.raises(InputError, match="submodels is 5, but site has 3"):
        composed_run(*TABLE, "dataset.group=site", "submodels=5")
    assert "alpha has no effect" in cstar.refused("alpha=0.1")


def test_data_goes_by_one_of_our_names_only_if_that_was_typed(cstar):
    np.savez("a.npz", x=RNG.normal(size=(200, 4, 4)), y=np.arange(200) % 2)
    overrides = "experiment=algebras", "dataset.path=a.npz"
    assert composed_run(*overrides).config["dataset"]["name"] == "custom"
    assert "stand-in" in composed_run(*overrides, "dataset=kmnist").task.notes[0]


def test_a_users_equivariant_model_keeps_its_symmetry_and_its_record(cstar):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mixing.yaml").write_text("_target_: two_vectors.Mixing")
    Path("conf/two_vectors.py").write_text(VECTORS)
    x = RNG.normal(0.5, [1, 2, 3], (200, 2, 3))
    np.savez("v.npz", x=x.reshape(200, 6), y=2 * x[:, 0] - x[:, 1])
    overrides = "experiment=algebras", "model=mixing", *TINY[2:]
    record = cs.run(*overrides, "dataset.path=v.npz", config_dir="conf")
    net, turn = cs.load(record), Rotation.random(random_state=0).as_matrix()
    turned = net.predict((x @ turn).reshape(200, 6))
    np.testing.assert_allclose(turned, net.predict(x.reshape(200, 6)) @ turn, atol=1e-4)
    stored = (record.folder / "result.json").read_text() + record.folder.name
    assert record.metrics["r2"] > 0.9 and "quaternion" not in stored and "fashion" not in stored
    assert not {"algebra", "parameters", "depth"} & record.config.keys()
    assert "the model's own" in cstar.report("algebras")

    np.savez("far.npz", x=(x + [0, 0, 90]).reshape(200, 6), y=x[:, 0])
    with pytest.raises(InputError, match="dataset.scaling=shared"):
        cs.run(*overrides, "dataset.path=far.npz", config_dir="conf")


@pytest.mark.slow
def test_code_is_imported_only_from_where_the_caller_says(cstar):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mixing.yaml").write_text("_target_: elsewhere.Mixing")
    Path("conf/elsewhere.py").write_text(VECTORS)
    np.savez("v.npz", x=RNG.normal(size=(200, 6)), y=RNG.normal(size=(200, 3)))
    overrides = "experiment=algebras", "model=mixing", "dataset.path=v.npz", *TINY[2:]
    run = cs.run(*overrides, config_dir="conf").folder
    (run / "paths.json").write_text(json.dumps({"code.0": str(Path("conf").absolute())}))
    command = [Path(sys.executable).with_name("cstar-predict"), run, "v.npz"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and "--code" in refused.stderr
    assert subprocess.run([*command, "--code=conf"], capture_output=True).stdout.count(b"\n") == 200


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 5))])
def test_a_planted_rule_is_answered_alike_from_a_file_its_frame_and_its_export(
    cstar, evaluate_raw, seed
):
    frame, keys = drawn_table(seed, planted=True)
    frame.assign(b=frame.b.mask(frame.index % 7 == 0, -200)).to_csv("t.csv", index=False)
    grouped = ["dataset.group=site"] if keys else ["submodels=2"]
    record = cs.run(*TABLE, *TINY, *grouped, "dataset.missing=[-200,None]")
    net, frame = cs.load(record), pd.read_csv("t.csv")
    assert record.metrics["average"] > 0.8 and (net.predict(frame) == frame.label).mean() > 0.9
    np.testing.assert_array_equal(net.scores("t.csv"), net.scores(frame))
    later = frame.assign(unit=50_100, row=0)
    np.testing.assert_array_equal(net.scores(later), net.scores(frame))
    export.main([str(record.folder), "--submodel=1", "-o", "one.npz"])
    np.testing.assert_allclose(evaluate_raw("one.npz", frame), net.outputs(frame)[1], atol=1e-4)


@pytest.mark.parametrize("labels", [[False, True], [3, 10]])
@pytest.mark.slow
def test_labels_come_back_in_their_own_type(cstar, labels):
    y = np.array(labels)[(PLAIN.a > 0).astype(int)]
    PLAIN.assign(label=y).to_csv("t.csv", index=False)
    np.savez("a.npz", x=(x := PLAIN[["a", "b", "c"]].to_numpy()), y=y)
    for data, raw in ((TABLE, "t.csv"), (["dataset.path=a.npz"], x)):
        record = cs.run(*data, *TINY, "submodels=1")
        found = cs.load(record).predict(raw)
        assert found.dtype == y.dtype and (found == y).mean() > 0.9
    cstar.output(), predict.main([str(record.folder), "a.npz"])
    line = json.loads(cstar.output().splitlines()[0])
    assert line["class"] == max(line["scores"], key=line["scores"].get)


@pytest.mark.slow
def test_a_search_on_coin_flips_ends_at_chance(cstar):
    """On a sorted table with a counter and copies, in which a net can remember every row."""
    frame = pd.concat([PLAIN, PLAIN]).sort_values("label").assign(No=np.arange(2 * len(PLAIN)))
    frame.to_csv("t.csv", index=False)
    search = "protocol=fair", "search.wide=false", "search.init=[standard]", "search.lr=[3e-3,1e-2]"
    net = "algebra=real", "submodels=1", "width=64", "batch_size=128", "steps=600", "seed=0"
    (record,) = (r for r in cstar.train("-m", *TABLE, *search, *net) if not r.trial)
    error = 0.5 / np.sqrt(len(PLAIN) / 5)
    assert abs(record.metrics["average"] - 0.5) < 3 * error
    assert record.metrics["val_average"] < 0.5 + 4 * error * np.sqrt(2.5)
