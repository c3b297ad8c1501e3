"""Transforms files with measured cameras, as instant-ngp and nerfstudio write them."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from PIL import ExifTags, Image
from support.view_files import PICTURES, POSES, SIZE, capture, synthetic

from cstar_experiments.data.scenes.cameras import Camera, orbit_pose
from cstar_experiments.data.scenes.objects import read_scene
from cstar_experiments.errors import InputError

PLAIN = {"fl_x": 15, "cx": 6, "cy": 6, "w": SIZE, "h": SIZE}
PINHOLE = {"fl_x": 80, "fl_y": 88, "cx": 41.5, "cy": 36, "w": 96, "h": 64}
BROWN = PINHOLE | {"k1": -0.2, "k2": 0.08, "k3": 0.3, "k4": 0.5, "p1": 0.02, "p2": -0.03}
FISHEYE = PINHOLE | {"fl_x": 40, "fl_y": 44, "k1": 0.05, "k2": -0.02, "k3": 0.01, "k4": 0.004}


def projected(directions, keys, fisheye=False):
    """OpenCV's model, in the files' coordinates: the top left pixel spans 0 to 1."""
    k1, k2, k3, k4, p1, p2 = (keys.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2"))
    x, y = directions[:, 0], -directions[:, 1]
    r = np.hypot(x, y)
    t = np.arctan(r) if fisheye else r
    gain = t / r * (1 + k1 * t**2 + k2 * t**4 + k3 * t**6 + k4 * t**8)
    u = x * gain + 2 * p1 * x * y + p2 * (r**2 + 2 * x**2)
    v = y * gain + p1 * (r**2 + 2 * y**2) + 2 * p2 * x * y
    return np.stack([keys["fl_x"] * u + keys["cx"], keys["fl_y"] * v + keys["cy"]], axis=1)


def ramp(height=64, width=96):
    """Red and green are 2.5 times each pixel's place across and down a picture of 96 × 64."""
    down, across = np.indices((height, width)) + 0.5
    places = np.dstack([across * 96 / width, down * 64 / height, 0 * down])
    return np.round(2.5 * places).astype(np.uint8)


@pytest.mark.parametrize("resolution", [64, 20])
@pytest.mark.parametrize(
    ("keys", "fisheye"),
    [
        (PINHOLE, {}),
        (BROWN, {}),
        (BROWN | {"camera_angle_x": 1.08, "camera_model": "OPENCV", "is_fisheye": False}, {}),
        (FISHEYE, {"camera_model": "OPENCV_FISHEYE"}),
        (FISHEYE, {"is_fisheye": True}),
    ],
)
def test_rays_hit_where_opencvs_model_says(tmp_path, keys, fisheye, resolution):
    scene = read_scene("", capture(tmp_path, keys | fisheye, POSES[:2], [ramp()]), resolution)
    # As a record keeps it.
    camera = Camera(**json.loads(json.dumps(asdict(scene.train.camera))))
    rows, columns = (np.indices((resolution,) * 2).reshape(2, -1) + 0.5) * 64 / resolution
    hits = projected(camera.directions(), keys, bool(fisheye))
    np.testing.assert_allclose(hits, np.c_[16 + columns, rows], atol=1e-6)
    np.testing.assert_allclose(
        scene.train.pictures[0, ..., :2].reshape(-1, 2), 2.5 * hits, atol=1.2
    )


@pytest.mark.parametrize(("folder", "size"), [("images", (32, 48)), ("images_4", (15, 23))])
def test_pictures_smaller_than_w_and_h_keep_their_rays(tmp_path, folder, size):
    (capture(tmp_path, BROWN, pictures=[ramp(*size)]) / "images").rename(tmp_path / folder)
    height, width = size
    views = read_scene("", tmp_path, height).train
    rows, columns = np.indices((height, height)).reshape(2, -1) + 0.5
    expected = np.c_[(columns + (width - height) / 2) * 96 / width, rows * 64 / height]
    np.testing.assert_allclose(projected(views.camera.directions(), BROWN), expected, atol=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"distortion_params": [BROWN[key] for key in ("k1", "k2", "k3", "k4", "p1", "p2")]}
        | PINHOLE,
        BROWN | {"fl_x": None, "x_fov": np.degrees(2 * np.arctan(48 / 80))},
        BROWN | {"fl_y": None, "camera_angle_y": 2 * np.arctan(32 / 88)},
        {key: str(value) for key, value in BROWN.items()},
    ],
)
def test_other_spellings_give_the_same_camera(tmp_path, keys):
    usual = read_scene("", capture(tmp_path / "a", BROWN, POSES[:2], [ramp()]), 8)
    other = read_scene("", capture(tmp_path / "b", {"fl_x": 5}, POSES[:2], [ramp()], [keys] * 2), 8)
    np.testing.assert_allclose(other.train.camera.directions(), usual.train.camera.directions())
    assert len(usual.train.camera.numbers()) == 13


def test_frames_with_cameras_of_their_own_are_redrawn_for_one(tmp_path):
    cameras = [BROWN, PINHOLE, BROWN | {"fl_x": 100, "cx": 50}, FISHEYE | {"is_fisheye": True}]
    views = read_scene("", capture(tmp_path, {}, POSES[:4], [ramp()], cameras), 24).train
    assert views.resampled
    for picture, keys in zip(views.pictures, cameras[1:], strict=True):
        hits = projected(views.camera.directions(), keys, "is_fisheye" in keys)
        assert (hits > 0).all() and (hits < [96, 64]).all()
        misses = picture[..., :2].reshape(-1, 2) / 2.5 - hits
        # The colours are rounded to 0.4 of a pixel.
        assert abs(misses.mean(0)).max() < 0.15 and abs(misses).max() < 0.5


@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, ramp()), (6, ramp()), (6, np.rot90(ramp()))]
)
def test_a_phones_picture_is_turned_only_if_w_and_h_ask_for_it(tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(capture(tmp_path, BROWN, POSES[:2]) / "images/1.png", exif=exif)
    Image.fromarray(ramp()).save(tmp_path / "images/0.png")
    np.testing.assert_array_equal(read_scene("", tmp_path, 64).train.pictures[0], ramp()[:, 16:80])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"camera_model": "EQUIRECTANGULAR"}, "camera_model 'EQUIRECTANGULAR' is not supported"),
        ({"k5": 0.1}, "'k5' describes OpenCV's rational lens"),
        ({"rolling_shutter": [0, 0, 1]}, "'rolling_shutter'"),
        ({"ftheta_p1": 0.1}, "f-theta"),
        ({"transform_matrix_end": np.eye(4).tolist()}, "'transform_matrix_end' describes motion"),
        ({"is_fisheye": True, "p1": 0.1}, "p1 and p2 must be 0"),
        ({"is_fisheye": True, "fl_x": 4}, "sees 90° or more"),
        ({"k1": -2}, "folds back"),
        ({"k1": float("nan")}, "k1 must be a number"),
        ({"fl_x": None}, "focal length is missing"),
        ({"camera_angle_x": 40}, "radians"),
        ({"w": 24}, "1.png does not fit .* 12 × 12 pixels, but w × h is 24 × 12"),
        ({"w": None, "h": None, "cx": 400}, "Give w and h"),
        ({"file_path": "lost/9.png"}, "none of its images is there"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_scene("", capture(tmp_path, {}, per_frame=[PLAIN | keys] * 6), 4)
    assert str(tmp_path) in str(refusal.value)


def test_a_picture_of_another_format_is_not_called_absent(tmp_path):
    (capture(tmp_path, PLAIN) / "images/2.png").rename(tmp_path / "images/2.png.exr")
    with pytest.raises(InputError, match="2.png.exr, whose format is not read"):
        read_scene("", tmp_path, 4)


def test_pictures_of_two_folders_are_never_taken_for_one_another(tmp_path):
    for picture in list((synthetic(tmp_path) / "train").iterdir()):
        picture.rename(tmp_path / picture.name)
        (tmp_path / "test" / picture.name).unlink()
    with pytest.raises(InputError, match="r_0.png could be either"):
        read_scene("", tmp_path, 4)


def lists(**parts):
    return {f"{part}_filenames": [f"./images/{v}.png" for v in parts[part]] for part in parts}


@pytest.mark.parametrize(
    ("keys", "train", "test", "unused"),
    [
        (lists(train=[5, 0, 2], val=[1], test=[3, 4]), [0, 2, 5], [3, 4], 1),
        (lists(train=[0, 2], val=[1]), [0, 2], [1], 3),
        (lists(train=[0, 1, 2, 4]), [0, 1, 2, 4], [3, 5], 0),
        (lists(test=[1, 2]), [0, 3, 4, 5], [1, 2], 0),
    ],
)
def test_nerfstudios_lists_split_the_views(tmp_path, keys, train, test, unused):
    scene = read_scene("", capture(tmp_path, PLAIN | keys), SIZE)
    np.testing.assert_array_equal(scene.train.pictures, PICTURES[train])
    np.testing.assert_array_equal(scene.test.poses, POSES[test])
    assert [int(note.split()[0]) for note in scene.passed_over] == [unused] * bool(unused)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (lists(train=[0, 1], test=[1]), "'images/1.png' is in train_filenames, but is also"),
        (lists(test=[9]), "test_filenames has 'images/9.png'"),
        (lists(train=range(6)), "no image to hold out"),
    ],
)
def test_faulty_lists_are_refused(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        read_scene("", capture(tmp_path, PLAIN | keys), 4)


def test_a_walk_around_an_object_holds_out_views_of_every_side(tmp_path):
    poses = np.stack([orbit_pose(20 * view, 10, 4) for view in range(18)])
    folder = capture(tmp_path, PLAIN, poses, per_frame=[{"mask_path": "mask.png"}] * 18)
    (folder / "images/5.png").unlink()
    scene = read_scene("", folder, 4)
    np.testing.assert_array_equal(scene.test.poses, poses[[0, 9, 17]])
    assert len(scene.train) == 14
    assert scene.passed_over == ("1 absent image (images/5.png)", "18 masks")
