"""Picture files as arrays, looking as they do in a viewer."""

import contextlib
import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from cstar_experiments.data.pictures.deep_files import eight_bit, tiff_beyond_pillow
from cstar_experiments.errors import InputError

MAX_PIXELS = 150_000_000

register_heif_opener()

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF", "JPEG2000")
_SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS}


def picture_files(folder: Path) -> list[Path]:
    """The pictures directly in `folder`, by name. Hidden files and other files are passed over."""
    try:
        paths = sorted(folder.iterdir(), key=lambda path: path.name)
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    return [
        path
        for path in paths
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]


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
        raise InputError(f"Cannot read the picture {path}: {error}.") from error
    except Image.DecompressionBombError as error:
        limit = f"{MAX_PIXELS // 10**6} million pixels"
        raise InputError(f"The picture {path} is larger than the limit of {limit}.") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"The picture {path} is corrupt, or not a picture.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"it is corrupt ({str(error).strip()})"
        raise InputError(f"Cannot read the picture {path}: {cause}.") from error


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
            return eight_bit(picture, getattr(file, "tag_v2", {}), path)
    except OSError as error:
        unknown = isinstance(error, Image.UnidentifiedImageError)
        if tiff := tiff_beyond_pillow(path, MAX_PIXELS, decode=unknown):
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
