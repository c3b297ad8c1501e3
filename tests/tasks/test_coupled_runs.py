"""The `coupling` key as users meet it: in tasks, from files, after training, and their own."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from support.cells import cell
from support.commands import composed_run
from support.generated import raw_test
from support.paths import ROOT
from support.patients import RUNS, TEST, patients, written

import cstar_experiments as cs
from cstar_experiments.cli import export, join, predict
from cstar_experiments.data.edge_lists import read_edges
from cstar_experiments.errors import InputError

PAGE = (ROOT / "docs/couplings.md").read_text("utf-8")
GAINS = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
STOCK = cell("Classification", "init=standard", "depth=3", "steps=40", "wandb.mode=disabled")
WARDS = (*RUNS["groups"].split(), "wandb.mode=disabled")


def exported(run, submodel):
    export.main([str(run), "--submodel", str(submodel), "-o", "one.npz"])
    return "one.npz"


@pytest.mark.parametrize(
    "coupling", ["ring", "hub", pytest.param("mixture", marks=pytest.mark.slow)]
)
def test_the_loaded_and_the_exported_net_are_the_trained_one(cstar, evaluate, coupling):
    record, (x, y) = cs.run(*STOCK, f"coupling={coupling}", "dropout=0.1"), raw_test(0)
    outputs = cs.load(record).outputs(x)
    assert (outputs.argmax(-1) == y.astype(int)).mean() == pytest.approx(record.metrics["average"])
    found = evaluate(exported(record.folder, 3), x.reshape(len(x), -1) / 255)
    np.testing.assert_allclose(found, outputs[3], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "coupling"),
    [("ConvolutionalClassification", "hub"), ("PictureFitting", "hub"), ("SceneFitting", "ring")],
)
def test_other_tasks_train_through_a_coupling(cstar, evaluate, task, coupling):
    record = cs.run(*cell(task, f"coupling={coupling}", "init=standard", "wandb.mode=disabled"))
    first, *_, last = record.history()
    net = cs.load(record)
    assert last["loss"] < first["loss"] and "layer0" in net.params["params"]
    if task == "PictureFitting":
        points = np.random.default_rng(0).random((9, 2))
        angles = points @ np.array(record.details["frequencies"])
        found = evaluate(exported(record.folder, 1), np.hstack([np.sin(angles), np.cos(angles)]))
        np.testing.assert_allclose(found.clip(0, 1), net.outputs(points)[1], atol=1e-4)


def test_chunks_of_a_picture_add_up_to_its_gradient(monkeypatch):
    monkeypatch.setattr("cstar_experiments.tasks.parts.signals.CHUNK_BYTES", 5e4)
    task = composed_run(*cell("PictureFitting", "coupling=ring", "init=standard", "depth=2")).task
    arguments = jax.jit(task.init)(jax.random.key(0)), task.data(), None, jax.random.key(1)
    found = (jax.jit(f)(*arguments) for f in (task.loss_and_grad, jax.value_and_grad(task.loss)))
    for ours, whole in zip(*map(jax.tree.leaves, found), strict=True):
        np.testing.assert_allclose(ours, whole, atol=1e-6)
    assert task.parts.model.chunk < task.parts.model.items


@pytest.mark.slow
def test_a_new_ward_joins_and_the_others_answer_as_before(cstar, evaluate_raw):
    record = cs.run(*WARDS, written(Path("data")), "coupling=hub")
    net, stored = cs.load(record), (record.folder / "weights.npz").read_bytes()
    before, new = net.outputs(TEST), patients(130, 2).query("ward == 'b'").assign(ward="d")
    new[:10].to_csv("few.csv", sep=";", decimal=",", index=False)
    join.main([str(record.folder), "few.csv", "--name", "ward d"])
    file = record.folder / "joined" / "ward d.npz"
    newcomer, rest = cs.load(file), new[10:]
    assert (newcomer.predict(rest) == rest.sick).mean() > 0.9
    assert (net.predict(rest, submodel=0) == rest.sick).mean() < 0.1
    np.testing.assert_array_equal(cs.load(record).outputs(TEST), before)
    assert (record.folder / "weights.npz").read_bytes() == stored

    everyone = pd.concat([TEST, rest])
    expected = np.r_[net.scores(TEST), newcomer.outputs(rest)[0]]
    for again in (
        newcomer,
        net.join(new[:10].drop(columns=["sick", "ward"]), new.sick[:10]),
        net.join(pd.concat([TEST, new[:10]])),
    ):
        np.testing.assert_allclose(again.scores(everyone), expected, atol=1e-5)
    with pytest.raises(InputError, match="too large"):
        net.join(new[:10].assign(dose=1e39), name="huge")
    found = evaluate_raw(exported(file, 0), rest)
    np.testing.assert_allclose(found, newcomer.scores(rest), atol=1e-4)
    cstar.output()
    predict.main([str(file), "few.csv"])
    assert [json.loads(line)["class"] for line in cstar.output().splitlines()] == [*new.sick[:10]]

    for words, arguments in {
        "exists": {"name": "ward d"},
        "name is up to": {"name": "../x"},
        "'maybe' is not one of": {"y": ["maybe"] * 10},
        "targets of shape": {"y": ["no"] * 9},
    }.items():
        with pytest.raises(InputError, match=words):
            net.join(new[:10], **arguments)
    np.savez(
        record.folder / "weights.npz",
        **{k: v**3 for k, v in np.load(file.parents[1] / "weights.npz").items()},
    )
    assert "fitted to other weights" in cstar.fails(predict.main, [str(file), "few.csv"])


@pytest.mark.slow
def test_a_newcomer_fits_values_that_no_member_gives(cstar):
    keys = *RUNS["values"].split(), "wandb.mode=disabled", written(Path("data"))
    record = cs.run(*keys, "coupling=trunk")
    dearer = patients(40, 3).eval("price = price + 100")
    newcomer = cs.load(record).join(dearer[:20])
    assert record.metrics["r2"] > 0.9
    assert np.abs(newcomer.predict(dearer[20:]) - dearer.price[20:]).mean() < 25


def test_the_documented_coupling_trains_and_a_wrong_one_is_refused(own, cstar, evaluate):
    wrong = "class Mixing(Gains):\n def apply(s, l, w, h): return super().apply(l, w, h + h[::-1])"
    own(gains=f"{GAINS}\n{wrong}", coupling__gains="_target_: gains.Gains")
    own(coupling__mixing="_target_: gains.Mixing")
    record, (x, _) = cs.run(*STOCK, "coupling=gains", config_dir="conf"), raw_test(0)
    assert record.settings["coupling"] == "gains" and "coupling.source" in record.settings
    found = evaluate(exported(record.folder, 1), x.reshape(len(x), -1) / 255)
    np.testing.assert_allclose(found, cs.load(record).outputs(x)[1], atol=1e-4)
    assert "changes another's" in cstar.refused(*STOCK, "--config-dir", "conf", "coupling=mixing")


def test_one_net_has_one_name_however_it_is_typed(cstar):
    def name(*keys):
        return composed_run(*STOCK, "submodels=4", *keys).folder.name

    Path("edges.csv").write_text("source,target\n2,1\n0,1\n1,0\n3,3\n")
    listed = name("coupling=graph", "coupling.edges=[[0,1],[1,2]]")
    assert name("coupling=graph", "coupling.path=edges.csv") == listed
    assert name("coupling=graph", "coupling.edges=[[0,1],[1,3]]") != listed
    assert name("coupling=dense") == name() != name("coupling=hub") == name("coupling=auto")
    assert name("algebra=block_diagonal", "blocks=2") == name(
        "algebra=block_diagonal", "blocks=[2,2]"
    )


@pytest.mark.parametrize(
    "saved",
    [
        b"0 1 {}\n1  2 {}\n",
        b"\xef\xbb\xbfFrom;To;\r\n0;1;\r\n;;\r\n2;1;\r\n",
        b'# roads\n"0", "1"\n1.0,2.0 # a bridge\n',
        b"0.000e+00 1.000e+00\n1.000e+00 2.000e+00\n",
        "0\t1\r\n1\t2".encode("utf-16"),
    ],
)
def test_an_edge_list_reads_the_same_as_people_save_it(tmp_path, saved):
    (tmp_path / "edges").write_bytes(saved)
    assert read_edges(tmp_path / "edges", ()) == [[0, 1], [1, 2]]


def test_edges_name_groups(cstar):
    Path("edges.txt").write_text("Source Target\nC a\n")
    keys = *WARDS, written(Path("data")), "coupling=graph", "coupling.path=edges.txt"
    assert composed_run(*keys).config["coupling"]["edges"] == [[0, 2]]
    Path("edges.txt").write_text("e f\na b\n")
    assert "line 1: 'e' is not a group" in cstar.refused(*keys)
    Path("edges.txt").write_text("a,b\n#N/A,c\n")
    assert "line 2: '#N/A' is not a group" in cstar.refused(*keys)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("coupling=hubs", "Unknown coupling 'hubs'"),
        ("coupling=graph", "needs either coupling.path"),
        ("coupling=graph coupling.edges=[[0,5]]", "counted from 0 to 4"),
        ("coupling=graph coupling.edges=[[0,1,2]]", "no weight"),
        ("coupling=graph coupling.path=absent", "Cannot read the edge list"),
        ("coupling=hub algebra=diagonal", "keeps apart"),
        ("coupling=hub algebra=quaternion", "Sub-models need real diagonal"),
        ("coupling=mixture algebra=real", "nothing to join"),
        ("coupling=hub coupling.rank=0", "coupling.rank"),
        ("coupling=hub method=literal", "method has no effect"),
        ("coupling=hub penalty=1", "penalty has no effect"),
        ("coupling=fedavg", "only experiment=sharing"),
        ("coupling=ring experiment=convolutional", "Convolutional sub-models take"),
        ("coupling=hub experiment=table4", "coupling has no effect"),
        ("algebra=block_diagonal blocks=2", "must divide submodels"),
    ],
)
def test_what_cannot_train_is_refused(cstar, typed, words):
    assert words in cstar.refused("scale=smoke", *typed.split())
