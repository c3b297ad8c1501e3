"""Depths that follow the cameras, and captures that are far from the origin or in other units."""

import numpy as np
import pytest
from support.view_files import POSES, capture, srn

from cstar_experiments.data.scenes.cameras import orbit_pose
from cstar_experiments.data.scenes.objects import first_scenes
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset

KEYS = {"camera_angle_x": 0.7}


def moved(scale=1, shift=0):
    poses = POSES.copy()
    poses[:, :3, 3] = poses[:, :3, 3] * np.reshape(scale, (-1, 1)) + shift
    return poses


def read(folder, **depths):
    (scene,), _ = first_scenes(Dataset(name="custom", path=folder), folder, 1, 4, 1, **depths)
    return scene


@pytest.mark.parametrize(("distance", "depths"), [(2, (1.25, 2.75)), (1.3, (0.8125, 1.7875))])
def test_srn_chairs_and_cars_lie_between_near_and_far(tmp_path, distance, depths):
    scene = read(srn(tmp_path, poses=moved(distance / 4)))
    assert (scene.near, scene.far) == pytest.approx(depths, abs=1e-3)
    np.testing.assert_allclose(scene.train.poses, moved(distance / 4)[:3])


@pytest.mark.parametrize(
    ("scale", "depths"),
    [(4.0311 / 4, (2, 6)), (0.5, (1, 3)), ([1, 0.75, 1, 1, 1, 1.5], (1.5, 9))],
)
def test_depths_reach_from_the_nearest_camera_to_the_farthest(tmp_path, scale, depths):
    scene = read(capture(tmp_path, KEYS, moved(scale)))
    assert (scene.near, scene.far) == depths


@pytest.mark.parametrize(("scale", "shift"), [(1, (30, -7, 2)), (250, 0), (0.1, (0, 0.3, -0.4))])
def test_a_capture_elsewhere_or_in_other_units_reaches_the_net_alike(tmp_path, scale, shift):
    poses = moved(scale, shift)
    scene = read(capture(tmp_path, KEYS, poses))
    np.testing.assert_allclose(scene.train.poses, POSES[:3], atol=1e-9)
    np.testing.assert_allclose(scene.placement.apply(poses[3]), scene.test.poses[0])
    assert (scene.near, scene.far) == pytest.approx((2, 6))
    keyed = read(tmp_path, near=3 * scale)
    assert (keyed.near, keyed.far) == pytest.approx((3, 6))
    assert keyed.placement == scene.placement


FORWARD = np.stack([orbit_pose(0, 0, 0)] * 6)
FORWARD[:, 1, 3] = np.linspace(-1, 1, 6)


@pytest.mark.parametrize(
    "poses", [FORWARD, moved(0), POSES * [1, -1, -1, 1]], ids=["forward", "on the spot", "outward"]
)
def test_cameras_that_face_no_point_need_the_keys(tmp_path, poses):
    with pytest.raises(InputError, match="do not face one point.*Set near and far"):
        read(capture(tmp_path, KEYS, poses), near=1)
    scene = read(tmp_path, near=1, far=5)
    assert (scene.near, scene.far, scene.placement.scale) == (1, 5, 1)


@pytest.mark.parametrize(
    ("depths", "cause"),
    [
        ({"near": -1}, "near is -1"),
        ({"far": float("nan")}, "far is nan"),
        ({"near": 3, "far": 3}, "near must be less than far"),
        ({"near": 7}, "near is 7 and far is 6, with cameras 4 from the object"),
    ],
)
def test_impossible_depths_are_refused(tmp_path, depths, cause):
    with pytest.raises(InputError, match=cause):
        read(capture(tmp_path, KEYS), **depths)
