"""The classifier over any algebra and the convolutional sub-models, from net to report."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from omegaconf import OmegaConf
from support.algebra_zoo import jit
from support.commands import composed_run
from support.generated import labelled
from support.paths import ROOT

from cstar_experiments.algebras import BlockDiagonal, Diagonal, Matrices
from cstar_experiments.nets import submodel_loss
from cstar_experiments.nets.convolutional_submodels import SubmodelCNN
from cstar_experiments.tasks.parts.labelled import SAMPLES_IN_PROPORTION

GRID = OmegaConf.load(ROOT / "conf/experiment/algebras.yaml").grid


def assert_golden(records, losses):
    """If a change moves the losses on purpose, raise the task's `revision` with them."""
    assert {record.provenance["revision"] for record in records} == {1 + SAMPLES_IN_PROPORTION}
    assert sorted(record.metrics["loss"] for record in records) == pytest.approx(losses, rel=0.05)


def cnn_passes(algebra, method, x):
    net = SubmodelCNN(algebra, (5, 4, 2), (3, 2, 4), method)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(net.init, jax.random.key(0), x)
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 3, shapes)

    def loss(params, x):
        outputs = net.apply(params, x)
        return submodel_loss(outputs.diagonal**2, outputs), outputs

    return jit(jax.grad(loss, (0, 1), has_aux=True))(params, x)


@pytest.mark.parametrize("algebra", [Diagonal(2), Matrices(3), BlockDiagonal([2, 1])], ids=str)
def test_convolutional_submodels_by_column_agree_with_the_general_layers(algebra):
    x = np.random.default_rng(1).normal(size=(algebra.size, 7, 40))
    with jax.enable_x64():
        both = [jax.tree.leaves(cnn_passes(algebra, m, x)) for m in ("column", "literal")]
    for fast, definition in zip(*both, strict=True):
        np.testing.assert_allclose(fast, definition, atol=1e-10)


@pytest.mark.parametrize(
    "choice", [*(f"algebra={name}" for name in GRID.algebra), "algebra.field=complex"]
)
def test_every_algebra_gets_the_same_number_of_parameters(choice):
    task = composed_run("experiment=algebras", choice).task
    for convolutional in (False, True):
        net = task.net.clone(convolutional=convolutional).matched(100_000, (28, 28, 1))
        shapes = jax.eval_shape(net.init, jax.random.key(0), np.zeros((1, 28, 28, 1)))
        count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
        assert count == net.parameters((28, 28, 1)) == pytest.approx(100_000, rel=0.02)


@pytest.mark.parametrize("model", ["model=cstar", "model=cstar_conv"])
def test_the_control_has_as_many_real_units_as_the_algebra_in_every_layer(model):
    def units(*words):
        task = composed_run("experiment=algebras", model, *words).task
        layers = jax.eval_shape(task.init, jax.random.key(0))["params"]
        return [layer["bias"].size for layer in layers.values()]

    assert (
        units("algebra=real", "wide_as=4") == units("algebra=quaternion") != units("algebra=real")
    )


@pytest.mark.slow
def test_the_algebras_learn_and_are_reported_beside_the_real_net(cstar):
    records = cstar.train("-m", "experiment=algebras", "scale=smoke", "steps=60")
    assert all(r.metrics["accuracy"] > 0.9 for r in records)
    assert_golden(records, [0.006122, 0.013919, 0.087166, 0.097415])
    real, quaternion = (
        next(r.metrics["accuracy"] for r in records if f"-cstar-{name}-" in r.folder.name)
        for name in ("real", "quaternion")
    )
    words = ["experiment=algebras", "scale=smoke", "steps=60", "algebra=real", "model=cstar"]
    (wide,) = (r for r in cstar.train(*words, "wide_as=4") if "wide_as" in r.settings)
    printed = " ".join(cstar.report("algebras").split())
    units, control = ", ".join(map(str, wide.details["widths"])), wide.metrics["accuracy"]
    scores = (f"{score:z.3f} (n=1)" for score in (quaternion, control, quaternion - control))
    assert f"Dense quaternion {units} {' '.join(scores)}" in printed
    assert f"4 associative, C* {quaternion:.3f} (n=1) {quaternion - real:z.3f} (n=1)" in printed
    assert (cstar.runs / "reports/algebras.png").exists()


@pytest.mark.slow
def test_convolutional_submodels_learn_and_are_reported(cstar):
    records = cstar.train("-m", "experiment=convolutional", "scale=smoke", "steps=150", "lr=1e-2")
    scores = {r.settings["algebra"]: r.metrics["average"] for r in records}
    assert min(scores.values()) > 0.9
    assert_golden(records, [0.002938, 0.003964])
    row = f"2 average {scores['diagonal']:.3f} (n=1) {scores['matrix']:.3f} (n=1)"
    assert row in " ".join(cstar.report("convolutional").split())


@pytest.mark.slow
def test_an_own_table_trains_on_own_pictures_from_the_wheel(cstar, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    (x, y), (x_test, y_test) = (labelled(200, 0, (5, 7, 3), 4, split) for split in (0, 1))
    np.savez("mine.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    Path("mine.yaml").write_text("name: $golden$ | ratio\np*p: 1 + p\n")
    own = ["experiment=algebras", "scale=smoke", "dataset=custom", "dataset.path=mine.npz"]
    own += ["algebra=custom", "algebra.path=mine.yaml"]
    subprocess.run(
        [sys.executable, "-m", "cstar_experiments.train", "wandb.mode=disabled", *own],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
    (record,) = cstar.records()
    assert record.metrics["accuracy"] > 0.9 and "mine" not in str(record.config)
    assert composed_run(*own).folder.name == record.folder.name
    Path("mine.yaml").write_text("name: $golden$ | ratio\np*p: 1 - p\n")
    cstar.train(*own)
    assert cstar.report("algebras").count("$golden$ | ratio (algebra.table=") == 2
    assert r"\$golden\$ \| ratio" in (cstar.runs / "reports/algebras.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("algebras algebra=octonion method=fourier", "not associative"),
        ("algebras algebra=dual activation=fourier", "nilpotent"),
        ("algebras activation=diagonal", "no diagonal activation"),
        ("algebras activation=relu", "acts on one of"),
        ("algebras method=column", "no method 'column'"),
        ("algebras algebra=symmetric_group algebra.degree=12", "limit is 1024"),
        ("algebras algebra=custom", "algebra.path="),
        ("algebras algebra=functions", "cannot use the algebra"),
        ("algebras model=cstar_conv depth=2", "depth=3 or more"),
        ("algebras algebra=complex wide_as=4", "wide_as needs algebra=real"),
        ("algebras train_size=601", "only 600 images"),
        ("convolutional algebra=circulant", "same function"),
        ("convolutional method=folded", "no method 'folded'"),
    ],
)
def test_a_run_is_refused_with_the_cause(cstar, arguments, cause):
    assert cause in cstar.refused(*f"experiment={arguments}".split())
