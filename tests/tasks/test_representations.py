import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from support.view_files import PICTURES, POSES, SIZE, learnit, srn, synthetic

from cstar_experiments.algebras import BlockDiagonal, Diagonal, Matrices
from cstar_experiments.config.compose import compose
from cstar_experiments.data.scenes.cameras import Camera, orbit_pose, rays
from cstar_experiments.errors import InputError
from cstar_experiments.nets.fields import (
    DENSITIES,
    PixelGrid,
    axis_frequencies,
    fourier_features,
    gaussian_frequencies,
)
from cstar_experiments.settings import Dataset
from cstar_experiments.tasks.parts.drawing import Renderer, psnr
from cstar_experiments.tasks.pictures import PictureFitting, PictureSettings
from cstar_experiments.tasks.scenes import SceneFitting, SceneSettings

SHARED = {"seed": 0, "lr": 1e-3, "steps": 10, "precision": "highest", "curve_points": 1}
SHARED |= {"algebra": Matrices(2), "submodels": 2, "method": "folded", "init": "standard"}
SHARED |= {"width": 7, "depth": 3, "slope": 0.1, "penalty": 0.5}
SCENE = {"resolution": SIZE, "batch_size": 2, "rays": 5, "samples": 6, "density": "softplus"}
SCENE |= {"frequencies": 2, "top_frequency": 3, "lr_decay": 0.1, "test_size": None}


def pictures(folder, **changes):
    values = {"dataset": Dataset(name="photos"), "resolution": 5, "features": 8} | changes
    return PictureFitting(PictureSettings(**SHARED | values, frequency_scale=2), folder)


def scenes(folder, **changes):
    if not (folder / "chairs").exists():
        for write in (learnit, srn, synthetic):
            write(folder / "chairs" / write.__name__)
    values = SHARED | SCENE | {"dataset": Dataset(name="chairs")} | changes
    return SceneFitting(SceneSettings(**values, turntable_frames=2), folder)


def random_weights(task, dtype=np.float32):
    """With biases that are not zero."""
    random, shapes = np.random.default_rng(0), jax.eval_shape(task.init, jax.random.key(0))
    return jax.tree.map(lambda leaf: random.normal(0, 0.3, leaf.shape).astype(dtype), shapes)


def step_arguments(task):
    return task.data(), jax.tree.map(lambda rows: rows[0], task.batches(3, 1)), jax.random.key(1)


@pytest.mark.parametrize("study", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("build", "algebra", "method"),
    [
        (pictures, BlockDiagonal([2, 1, 2]), "folded"),
        (pictures, Diagonal(2), "column"),
        (scenes, BlockDiagonal([2, 1]), "folded"),
    ],
)
def test_a_split_batch_gives_the_loss_and_gradients_of_the_whole_literal_one(
    tmp_path, monkeypatch, build, algebra, method, study
):
    monkeypatch.setattr("cstar_experiments.tasks.pictures.PIXELS_AT_A_TIME", 4)
    net = {"algebra": algebra, "submodels": algebra.size}
    net |= {"dropout": 0.2, "nonlinearity": "tanh"} if study else {}
    split, whole = build(tmp_path, **net, method=method), build(tmp_path, **net, method="literal")
    model = split.parts.model
    model.chunk = 4
    assert model.items > 2 * model.chunk and model.items % model.chunk
    with jax.enable_x64():
        arguments = random_weights(split, np.float64), *step_arguments(split)
        found = jax.jit(split.loss_and_grad)(*arguments)
        expected = jax.jit(jax.value_and_grad(whole.loss))(*arguments)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.asarray(theirs).any()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10, strict=True)


def test_a_steps_memory_does_not_grow_with_the_picture(tmp_path):
    def working_bytes(resolution):
        task = pictures(tmp_path, resolution=resolution, width=64, features=64)
        step = jax.jit(task.loss_and_grad).lower(random_weights(task), *step_arguments(task))
        return step.compile().memory_analysis().temp_size_in_bytes

    assert working_bytes(1024) < 1.2 * working_bytes(128)


def test_the_picture_loss_is_huber_plus_the_penalty_on_every_pixel(tmp_path):
    task = pictures(tmp_path, penalty=0.3)
    params = random_weights(task)
    rows, columns = np.indices((5, 5)).reshape(2, -1)
    phases = np.stack([columns + 0.5, rows + 0.5], axis=1) / 5 @ task.parts.model.frequencies
    x = np.stack([np.hstack([np.sin(phases), np.cos(phases)])] * 2)
    diagonal, off_diagonal = jax.jit(task.net.apply)(params, x)
    error = np.abs(diagonal - task.parts.data.pictures.reshape(2, 25, 3) / 255)
    assert error.min() < 1 < error.max()
    expected = np.where(error < 1, error**2 / 2, error - 0.5) + 0.3 * off_diagonal
    loss = jax.jit(task.loss)(params, *step_arguments(task))
    np.testing.assert_allclose(loss, expected.mean((1, 2)).sum(), rtol=1e-5)


def test_the_scene_loss_is_the_error_of_the_true_colours_plus_the_penalty(tmp_path):
    """With biases alone, the net is the same at every point. Its density hides the background."""
    task = scenes(tmp_path, penalty=0.3)
    params = jax.tree.map(np.zeros_like, random_weights(task))
    bias = params["params"]["size2_layer2_bias"][0]
    bias[[0, 1], [0, 1]], bias[0, 1], bias[1, 0] = [-1, 0, 2, 1e4], 0.5, 0.25
    _, (views, pixels), _ = arguments = step_arguments(task)
    truth = PICTURES[views.repeat(5, axis=1) % 3, pixels // SIZE, pixels % SIZE] / 255
    errors = (1 / (1 + np.exp([1, 0, -2])) - truth) ** 2
    expected = errors.mean((1, 2)).sum() + 2 * 0.3 * (0.5**2 + 0.25**2)
    np.testing.assert_allclose(jax.jit(task.loss)(params, *arguments), expected, rtol=1e-5)


@pytest.mark.parametrize(("wide", "tolerance"), [(False, 4e-4), (True, 1e-12)])
def test_fourier_features_are_sines_and_cosines_to_the_rounding_of_the_phase(wide, tolerance):
    frequencies = axis_frequencies(20, 256)
    np.testing.assert_allclose(frequencies[1, 1::3], 2 ** np.linspace(0, 8, 20))
    points = np.random.default_rng(0).uniform(-4, 4, (2, 500, 3))
    with jax.enable_x64(wide):
        found = np.asarray(jax.jit(fourier_features)(points, frequencies))
    phases = points @ frequencies
    error = np.abs(found - np.concatenate([np.sin(phases), np.cos(phases)], axis=-1))
    assert error.max() < tolerance
    assert error[..., [0, 60]].max() < tolerance / 256


def test_picture_frequencies_are_in_cycles_per_picture():
    np.testing.assert_allclose(gaussian_frequencies(5000, 10, 0).std() / 2 / np.pi, 10, rtol=0.03)
    one_cycle_across = jax.device_put(PixelGrid.of(np.array([[2 * np.pi], [0]]), 4))
    sines = jax.jit(PixelGrid.features)(one_cycle_across, np.arange(16))[:, 0].reshape(4, 4)
    np.testing.assert_allclose(sines, [np.array([1, 1, -1, -1]) / 2**0.5] * 4, atol=1e-6)


def test_psnr_is_scikit_images():
    noise = np.random.default_rng(0).normal(0, 0.1, PICTURES.shape)
    drawn = (PICTURES / 255 + noise * np.arange(1, 7)[:, None, None, None]).clip(0, 1)
    pairs = zip(PICTURES / 255, drawn, strict=True)
    expected = [peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]
    np.testing.assert_allclose(psnr(PICTURES, drawn), expected, rtol=1e-12)
    assert psnr(PICTURES[0], PICTURES[0] / 255) == 100


def test_a_black_ball_is_drawn_where_its_rays_meet_it():
    centre, frequencies = np.array([0.5, -0.3, 0.4]), 0.1 * np.eye(3)

    def ball(x):
        points = jnp.arcsin(x[..., :3]) / 0.1
        inside = jnp.linalg.norm(points - centre[None, None], axis=-1) < 0.5
        return jnp.stack([jnp.full(inside.shape, -50.0)] * 3 + [1e4 * inside], axis=-1)

    camera, pose = Camera.with_angle(14, 18, 0.7), orbit_pose(40, 20, 4)
    renderer = Renderer(frequencies, samples=200, density="relu", chunk=100)
    drawn = renderer.draw(Partial(ball), [camera], pose[None], np.array([[2.0, 6.0]]))
    origin, directions = rays(pose, camera.directions())
    miss = np.linalg.norm(np.cross(directions, centre - origin), axis=-1)
    miss = (miss / np.linalg.norm(directions, axis=-1)).reshape(14, 18)
    assert (miss < 0.49).sum() > 20
    np.testing.assert_allclose(drawn[0][miss < 0.49], 0, atol=1e-5)
    np.testing.assert_allclose(drawn[0][miss > 0.5], 1)


def test_training_rays_come_from_each_objects_own_training_views(tmp_path):
    task = scenes(tmp_path, algebra=Matrices(3), submodels=3)
    views, pixels = task.batches(0, 40)
    assert [set(views[:, j].ravel()) for j in range(3)] == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}]
    assert (views[..., 0] != views[..., 1]).all()
    assert (pixels.min(), pixels.max()) == (0, SIZE**2 - 1)
    np.testing.assert_array_equal(task.batches(17, 2)[1], pixels[17:19])
    np.testing.assert_allclose(task.data().poses, np.tile(POSES[:3], (3, 1, 1)))
    np.testing.assert_allclose([task.schedule(0), task.schedule(task.steps)], [1, 0.1])


def test_a_dead_density_is_flagged_and_scores_as_white_on_the_held_out_views(tmp_path):
    task = scenes(tmp_path, density="relu")
    params = jax.tree.map(np.zeros_like, random_weights(task))
    params["params"]["size2_layer2_bias"][0, :, :, 3] = [[-1, 0], [0, 1]]
    results = task.results(params, task.data())
    dead, alive = results.details["submodels"]
    white = np.mean([peak_signal_noise_ratio(p, np.full_like(p, 255)) for p in PICTURES[3:]])
    np.testing.assert_allclose([dead["psnr"], results.metrics["white_psnr"]], white, rtol=1e-6)
    assert (dead["empty"], alive["empty"], results.metrics["empty_renders"]) == (True, False, 1)
    assert results.pictures["turntable"].shape == (2, SIZE, 2 * SIZE, 3)
    np.testing.assert_array_equal(results.pictures["truth"][:, :SIZE], np.vstack(PICTURES[3:]))


@pytest.mark.parametrize("choice", ["protocol=paper", "protocol=fair", "scale=smoke"])
def test_the_default_density_has_a_gradient_where_the_net_is_negative(choice):
    density = DENSITIES[compose("experiment=table5", choice).config.density]
    assert jax.grad(density)(-5.0) > 0


def test_without_data_the_built_in_chairs_are_used_and_named(tmp_path, capsys):
    values = SHARED | SCENE | {"dataset": Dataset(name="chairs"), "resolution": 6, "test_size": 1}
    settings = SceneSettings(**values, turntable_frames=1)
    task = SceneFitting(settings, tmp_path)
    assert "built-in chairs are used" in capsys.readouterr().err
    assert "Built-in" in task.notes[-1]
    first, second = (scene.train.pictures for scene in task.parts.data.scenes)
    assert first.min() < 200 and (first != second).any()
    # Data that was asked for, or is there but unusable, is never replaced.
    with pytest.raises(InputError, match="lost does not exist"):
        lost = Dataset(name="chairs", path=tmp_path / "lost")
        SceneFitting(dataclasses.replace(settings, dataset=lost), tmp_path)
    (tmp_path / "chairs").mkdir()
    with pytest.raises(InputError, match="holds 0 of the 2 objects"):
        SceneFitting(settings, tmp_path)


def test_the_first_pictures_by_name_are_used(tmp_path):
    for name, pixels in zip(["b.png", "a.BMP", "c.png"], PICTURES, strict=False):
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "README.txt").touch()
    (tmp_path / "d.jpg").write_text("corrupt, but not among the first")
    own = {"dataset": Dataset(name="custom", path=tmp_path), "resolution": SIZE}
    task = pictures(tmp_path, **own)
    assert (task.data_names, task.notes) == ({"custom": ["a.BMP", "b.png"]}, [])
    np.testing.assert_array_equal(task.parts.data.pictures, PICTURES[[1, 0]])
    (tmp_path / "a.BMP").unlink()
    assert pictures(tmp_path, **own).fingerprints != task.fingerprints
    with pytest.raises(InputError, match="d.jpg is corrupt"):
        pictures(tmp_path, **own, submodels=3, algebra=Diagonal(3))
    with pytest.raises(InputError, match="holds 3 of the 4 images.*submodels=3"):
        pictures(tmp_path, **own, submodels=4, algebra=Diagonal(4))


@pytest.mark.parametrize(
    ("build", "changes", "message"),
    [
        (pictures, {"dataset": Dataset(name="afhq")}, "afhq does not exist. AFHQ is at"),
        (pictures, {"submodels": 6, "algebra": Diagonal(6)}, "5 of the 6 images"),
        (pictures, {"algebra": BlockDiagonal([2, 3])}, "blocks sum to 5, but submodels is 2"),
        (scenes, {"batch_size": 4}, "learnit has only 3 training views"),
    ],
)
def test_settings_that_the_data_cannot_meet_are_refused(tmp_path, build, changes, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, **changes)
