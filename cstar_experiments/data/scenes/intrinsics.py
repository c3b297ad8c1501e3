"""The keys of a transforms file that describe a camera, as instant-ngp and nerfstudio read them."""

import math
from dataclasses import dataclass
from typing import Any, Self

from cstar_experiments.data.scenes.cameras import Camera
from cstar_experiments.errors import InputError

_PERSPECTIVE = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV")
_FISHEYE = ("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE")
#: In the order of nerfstudio's `distortion_params`.
_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")
#: For each axis, in instant-ngp's order of preference.
_FOCAL_KEYS = {axis: (f"{axis}_fov", f"fl_{axis}", f"camera_angle_{axis}") for axis in "xy"}
#: No camera's numbers come near these, and past them the rays overflow.
_SMALLEST, _LARGEST = 1e-9, 1e9
#: Keys that change the rays, unless they are zero or false.
_UNSUPPORTED = {
    "rolling_shutter": "a rolling shutter",
    "latlong": "a panorama",
    "equirectangular": "a panorama",
    "orthographic": "an orthographic camera",
    "normal_mts_args": "Mitsuba's axes",
    **dict.fromkeys(("k5", "k6"), "OpenCV's rational lens"),
    **dict.fromkeys(("s1", "s2", "s3", "s4", "sx1", "sy1"), "a thin-prism lens"),
    **dict.fromkeys(("skew", "sk_x", "sk_y"), "skewed pixels"),
    **{f"ftheta_p{power}": "an f-theta lens" for power in range(5)},
}


@dataclass(frozen=True)
class Intrinsics:
    """One frame's camera, before the size of its picture is known."""

    numbers: dict[str, float]
    fisheye: bool

    @classmethod
    def read(cls, shared: dict[str, Any], frame: dict[str, Any], where: str) -> Self:
        """The frame's own keys win over those that the file gives for all frames."""
        keys = _spelt_out(shared, where)
        for names in _FOCAL_KEYS.values():
            if any(frame.get(name) is not None for name in names):
                keys = {key: value for key, value in keys.items() if key not in names}
        keys |= _spelt_out(frame, where)
        for key, meaning in _UNSUPPORTED.items():
            if any(value) if isinstance(value := keys.get(key), list) else value:
                raise InputError(f"{where}: '{key}' describes {meaning}, which is not supported.")
        focal_keys = (*_FOCAL_KEYS["x"], *_FOCAL_KEYS["y"])
        if not any(key in keys for key in focal_keys):
            raise InputError(f"{where}: the focal length is missing: give fl_x or camera_angle_x.")
        wanted = (*focal_keys, "w", "h", "cx", "cy", *_COEFFICIENTS)
        numbers = {key: _number(key, keys[key], where) for key in wanted if key in keys}
        fisheye = _is_fisheye(keys, where)
        if fisheye and (numbers.get("p1") or numbers.get("p2")):
            raise InputError(f"{where}: p1 and p2 must be 0 for a fisheye, whose model has none.")
        return cls(numbers, fisheye)

    @property
    def calibrated(self) -> bool:
        """Whether this is a measured camera, where NeRF's and learnit's renders give an angle."""
        return "cx" in self.numbers or "camera_angle_x" not in self.numbers

    def fits(self, height: int, width: int) -> bool:
        """Whether a picture has the shape of w × h, but for rounding each side to whole pixels."""
        h, w = self._size(height, width)
        return abs(height * w - width * h) < w + h

    def camera(self, height: int, width: int) -> Camera:
        """The camera of a picture of this size, which may have been resized from w × h."""
        numbers, (h, w) = self.numbers, self._size(height, width)
        if not self.fits(height, width):
            raise InputError(f"it is {width} × {height} pixels, but w × h is {w} × {h}")
        if not self.calibrated and not numbers.keys() & {"fl_x", "fl_y", "cy"}:
            # Angles hold at any size.
            h, w = height, width
        across, down = self._focal("x", w), self._focal("y", h)
        across, down = across or down, down or across
        # In cx and cy, the top left pixel spans 0 to 1, so its centre is at ½. NeRF's renders put
        # the axis through the centre of pixel w / 2.
        middle = 0.0 if self.calibrated else 0.5
        cx, cy = numbers.get("cx", w / 2 + middle), numbers.get("cy", h / 2 + middle)
        if not numbers.keys() & {"w", "h"} and not (0 <= cx <= w and 0 <= cy <= h):
            raise InputError(
                f"it is {width} × {height} pixels, so cx, cy = {cx:g}, {cy:g} lies outside it. "
                "Give w and h, the size for which the camera was measured"
            )
        lens = {key: numbers[key] for key in _COEFFICIENTS if key in numbers}
        camera = Camera(
            h, w, across, cx - 0.5, cy - 0.5, down / across, fisheye=self.fisheye, **lens
        )
        return camera.stretched(height, width)

    def _size(self, height: int, width: int) -> tuple[int, int]:
        h, w = self.numbers.get("h"), self.numbers.get("w")
        scale = w / width if w else h / height if h else 1
        return max(1, round(h or height * scale)), max(1, round(w or width * scale))

    def _focal(self, axis: str, side: int) -> float:
        """In pixels, or 0 if the file gives none for this axis."""
        degrees, length, radians = map(self.numbers.get, _FOCAL_KEYS[axis])
        if length and not degrees:
            return length
        angle = math.radians(degrees) if degrees else radians
        return Camera.with_angle(side, side, angle).focal if angle else 0.0


def _spelt_out(keys: dict[str, Any], where: str) -> dict[str, Any]:
    """The keys that are not null, with a name for each entry of `distortion_params`."""
    keys = {key: value for key, value in keys.items() if value is not None}
    if (listed := keys.get("distortion_params")) is None:
        return keys
    if not isinstance(listed, list) or len(listed) != len(_COEFFICIENTS):
        raise InputError(f"{where}: distortion_params must list {', '.join(_COEFFICIENTS)}.")
    return keys | dict(zip(_COEFFICIENTS, listed, strict=True))


def _is_fisheye(keys: dict[str, Any], where: str) -> bool:
    model, flag = str(keys.get("camera_model", "OPENCV")).upper(), keys.get("is_fisheye", False)
    if model not in _PERSPECTIVE + _FISHEYE:
        raise InputError(
            f"{where}: camera_model '{keys['camera_model']}' is not supported. "
            f"These are: {', '.join(_PERSPECTIVE + _FISHEYE)}."
        )
    if flag not in (True, False):
        raise InputError(f"{where}: is_fisheye must be true or false; got {flag!r}.")
    return bool(flag) or model in _FISHEYE


def _number(key: str, value: Any, where: str) -> float:
    low, high, expected = -_LARGEST, _LARGEST, "a number"
    if key.startswith("camera_angle"):
        low, high, expected = _SMALLEST, math.pi, "a number of radians below π"
    elif key.endswith("_fov"):
        low, high, expected = _SMALLEST, 180, "a number of degrees below 180"
    elif key in ("fl_x", "fl_y", "w", "h"):
        low, expected = _SMALLEST, "a positive number of pixels"
    try:
        # Some converters quote their numbers, and nerfstudio reads those.
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not low < number < high:
        raise InputError(f"{where}: {key} must be {expected}; got {value!r}.")
    return number
