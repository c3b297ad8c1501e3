"""Folders of posed images, in SRN's format or with a transforms file.

NeRF-synthetic, learnit, instant-ngp and nerfstudio all write transforms files.
"""

import json
import os
import re
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from cstar_experiments.data.naming import counted, first_few
from cstar_experiments.data.pictures.files import picture_files, visible_entries
from cstar_experiments.data.scenes.cameras import Camera
from cstar_experiments.data.scenes.intrinsics import Intrinsics
from cstar_experiments.data.scenes.placement import Depths
from cstar_experiments.data.scenes.views import Frame
from cstar_experiments.errors import InputError

#: Those of SRN's chairs. In proportion, its cars at distance 1.3 get 0.81 and 1.79.
_SRN_DEPTHS = Depths(distance=2.0, near=1.25, far=2.75)

TRANSFORMS_FILES = (
    "transforms.json",
    "transforms_train.json",
    "transforms_test.json",
    "transforms_val.json",
)
_NERF_DEPTHS = Depths(distance=4.0, near=2.0, far=6.0)
#: A real capture follows a path around the object, so its second half would be the unseen side.
_HELD_OUT_EVERY = 8
#: nerfstudio keeps smaller copies of `images` in `images_2` and so on.
_DOWNSCALES = (2, 4, 8, 16)
_UNUSED_KEYS = {"mask_path": "mask", "depth_file_path": "depth map", "depth_path": "depth map"}


class Capture(NamedTuple):
    """The frames of one object, checked but not yet decoded."""

    train: list[Frame]
    test: list[Frame]
    usual_depths: Depths
    #: What the files hold or list that is not used, in a phrase each.
    passed_over: list[str]


def holds_views(folder: Path) -> bool:
    """Whether the folder has the files of one of these formats."""
    names = _entries_by_name(folder).keys()
    return bool(names & {*TRANSFORMS_FILES, "intrinsics.txt"}) or names >= {"rgb", "pose"}


def read_capture(folder: Path) -> Capture:
    """Reads the poses and cameras of a folder that `holds_views`, without decoding its images.

    Both splits have at least one frame. Frames whose image is absent are listed in `passed_over`.
    """
    if _entries_by_name(folder).keys() & TRANSFORMS_FILES:
        return _read_transforms(folder)
    return _read_srn(folder)


def read_pose(path: Path) -> np.ndarray:
    """Reads a 4 × 4 pose from 16 numbers, row by row. Commas and brackets are ignored."""
    return _checked_pose(re.findall(r"[^\s,\[\]]+", _read_text(path)), str(path))


def _read_srn(folder: Path) -> Capture:
    entries = _entries_by_name(folder)
    intrinsics, rgb, pose = (
        entries.get(name, folder / name) for name in ("intrinsics.txt", "rgb", "pose")
    )
    camera, pictures = _srn_camera(intrinsics), _pictures_by_name(rgb)
    poses = {path.stem: path for path in pose.glob("[!.]*.[tT][xX][tT]")}
    frames, absent = [], []
    for name in sorted(poses.keys() | {picture.stem for picture in pictures.values()}):
        if name not in poses:
            raise InputError(f"{pictures[name]}: its pose 'pose/{name}.txt' is missing.")
        if name in pictures:
            # SRN's cameras have y down and look along +z.
            frames.append(Frame(pictures[name], read_pose(poses[name]) * [1, -1, -1, 1], camera))
        else:
            absent.append(f"rgb/{name}")
    if absent and not frames:
        raise InputError(f"{folder}: none of its images is there, such as '{absent[0]}.png'.")
    return Capture(*_split_frames(frames, folder), _SRN_DEPTHS, _absent_note(absent))


def _srn_camera(path: Path) -> Camera:
    lines = [words for line in _read_text(path).splitlines() if (words := line.split())]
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


class _TransformsFile(NamedTuple):
    path: Path
    content: dict[str, Any]
    #: The name of each frame's picture as listed, and the frame, or None if the picture is absent.
    views: list[tuple[PurePosixPath, Frame | None]]
    calibrated: bool

    @property
    def frames(self) -> list[Frame]:
        return [frame for _, frame in self.views if frame]


def _read_transforms(folder: Path) -> Capture:
    entries = _entries_by_name(folder)
    single, train, test, val = map(entries.get, TRANSFORMS_FILES)
    if single and not (train and test):
        files = [_read_transforms_file(single)]
        fitted, held, notes = _split_by_lists(files[0])
    else:
        files = [
            _read_transforms_file(train or folder / TRANSFORMS_FILES[1]),
            _read_transforms_file(test or val or folder / TRANSFORMS_FILES[2]),
        ]
        fitted, held, notes = files[0].frames, files[1].frames, []
    _check_distinct(files)
    absent = [str(name) for file in files for name, frame in file.views if not frame]
    notes = _absent_note(absent) + notes
    for key, noun in _UNUSED_KEYS.items():
        if count := sum(key in frame for file in files for frame in file.content["frames"]):
            notes.append(counted(count, noun))
    others = {path for name, path in entries.items() if fnmatch(name, "transforms*.json")}
    notes += sorted(path.name for path in others - {file.path for file in files})
    return Capture(fitted, held, _NERF_DEPTHS, notes)


def _read_transforms_file(path: Path) -> _TransformsFile:
    text = _read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    listed = _field(content, "frames", str(path))
    if not isinstance(listed, list) or not listed:
        raise InputError(f"{path}: 'frames' must list at least one view.")
    names, poses, cameras = [], [], []
    for index, frame in enumerate(listed):
        where = f"{path}, frame {index}"
        names.append(_picture_name(_field(frame, "file_path", where)))
        for key in ("transform_matrix_start", "transform_matrix_end"):
            if key in frame and frame[key] != frame.get("transform_matrix"):
                raise InputError(f"{where}: '{key}' describes motion, which is not supported.")
        poses.append(_checked_pose(_field(frame, "transform_matrix", where), where))
        cameras.append(Intrinsics.read(content, frame, where))
    # Without w, the scale of a smaller copy is unknown.
    pictures = _find_pictures(
        names, path, downscaled=all("w" in camera.numbers for camera in cameras)
    )
    if not pictures:
        raise InputError(f"{path}: none of its images is there, such as '{names[0]}'.")
    views = [
        (name, Frame(pictures[name], pose, camera) if name in pictures else None)
        for name, pose, camera in zip(names, poses, cameras, strict=True)
    ]
    return _TransformsFile(path, content, views, any(camera.calibrated for camera in cameras))


def _find_pictures(
    names: list[PurePosixPath], path: Path, downscaled: bool
) -> dict[PurePosixPath, Path]:
    """The pictures that are there. Those listed in one folder are all taken from one folder."""
    groups = defaultdict(list)
    found: dict[PurePosixPath, Path] = {}
    for name in names:
        groups[name.parent].append(name)
    for parent, group in groups.items():
        # A path may be that of the machine that wrote it, so ever shorter ends of it are tried.
        ends = [parent.parts[start:] for start in range(len(parent.parts) + 1)]
        folders = [path.parent.joinpath(*end) for end in ends]
        if downscaled and parent.name:
            folders += [path.parent / f"{parent.name}_{factor}" for factor in _DOWNSCALES]
        # Unlike Path.is_dir, this is false for another user's folder or an overlong name.
        for folder in filter(os.path.isdir, folders):
            exact = _pictures_by_name(folder)
            loose = {name.lower(): file for name, file in exact.items()}
            here = {name: exact.get(name.name) or loose.get(name.name.lower()) for name in group}
            if any(here.values()):
                found |= {name: file for name, file in here.items() if file}
                break
    for name in names:
        if name in found:
            continue
        for file in (f"{path.parent / name}", f"{path.parent / name}.exr"):
            if os.path.isfile(file):  # noqa: PTH113
                raise InputError(f"{path} lists {file}, whose format is not read. Save it as PNG.")
    return found


def _check_distinct(files: list[_TransformsFile]) -> None:
    """Refuses pictures of different folders that were found, by name alone, as one file."""
    listed: dict[Path, PurePosixPath] = {}
    for file in files:
        for name, frame in file.views:
            if frame and (other := listed.setdefault(frame.picture, name)).parent != name.parent:
                raise InputError(
                    f"{file.path}: '{name}' and '{other}' are not both where they are listed, "
                    f"and {frame.picture} could be either."
                )


def _split_by_lists(file: _TransformsFile) -> tuple[list[Frame], list[Frame], list[str]]:
    """The training frames, the test frames, and a remark on any that are in neither.

    nerfstudio's lists of file names decide, if there are any.
    """
    train, val, test = (
        _listed_names(file, f"{part}_filenames") for part in ("train", "val", "test")
    )
    if not (train or val or test):
        return *_split_frames(
            file.frames, file.path, _HELD_OUT_EVERY if file.calibrated else None
        ), []
    everything = {name for name, _ in file.views}
    train = train or everything - val - test
    test = test or val or everything - train
    if both := train & test:
        raise InputError(
            f"{file.path}: '{min(both)}' is in train_filenames, but is also listed to be held out."
        )
    fitted, held, rest = (
        [frame for name, frame in file.views if frame and name in part]
        for part in (train, test, everything - train - test)
    )
    if not (fitted and held):
        purpose = "hold out" if fitted else "fit"
        raise InputError(f"{file.path}: its lists of file names leave no image to {purpose}.")
    note = f"{counted(len(rest), 'view')} in neither the training nor the test list"
    return fitted, held, [note] if rest else []


def _listed_names(file: _TransformsFile, key: str) -> set[PurePosixPath]:
    if not isinstance(listed := file.content.get(key) or [], list):
        raise InputError(f"{file.path}: {key} must be a list of file names.")
    names = set(map(_picture_name, listed))
    if strays := names - {name for name, _ in file.views}:
        raise InputError(f"{file.path}: {key} has '{min(strays)}', which is no frame's file_path.")
    return names


def _picture_name(listed: Any) -> PurePosixPath:
    return PurePosixPath(str(listed).strip().replace("\\", "/"))


def _field(content: Any, key: str, where: str) -> Any:
    if not isinstance(content, dict) or key not in content:
        raise InputError(f"{where}: '{key}' is missing.")
    return content[key]


def _split_frames(
    frames: list[Frame], source: Path, every: int | None = None
) -> tuple[list[Frame], list[Frame]]:
    """The frames to fit, and to hold out: the second half, or one in `every` from the first."""
    if len(frames) < 2:
        raise InputError(f"{source} has too few views: one is needed to fit and one to hold out.")
    if every:
        return [frame for index, frame in enumerate(frames) if index % every], frames[::every]
    middle = (len(frames) + 1) // 2
    return frames[:middle], frames[middle:]


def _absent_note(names: list[str]) -> list[str]:
    return [f"{counted(len(names), 'absent image')} ({first_few(names, 3)})"] if names else []


def _pictures_by_name(folder: Path) -> dict[str, Path]:
    """A folder's pictures by their names with and without the suffix, PNG winning a tie."""
    files = picture_files(folder) if folder.is_dir() else []
    files.sort(key=lambda file: file.suffix.lower() == ".png")
    return {name: file for file in files for name in (file.stem, file.name)}


def _entries_by_name(folder: Path) -> dict[str, Path]:
    """A folder's entries by their names in lower case, the lower-case one winning a tie."""
    return {entry.name.lower(): entry for entry in visible_entries(folder)}


def _checked_pose(numbers: Any, where: str) -> np.ndarray:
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


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
