"""The n-body experiment: its data, its rivals, and a user's own point clouds."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.cells import cell
from support.commands import composed_run
from support.paths import ROOT

import cstar_experiments as cs
from cstar_experiments.cli import predict
from cstar_experiments.data.clouds.files import read_clouds
from cstar_experiments.data.generated.charged import charged_systems
from cstar_experiments.errors import InputError
from cstar_experiments.nets.cloud_rivals import EGNN, MessageMLP
from cstar_experiments.tasks.nbody import damped
from cstar_experiments.tasks.parts.clouds import rotated

TURN = Rotation.random(random_state=0).as_matrix()
OWN = cell("NBody", "train_size=null", "val_size=null", "test_size=null", "wandb.mode=disabled")


def clouds(count=120, seed=0):
    """Of 2 to 5 points, in awkward units and far from the origin, padded with NaN."""
    rng = np.random.default_rng(seed)
    mask = np.arange(5) < rng.integers(2, 6, (count, 1))
    x, v = 300 * rng.normal(size=(count, 5, 3)) + 1e7, 1e-3 * rng.normal(size=(count, 5, 3))
    x[~mask] = np.nan
    mass = rng.uniform(50, 60, (count, 5))
    pull = np.nanmean(x, 1, keepdims=True) - x
    return {
        "positions": x,
        "scalars": mass,
        "vectors": v,
        "target_positions": x + pull / 2 + 1e5 * v,
        "target_scalars": 2 * mass,
        "target_cloud": (mass * mask).sum(1),
    }


def concatenated(padded):
    mask = ~np.isnan(padded["positions"][..., 0])
    points = {name: a if name == "target_cloud" else a[mask] for name, a in padded.items()}
    return points | {"sizes": mask.sum(1)}


def saved(path, arrays):
    np.savez(path, **arrays)
    return f"dataset.path={path}"


def test_a_system_follows_its_equations_and_is_the_published_one():
    charges, v, paths = (array[0] for array in charged_systems("train", 40))
    assert charges.tolist() == [-1, 1, -1, -1, -1]
    np.testing.assert_allclose(paths[-1, 0], [4.16550, 2.19131, -1.38262], atol=1e-5)
    x, v = paths[0].copy(), v.copy()
    for _ in range(1000):
        apart = x[:, None] - x
        cubes = np.linalg.norm(apart, axis=2) ** 3 + np.eye(5)
        v += 1e-3 * ((np.outer(charges, charges) / cubes)[..., None] * apart).sum(1)
        x += 1e-3 * v
    np.testing.assert_allclose(x, paths[-1], atol=1e-9)


@pytest.mark.parametrize("rival", [EGNN, MessageMLP])
def test_the_rivals_ignore_padding_and_only_egnn_turns_with_its_inputs(rival):
    net, rng = rival(scalar_outputs=1, features=8, rounds=2), np.random.default_rng(0)
    x, q, v, edges = (rng.normal(size=(1, 4, *rest)) for rest in ((3,), (1,), (1, 3), (4, 1)))
    mask = np.array([[True, True, True, False]])
    shapes = jax.eval_shape(net.init, jax.random.key(0), x, q, v, mask, edges)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape), shapes)
    apply = jax.jit(net.apply)
    moves = apply(params, x, q, v, mask, edges).vectors[:, :3]
    cut = apply(params, x[:, :3], q[:, :3], v[:, :3], mask[:, :3], edges[:, :3, :3]).vectors
    np.testing.assert_allclose(cut, moves, atol=1e-5)
    turned = apply(params, x @ TURN.T, q, v @ TURN.T, mask, edges).vectors[:, :3]
    assert np.allclose(turned, moves @ TURN.T, atol=1e-5) == (rival is EGNN)


def test_random_rotations_turn_each_cloud_with_its_targets_and_mirror_none():
    batch = composed_run(*cell("NBody")).task.data()["train"]
    turned = jax.tree.map(np.asarray, jax.jit(rotated)(batch, jax.random.key(0)))

    def volumes(one):
        frames = one.positions, one.vectors[:, :, 0], one.targets["target_positions"][:, :, 0]
        return np.linalg.det(np.stack(frames, -1))

    np.testing.assert_allclose(volumes(turned), volumes(batch), atol=1e-4)
    assert abs(turned.positions - batch.positions).mean() > 0.5


@pytest.mark.slow
def test_a_users_clouds_train_load_and_predict_equivariantly(cstar):
    record = cs.run(*OWN, saved("own.npz", clouds()), "steps=600", "width=6", "method=auto")
    assert "66 train, 30 val, 24 test clouds of 2 to 5 points" in cstar.errors()
    assert record.metrics["relative_mse"] < 0.1 and record.objective == "val_relative_mse"
    assert record.metrics["rotated_mse"] == pytest.approx(record.metrics["mse"], rel=1e-3)

    net, new = cs.load(record), clouds(7, seed=1)
    moved = {"positions": new["positions"] @ -TURN.T + 5, "vectors": new["vectors"] @ -TURN.T}
    moved["scalars"] = new["scalars"]
    ends = net.predict(new, target="target_positions")
    assert np.nanmean((ends - new["target_positions"]) ** 2) < 0.1 * 150**2
    found = net.predict(moved, target="target_positions")
    np.testing.assert_allclose(found, ends @ -TURN.T + 5, atol=0.05, rtol=0)
    totals = net.predict(new, target="target_cloud")
    np.testing.assert_allclose(net.predict(moved, target="target_cloud"), totals, rtol=1e-4)
    with pytest.raises(InputError, match="Choose one of target_positions, target_scalars"):
        net.predict(new)
    with pytest.raises(InputError, match="takes 1 vectors for each point, and not 0"):
        net.predict({name: new[name] for name in ("positions", "scalars")}, target="target_cloud")

    np.savez("new.npz", **concatenated(new))
    cstar.output()
    predict.main([str(record.folder), "new.npz"])
    lines = [json.loads(line) for line in cstar.output().splitlines()]
    points = np.concatenate([line["target_positions"] for line in lines])
    np.testing.assert_allclose(points, ends[~np.isnan(ends[..., 0])], atol=0.05, rtol=0)
    assert "Clifford net" in cstar.report("nbody")


@pytest.mark.slow
def test_copies_stay_on_one_side_so_noise_scores_at_chance(cstar):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 3, 3)), rng.normal(size=40)
    twice = {"positions": np.concatenate([x, x[:, ::-1]]), "target_cloud": np.tile(y, 2)}
    keys = "model=message_mlp", "steps=400", "width=32", "keep_best=false"
    record = cs.run(*OWN, saved("noise.npz", twice), *keys)
    assert record.metrics["loss"] < 0.2 and record.metrics["relative_mse"] > 0.8


@pytest.mark.slow
def test_a_small_file_starts_at_the_trivial_answer_and_is_validated_every_ten_steps(cstar):
    run = composed_run("experiment=nbody", saved("own.npz", clouds()), "width=2", "depth=1")
    assert (run.config["steps"], run.config["curve_points"]) == (1000, 100)
    weights = jax.jit(run.task.parts.model.init)(jax.random.key(0))["params"]
    assert not any(leaf.any() for leaf in jax.tree.leaves(weights["readout"]))
    assert weights["embedding"]["kernel"].all()


def test_three_ways_to_give_clouds_of_different_sizes_agree():
    padded = clouds(6)
    mask = ~np.isnan(padded["positions"][..., 0])
    masked = {name: np.nan_to_num(array, nan=7) for name, array in padded.items()} | {"Mask": mask}
    assert (
        len({read_clouds(one).fingerprint() for one in (padded, masked, concatenated(padded))}) == 1
    )


def test_frames_of_a_trajectory_need_a_split_of_their_own(cstar):
    rng = np.random.default_rng(0)
    walk = {"positions": rng.normal(size=(60, 4, 3)).cumsum(0), "target_cloud": rng.random(60)}
    assert "frames of a trajectory" in cstar.refused(*OWN, saved("walk.npz", walk))
    by_time = walk | {"split": ["train"] * 40 + ["val"] * 8 + ["test"] * 12}
    assert composed_run(*OWN, saved("by_time.npz", by_time)).task.parts.data.sizes["test"] == 12
    for seed in range(50):
        by_size = np.argsort(np.isnan(clouds(20, seed)["positions"]).sum((1, 2)))
        assert not read_clouds(clouds(20, seed)).take(by_size).are_frames()


def test_a_files_own_split_is_kept_and_its_copies_are_counted(cstar):
    arrays = {name: array[[*range(20), 0]] for name, array in clouds(20).items()}
    split = ["Train"] * 12 + ["validation"] * 3 + ["test"] * 6
    task = composed_run(*OWN, saved("own.npz", arrays | {"split": split})).task
    assert task.parts.data.sizes == {"train": 12, "val": 3, "test": 6}
    assert task.notes == ["1 of 6 test clouds are also training clouds."]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a | {"position": a["positions"]}, "Did you mean 'positions'"),
        (lambda a: {"positions": a["positions"]}, "has nothing to predict"),
        (
            lambda a: a | {"positions": np.nan_to_num(a["positions"])},
            "several points at the origin",
        ),
        (lambda a: a | {"vectors": a["vectors"][:, :4]}, "vectors is (30, 4, 3), but must be"),
        (lambda a: a | {"scalars": a["scalars"] * np.inf}, "In cloud 0, scalars is NaN"),
        (lambda a: a | {"target_cloud": np.ones(30)}, "target_cloud has nothing to learn"),
        (lambda a: concatenated(a) | {"sizes": [3, 4]}, "sizes sum to 7"),
        (lambda a: a | {"positions": np.array([[1], [2, 3]], object)}, "give their `sizes`"),
        (lambda a: a | {"split": ["dev"] * 30}, "split must say train, val or test"),
        (
            lambda a: {"positions": a["positions"][..., :2], "target_cloud": a["target_cloud"]},
            "Pass algebra=clifford algebra.p=2",
        ),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(cstar, change, message):
    assert message in cstar.refused(*OWN, saved("wrong.npz", change(clouds(30))))


def test_the_report_sets_the_nets_beside_the_published_ones(cstar):
    text = cstar.report("nbody", "--runs", str(ROOT / "results/records/nbody"), "--out", "out")
    for name in (
        "Clifford net",
        "Matrix net",
        "MLP, with random",
        "Multivector Neurons, published",
    ):
        assert name in text
    assert list(Path("out").glob("nbody*.png"))


@pytest.mark.slow
def test_the_report_follows_a_net_over_the_sizes_of_its_training_set(cstar):
    records = [cs.run(*cell("NBody", "model=egnn", f"train_size={size}")) for size in (20, 40)]
    row = " +".join(["EGNN", *(f"{record.metrics['mse']:.3g}.*" for record in records)])
    text = cstar.report("nbody", "--out", "out")
    assert "20 clouds" in text and re.search(row, text)
    assert len(list(Path("out").glob("nbody*.png"))) == 2


def test_damped_errors_square_to_the_pseudo_huber_loss():
    errors = np.array([[3.0, 4.0], [0.0, 0.0]])
    loss = 2 * 0.5**2 * (np.sqrt(1 + np.array([12.5, 0]) / 0.5**2) - 1)
    np.testing.assert_allclose((damped(errors, 0.5, is_vector=True) ** 2).mean(1), loss, 1e-6)


def test_a_sweep_on_a_users_clouds_leaves_out_the_benchmarks_grid(cstar):
    data = saved("clouds.npz", clouds())
    cstar.train("-m", "experiment=nbody", data, "model=egnn", "dry_run=true")
    assert "1 of 1 runs" in cstar.output()
