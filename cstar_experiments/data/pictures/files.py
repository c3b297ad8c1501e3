"""Image files as 8-bit RGB arrays that look as they do in a viewer.

Pillow reads most files. Samples of more than 8 bits are scaled here, and tifffile reads the TIFFs
that Pillow cannot. The private functions raise an `InputError` with the cause alone, to which
`_decode` adds the file's name.
"""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from cstar_experiments.errors import InputError

MAX_PIXELS = 150_000_000

register_heif_opener()

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF", "JPEG2000")
_SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS}

_TAG = ExifTags.Base
#: The compressions of every build of Pillow: none, fax, LZW, JPEG, Deflate and PackBits.
_USUAL_CODECS = {1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946}
#: Most builds also have LZMA and Zstandard, and fail alike on damage and on their absence.
_LIKELY_CODECS = {34925, 50000}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
#: The kind of extra sample that is opacity, and has not been multiplied into the colours.
_ALPHA = 2


def visible_entries(folder: Path) -> list[Path]:
    """The files and folders directly in `folder`, sorted by name, without hidden ones."""
    try:
        paths = sorted(folder.iterdir(), key=lambda path: path.name)
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    return [path for path in paths if not path.name.startswith(".")]


def picture_files(folder: Path) -> list[Path]:
    """The pictures directly in `folder`, by name. Hidden files and other files are ignored."""
    paths = visible_entries(folder)
    return [path for path in paths if path.suffix.lower() in _SUFFIXES and not path.is_dir()]


def read_picture(
    path: Path, size: tuple[int, int] | None = None, *, upright: bool = True
) -> np.ndarray:
    """The picture as uint8 height × width × 3: upright, in sRGB, and on white if transparent.

    With `size`, as (height, width), it is cropped about its centre to that shape and resized.
    Without `upright`, the EXIF orientation of a photograph is not applied.
    """
    picture = np.asarray(_decode(path, size, upright))
    return picture if size is None else fit_picture(picture, size)


def fit_picture(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Crops a picture about its centre to the shape of `size`, (height, width), and resizes it."""
    return np.asarray(ImageOps.fit(Image.fromarray(picture), size[::-1], Image.Resampling.LANCZOS))


def _decode(path: Path, size: tuple[int, int] | None, upright: bool) -> Image.Image:
    try:
        # Pillow warns of odd metadata, and of sizes that are within our limit.
        with warnings.catch_warnings(action="ignore"):
            return _as_displayed(_load(path, size, upright))
    except InputError as error:
        raise InputError(f"Cannot read the image {path}: {error}.") from error
    except Image.DecompressionBombError as error:
        limit = f"{MAX_PIXELS // 10**6} million pixels"
        raise InputError(f"The image {path} is larger than the limit of {limit}.") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"The image {path} is corrupt, or not an image.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"it is corrupt ({str(error).strip()})"
        raise InputError(f"Cannot read the image {path}: {cause}.") from error


def _load(path: Path, size: tuple[int, int] | None, upright: bool) -> Image.Image:
    """The picture with 8 bits to a sample."""
    try:
        with Image.open(path, formats=_FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if size is not None:
                # JPEG decodes much faster at a reduced scale; the margin keeps the resize sharp.
                file.draft(None, (4 * max(size),) * 2)
            picture = ImageOps.exif_transpose(file) if upright else file.copy()
            return _eight_bit(picture, getattr(file, "tag_v2", {}), path)
    except OSError as error:
        unknown = isinstance(error, Image.UnidentifiedImageError)
        if tiff := _read_with_tifffile(path, MAX_PIXELS, decode=unknown):
            return tiff
        raise


def _as_displayed(picture: Image.Image) -> Image.Image:
    """A picture of any 8-bit mode as sRGB, on white where it is transparent."""
    profile = picture.info.get("icc_profile")
    alpha = None
    if picture.has_transparency_data:
        picture = picture.convert("LA" if picture.mode in ("L", "LA") else "RGBA")
        alpha = picture.getchannel("A")
    colours = picture.convert({"L": "L", "LA": "L", "CMYK": "CMYK"}.get(picture.mode, "RGB"))
    if profile:
        # Viewers ignore a profile that is damaged or made for another mode.
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            colours = (
                ImageCms.profileToProfile(colours, io.BytesIO(profile), srgb, outputMode="RGB")
                or colours
            )
    shown = Image.new("RGB", picture.size, "white")
    shown.paste(colours.convert("RGB"), mask=alpha)
    return shown


def _eight_bit(picture: Image.Image, tags: Mapping[int, Any], path: Path) -> Image.Image:
    """Scales deep samples, which Pillow would clip. `tags` is empty unless the file is a TIFF."""
    bits = _first_value(tags, _TAG.BitsPerSample, 8)
    if picture.mode[0] in "IF":
        levels = np.asarray(picture)
        if bits == 32 and _first_value(tags, _TAG.SampleFormat, 1) == 1:
            levels = levels.view(np.uint32)  # Pillow holds unsigned samples as signed ones.
        scaled = _scaled_to_bytes(levels, tags)
        scaled.info["icc_profile"] = picture.info.get("icc_profile")
        return scaled
    if bits == 16 and picture.mode in ("RGB", "RGBA"):
        # Pillow keeps the high byte alone, which is all but empty in 12-bit colours.
        stated = _first_value(tags, _TAG.MaxSampleValue, 0)
        if 0 < stated < 2**15 or (not stated and np.asarray(picture)[..., :3].max() < 16):
            pixels = picture.width * picture.height
            return _read_with_tifffile(path, pixels, decode=True) or picture
    return picture


def _read_with_tifffile(path: Path, max_pixels: int, decode: bool) -> Image.Image | None:
    """Reads a TIFF that Pillow cannot, or returns None if it is damaged or no TIFF.

    Without `decode`, it only checks whether a missing codec explains Pillow's failure.
    """
    try:
        with _quiet_tifffile(), tifffile.TiffFile(path) as file:
            page = file.pages.first
            likely = page.compression in _LIKELY_CODECS
            if page.compression not in _USUAL_CODECS and not (likely and decode):
                doubt = "it is damaged, or " if likely else ""
                raise InputError(
                    f"{doubt}the installed Pillow has no codec for its "
                    f"compression, {_code_name(page.compression)}. Save it as PNG, or as TIFF with "
                    "Deflate"
                )
            if not decode:
                return None
            if page.imagewidth * page.imagelength > max_pixels:
                raise Image.DecompressionBombError
            levels, tags = _tiff_samples(page), {tag.code: tag.value for tag in page.tags.values()}
    except (InputError, Image.DecompressionBombError):
        raise
    except Exception:  # tifffile lets any kind of exception through from a damaged file.
        return None
    picture = _scaled_to_bytes(levels, tags)
    picture.info["icc_profile"] = tags.get(_TAG.InterColorProfile)
    picture.getexif()[_TAG.Orientation] = int(tags.get(_TAG.Orientation, 1))
    return ImageOps.exif_transpose(picture)


def _tiff_samples(page: tifffile.TiffPage) -> np.ndarray:
    """height × width for greys, or height × width × 3 or 4 for colours."""
    count, meaning = page.samplesperpixel, page.photometric
    layout = f"{count} samples of {page.bitspersample} bits to a pixel"
    grey = count == 1 and meaning in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    has_alpha = page.extrasamples == (_ALPHA,)
    colour = meaning == _RGB and count == (4 if has_alpha else 3)
    if not (grey or colour) or page.imagedepth > 1:
        raise InputError(f"it has {layout} ({_code_name(meaning)}), not greys or RGB")
    try:
        levels = page.asarray()
    except (ValueError, NotImplementedError, ImportError) as error:
        if "imagecodecs" not in str(error):
            raise
        raise InputError(
            f"{layout}, with compression {_code_name(page.compression)}, need a codec that is "
            "absent. Run 'pip install imagecodecs', or save it as PNG"
        ) from error
    return np.moveaxis(levels, 0, -1) if page.axes[0] == "S" else levels


def _scaled_to_bytes(levels: np.ndarray, tags: Mapping[int, Any]) -> Image.Image:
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
    if _first_value(tags, _TAG.PhotometricInterpretation, _BLACK_IS_ZERO) == _WHITE_IS_ZERO:
        shares = 1 - shares
    return Image.fromarray(np.round(255 * shares).astype(np.uint8))


def _float_white(values: np.ndarray, high: float) -> int | None:
    """The value of white in a float image: 1, 255, or None if it is unclear."""
    if high <= 2:
        return 1
    # Fractions a little above 1 could as well be highlights as a dark picture on the other scale.
    return 255 if high <= 300 and (high >= 16 or not (values % 1).any()) else None


def _integer_white(high: float, tags: Mapping[int, Any]) -> int:
    """The value of white in an integer TIFF, from its tags and its `high`est sample."""
    bits, stated = (
        _first_value(tags, _TAG.BitsPerSample, 16),
        _first_value(tags, _TAG.MaxSampleValue, 0),
    )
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


def _first_value(tags: Mapping[int, Any], tag: int, default: int) -> int:
    """A tag's value for the first sample of a pixel."""
    return int(np.ravel(tags.get(tag, default))[0])


def _code_name(code: int) -> str:
    return getattr(code, "name", f"number {code}")


@contextmanager
def _quiet_tifffile() -> Iterator[None]:
    """tifffile logs what it finds in a damaged file, which our one message already covers."""
    log = logging.getLogger("tifffile")
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before
