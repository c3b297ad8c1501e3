"""Views of a mesh, rendered once and kept in the learnit format."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from cstar_experiments.data.scenes.cameras import Camera, orbit_pose
from cstar_experiments.data.scenes.meshes import Model
from cstar_experiments.errors import InputError

VIEWS = 50
DISTANCE = 4.0
ANGLE = 0.6911

#: Raised whenever the same mesh would be rendered differently.
_REVISION = 2


def cached_views(model: Model, name: str, size: int, cache: Path) -> Path:
    """The folder under `cache` that holds the model's views, of `size` × `size` pixels."""
    label = re.sub(r"\W+", "_", name)[:40]
    folder = cache / f"{label}-{size}px-v{_REVISION}-{model.fingerprint()[:16]}"
    try:
        if not folder.is_dir():
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(cache / f".{folder.name}.lock"):
                if not folder.is_dir():
                    _write_views(model, size, cache / f".{folder.name}").rename(folder)
    except OSError as error:
        raise InputError(f"Cannot keep the views of {name} in {cache}: {error}.") from error
    return folder


def _write_views(model: Model, size: int, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    camera = Camera.with_angle(size, size, ANGLE)
    # Uniform over the upper half of the sphere, short of the pole.
    turns, heights = np.random.default_rng(0).uniform([0, 0], [360, 0.95], (VIEWS, 2)).T
    frames = []
    for index, (azimuth, height) in enumerate(zip(turns, heights, strict=True)):
        pose = orbit_pose(azimuth, np.degrees(np.arcsin(height)), DISTANCE).round(8)
        Image.fromarray(model.photograph(camera, pose)).save(folder / f"r_{index}.png")
        frames.append({"file_path": f"./r_{index}", "transform_matrix": pose.tolist()})
    (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": ANGLE, "frames": frames}))
    return folder
