import struct

import numpy as np
import pytest
import tifffile

from cstar_experiments.data.pictures.files import read_picture
from cstar_experiments.errors import InputError

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]
TWELVE_BITS = {"extratags": [(281, "H", 1, 4095)]}


def written(folder, levels, retag=None, **options):
    options = {"photometric": "rgb" if levels.ndim == 3 else "minisblack"} | options
    tifffile.imwrite(folder / "a.tif", levels, **options)
    with tifffile.TiffFile(folder / "a.tif", mode="r+") as file:
        for name, value in (retag or {}).items():
            file.pages.first.tags[name].overwrite(value)
    return folder / "a.tif"


def twelve(levels):
    return np.round(levels / 255 * 4095).astype(np.uint16)


def test_packed_12_bit_greys(tmp_path):
    pairs = twelve(GREY).reshape(-1, 2).tolist()
    packed = b"".join(struct.pack(">I", left << 12 | right)[1:] for left, right in pairs)
    rows = np.frombuffer(packed, np.uint8).reshape(6, 15)
    path = written(tmp_path, rows, {"BitsPerSample": 12, "ImageWidth": 10})
    np.testing.assert_array_equal(read_picture(path)[..., 0], GREY)


CASES = {
    "12 of 16 bits": (twelve(GREY), TWELVE_BITS),
    "12-bit colours": (twelve(COLOUR), TWELVE_BITS),
    "16-bit colours": (COLOUR * np.uint16(257), {}),
    "floats to 255": (np.float32(GREY), {}),
    "doubles to 255": (COLOUR + 0.25, {}),
    "float colours": (np.float32(COLOUR / 255), {"compression": "zlib"}),
    "planes": (np.float32(COLOUR).transpose(2, 0, 1), {"planarconfig": "separate"}),
    "opaque floats": (np.dstack([COLOUR, np.ones((6, 10))]), {"extrasamples": ["unassalpha"]}),
    "turned doubles": (np.rot90(GREY / 255), {"extratags": [(274, "H", 1, 6)]}),
    "plain integers": (np.int32(GREY), {}),
    "32 bits": (GREY * np.uint32(0x01010101), {}),
    "white is zero": (~GREY * np.uint16(257), {"photometric": "miniswhite"}),
}


@pytest.mark.parametrize(("levels", "options"), CASES.values(), ids=CASES)
def test_deep_tiffs_look_like_their_8_bit_copies(tmp_path, levels, options):
    expected = COLOUR if levels.ndim == 3 else np.dstack([GREY] * 3)
    np.testing.assert_array_equal(read_picture(written(tmp_path, levels, **options)), expected)


def test_floats_that_overshoot_are_clipped(tmp_path):
    path = written(tmp_path, np.float32([[-0.05, 0.2, 1.1, np.nan]]))
    assert read_picture(path)[0, :, 0].tolist() == [0, 51, 255, 0]


@pytest.mark.parametrize(
    ("levels", "retag", "cause"),
    [
        (twelve(GREY), {}, "nearly black.*MaxSampleValue"),
        (twelve(COLOUR), {}, "nearly black"),
        (np.float32([[0, 900]]), {}, "run from 0 to 900"),
        (np.float32([[-1, 1]]), {}, "run from -1 to 1"),
        (GREY, {"Compression": 34887}, "no codec for its compression, LERC"),
        (GREY, {"Compression": 50002}, "no codec for its compression, JPEGXL"),
        (GREY, {"Compression": 8}, "corrupt"),
        (np.float32(COLOUR), {"PhotometricInterpretation": 1}, "3 samples of 32 bits"),
        (np.float32(COLOUR), {"ImageWidth": 60000, "ImageLength": 60000}, "150 million"),
    ],
)
def test_a_tiff_that_cannot_be_shown_is_refused_with_the_cause(tmp_path, levels, retag, cause):
    with pytest.raises(InputError, match=f"a.tif.*{cause}"):
        read_picture(written(tmp_path, levels, retag))
