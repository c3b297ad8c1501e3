"""Folders of posed pictures: learnit, NeRF-synthetic and SRN."""

import functools
import json
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from cstar_experiments.data.cameras import Camera
from cstar_experiments.data.pictures import picture_files
from cstar_experiments.errors import InputError


class Frame(NamedTuple):
    picture: Path
    pose: np.ndarray
    #: The camera, given the height and width of the picture as it is stored.
    camera: Callable[[int, int], Camera]


class Capture(NamedTuple):
    """The frames of one object, checked but not yet decoded, and the depths that it spans."""

    train: list[Frame]
    test: list[Frame]
    near: float
    far: float


def holds_views(folder: Path) -> bool:
    marks = ("transforms.json", "transforms_train.json", "transforms_test.json", "intrinsics.txt")
    return any((folder / mark).is_file() for mark in marks) or (
        (folder / "rgb").is_dir() and (folder / "pose").is_dir()
    )


def read_capture(folder: Path) -> Capture:
    """Reads a folder for which `holds_views` is true."""
    single, train, test = (folder / f"transforms{part}.json" for part in ("", "_train", "_test"))
    if single.is_file() and not (train.is_file() and test.is_file()):
        return Capture(*_halves(_transforms(single), single), near=2.0, far=6.0)
    if train.is_file() or test.is_file():
        return Capture(_transforms(train), _transforms(test), near=2.0, far=6.0)
    return Capture(*_halves(_srn(folder), folder), near=1.25, far=2.75)


def read_pose(path: Path) -> np.ndarray:
    """A pose from a text file of 16 numbers, row by row. Commas and brackets may part them."""
    return _checked_pose(re.findall(r"[^\s,\[\]]+", _text(path)), str(path))


def _halves(frames: list[Frame], source: Path) -> tuple[list[Frame], list[Frame]]:
    if len(frames) < 2:
        raise InputError(f"{source} has too few views: one is needed to fit and one to hold out.")
    middle = (len(frames) + 1) // 2
    return frames[:middle], frames[middle:]


def _transforms(path: Path) -> list[Frame]:
    try:
        content = json.loads(_text(path))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    angle, frames = (_field(content, key, str(path)) for key in ("camera_angle_x", "frames"))
    if not isinstance(angle, int | float) or not 0 < angle < np.pi:
        raise InputError(
            f"{path}: camera_angle_x must be a number of radians below π; got {angle!r}."
        )
    if not isinstance(frames, list) or not frames:
        raise InputError(f"{path}: 'frames' must list at least one view.")
    camera = functools.partial(Camera.with_angle, angle=angle)
    listing = functools.cache(_by_name)
    read = []
    for index, frame in enumerate(frames):
        where = f"{path}, frame {index}"
        pose = _checked_pose(_field(frame, "transform_matrix", where), where)
        name = PurePosixPath(str(_field(frame, "file_path", where)).strip().replace("\\", "/"))
        # learnit's paths are those of the machine that rendered it; only the last part counts.
        found = listing(path.parent / name.parent).get(name.name)
        if not (found := found or listing(path.parent).get(name.name)):
            raise InputError(f"{where}: its picture '{name}' is missing.")
        read.append(Frame(found, pose, camera))
    return read


def _by_name(folder: Path) -> dict[str, Path]:
    """A folder's pictures by their names with and without the suffix, PNG winning a tie."""
    files = picture_files(folder) if folder.is_dir() else []
    files.sort(key=lambda file: file.suffix.lower() == ".png")
    return {name: file for file in files for name in (file.stem, file.name)}


def _srn(folder: Path) -> list[Frame]:
    camera = _intrinsics(folder / "intrinsics.txt")
    pictures = _by_name(folder / "rgb")
    poses = {path.stem: path for path in (folder / "pose").glob("[!.]*.[tT][xX][tT]")}
    frames = []
    for name in sorted(poses.keys() | {picture.stem for picture in pictures.values()}):
        if name not in pictures:
            raise InputError(f"{poses[name]}: its picture 'rgb/{name}.png' is missing.")
        if name not in poses:
            raise InputError(f"{pictures[name]}: its pose 'pose/{name}.txt' is missing.")
        # SRN's cameras have y down and look along +z.
        frames.append(
            Frame(pictures[name], read_pose(poses[name]) * [1, -1, -1, 1], camera.resized)
        )
    return frames


def _intrinsics(path: Path) -> Camera:
    lines = _lines(path)
    try:
        focal, column, row = map(float, lines[0][:3])
        height, width = (int(float(word)) for word in lines[-1])
        if not (min(focal, height, width) > 0 and np.isfinite([focal, column, row]).all()):
            raise ValueError
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"{path} must start with a line 'focal cx cy' and end with a line 'height width'."
        ) from error
    return Camera(height, width, focal, column, row)


def _checked_pose(numbers: Any, where: str) -> np.ndarray:
    try:
        pose = np.array(numbers, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{where}: the pose is not 4 × 4 numbers ({error}).") from error
    if pose.shape not in [(4, 4), (16,)]:
        shape = " × ".join(map(str, pose.shape or (1,)))
        raise InputError(f"{where}: the pose has {shape} numbers, not 4 × 4.")
    pose = pose.reshape(4, 4)
    if not np.isfinite(pose).all():
        raise InputError(f"{where}: the pose has entries that are not finite.")
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-3):
        raise InputError(f"{where}: the pose's last row is not 0 0 0 1. Is it transposed?")
    if not np.allclose(pose[:3, :3].T @ pose[:3, :3], np.eye(3), atol=0.02):
        raise InputError(f"{where}: the pose's upper left 3 × 3 part is not a rotation.")
    return pose


def _field(content: Any, key: str, where: str) -> Any:
    if not isinstance(content, dict) or key not in content:
        raise InputError(f"{where}: '{key}' is missing.")
    return content[key]


def _lines(path: Path) -> list[list[str]]:
    return [words for line in _text(path).splitlines() if (words := line.split())]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
