"""The rotated-pictures experiment, from its net to its report."""

import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import ndimage
from support.algebra_zoo import jit
from support.cells import cell
from support.commands import composed_run
from support.layer_oracles import random_variables

import cstar_experiments as cs
from cstar_experiments.algebras import CyclicGroup, DihedralGroup, Real
from cstar_experiments.nets import PlaneCNN, assert_equivariant
from cstar_experiments.reports.experiments.rotations import mean_errors, rotations
from cstar_experiments.tasks.rotated_images import each_turned


@pytest.mark.parametrize(
    ("algebra", "order", "width", "epochs", "dropout"),
    [("real", 1, 20, 300, 0.3), ("cyclic_group", 4, 10, 100, 0), ("dihedral_group", 8, 7, 100, 0)],
)
def test_each_net_has_the_published_settings(algebra, order, width, epochs, dropout):
    task = composed_run("experiment=rotations", f"algebra={algebra}").task
    assert (task.settings.epochs, task.net.dropout) == (epochs, dropout)
    shapes = jax.eval_shape(task.init, jax.random.key(0))["params"]
    kernels = 9 * width + order * width * (5 * 9 * width + 16 * 10)
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == kernels + 6 * 2 * width + 10


@pytest.mark.slow
def test_the_plain_net_has_the_gradients_of_the_same_net_in_flax():
    class Plain(nn.Module):
        @nn.compact
        def __call__(self, x, train=False):
            for layer in range(3):
                x = nn.Conv(5, (3, 3), padding="VALID", use_bias=False, name=f"layer_{layer}")(x)
                x = nn.relu(nn.BatchNorm(not train, name=f"norm_{layer}")(x))
                x = nn.max_pool(x, (2, 2), (2, 2)) if layer == 1 else x
            return nn.Conv(3, (4, 4), padding="VALID", name="logits")(x)[:, 0, 0]

    def gradients(net):
        variables = random_variables(net, x)

        def loss(params):
            y, _ = net.apply(variables | {"params": params}, x, True, mutable="batch_stats")
            return jax.numpy.sin(y / 9).sum()

        return ravel_pytree(jax.jit(jax.grad(loss))(variables["params"]))[0]

    x = np.random.default_rng(0).normal(size=(6, 16, 16, 2)).astype(np.float32)
    np.testing.assert_allclose(gradients(PlaneCNN(Real(), 3, 5, 4)), gradients(Plain()), atol=1e-3)


def test_each_picture_is_turned_by_its_own_angle():
    x, degrees = np.random.default_rng(0).random((3, 7, 5, 2)), np.array([20.0, 135, -70])
    for found, picture, angle in zip(jit(each_turned)(x, degrees), x, degrees, strict=True):
        wanted = ndimage.rotate(picture, angle, reshape=False, order=1, mode="grid-constant")
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_training_turns_the_pictures_afresh_and_all_the_way_round(monkeypatch):
    task, seen = composed_run(*cell("RotatedImages", "batch_size=200")).task, []
    monkeypatch.setattr(
        "cstar_experiments.tasks.rotated_images.each_turned", lambda x, a: seen.append(a) or x
    )
    params = jax.eval_shape(task.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: np.ones(leaf.shape, np.float32), params)

    @jit
    def angles(key):
        task.loss(params, task.data(), task.batches(0, 1)[0], key)
        return seen.pop()

    first, second = (np.asarray(angles(jax.random.key(step))) for step in range(2))
    assert np.histogram(first % 360, 4, (0, 360))[0].min() > 30 and (first != second).all()


def test_a_trained_net_is_invariant_to_turns_and_scores_as_recorded(shared_run, tmp_path):
    record = shared_run(*cell("RotatedImages"))
    copy = shutil.copytree(record.folder, tmp_path / "copy")
    (copy / "paths.json").unlink()
    net = cs.load(copy)
    x = np.random.default_rng(0).integers(0, 256, (5, 12, 12, 1), np.uint8)
    assert_equivariant(net.scores, CyclicGroup(4), x, "picture", "invariant", 1e-5)
    with pytest.raises(AssertionError, match="Not equivariant to s"):
        assert_equivariant(net.scores, DihedralGroup(4), x, "picture", "invariant")

    task = composed_run(*cell("RotatedImages")).task
    (images, labels), items = task.data(), task.parts.data.rows.test
    right = []
    for angles in np.random.default_rng(0).uniform(0, 360, (2, len(images))):
        turned = jit(each_turned)(images[items].astype(np.float32), angles[items])
        right += list(net.scores(np.asarray(turned)).argmax(1) == labels[items])
    assert np.mean(right) == pytest.approx(record.metrics["accuracy"])


@pytest.mark.slow
def test_a_users_oblong_colour_pictures_train_a_net_invariant_to_mirrors_too(cstar, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    x = rng.integers(0, 128, (200, 15, 12, 3)) + 127 * np.eye(3, dtype=int)[y, None, None]
    np.savez(tmp_path / "own.npz", x=x.astype(np.uint8), y=y)
    keys = "dataset.path=own.npz", "algebra=dihedral_group", "depth=3", "batch_size=16", "steps=40"
    (record,) = cstar.train("experiment=rotations", "dataset=custom", *keys, "lr=1e-2")
    assert record.metrics["accuracy"] > 0.9
    scores = cs.load(record.folder).scores
    for flipped in (x[:4, ::-1], x[:4, :, ::-1]):
        np.testing.assert_allclose(*(scores(a.astype(np.uint8)) for a in (flipped, x[:4])), 1e-4)
    table = cstar.report("rotations")
    assert "p4m" in table and "Cohen" not in table and "rotated MNIST" not in table


def test_the_report_sets_the_errors_beside_the_published_ones(shared_run):
    p4, plain = (shared_run(*cell("RotatedImages", *keys)) for keys in ((), ("algebra=real",)))
    table, _ = rotations([p4, plain])
    rows = [dict(zip(table.headers, row, strict=True)) for row in table.rows]
    errors = [100 * (1 - record.metrics["accuracy"]) for record in (plain, p4)]
    assert [(row["Net"], row["Published"].value) for row in rows] == [
        ("Plain CNN", 5.03),
        ("p4", 2.28),
    ]
    assert [row["Ours"].value for row in rows] == pytest.approx(errors)
    assert rows[1]["Minus plain"].value == pytest.approx(errors[1] - errors[0])
    assert any("Stand-in data" in note for note in table.notes)
    assert mean_errors([p4, plain]) == pytest.approx({"real": errors[0], "C_4": errors[1]})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("algebra=quaternion", "does not move a grid of pixels"),
        ("algebra.order=3", "does not move a grid of pixels"),
        ("algebra.field=complex", "nets are real"),
        ("depth=7", "28 pixels a side or more; these are 12 × 12. Raise dataset.resolution"),
        ("train_size=100000", "there are only"),
    ],
)
def test_refusals_name_the_cause(cstar, keys, cause):
    assert cause in cstar.refused(*cell("RotatedImages", keys))
