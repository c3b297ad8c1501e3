"""One small scene, written in each format that users bring."""

import json

import numpy as np
from PIL import Image

from cstar_experiments.data.scenes.cameras import orbit_pose

ANGLE, SIZE = 0.7, 12
POSES = np.stack([orbit_pose(70 * view, 10 + 9 * view, 4) for view in range(6)])
PICTURES = np.random.default_rng(0).integers(0, 256, (6, SIZE, SIZE, 3), dtype=np.uint8)


def write_transforms(path, views, file_path):
    frames = [{"file_path": file_path(v), "transform_matrix": POSES[v].tolist()} for v in views]
    path.write_text(json.dumps({"camera_angle_x": ANGLE, "frames": frames}, indent=1))


def save(view, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(PICTURES[view]).convert("RGBA").save(path)


def learnit(folder, file_path="/elsewhere/renders/r_{}", suffix=".png"):
    for view in range(6):
        save(view, folder / f"r_{view}{suffix}")
    write_transforms(folder / "transforms.json", range(6), file_path.format)
    return folder


def synthetic(folder, file_path="./{}/r_{}"):
    for view in range(6):
        save(view, folder / ("train", "test")[view // 3] / f"r_{view % 3}.png")
    for part, views in [("train", range(3)), ("test", range(3, 6))]:
        path = folder / f"transforms_{part}.json"
        write_transforms(path, views, lambda view, part=part: file_path.format(part, view % 3))
    return folder


def srn(folder, scale=1, poses=POSES):
    (folder / "pose").mkdir(parents=True)
    for view, pose in enumerate(poses):
        save(view, folder / "rgb" / f"{view:06}.png")
        numbers = (pose @ np.diag([1, -1, -1, 1])).ravel()
        (folder / "pose" / f"{view:06}.txt").write_text(" ".join(map(str, numbers)) + "\n")
    size = scale * SIZE
    focal, centre = size / (2 * np.tan(ANGLE / 2)), scale * (SIZE + 1) / 2 - 0.5
    text = f"{focal} {centre} {centre} 0.\n0. 0. 0.\n1.\n{size} {size}\n"
    (folder / "intrinsics.txt").write_text(text)
    return folder


def capture(folder, keys, poses=POSES, pictures=PICTURES, per_frame=None):
    """As instant-ngp and nerfstudio write one: `images/`, and the camera's `keys` at the top."""
    (folder / "images").mkdir(parents=True)
    frames = []
    for view, pose in enumerate(poses):
        Image.fromarray(pictures[view % len(pictures)]).save(folder / "images" / f"{view}.png")
        frame = {"file_path": f"images/{view}.png", "transform_matrix": pose.tolist()}
        frames.append(frame | (per_frame[view] if per_frame else {}))
    (folder / "transforms.json").write_text(json.dumps(keys | {"frames": frames}))
    return folder
