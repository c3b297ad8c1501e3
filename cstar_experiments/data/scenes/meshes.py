"""From a mesh file to views of it, rendered by ray casting and cached in the learnit format."""

import hashlib
import io
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trimesh
from filelock import FileLock
from PIL import Image

from cstar_experiments.data.scenes.cameras import Camera, orbit_pose, rays
from cstar_experiments.data.scenes.mesh_colours import (
    Assets,
    Gltf,
    Paint,
    normalised_text,
    paint_of,
)
from cstar_experiments.errors import InputError

RADIUS = 1.3

_LIGHT = np.array([0.36, -0.48, 0.8])
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])

#: The views rendered of a mesh, the cameras' distance, and their field of view in radians.
VIEWS = 50
DISTANCE = 4.0
ANGLE = 0.6911
#: Increase this whenever the same mesh would be rendered differently.
_REVISION = 2


class Model:
    """Meshes with y up, turned so that z is up, centred, and scaled to `RADIUS`."""

    def __init__(
        self,
        parts: list[trimesh.Trimesh],
        paints: Sequence[Paint] | None = None,
        passed_over: Sequence[str] = (),
    ) -> None:
        corners = np.concatenate([part.triangles for part in parts]) @ _Y_UP_TO_Z_UP
        corners -= (corners.min((0, 1)) + corners.max((0, 1))) / 2
        self.corners = corners * RADIUS / np.linalg.norm(corners, axis=-1).max()
        self.paints = paints or [paint_of(part, []) for part in parts]
        self.passed_over = list(dict.fromkeys(passed_over))
        #: Red, green, blue, u and v at each corner.
        self.paint = np.concatenate([paint.corners for paint in self.paints])
        self.part = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
        self.normals = trimesh.util.unitize(trimesh.triangles.cross(self.corners))
        self.back_face = _back_faces(self.corners, self.normals)
        soup = trimesh.triangles.to_kwargs(self.corners)
        self._caster = trimesh.Trimesh(**soup, process=False).ray

    def fingerprint(self) -> str:
        """A digest of the geometry and the colours, which names the cache of its views."""
        textures = [np.asarray(paint.texture) for paint in self.paints if paint.texture]
        rules = np.array([(paint.linear, *paint.wrap) for paint in self.paints])
        arrays = [self.corners, self.paint, self.part, rules, *textures]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    def photograph(self, camera: Camera, pose: np.ndarray) -> np.ndarray:
        """Renders a uint8 RGBA image. The light is fixed, so colours do not depend on the pose."""
        origin, directions = rays(pose, camera.directions())
        faces = self._caster.intersects_first(origin.repeat(len(directions), 0), directions)
        pixels = np.zeros((len(faces), 4), np.uint8)
        if (hit := faces >= 0).any():
            colours = self._shade(faces[hit], origin, directions[hit])
            pixels[hit] = np.round(255 * np.c_[colours.clip(0, 1), np.ones(len(colours))])
        return pixels.reshape(camera.height, camera.width, 4)

    def _shade(self, faces: np.ndarray, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
        normals = self.normals[faces]
        slope = np.vecdot(normals, directions)
        depth = np.vecdot(normals, self.corners[faces, 0] - origin) / slope
        faces = np.where(slope > 0, self.back_face[faces], faces)
        points = origin + depth[:, None] * directions
        weights = trimesh.triangles.points_to_barycentric(self.corners[faces], points)
        colours, uv = np.split(np.einsum("nc,nck->nk", weights, self.paint[faces]), [3], axis=1)
        parts = self.part[faces]
        for index in np.unique(parts):
            own = parts == index
            colours[own] = self.paints[index].colours(colours[own], uv[own])
        facing_light = -np.sign(slope) * (normals @ _LIGHT)
        return colours * (0.7 + 0.3 * facing_light[:, None])


def read_model(path: Path) -> Model:
    """Reads a mesh with its materials and textures. Any failure raises an `InputError`."""
    kind, gltf = path.suffix[1:].lower(), None
    try:
        assets, content = Assets(path), normalised_text(path.name, path.read_bytes())
        if kind in ("gltf", "glb"):
            gltf = Gltf(content, binary=kind == "glb")
            content = gltf.for_trimesh()
        scene = trimesh.load_scene(io.BytesIO(content), kind, resolver=assets, process=False)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        if not (parts := [part for part in parts if part.area != 0]):
            raise ValueError("it has no triangles")
        if not all(np.isfinite(part.triangles).all() for part in parts):
            raise ValueError("some of its coordinates are not finite")
        notes = assets.passed_over
        paints = [(gltf.paint_of if gltf else paint_of)(part, notes) for part in parts]
        return Model(parts, paints, notes)
    except Exception as error:  # trimesh's parsers let any kind of exception through.
        hint = gltf.compression_hint() if gltf else ""
        raise InputError(f"Cannot read the mesh {path}: {error}.{hint}") from error


def _back_faces(corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For each triangle, the one that covers its back, or itself.

    ShapeNet stores a surface once per side, and a ray may report either of the two.
    """
    vertices = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    _, first, place = np.unique(np.sort(vertices), axis=0, return_index=True, return_inverse=True)
    side = (np.vecdot(normals, normals[first[place]]) < 0).astype(int)
    by_side = np.stack([first, first])
    by_side[side, place] = np.arange(len(corners))
    return by_side[1 - side, place]


def cached_views(model: Model, name: str, size: int, cache: Path) -> Path:
    """Returns the folder under `cache` of the model's views, of `size` × `size` pixels.

    They are rendered on first use. The folder appears only when it is complete.
    """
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
