"""The pictures of frames at one size, with the one camera that gives all their rays."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

from cstar_experiments.data.pictures.files import fit_picture, read_picture
from cstar_experiments.data.scenes.cameras import Camera
from cstar_experiments.data.scenes.intrinsics import Intrinsics
from cstar_experiments.errors import InputError

#: A camera for frames that differ is narrowed in steps of 1 %, to a third of its width at most.
_ZOOMS = 1.01 ** np.arange(111)


class Frame(NamedTuple):
    """One posed image, before it is decoded."""

    picture: Path
    pose: np.ndarray
    #: SRN states its camera in full. That of a transforms file depends on the picture's size.
    camera: Camera | Intrinsics


@dataclass(frozen=True)
class Views:
    """Decoded images with their poses, which share one camera."""

    #: uint8, views × height × width × 3, on white.
    pictures: np.ndarray
    #: views × 4 × 4.
    poses: np.ndarray
    camera: Camera
    #: Whether the frames had different cameras, and their pictures were resampled for this one.
    resampled: bool = False

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, some: slice) -> "Views":
        return replace(self, pictures=self.pictures[some], poses=self.poses[some])


def read_views(frames: list[Frame], resolution: int) -> Views:
    """Decodes the frames, cropped about their centres and resized to `resolution` squared.

    If their cameras differ, the images are resampled to one pinhole camera.
    """
    pictures, cameras = [], []
    for frame in frames:
        picture, camera = _read_frame(frame)
        cameras.append(camera)
        first = cameras[0]
        if frame.camera == frames[0].camera and picture.shape[:2] != (first.height, first.width):
            raise InputError(
                f"{frame.picture} is {camera.width} × {camera.height} pixels, but "
                f"{frames[0].picture.name}, from the same camera, is "
                f"{first.width} × {first.height}."
            )
        pictures.append(fit_picture(picture, (resolution, resolution)))
    poses = np.stack([frame.pose for frame in frames])
    squares = [camera.resized(resolution, resolution) for camera in cameras]
    if len({square.numbers().tobytes() for square in squares}) > 1:
        shared = _shared_camera(frames, cameras, squares)
        pictures = [_resampled(*_read_frame(frame), shared) for frame in frames]
        return Views(np.stack(pictures), poses, shared, resampled=True)
    if not np.isfinite(squares[0].outline()).all():
        cause = "sees 90° or more from its axis" if first.fisheye else "folds back on itself"
        raise InputError(
            f"{frames[0].picture}: with its k1 to k4, p1 and p2, the lens {cause} within the "
            "image's central square. Check them and fl_x, or undistort the images."
        )
    return Views(np.stack(pictures), poses, squares[0])


def _read_frame(frame: Frame) -> tuple[np.ndarray, Camera]:
    """The picture at its own size, and its camera."""
    stated = frame.camera
    if isinstance(stated, Camera):
        picture = read_picture(frame.picture)
        return picture, stated.resized(*picture.shape[:2])
    # COLMAP, instant-ngp and nerfstudio take pixels as stored, whichever way a phone was held.
    picture = read_picture(frame.picture, upright=not stated.calibrated)
    if not stated.fits(*picture.shape[:2]):
        picture = read_picture(frame.picture, upright=stated.calibrated)
    try:
        return picture, stated.camera(*picture.shape[:2])
    except InputError as error:
        raise InputError(f"{frame.picture} does not fit its transforms file: {error}.") from error


def _shared_camera(frames: list[Frame], cameras: list[Camera], squares: list[Camera]) -> Camera:
    """A pinhole like the frames' cameras, narrowed until every frame has all of its pixels."""
    typical = np.median([(square.focal, square.column, square.row) for square in squares], axis=0)
    focal, column, row = typical.tolist()
    side, pending = squares[0].height, list(zip(frames, cameras, strict=True))
    for zoom in _ZOOMS.tolist():
        shared = Camera(side, side, focal * zoom, column, row)
        outline = shared.outline()
        pending = [(frame, camera) for frame, camera in pending if not _sees(camera, outline)]
        if not pending:
            return shared
    raise InputError(
        f"{pending[0][0].picture}: its fl_x, fl_y, cx and cy differ too much from the other "
        "frames' for one camera to serve them all. Keep the frames of one lens."
    )


def _sees(camera: Camera, directions: np.ndarray) -> bool:
    rows, columns = camera.project(directions)
    down, across = (rows + 0.5) / camera.height, (columns + 0.5) / camera.width
    return bool((abs(np.stack([down, across]) - 0.5) <= 0.5 + 1e-9).all())


def _resampled(picture: np.ndarray, camera: Camera, shared: Camera) -> np.ndarray:
    """What `shared` would have seen from the same pose."""
    # Sampled at twice the size from a copy of like detail, so that nothing aliases.
    fine = shared.resized(2 * shared.height, 2 * shared.width)
    scale = min(1, fine.focal / camera.focal)
    camera = camera.stretched(*(max(1, round(scale * side)) for side in picture.shape[:2]))
    copy = Image.fromarray(picture).resize((camera.width, camera.height), Image.Resampling.LANCZOS)
    places = camera.project(fine.directions().reshape(fine.height, fine.width, 3))
    planes = np.asarray(copy, float).transpose(2, 0, 1)
    colours = np.dstack([map_coordinates(plane, places, mode="nearest") for plane in planes])
    return fit_picture(colours.round().clip(0, 255).astype(np.uint8), (shared.height, shared.width))
