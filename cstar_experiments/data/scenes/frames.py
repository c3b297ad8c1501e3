"""What every format of posed pictures is read into, and the checks that the formats share."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cstar_experiments.data.pictures.files import picture_files
from cstar_experiments.data.scenes.cameras import Camera
from cstar_experiments.data.scenes.intrinsics import Intrinsics
from cstar_experiments.data.scenes.placement import Depths
from cstar_experiments.errors import InputError


class Frame(NamedTuple):
    picture: Path
    pose: np.ndarray
    #: SRN states its camera in full. That of a transforms file depends on the picture's size.
    camera: Camera | Intrinsics


class Capture(NamedTuple):
    """The frames of one object, checked but not yet decoded."""

    train: list[Frame]
    test: list[Frame]
    usual_depths: Depths
    #: What the files hold or list that is not used, in a phrase each.
    passed_over: list[str]


def split(
    frames: list[Frame], source: Path, every: int | None = None
) -> tuple[list[Frame], list[Frame]]:
    """The frames to fit, and to hold out: the second half, or one in `every` from the first."""
    if len(frames) < 2:
        raise InputError(f"{source} has too few views: one is needed to fit and one to hold out.")
    if every:
        return [frame for index, frame in enumerate(frames) if index % every], frames[::every]
    middle = (len(frames) + 1) // 2
    return frames[:middle], frames[middle:]


def absent_note(names: list[str]) -> list[str]:
    shown = ", ".join(names[:3]) + ", …" * (len(names) > 3)
    return [f"{counted(len(names), 'absent picture')} ({shown})"] if names else []


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def pictures_by_name(folder: Path) -> dict[str, Path]:
    """A folder's pictures by their names with and without the suffix, PNG winning a tie."""
    files = picture_files(folder) if folder.is_dir() else []
    files.sort(key=lambda file: file.suffix.lower() == ".png")
    return {name: file for file in files for name in (file.stem, file.name)}


def entries_by_name(folder: Path) -> dict[str, Path]:
    """A folder's entries by their names in lower case, the lower-case one winning a tie."""
    try:
        return {entry.name.lower(): entry for entry in sorted(folder.iterdir())}
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def checked_pose(numbers: Any, where: str) -> np.ndarray:
    try:
        pose = np.array(numbers, float)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{where}: the pose is not 4 × 4 numbers ({error}).") from error
    if pose.shape not in [(4, 4), (16,)]:
        shape = " × ".join(map(str, pose.shape or (1,)))
        raise InputError(f"{where}: the pose has {shape} numbers, not 4 × 4.")
    pose = pose.reshape(4, 4)
    if not (abs(pose) < 1e15).all():
        raise InputError(f"{where}: the pose has entries that are not finite, or past 1e15.")
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-3):
        raise InputError(f"{where}: the pose's last row is not 0 0 0 1. Is it transposed?")
    if not np.allclose(pose[:3, :3].T @ pose[:3, :3], np.eye(3), atol=0.02):
        raise InputError(f"{where}: the pose's upper left 3 × 3 part is not a rotation.")
    return pose


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
