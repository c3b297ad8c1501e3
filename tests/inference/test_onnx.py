import json

import numpy as np
import pandas as pd
import pytest

import cstar_experiments as cs
from cstar_experiments.cli import export
from cstar_experiments.inference import onnx_export

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.slow
SMALL = "scale=smoke steps=3 curve_points=1 width=4"


def exported(cstar, overrides, *options):
    (record,) = cstar.train(*f"{SMALL} {overrides}".split())
    export.main([str(record.folder), "-o", "net.onnx", *options])
    return cs.load(record), onnxruntime.InferenceSession("net.onnx")


def assert_same(session, x, expected):
    for count in (1, 7):
        found = session.run(None, {"x": x[:count].astype(np.float32)})[0]
        np.testing.assert_allclose(found, expected[:count], atol=1e-4, rtol=1e-6)


def table():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 60))
    frame = pd.DataFrame({"a": 1e9 + 64 * (a * 20).round(), "b": b, "y": 50 + 9 * (a + b)})
    frame.loc[::3, "b"] = -200
    return frame


@pytest.mark.parametrize(
    "overrides",
    [
        "experiment=convolutional",
        "experiment=algebras algebra=cyclic_group model=cstar_conv",
        "experiment=rotations",
        "experiment=functions",
        "coupling=ring",
    ],
)
def test_onnx_runtime_gives_a_classifiers_scores(cstar, overrides):
    net, session = exported(cstar, overrides)
    (given,) = session.get_inputs()
    x = np.random.default_rng(1).integers(0, 17, (7, *given.shape[1:]))
    assert given.shape[0] == "batch"
    assert_same(session, x, net.scores(x))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == net.classes


def test_a_table_keeps_its_units_its_gaps_and_its_groups(cstar):
    frame = table().assign(site=["north", "south"] * 30)
    frame.to_csv("t.csv", index=False)
    keys = "dataset.path=t.csv dataset.target=y dataset.group=site dataset.missing=[-200]"
    net, session = exported(cstar, keys, "--submodel=south")
    frame.loc[1, "b"] = np.nan
    assert_same(session, frame[["a", "b"]].to_numpy(), net.scores(frame, submodel="south"))
    assert "--submodel" in cstar.fails(export.main, [str(net.record.folder), "-o", "all.onnx"])


@pytest.mark.parametrize(
    "shape, is_complex, keys",
    [((3, 5, 6), False, "dataset.channels=first"), ((6,), True, "algebra=complex")],
)
def test_an_array_goes_in_as_its_file_held_it(cstar, shape, is_complex, keys):
    parts = 30 * np.random.default_rng(0).normal(size=(60, *shape, 2)).astype(np.float32)
    x = parts[..., 0] + 1j * parts[..., 1] if is_complex else parts[..., 0]
    np.savez("a.npz", x=x, y=np.arange(60) % 3)
    net, session = exported(cstar, f"experiment=algebras dataset.path=a.npz train_size=40 {keys}")
    assert_same(session, parts if is_complex else x, net.scores(x))


def test_text_columns_are_sent_to_the_npz_export(cstar):
    table().drop(columns="b").assign(town=["x", "y", "z"] * 20).to_csv("t.csv", index=False)
    (record,) = cstar.train(*f"{SMALL} dataset.path=t.csv dataset.target=y".split())
    message = cstar.fails(export.main, [str(record.folder), "-o", "net.onnx"])
    assert "town" in message and ".npz" in message


def test_a_graph_with_other_scores_is_not_saved(cstar, shared_run, monkeypatch, tmp_path):
    encoded = onnx_export.encoded
    monkeypatch.setattr(onnx_export, "encoded", lambda inputs, item: 1 - encoded(inputs, item))
    run = str(shared_run("scale=smoke").folder)
    assert "was not saved" in cstar.fails(export.main, [run, "-o", "net.onnx"])
    assert not (tmp_path / "net.onnx").exists()
