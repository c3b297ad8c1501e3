import numpy as np
import pytest
import trimesh
from PIL import Image

from cstar_experiments.data.scenes.cameras import Camera, orbit_pose, rays
from cstar_experiments.data.scenes.meshes import RADIUS, read_model
from cstar_experiments.data.scenes.objects import (
    find_objects,
    first_scenes,
    object_views,
    read_scene,
)
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
TWO_SIDES = "usemtl front\nf 1/1 2/2 3/3\nf 1/1 3/3 4/4\nl 1 2\nusemtl back\nf 3 2 1\nf 4 3 1\n"


def shapenet(root, texture="../images/texture0.png"):
    """A square that is red above and green below on its front, and blue on its back."""
    folder = root / "03001627" / "1a2b"
    for name in ("models", "images"):
        (folder / name).mkdir(parents=True)
    stripes = np.array([[[255, 0, 0]], [[0, 255, 0]]], np.uint8)
    Image.fromarray(stripes).save(folder / "images" / "texture0.png")
    mesh = folder / "models" / "model_normalized.obj"
    mesh.write_text(f"mtllib model_normalized.mtl\n{SQUARE}{TWO_SIDES}")
    materials = f"newmtl front\nKd 1 1 1\nmap_Kd {texture}\nnewmtl back\nKd 0 0 1\n"
    mesh.with_suffix(".mtl").write_text(materials)
    return mesh


def channels_seen(mesh):
    """The strongest channel high and low on the front, then on the back."""
    model, camera = read_model(mesh), Camera.with_angle(16, 16, 0.7)
    front, back = (model.photograph(camera, orbit_pose(turn, 0, 4)) for turn in (-90, 90))
    assert front[0, 0, 3] == 0
    return [int(picture[row, 8, :3].argmax()) for picture in (front, back) for row in (5, 11)]


def test_the_views_and_the_rays_agree_on_where_a_point_lands(tmp_path):
    def ball(centre, colour):
        return trimesh.creation.icosphere(2, 0.3, face_colors=colour).apply_translation(centre)

    # With y up in the file, the red ball's centre is (x, −z, y) in the world.
    offset = np.array([0.4, 0.8, -0.45]) * (RADIUS - 0.3) / np.linalg.norm([0.4, 0.8, -0.45])
    (ball(7 + offset, [255, 0, 0]) + ball(7 - offset, [0, 0, 255])).export(tmp_path / "balls.ply")
    point = offset[[0, 2, 1]] * [1, -1, 1]
    name, folder, _ = object_views(tmp_path / "balls.ply", 24, tmp_path / "cache")
    views = read_scene(name, folder, 24).train
    assert views.pictures.shape == (25, 24, 24, 3)
    origins, directions = rays(views.poses, views.camera.directions()[None])
    # Blue is 255 on white and 0 on the red ball, whatever the shading.
    cover = np.where(
        views.pictures[..., 0] > views.pictures[..., 2], 255 - views.pictures[..., 2], 0
    )
    aim = (cover.reshape(25, -1, 1) * directions).sum(1)
    misses = np.linalg.norm(np.cross(trimesh.unitize(aim), point - origins[:, 0]), axis=-1)
    pixel = 4 / views.camera.focal
    assert misses.max() < 0.2 * pixel


@pytest.mark.parametrize("texture", ["../images/texture0.png", "..\\images\\texture0.png"])
def test_each_side_of_a_shapenet_surface_has_its_own_material(tmp_path, texture):
    mesh = shapenet(tmp_path, texture)
    assert find_objects(tmp_path, 1) == [mesh]
    assert channels_seen(mesh) == [0, 1, 2, 2]


def test_a_mesh_saved_on_windows_or_as_glb_looks_the_same(tmp_path):
    mesh = shapenet(tmp_path, "texture.png")
    (mesh.parent.parent / "images" / "texture0.png").rename(mesh.parent / "texture.png")
    trimesh.load_scene(mesh).export(tmp_path / "copy.glb")
    assert channels_seen(tmp_path / "copy.glb") == [0, 1, 2, 2]
    mesh.write_text(f"{SQUARE}mtllib model_normalized.mtl\n{TWO_SIDES}")
    clean = read_model(mesh).fingerprint()
    for path in (mesh, mesh.with_suffix(".mtl")):
        path.write_text(path.read_text().replace(" ", " \t"), "utf-8-sig", newline="\r\n")
    assert read_model(mesh.rename(mesh.with_suffix(".OBJ"))).fingerprint() == clean


@pytest.mark.parametrize(
    ("texture", "note"),
    [("lost.jpg", "the absent file lost.jpg"), ("bad.jpg", "the unreadable texture bad.jpg")],
)
def test_an_unusable_texture_is_reported(tmp_path, texture, note):
    mesh = shapenet(tmp_path, texture)
    mesh.with_name("bad.jpg").write_text("?")
    (scene,), _ = first_scenes(Dataset(name="custom", path=mesh), tmp_path, 1, 2, 1)
    assert scene.passed_over == (note,)


def test_views_are_kept_until_the_mesh_changes(tmp_path):
    mesh, cache = shapenet(tmp_path), tmp_path / "cache"
    name, folder, _ = object_views(mesh, 2, cache)
    written = (folder / "r_0.png").stat().st_mtime_ns
    assert object_views(mesh, 2, cache) == (name, folder, []) == ("1a2b", folder, [])
    assert (folder / "r_0.png").stat().st_mtime_ns == written
    mesh.with_suffix(".mtl").write_text("newmtl front\nKd 1 0 1\n")
    assert object_views(mesh, 2, cache)[1] != folder


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("empty.obj", ""),
        ("points.obj", SQUARE),
        ("index.obj", SQUARE + "f 1 2 9\n"),
        ("nan.obj", "v nan 0 0\n" + SQUARE + "f 1 2 3\n"),
        ("noise.glb", "noise"),
    ],
)
def test_an_unusable_mesh_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"Cannot read the mesh .*{name}"):
        read_model(tmp_path / name)
