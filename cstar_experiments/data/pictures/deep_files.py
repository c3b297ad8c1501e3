"""Pictures with more than 8 bits to a sample, and the TIFFs that Pillow cannot read.

The `InputError`s here hold the cause alone. `pictures` adds the name of the file.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from cstar_experiments.errors import InputError

_TAG = ExifTags.Base
#: The compressions of every build of Pillow: none, fax, LZW, JPEG, Deflate and PackBits.
_USUAL_CODECS = {1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946}
#: Most builds also have LZMA and Zstandard, and fail alike on damage and on their absence.
_LIKELY_CODECS = {34925, 50000}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
#: The kind of extra sample that is opacity, and has not been multiplied into the colours.
_ALPHA = 2


def eight_bit(picture: Image.Image, tags: Mapping[int, Any], path: Path) -> Image.Image:
    """Scales deep samples, which Pillow would clip. `tags` is empty unless the file is a TIFF."""
    bits = _first(tags, _TAG.BitsPerSample, 8)
    if picture.mode[0] in "IF":
        levels = np.asarray(picture)
        if bits == 32 and _first(tags, _TAG.SampleFormat, 1) == 1:
            levels = levels.view(np.uint32)  # Pillow holds unsigned samples as signed ones.
        scaled = _scaled(levels, tags)
        scaled.info["icc_profile"] = picture.info.get("icc_profile")
        return scaled
    if bits == 16 and picture.mode in ("RGB", "RGBA"):
        # Pillow keeps the high byte alone, which is all but empty in 12-bit colours.
        stated = _first(tags, _TAG.MaxSampleValue, 0)
        if 0 < stated < 2**15 or (not stated and np.asarray(picture)[..., :3].max() < 16):
            return tiff_beyond_pillow(path, picture.width * picture.height, True) or picture
    return picture


def tiff_beyond_pillow(path: Path, max_pixels: int, decode: bool) -> Image.Image | None:
    """With `decode`, reads such samples as float colours. None means damaged, or not a TIFF."""
    try:
        with _quiet(), tifffile.TiffFile(path) as file:
            page = file.pages.first
            likely = page.compression in _LIKELY_CODECS
            if page.compression not in _USUAL_CODECS and not (likely and decode):
                raise InputError(
                    f"{'it is damaged, or ' * likely}the installed Pillow has no codec for its "
                    f"compression, {_name(page.compression)}. Save it as PNG, or as TIFF with "
                    "Deflate"
                )
            if not decode:
                return None
            if page.imagewidth * page.imagelength > max_pixels:
                raise Image.DecompressionBombError
            levels, tags = _samples(page), {tag.code: tag.value for tag in page.tags.values()}
    except (InputError, Image.DecompressionBombError):
        raise
    except Exception:  # tifffile lets any kind of exception through from a damaged file.
        return None
    picture = _scaled(levels, tags)
    picture.info["icc_profile"] = tags.get(_TAG.InterColorProfile)
    picture.getexif()[_TAG.Orientation] = int(tags.get(_TAG.Orientation, 1))
    return ImageOps.exif_transpose(picture)


def _samples(page: tifffile.TiffPage) -> np.ndarray:
    """height × width for greys, or height × width × 3 or 4 for colours."""
    count, meaning = page.samplesperpixel, page.photometric
    layout = f"{count} samples of {page.bitspersample} bits to a pixel"
    grey = count == 1 and meaning in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    colour = meaning == _RGB and count == 3 + (page.extrasamples == (_ALPHA,))
    if not (grey or colour) or page.imagedepth > 1:
        raise InputError(f"it has {layout} ({_name(meaning)}), not greys or RGB")
    try:
        levels = page.asarray()
    except (ValueError, NotImplementedError, ImportError) as error:
        if "imagecodecs" not in str(error):
            raise
        raise InputError(
            f"{layout}, with compression {_name(page.compression)}, need a codec that is absent. "
            "Run 'pip install imagecodecs', or save it as PNG"
        ) from error
    return np.moveaxis(levels, 0, -1) if page.axes[0] == "S" else levels


def _scaled(levels: np.ndarray, tags: Mapping[int, Any]) -> Image.Image:
    colours = levels[..., :3] if levels.ndim == 3 else levels
    finite = colours[np.isfinite(colours)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    if levels.dtype.kind == "f":
        white = _float_white(finite, high)
    else:
        white = _integer_white(high, tags) if tags else 65535
    # Resampling overshoots a little, but signed data has no evident black.
    if white is None or low < -(white if levels.dtype.kind == "f" else high) / 4:
        raise InputError(
            f"its values run from {low:g} to {high:g}, and it does not say which are black and "
            "white. Scale them to run from 0 to 1 as floats, or save it with 8 bits"
        )
    shares = (np.nan_to_num(levels) / white).clip(0, 1)
    if levels.shape[2:] == (4,) and levels.dtype.kind == "f" and levels[..., 3].max() <= 1:
        shares[..., 3] = levels[..., 3].clip(0, 1)
    if _first(tags, _TAG.PhotometricInterpretation, _BLACK_IS_ZERO) == _WHITE_IS_ZERO:
        shares = 1 - shares
    return Image.fromarray(np.round(255 * shares).astype(np.uint8))


def _float_white(values: np.ndarray, high: float) -> int | None:
    if high <= 2:
        return 1
    # Fractions a little above 1 could as well be highlights as a dark picture on the other scale.
    return 255 if high <= 300 and (high >= 16 or not (values % 1).any()) else None


def _integer_white(high: float, tags: Mapping[int, Any]) -> int:
    bits, stated = _first(tags, _TAG.BitsPerSample, 16), _first(tags, _TAG.MaxSampleValue, 0)
    if stated >= max(high, 1):
        return 2 ** max(8, stated.bit_length()) - 1
    if bits > 16:
        # Arrays of plain integers are saved with 32 or 64 bits, whatever their range.
        bits = next((depth for depth in (8, 16, 32) if high < 2**depth), bits)
    # Brightening by a guess would put the dark pictures of a 16-bit set on a scale of their own.
    if bits >= 16 and 0 < high < 2 ** (bits - 4):
        raise InputError(
            f"its values reach only {high:g} of the {2**bits - 1} that {bits} bits hold, so it "
            "would be nearly black. Scale them, or state white in its MaxSampleValue tag, as "
            "'tiffset -s 281 4095 FILE' does for a 12-bit camera"
        )
    return 2**bits - 1


def _first(tags: Mapping[int, Any], tag: int, default: int) -> int:
    """A tag's value for the first sample of a pixel."""
    return int(np.ravel(tags.get(tag, default))[0])


def _name(code: int) -> str:
    return getattr(code, "name", f"number {code}")


@contextmanager
def _quiet() -> Iterator[None]:
    """tifffile logs what it finds in a damaged file, which our one message already covers."""
    log = logging.getLogger("tifffile")
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before
