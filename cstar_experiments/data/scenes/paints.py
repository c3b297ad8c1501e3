"""The colours of one part of a mesh, and those that OBJ, PLY, OFF and STL files give it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual.material import SimpleMaterial, empty_material

from cstar_experiments.data.scenes.mesh_assets import texture_options

Wrap = Literal["repeat", "clamp", "mirror"]

#: The colour of a surface that has none.
GREY = 0.6


@dataclass(frozen=True)
class Paint:
    #: faces × 3 × 5: red, green, blue, u and v at each corner, with v upward.
    corners: np.ndarray
    #: In sRGB. It multiplies the corners' colours.
    texture: Image.Image | None = None
    #: What the texture does beyond its edges, along u and along v.
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    #: Whether the corners' colours are proportional to light, and not sRGB.
    linear: bool = False

    def colours(self, blended: np.ndarray, uv: np.ndarray) -> np.ndarray:
        """sRGB colours, from the corners' values blended at points of the surface."""
        if self.texture:
            uv = np.stack(list(map(_wrapped, uv.T, self.wrap)), axis=1)
            texels = trimesh.visual.uv_to_color(uv, self.texture)[:, :3] / 255
            blended = blended * (to_linear(texels) if self.linear else texels)
        return to_srgb(blended) if self.linear else blended


def to_srgb(light: np.ndarray) -> np.ndarray:
    """
    >>> (255 * to_srgb(np.array([0, 0.002, 0.5, 1]))).round().tolist()
    [0.0, 7.0, 188.0, 255.0]
    """
    light = light.clip(0, 1)
    # 1.055 x − 0.055, arranged so that white is exactly 1.
    return np.where(light <= 0.0031308, 12.92 * light, 1 + 1.055 * (light ** (1 / 2.4) - 1))


def to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def paint_of(part: trimesh.Trimesh, passed_over: list[str]) -> Paint:
    """For formats whose colours are sRGB. Adds to `passed_over` what it cannot draw."""
    corners, visual = np.zeros((len(part.faces), 3, 5)), part.visual
    corners[..., :3] = GREY
    if isinstance(visual, trimesh.visual.TextureVisuals):
        material, own = visual.material, part.vertex_attributes.get("color")
        # Where a file has texture coordinates but no material, trimesh makes up a grey texture.
        made_up = material.image is not None and hash(material) == hash(empty_material())
        tint = 1 if own is None else trimesh.visual.to_rgba(own)[part.faces, :3] / 255
        if own is not None and made_up:
            corners[..., :3] = tint
        elif material.image is not None and visual.uv is not None:
            return _textured(visual.uv[part.faces], material, passed_over)
        else:
            if material.image is not None:
                passed_over.append("a texture on faces without texture coordinates")
            corners[..., :3] = tint * material.diffuse[:3] / 255
    elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind == "face":
        corners[..., :3] = visual.face_colors[:, None, :3] / 255
    elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind == "vertex":
        corners[..., :3] = visual.vertex_colors[part.faces, :3] / 255
    return Paint(corners)


def _textured(uv: np.ndarray, material: SimpleMaterial, passed_over: list[str]) -> Paint:
    """The texture replaces `Kd`, as in Blender, whose exports keep an unrelated `Kd` beside it."""
    options, texture = texture_options(material), material.image.convert("RGBA")

    def pair(option: str, defaults: tuple[float, float]) -> list[float]:
        given = [float(word) for word in options.get(option, [])[:2]]
        return [*given, *defaults[len(given) :]]

    uv = uv[..., :2] * pair("-s", (1, 1)) + pair("-o", (0, 0))
    if "-mm" in options:
        base, gain = pair("-mm", (0, 1))
        levels = (255 * base + gain * np.asarray(texture)).round().clip(0, 255)
        texture = Image.fromarray(levels.astype(np.uint8))
    if any(pair("-t", (0, 0))):
        passed_over.append("the turbulence of map_Kd -t")
    wrap: Wrap = "clamp" if options.get("-clamp") == ["on"] else "repeat"
    return Paint(np.dstack([np.ones((len(uv), 3, 3)), uv]), texture, (wrap, wrap))


def _wrapped(places: np.ndarray, wrap: Wrap) -> np.ndarray:
    if wrap == "mirror":
        return 1 - abs(places % 2 - 1)
    return places.clip(0, 1) if wrap == "clamp" else places % 1
