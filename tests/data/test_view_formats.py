import json

import numpy as np
import pytest
from PIL import Image
from support.view_files import ANGLE, PICTURES, POSES, SIZE, learnit, srn, synthetic

from cstar_experiments.data.pictures.files import fit_picture
from cstar_experiments.data.scenes.cameras import Camera, orbit_pose, rays, upright_axis
from cstar_experiments.data.scenes.objects import count_objects, find_objects, read_scene
from cstar_experiments.errors import InputError


def saved_on_windows(folder):
    for path in [*folder.rglob("*.txt"), *folder.rglob("*.json")]:
        path.write_text(path.read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")
    return folder


def in_capitals(folder):
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    return folder


FORMATS = {
    "learnit": learnit,
    "with suffix": lambda folder: learnit(folder, "r_{}.png"),
    "upper-case suffix": lambda folder: learnit(folder, "./r_{}", ".PNG"),
    "synthetic": synthetic,
    "backslashes": lambda folder: saved_on_windows(synthetic(folder, ".\\{}\\r_{}.png")),
    "learnit in capitals": lambda folder: in_capitals(learnit(folder)),
    "srn in capitals": lambda folder: in_capitals(srn(folder)),
    "srn": srn,
    "srn on Windows": lambda folder: saved_on_windows(srn(folder)),
    "srn with shrunk images": lambda folder: srn(folder, scale=2),
}


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_rays_of_the_definition(tmp_path, write):
    scene = read_scene("", write(tmp_path), SIZE)
    focal = SIZE / (2 * np.tan(ANGLE / 2))
    for views, part in [(scene.train, slice(3)), (scene.test, slice(3, 6))]:
        np.testing.assert_array_equal(views.pictures, PICTURES[part])
        origins, directions = rays(views.poses, views.camera.directions()[None])
        np.testing.assert_allclose(origins[:, 0], POSES[part, :3, 3])
        for row, column in np.ndindex(SIZE, SIZE):
            local = [(column - SIZE / 2) / focal, -(row - SIZE / 2) / focal, -1]
            expected = POSES[part, :3, :3] @ local
            np.testing.assert_allclose(directions[:, row * SIZE + column], expected, atol=1e-12)


def test_a_pixel_keeps_its_ray_when_the_picture_is_cropped_and_resized():
    camera = Camera(height=60, width=90, focal=70, column=41, row=33)
    slopes = camera.directions().reshape(60, 90, 3)
    resized = fit_picture(np.round(128 + 150 * slopes * [1, 1, 0]).astype(np.uint8), (20, 20))
    expected = 128 + 150 * camera.resized(20, 20).directions().reshape(20, 20, 3)
    np.testing.assert_allclose(resized[3:-3, 3:-3, :2], expected[3:-3, 3:-3, :2], atol=0.8)


@pytest.mark.parametrize("up", [(0, 0, 1), (0, -1, 0), (1, 0, 0), (0.6, 0, 0.8)])
@pytest.mark.parametrize("views", [1, 5])
def test_the_upright_axis_is_found_from_the_poses(up, views):
    poses = np.stack([orbit_pose(50 * view, 12 * view, 3, up) for view in range(views)])
    np.testing.assert_allclose(upright_axis(poses), up, atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(poses), 1)
    np.testing.assert_allclose(poses @ [0, 0, -3, 1], [[0, 0, 0, 1]] * views, atol=1e-12)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("transform_matrix", POSES[0, :3].tolist(), "3 × 4 numbers, not 4 × 4"),
        ("transform_matrix", [[1, 0], [0]], "not 4 × 4"),
        ("transform_matrix", None, "not 4 × 4"),
        ("transform_matrix", POSES[0].T.tolist(), "transposed"),
        ("transform_matrix", np.diag([0, 1, 1, 1]).tolist(), "not a rotation"),
        ("transform_matrix", np.full((4, 4), np.nan).tolist(), "not finite"),
        ("fl_x", -3, "fl_x must be a positive number"),
    ],
)
def test_a_bad_frame_is_named(tmp_path, key, value, message):
    path = learnit(tmp_path) / "transforms.json"
    content = json.loads(path.read_text())
    content["frames"][5][key] = value
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"transforms.json, frame 5: .*{message}"):
        read_scene("", tmp_path, 4, test_views=1)


@pytest.mark.parametrize(
    ("write", "name", "text", "message"),
    [
        (learnit, "transforms.json", "{", "transforms.json is not valid JSON"),
        (learnit, "transforms.json", "[]", "'frames' is missing"),
        (learnit, "transforms.json", '{"camera_angle_x": 1, "frames": []}', "at least one"),
        (learnit, "r_1.png", "?", "r_1.png is corrupt"),
        (synthetic, "transforms_test.json", None, "transforms_test.json: No such file"),
        (srn, "pose/000002.txt", "1 0 0 0", "000002.txt: the pose has 4 numbers"),
        (srn, "pose/000002.txt", None, "000002.png: its pose"),
        (srn, "intrinsics.txt", "", "intrinsics.txt must start"),
    ],
)
def test_a_bad_or_missing_file_is_named(tmp_path, write, name, text, message):
    path = write(tmp_path) / name
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_scene("", tmp_path, 4)


def test_pictures_of_one_camera_must_have_one_size(tmp_path):
    Image.new("RGB", (5, 7)).save(learnit(tmp_path) / "r_2.png")
    with pytest.raises(InputError, match="r_2.png is 5 × 7 pixels"):
        read_scene("", tmp_path, 4)


def test_objects_are_found_at_any_depth_in_the_order_of_their_names(tmp_path):
    folders = [learnit(tmp_path / "03001627" / "a"), srn(tmp_path / "03001627" / "b")]
    learnit(tmp_path / ".trash")
    for name in ["c.glb", "c.OBJ", "._d.obj", "e.ply", "notes.txt"]:
        (tmp_path / name).touch()
    assert find_objects(tmp_path, 4) == [*folders, tmp_path / "c.OBJ", tmp_path / "e.ply"]
    assert find_objects(folders[0] / "transforms.json", 1) == folders[:1]
    assert [count_objects(tmp_path, most) for most in (3, 9)] == [3, 4]
    with pytest.raises(InputError, match="holds 4 of the 5 objects.*submodels=4"):
        find_objects(tmp_path, 5)


def test_a_transforms_file_is_found_in_any_case_and_never_swapped_for_another(tmp_path):
    path = (learnit(tmp_path) / "transforms.json").rename(tmp_path / "transforms.JSON")
    assert find_objects(path, 1) == find_objects(tmp_path, 1) == [tmp_path]
    (tmp_path / "transforms_night.json").write_text("{}")
    assert read_scene("", tmp_path, 4).passed_over == ("transforms_night.json",)
    with pytest.raises(InputError, match="transforms_night.json is not read under that name"):
        find_objects(tmp_path / "transforms_night.json", 1)


@pytest.mark.parametrize(
    ("write", "name", "listed"),
    [
        (learnit, "r_4.png", "/elsewhere/renders/r_4"),
        (synthetic, "test/r_1.png", "test/r_1"),
        (srn, "rgb/000004.png", "rgb/000004"),
    ],
)
def test_an_absent_picture_is_passed_over_with_its_pose(tmp_path, write, name, listed):
    (write(tmp_path) / name).unlink()
    Image.new("RGB", (SIZE, SIZE)).save(tmp_path / "r_1.jpg")
    scene = read_scene("", tmp_path, SIZE)
    assert scene.passed_over == (f"1 absent image ({listed})",)
    np.testing.assert_array_equal(scene.test.pictures, PICTURES[[3, 5]])
    np.testing.assert_allclose(scene.test.poses, POSES[[3, 5]])


def test_the_digest_of_a_plain_capture_holds_nothing_of_lenses_or_placement(tmp_path):
    """Stored runs are found by a hash of these arrays."""
    arrays = list(read_scene("", learnit(tmp_path), SIZE).arrays())
    camera, depths = np.array([12, 12, 16.437073, 6, 6]), np.array([2.0, 6.0])
    expected = [PICTURES[:3], POSES[:3], camera, PICTURES[3:], POSES[3:], camera, depths]
    assert [array.tobytes() for array in arrays] == [array.tobytes() for array in expected]
