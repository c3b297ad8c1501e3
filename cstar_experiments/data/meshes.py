"""Mesh files as coloured triangles, and pictures of them by ray casting."""

import codecs
import hashlib
import io
import logging
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual.material import PBRMaterial

from cstar_experiments.data.cameras import Camera, rays
from cstar_experiments.errors import InputError

RADIUS = 1.3

_GREY = np.full(3, 0.6)
_LIGHT = np.array([0.36, -0.48, 0.8])
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])

log = logging.getLogger(__name__)


class Model:
    """Meshes with y up, turned so that z is up, centred, and scaled to `RADIUS`."""

    def __init__(self, parts: list[trimesh.Trimesh]) -> None:
        corners = np.concatenate([part.triangles for part in parts]) @ _Y_UP_TO_Z_UP
        corners -= (corners.min((0, 1)) + corners.max((0, 1))) / 2
        self.corners = corners * RADIUS / np.linalg.norm(corners, axis=-1).max()
        paints, self.textures = zip(*map(_paint, parts), strict=True)
        #: Red, green, blue, u and v at each corner.
        self.paint = np.concatenate(paints)
        self.part = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
        self.normals = trimesh.util.unitize(trimesh.triangles.cross(self.corners))
        self.twin = _twins(self.corners, self.normals)
        soup = trimesh.triangles.to_kwargs(self.corners)
        self._caster = trimesh.Trimesh(**soup, process=False).ray

    def fingerprint(self) -> str:
        textures = [np.asarray(texture) for texture in self.textures if texture]
        arrays = [self.corners, self.paint, self.part, *textures]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    def photograph(self, camera: Camera, pose: np.ndarray) -> np.ndarray:
        """A uint8 RGBA picture. The light is fixed, so a point looks the same from every pose."""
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
        faces = np.where(slope > 0, self.twin[faces], faces)
        points = origin + depth[:, None] * directions
        weights = trimesh.triangles.points_to_barycentric(self.corners[faces], points)
        colours, uv = np.split(np.einsum("nc,nck->nk", weights, self.paint[faces]), [3], axis=1)
        for index, texture in enumerate(self.textures):
            if texture and (own := self.part[faces] == index).any():
                colours[own] *= trimesh.visual.uv_to_color(uv[own] % 1, texture)[:, :3] / 255
        facing_light = -np.sign(slope) * (normals @ _LIGHT)
        return colours * (0.7 + 0.3 * facing_light[:, None])


def read_model(path: Path) -> Model:
    try:
        content = io.BytesIO(_tidied(path.name, path.read_bytes()))
        kind = path.suffix[1:].lower()
        scene = trimesh.load_scene(content, kind, resolver=_Assets(path), process=False)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        if not (parts := [part for part in parts if part.area != 0]):
            raise ValueError("it has no triangles")
        if not all(np.isfinite(part.triangles).all() for part in parts):
            raise ValueError("some of its coordinates are not finite")
        return Model(parts)
    except Exception as error:  # trimesh's parsers let any kind of exception through.
        raise InputError(f"Cannot read the mesh {path}: {error}.") from error


class _Assets(trimesh.resolvers.FilePathResolver):
    """Finds materials and textures. trimesh would drop ShapeNet's, in `../images`, in silence."""

    def __init__(self, mesh: Path) -> None:
        super().__init__(str(mesh), allow_anywhere=True)

    def get(self, name: str) -> bytes:
        try:
            return _tidied(name, super().get(name.replace("\\", "/")))
        except OSError:
            log.warning("%s refers to '%s', which is missing.", self.file_path, name)
            raise


def _tidied(name: str, content: bytes) -> bytes:
    """trimesh skips an OBJ or MTL record that follows a BOM or an indent, or has a tab in it."""
    if not name.lower().endswith((".obj", ".mtl")):
        return content
    lines = content.removeprefix(codecs.BOM_UTF8).replace(b"\t", b" ").splitlines()
    return b"\n".join(line.strip() for line in lines)


def _paint(part: trimesh.Trimesh) -> tuple[np.ndarray, Image.Image | None]:
    paint, texture = np.zeros((len(part.faces), 3, 5)), None
    paint[..., :3] = _GREY
    visual = part.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        material = visual.material
        material = material.to_simple() if isinstance(material, PBRMaterial) else material
        if material.image is not None and visual.uv is not None:
            texture = material.image.convert("RGBA")
            paint[..., :3], paint[..., 3:] = 1, visual.uv[part.faces]
        else:
            paint[..., :3] = material.diffuse[:3] / 255
    elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind == "face":
        paint[..., :3] = visual.face_colors[:, None, :3] / 255
    elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind == "vertex":
        paint[..., :3] = visual.vertex_colors[part.faces, :3] / 255
    return paint, texture


def _twins(corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For each triangle, the one that covers its back, or itself.

    ShapeNet stores a surface once per side, and a ray may report either of the two.
    """
    vertices = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(-1, 3)
    _, first, place = np.unique(np.sort(vertices), axis=0, return_index=True, return_inverse=True)
    side = (np.vecdot(normals, normals[first[place]]) < 0).astype(int)
    by_side = np.stack([first, first])
    by_side[side, place] = np.arange(len(corners))
    return by_side[1 - side, place]
