"""glTF's base colour: vertex colours × factor × texture, multiplied as linear light.

trimesh reads the geometry and decodes the pictures. It rounds factors to 8 bits, and drops samplers
and the vertex colours beside a material, so those are taken from the file's own header.
"""

import copy
import json
import struct
from typing import Any

import numpy as np
import trimesh

from cstar_experiments.data.scenes.paints import GREY, Paint, Wrap, to_srgb

_WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression")
_TRIANGLE_FAN = 6
#: A GLB starts with its magic, version and length, then the length and the type of its header.
_GLB_START = struct.Struct("<4sIII4s")


class Gltf:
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
        for primitive in _primitives(header):
            attributes = primitive["attributes"]
            _, texture = _base(materials[primitive["material"]] if "material" in primitive else {})
            chosen = (texture | _transform(texture)).get("texCoord", 0)
            for raw, name in [("_COLOUR", "COLOR_0"), ("_UV", f"TEXCOORD_{chosen}")]:
                attributes.pop(raw, None)
                if name in attributes:
                    attributes[raw] = attributes[name]
        for number, material in enumerate(materials):
            _, texture = _base(material)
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
        passed_over += _undrawn(material)
        if not loaded and "_COLOUR" not in raw:
            corners[..., :3] = GREY
            return Paint(corners)
        factor, reference = _base(material)
        corners[..., :3] = factor[:3]
        if "_COLOUR" in raw:
            corners[..., :3] *= _normalised(raw["_COLOUR"])[part.faces, :3]
        colours, picture = corners[..., :3], loaded.baseColorTexture if loaded else None
        if picture is not None and "_UV" in raw:
            corners[..., 3:] = _places(raw["_UV"], reference)[part.faces]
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
        corners[..., :3] = to_srgb(colours)
        return Paint(corners)

    def compression_hint(self) -> str:
        used = [name for name in _COMPRESSIONS if name in self._header.get("extensionsUsed", [])]
        return f" It uses {used[0]}: export it without compression." if used else ""

    def _wrap(self, reference: dict[str, Any]) -> tuple[Wrap, Wrap]:
        texture = self._header["textures"][reference["index"]]
        sampler = self._header["samplers"][texture["sampler"]] if "sampler" in texture else {}
        across, down = (_WRAPS.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT"))
        return across, down


def _primitives(header: dict[str, Any]) -> list[dict[str, Any]]:
    primitives = [one for mesh in header.get("meshes", []) for one in mesh["primitives"]]
    if any(primitive.get("mode") == _TRIANGLE_FAN for primitive in primitives):
        raise ValueError("it has triangle fans, which are not supported")
    return primitives


def _base(material: dict[str, Any]) -> tuple[list[float], dict[str, Any]]:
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


def _places(raw: np.ndarray, reference: dict[str, Any]) -> np.ndarray:
    uv = _normalised(raw)
    if transform := _transform(reference):
        turn = transform.get("rotation", 0)
        rotation = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
        uv = (uv * transform.get("scale", 1)) @ rotation + transform.get("offset", 0)
    # glTF's v runs downward.
    return np.stack([uv[:, 0], 1 - uv[:, 1]], axis=1)


def _undrawn(material: dict[str, Any]) -> list[str]:
    found = {
        "transparency": material.get("alphaMode", "OPAQUE") != "OPAQUE",
        "emitted light": any(material.get("emissiveFactor", [])),
    }
    return [what for what, present in found.items() if present]
