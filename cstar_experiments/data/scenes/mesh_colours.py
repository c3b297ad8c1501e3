"""The colours of a mesh's parts, from its materials and textures.

OBJ, PLY, OFF and STL give sRGB colours, which `paint_of` reads. glTF has its own rules, in `Gltf`.
"""

import codecs
import copy
import io
import json
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual.material import SimpleMaterial, empty_material

Wrap = Literal["repeat", "clamp", "mirror"]

#: The colour of a surface that has none.
GREY = 0.6

_NUMBER = r"(?: +[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?= ))"
#: One option of a texture in an MTL file: up to three numbers, up to two, or one word.
_OPTION = (
    rf"-(?:[sot]{_NUMBER}{{1,3}}|mm{_NUMBER}{{1,2}}"
    r"|(?:blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type) +\S+) +"
)
_MAP_KD = re.compile(rf"^map_Kd +((?:{_OPTION})+)(.+)$".encode(), re.IGNORECASE | re.MULTILINE)
_WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression")
_TRIANGLE_FAN = 6
#: A GLB starts with its magic, version and length, then the length and the type of its header.
_GLB_START = struct.Struct("<4sIII4s")


@dataclass(frozen=True)
class Paint:
    """The colours of one part of a mesh: at its faces' corners, and from a texture."""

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
            blended = blended * (_to_linear(texels) if self.linear else texels)
        return _to_srgb(blended) if self.linear else blended


def _to_srgb(light: np.ndarray) -> np.ndarray:
    """
    >>> (255 * _to_srgb(np.array([0, 0.002, 0.5, 1]))).round().tolist()
    [0.0, 7.0, 188.0, 255.0]
    """
    light = light.clip(0, 1)
    # 1.055 x − 0.055, arranged so that white is exactly 1.
    return np.where(light <= 0.0031308, 12.92 * light, 1 + 1.055 * (light ** (1 / 2.4) - 1))


def _to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def paint_of(part: trimesh.Trimesh, passed_over: list[str]) -> Paint:
    """The paint of a part in any format but glTF. What it cannot draw is added to `passed_over`."""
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
    options, texture = _texture_options(material), material.image.convert("RGBA")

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


class Assets(trimesh.resolvers.FilePathResolver):
    """Finds materials and textures, and notes those that trimesh would drop in silence."""

    def __init__(self, mesh: Path) -> None:
        # ShapeNet's textures are outside the mesh's folder, in `../images`.
        super().__init__(str(mesh), allow_anywhere=True)
        self.passed_over: list[str] = []
        self._textures: set[str] = set()

    def get(self, name: str) -> bytes:
        content = self._read(name)
        if name.lower().endswith(".mtl"):
            text = trimesh.util.decode_text(content)
            self._textures |= set(re.findall(r"(?im)^map_Kd +(.+)$", text))
        elif name in self._textures:
            try:
                Image.open(io.BytesIO(content))
            except OSError:
                self.passed_over.append(f"the unreadable texture {name}")
        return content

    def _read(self, name: str) -> bytes:
        # Exporters quote names with spaces, and glTF writes them as URIs.
        plain = name.replace("\\", "/")
        for spelling in dict.fromkeys([plain, plain.strip('"'), unquote(plain)]):
            try:
                return normalised_text(spelling, super().get(spelling))
            except OSError:
                continue
        self.passed_over.append(f"the absent file {name}")
        raise FileNotFoundError(f"it refers to '{name}', which is missing")


def normalised_text(name: str, content: bytes) -> bytes:
    """Rewrites an OBJ or MTL file so that trimesh reads all of it. Others pass unchanged.

    trimesh skips a record that follows a BOM or an indent, or has a tab in it.
    """
    if not name.lower().endswith((".obj", ".mtl")):
        return content
    lines = content.removeprefix(codecs.BOM_UTF8).replace(b"\t", b" ").splitlines()
    content = b"\n".join(line.strip() for line in lines)
    # It takes a texture's options for part of the file name, but keeps records it does not know.
    return _MAP_KD.sub(rb"texture_options \1\nmap_Kd \2", content)


def _texture_options(material: trimesh.visual.material.SimpleMaterial) -> dict[str, list[str]]:
    """The options of the material's `map_Kd`, each with the words that follow it."""
    text = " ".join(material.kwargs.get("texture_options", [])).lower() + " "
    return {words[0]: words[1:] for words in map(str.split, re.findall(_OPTION, text))}


class Gltf:
    """A glTF file's base colours: vertex colours × factor × texture, multiplied as linear light.

    trimesh reads the geometry and decodes the images. It rounds factors to 8 bits, and drops
    samplers and the vertex colours beside a material, so those come from the file's own header.
    """

    def __init__(self, content: bytes, binary: bool) -> None:
        self._chunks = None
        if binary:
            if content[:8] != b"glTF\2\0\0\0" or len(content) < _GLB_START.size:
                raise ValueError("it is not a GLB file of version 2")
            end = _GLB_START.size + _GLB_START.unpack_from(content)[3]
            content, self._chunks = content[_GLB_START.size : end], content[end:]
        self._header = dict(json.loads(trimesh.util.decode_text(content).lstrip("\ufeff")))

    def for_trimesh(self) -> bytes:
        """The file, with materials named by number and colours as attributes that stay raw."""
        header = copy.deepcopy(self._header)
        materials = header.get("materials", [])
        for primitive in _gltf_primitives(header):
            attributes = primitive["attributes"]
            _, texture = _base_colour(
                materials[primitive["material"]] if "material" in primitive else {}
            )
            chosen = (texture | _transform(texture)).get("texCoord", 0)
            for raw, name in [("_COLOUR", "COLOR_0"), ("_UV", f"TEXCOORD_{chosen}")]:
                attributes.pop(raw, None)
                if name in attributes:
                    attributes[raw] = attributes[name]
        for number, material in enumerate(materials):
            _, texture = _base_colour(material)
            base = {"baseColorTexture": texture} if texture else {}
            materials[number] = {"name": str(number), "pbrMetallicRoughness": base}
        text = json.dumps(header).encode()
        if self._chunks is None:
            return text
        text += b" " * (-len(text) % 4)
        length = _GLB_START.size + len(text) + len(self._chunks)
        return _GLB_START.pack(b"glTF", 2, length, len(text), b"JSON") + text + self._chunks

    def paint_of(self, part: trimesh.Trimesh, passed_over: list[str]) -> Paint:
        """The paint of a part that trimesh read from `for_trimesh`."""
        corners = np.zeros((len(part.faces), 3, 5))
        raw = {name: np.asarray(values) for name, values in part.vertex_attributes.items()}
        loaded = getattr(part.visual, "material", None)
        material = self._header["materials"][int(loaded.name)] if loaded else {}
        passed_over += _unsupported_effects(material)
        if not loaded and "_COLOUR" not in raw:
            corners[..., :3] = GREY
            return Paint(corners)
        factor, reference = _base_colour(material)
        corners[..., :3] = factor[:3]
        if "_COLOUR" in raw:
            corners[..., :3] *= _normalised(raw["_COLOUR"])[part.faces, :3]
        colours, picture = corners[..., :3], loaded.baseColorTexture if loaded else None
        if picture is not None and "_UV" in raw:
            corners[..., 3:] = _texture_coordinates(raw["_UV"], reference)[part.faces]
            wrap, tinted = self._wrap(reference), bool((colours != 1).any())
            return Paint(corners, picture.convert("RGBA"), wrap, linear=tinted)
        if reference:
            passed_over.append(
                "a texture that could not be decoded"
                if picture is None
                else "a texture on faces without texture coordinates"
            )
        if (colours != colours[:, :1]).any():
            return Paint(corners, linear=True)
        corners[..., :3] = _to_srgb(colours)
        return Paint(corners)

    def compression_hint(self) -> str:
        used = [name for name in _COMPRESSIONS if name in self._header.get("extensionsUsed", [])]
        return f" It uses {used[0]}: export it without compression." if used else ""

    def _wrap(self, reference: dict[str, Any]) -> tuple[Wrap, Wrap]:
        texture = self._header["textures"][reference["index"]]
        sampler = self._header["samplers"][texture["sampler"]] if "sampler" in texture else {}
        across, down = (_WRAPS.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT"))
        return across, down


def _gltf_primitives(header: dict[str, Any]) -> list[dict[str, Any]]:
    primitives = [one for mesh in header.get("meshes", []) for one in mesh["primitives"]]
    if any(primitive.get("mode") == _TRIANGLE_FAN for primitive in primitives):
        raise ValueError("it has triangle fans, which are not supported")
    return primitives


def _base_colour(material: dict[str, Any]) -> tuple[list[float], dict[str, Any]]:
    """The factor, and the reference to the texture, which is empty if there is none."""
    older = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness")
    if older is not None:
        return older.get("diffuseFactor", [1, 1, 1]), older.get("diffuseTexture", {})
    base = material.get("pbrMetallicRoughness", {})
    return base.get("baseColorFactor", [1, 1, 1]), base.get("baseColorTexture", {})


def _transform(reference: dict[str, Any]) -> dict[str, Any]:
    return reference.get("extensions", {}).get("KHR_texture_transform", {})


def _normalised(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind == "f" else values / np.iinfo(values.dtype).max


def _texture_coordinates(raw: np.ndarray, reference: dict[str, Any]) -> np.ndarray:
    uv = _normalised(raw)
    if transform := _transform(reference):
        turn = transform.get("rotation", 0)
        rotation = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
        uv = (uv * transform.get("scale", 1)) @ rotation + transform.get("offset", 0)
    # glTF's v runs downward.
    return np.stack([uv[:, 0], 1 - uv[:, 1]], axis=1)


def _unsupported_effects(material: dict[str, Any]) -> list[str]:
    found = {
        "transparency": material.get("alphaMode", "OPAQUE") != "OPAQUE",
        "emitted light": any(material.get("emissiveFactor", [])),
    }
    return [what for what, present in found.items() if present]
