"""The colours of glTF and OBJ files, as seen in a photograph of a square."""

import base64
import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from cstar_experiments.data.scenes.cameras import Camera, orbit_pose
from cstar_experiments.data.scenes.meshes import RADIUS, read_model
from cstar_experiments.errors import InputError

RED, GREEN, BLUE, GREY = [255, 0, 0], [0, 255, 0], [0, 0, 255], [128, 128, 128]
CORNERS = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
#: glTF's v runs downward.
UV = np.float32([[0, 1], [1, 1], [1, 0], [0, 0]])
TEXTURED = {"baseColorTexture": {"index": 0}}


def seen(path):
    """Unshaded colours at the middles of the square's quarters, in reading order."""
    camera = Camera(2, 2, focal=4 / (RADIUS / np.sqrt(2)), column=0.5, row=0.5)
    picture = read_model(path).photograph(camera, orbit_pose(-90, 0, 4))
    return picture[..., :3].reshape(4, 3) / (0.7 + 0.3 * 0.48)


def texture(path):
    quarters = np.uint8([[RED, GREEN], [BLUE, GREY]])
    Image.fromarray(quarters.repeat(8, 0).repeat(8, 1)).save(path)


def gltf(folder, base=None, attributes=None, material=None, sampler=None):
    texture(folder / "my texture.png")
    arrays = {"POSITION": CORNERS, "TEXCOORD_0": UV} | (attributes or {})
    primitive = {"attributes": {name: index for index, name in enumerate(arrays)}}
    header = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "images": [{"uri": "my%20texture.png"}],
        "textures": [{"source": 0, "sampler": 0}],
        "samplers": [sampler or {}],
    } | {key: [] for key in ("buffers", "bufferViews", "accessors")}
    if base is not None:
        primitive["material"] = 1
        header["materials"] = [{}, {"pbrMetallicRoughness": base} | (material or {})]
    for index, array in enumerate(arrays.values()):
        array = array[[0, 1, 2, 0, 2, 3]]
        uri = "data:application/octet-stream;base64," + base64.b64encode(array.tobytes()).decode()
        header["buffers"].append({"uri": uri, "byteLength": array.nbytes})
        header["bufferViews"].append({"buffer": index, "byteLength": array.nbytes})
        kind = {"componentType": {1: 5121, 2: 5123, 4: 5126}[array.itemsize]}
        shape = {"count": 6, "type": f"VEC{array.shape[1]}", "normalized": array.itemsize < 4}
        header["accessors"].append({"bufferView": index} | kind | shape)
    (folder / "square.gltf").write_text(json.dumps(header))
    return folder / "square.gltf"


def transformed(**transform):
    return {"baseColorTexture": {"index": 0, "extensions": {"KHR_texture_transform": transform}}}


def test_vertex_colours_beside_a_white_material(tmp_path):
    square = trimesh.Trimesh(CORNERS, [[0, 1, 2], [0, 2, 3]])
    white = trimesh.visual.material.PBRMaterial(baseColorFactor=[255] * 4)
    square.visual = trimesh.visual.TextureVisuals(material=white)
    square.visual.vertex_attributes["color"] = np.uint8([[*RED, 255]] * 4)
    square.export(tmp_path / "red.glb")
    np.testing.assert_allclose(seen(tmp_path / "red.glb"), [RED] * 4, atol=1)


# In sRGB, light of 0.002, 0.25, 0.5 and 0.75 is 6.6, 137, 187.5 and 224.6; 128 is light of 0.216.
GLTF_CASES = {
    "factor": ({"base": {"baseColorFactor": [0.5, 0.002, 1, 1]}}, [[187.5, 6.6, 255]] * 4),
    "no factor": ({"base": {}}, [[255] * 3] * 4),
    "16-bit colours": (
        {"attributes": {"COLOR_0": np.uint16([[32768, 131, 0, 65535]] * 4)}},
        [[187.5, 6.6, 0]] * 4,
    ),
    "blended as light": (
        {"attributes": {"COLOR_0": CORNERS}},
        [[137, 224.6, 0], [224.6, 224.6, 0], [137, 137, 0], [224.6, 137, 0]],
    ),
    "texture": ({"base": TEXTURED}, [RED, GREEN, BLUE, GREY]),
    "all three": (
        {
            "base": TEXTURED | {"baseColorFactor": [0.5, 1, 1, 1]},
            "attributes": {"COLOR_0": np.float32([[0.5, 0.5, 1]] * 4)},
        },
        [[137, 0, 0], [0, 187.5, 0], BLUE, [65.7, 92.4, 128]],
    ),
    "second coordinates": (
        {
            "base": {"baseColorTexture": {"index": 0, "texCoord": 1}},
            "attributes": {"TEXCOORD_1": np.uint16(65535 * (1 - UV))},
        },
        [GREY, BLUE, GREEN, RED],
    ),
    "shifted": ({"base": transformed(offset=[0.5, 0])}, [GREEN, RED, GREY, BLUE]),
    "turned": ({"base": transformed(rotation=np.pi / 2)}, [BLUE, RED, GREY, GREEN]),
    "clamped and mirrored": (
        {"base": transformed(offset=[1, 1]), "sampler": {"wrapS": 33071, "wrapT": 33648}},
        [GREY, GREY, GREEN, GREEN],
    ),
    "specular and glossy": (
        {
            "base": {},
            "material": {
                "extensions": {
                    "KHR_materials_pbrSpecularGlossiness": {"diffuseFactor": [0, 0.25, 0, 1]}
                }
            },
        },
        [[0, 137, 0]] * 4,
    ),
}


@pytest.mark.parametrize(("options", "expected"), GLTF_CASES.values(), ids=GLTF_CASES)
def test_gltf_colours_are_those_of_the_specification(tmp_path, options, expected):
    np.testing.assert_allclose(seen(gltf(tmp_path, **options)), expected, atol=1)


def test_a_sampler_alone_makes_new_views(tmp_path):
    models = [read_model(gltf(tmp_path, TEXTURED, sampler={"wrapS": s})) for s in (10497, 33071)]
    assert models[0].fingerprint() != models[1].fingerprint()


def test_what_is_not_drawn_of_a_gltf_is_named(tmp_path):
    path = gltf(tmp_path, TEXTURED, material={"alphaMode": "MASK"})
    (tmp_path / "my texture.png").write_text("?")
    assert read_model(path).passed_over == ["transparency", "a texture that could not be decoded"]
    header = json.loads(path.read_text()) | {"extensionsUsed": ["EXT_meshopt_compression"]}
    del header["buffers"][0]["uri"]
    path.write_text(json.dumps(header))
    with pytest.raises(InputError, match="square.gltf.*EXT_meshopt_compression"):
        read_model(path)


def obj(folder, material, colour=""):
    texture(folder / "2 tone.png")
    (folder / "square.mtl").write_text(f"newmtl paint\n{material}\nnewmtl other\nKd 0 0 0\n")
    corners = "".join(f"v {x} {y} 0{colour}\nvt {x} {y}\n" for x, y, _ in CORNERS)
    faces = "usemtl paint\nf 1/1 2/2 3/3 4/4\n"
    (folder / "square.obj").write_text(f"mtllib square.mtl\n{corners}{faces}")
    return folder / "square.obj"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-bm 0.5 -blendu off -imfchan l", [RED, GREEN, BLUE, GREY]),
        ("-s 3 3 1", [GREY, BLUE, GREEN, RED]),
        ("-o .5 0 0 -s 1 -1 1", [GREY, BLUE, GREEN, RED]),
        ("-o 0.5 -clamp on", [GREEN, GREEN, GREY, GREY]),
        ("-mm 0.2 0.4", [[153, 51, 51], [51, 153, 51], [51, 51, 153], [102] * 3]),
    ],
)
def test_the_options_of_map_kd_are_applied(tmp_path, options, expected):
    path = obj(tmp_path, f"Kd 0.6 0.6 0.6\nmap_Kd {options} 2 tone.png")
    np.testing.assert_allclose(seen(path), expected, atol=1)


def test_an_objs_vertex_colours_show_with_or_without_a_material(tmp_path):
    path = obj(tmp_path, "Kd 1 0 1", colour=" 1 1 0")
    np.testing.assert_allclose(seen(path), [RED] * 4, atol=1)
    path.with_suffix(".mtl").unlink()
    np.testing.assert_allclose(seen(path), [[255, 255, 0]] * 4, atol=1)
