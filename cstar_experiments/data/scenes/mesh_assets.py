"""The files that a mesh refers to, put in the form that trimesh reads."""

import codecs
import io
import re
from pathlib import Path
from urllib.parse import unquote

import trimesh
from PIL import Image

_NUMBER = r"(?: +[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?= ))"
#: One option of a texture in an MTL file: up to three numbers, up to two, or one word.
_OPTION = (
    rf"-(?:[sot]{_NUMBER}{{1,3}}|mm{_NUMBER}{{1,2}}"
    r"|(?:blendu|blendv|bm|boost|cc|clamp|colorspace|imfchan|texres|type) +\S+) +"
)
_MAP_KD = re.compile(rf"^map_Kd +((?:{_OPTION})+)(.+)$".encode(), re.IGNORECASE | re.MULTILINE)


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
                return tidied(spelling, super().get(spelling))
            except OSError:
                continue
        self.passed_over.append(f"the absent file {name}")
        raise FileNotFoundError(f"it refers to '{name}', which is missing")


def tidied(name: str, content: bytes) -> bytes:
    """trimesh skips an OBJ or MTL record that follows a BOM or an indent, or has a tab in it."""
    if not name.lower().endswith((".obj", ".mtl")):
        return content
    lines = content.removeprefix(codecs.BOM_UTF8).replace(b"\t", b" ").splitlines()
    content = b"\n".join(line.strip() for line in lines)
    # It takes a texture's options for part of the file name, but keeps records it does not know.
    return _MAP_KD.sub(rb"texture_options \1\nmap_Kd \2", content)


def texture_options(material: trimesh.visual.material.SimpleMaterial) -> dict[str, list[str]]:
    """The options of the material's `map_Kd`, each with the words that follow it."""
    text = " ".join(material.kwargs.get("texture_options", [])).lower() + " "
    return {words[0]: words[1:] for words in map(str.split, re.findall(_OPTION, text))}
