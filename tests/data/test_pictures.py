import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from cstar_experiments.data.pictures.files import picture_files, read_picture
from cstar_experiments.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8)
GREY = np.repeat(PIXELS[..., :1], 3, axis=-1)


def reread(picture, path, size=None, **options):
    picture.save(path, **options)
    return read_picture(path, size)


@pytest.mark.parametrize("name", ["a.png", "b.BMP", "c d.tiff", "é.ppm", "f.webp", "g.jp2"])
def test_lossless_formats_give_the_pixels_back(tmp_path, name):
    read = reread(Image.fromarray(PIXELS), tmp_path / name, lossless=True)
    np.testing.assert_array_equal(read, PIXELS, strict=True)
    assert picture_files(tmp_path) == [tmp_path / name]


@pytest.mark.parametrize(
    ("levels", "name"),
    [
        (GREY[..., 0], "8.png"),
        (GREY[..., 0].astype(np.uint16) * 257, "16.png"),
        (GREY[..., 0].astype(np.uint16) * 257, "16.pgm"),
        (GREY[..., 0].astype(np.float32) / 255, "float.tif"),
    ],
)
def test_greys_of_any_depth(tmp_path, levels, name):
    np.testing.assert_array_equal(reread(Image.fromarray(levels), tmp_path / name), GREY)


def test_a_phones_heic_picture_is_read_upright(tmp_path):
    upright = np.full((32, 16, 3), 30, np.uint8)
    upright[:16, :, 0] = 220
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = Image.fromarray(np.rot90(upright))
    read = reread(stored, tmp_path / "a.HEIC", exif=exif.tobytes(), quality=-1, chroma=444)
    np.testing.assert_allclose(read.astype(int), upright, atol=3)
    assert picture_files(tmp_path) == [tmp_path / "a.HEIC"]


def test_cmyk_and_palette(tmp_path):
    picture = Image.fromarray(PIXELS)
    np.testing.assert_array_equal(reread(picture.convert("CMYK"), tmp_path / "a.tif"), PIXELS)
    np.testing.assert_array_equal(reread(picture.quantize(), tmp_path / "a.gif"), PIXELS)


def test_transparency_is_put_on_white(tmp_path):
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0], [0, 0, 0, 51]]], np.uint8)
    expected = [[[10, 20, 30], [255, 255, 255], [204, 204, 204]]]
    assert reread(Image.fromarray(rgba), tmp_path / "a.png").tolist() == expected
    grey = reread(Image.fromarray(rgba[..., 2:]), tmp_path / "b.png")
    assert grey[0, :, 0].tolist() == [30, 255, 204]
    palette = Image.new("P", (1, 1), 0)
    assert reread(palette, tmp_path / "c.png", transparency=0).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_turned_camera_is_undone(tmp_path, name, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.rot90(PIXELS, turns))
    np.testing.assert_array_equal(reread(stored, tmp_path / name, exif=exif, lossless=True), PIXELS)


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = (
        srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    )
    picture = Image.fromarray(PIXELS)
    read = reread(picture, tmp_path / "a.png", icc_profile=red_and_blue_swapped)
    np.testing.assert_allclose(read.astype(int), PIXELS[..., ::-1], atol=2)
    np.testing.assert_array_equal(reread(picture, tmp_path / "b.png", icc_profile=b"?"), PIXELS)


def test_size_crops_about_the_centre(tmp_path):
    picture = Image.fromarray(PIXELS)
    np.testing.assert_array_equal(reread(picture, tmp_path / "a.png", (6, 4)), PIXELS[:, 3:7])
    large = Image.new("RGB", (900, 600), (200, 100, 50))
    small = reread(large, tmp_path / "a.jpg", (4, 5))
    np.testing.assert_allclose(small.astype(int), np.broadcast_to([200, 100, 50], (4, 5, 3)), 0, 2)


def test_other_files_are_passed_over(tmp_path):
    for name in ["b.JPG", "a.png", "._a.png", ".c.png", "notes.txt", "scan.pdf", "Thumbs.db"]:
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    assert [path.name for path in picture_files(tmp_path)] == ["a.png", "b.JPG"]
    with pytest.raises(InputError, match="absent"):
        picture_files(tmp_path / "absent")


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "cut.webp", "cut.tif"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_corrupt_picture_is_named(tmp_path, name, kept):
    path = tmp_path / name
    Image.fromarray(np.tile(PIXELS, (9, 9, 1))).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"{name}.*corrupt"):
        read_picture(path)


@pytest.mark.parametrize("side", [12_500, 100_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(InputError, match="huge.png.*150 million pixels"):
        read_picture(path)
