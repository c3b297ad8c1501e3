"""The transforms files of NeRF-synthetic, learnit, instant-ngp and nerfstudio."""

import json
import os
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from cstar_experiments.data.scenes.frames import (
    Capture,
    Frame,
    absent_note,
    checked_pose,
    counted,
    entries_by_name,
    pictures_by_name,
    read_text,
    split,
)
from cstar_experiments.data.scenes.intrinsics import Intrinsics
from cstar_experiments.data.scenes.placement import Depths
from cstar_experiments.errors import InputError

NAMES = ("transforms.json", "transforms_train.json", "transforms_test.json", "transforms_val.json")

_DEPTHS = Depths(distance=4.0, near=2.0, far=6.0)
#: A real capture follows a path around the object, so its second half would be the unseen side.
_HELD_OUT_EVERY = 8
#: nerfstudio keeps smaller copies of `images` in `images_2` and so on.
_DOWNSCALES = (2, 4, 8, 16)
_UNUSED_KEYS = {"mask_path": "mask", "depth_file_path": "depth map", "depth_path": "depth map"}


class _File(NamedTuple):
    path: Path
    content: dict[str, Any]
    #: The name of each frame's picture as listed, and the frame, or None if the picture is absent.
    views: list[tuple[PurePosixPath, Frame | None]]
    calibrated: bool

    @property
    def frames(self) -> list[Frame]:
        return [frame for _, frame in self.views if frame]


def read_transforms(folder: Path) -> Capture:
    entries = entries_by_name(folder)
    single, train, test, val = map(entries.get, NAMES)
    if single and not (train and test):
        files = [_read(single)]
        fitted, held, notes = _split(files[0])
    else:
        files = [_read(train or folder / NAMES[1]), _read(test or val or folder / NAMES[2])]
        fitted, held, notes = files[0].frames, files[1].frames, []
    _check_distinct(files)
    absent = [str(name) for file in files for name, frame in file.views if not frame]
    notes = absent_note(absent) + notes
    for key, noun in _UNUSED_KEYS.items():
        if count := sum(key in frame for file in files for frame in file.content["frames"]):
            notes.append(counted(count, noun))
    others = {path for name, path in entries.items() if fnmatch(name, "transforms*.json")}
    notes += sorted(path.name for path in others - {file.path for file in files})
    return Capture(fitted, held, _DEPTHS, notes)


def _read(path: Path) -> _File:
    text = read_text(path)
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
        names.append(_name(_field(frame, "file_path", where)))
        for key in ("transform_matrix_start", "transform_matrix_end"):
            if key in frame and frame[key] != frame.get("transform_matrix"):
                raise InputError(f"{where}: '{key}' describes motion, which is not supported.")
        poses.append(checked_pose(_field(frame, "transform_matrix", where), where))
        cameras.append(Intrinsics.read(content, frame, where))
    # Without w, the scale of a smaller copy is unknown.
    pictures = _find(names, path, downscaled=all("w" in camera.numbers for camera in cameras))
    if not pictures:
        raise InputError(f"{path}: none of its pictures is there, such as '{names[0]}'.")
    views = [
        (name, Frame(pictures[name], pose, camera) if name in pictures else None)
        for name, pose, camera in zip(names, poses, cameras, strict=True)
    ]
    return _File(path, content, views, any(camera.calibrated for camera in cameras))


def _find(names: list[PurePosixPath], path: Path, downscaled: bool) -> dict[PurePosixPath, Path]:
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
            exact = pictures_by_name(folder)
            loose = {name.lower(): file for name, file in exact.items()}
            here = {name: exact.get(name.name) or loose.get(name.name.lower()) for name in group}
            if any(here.values()):
                found |= {name: file for name, file in here.items() if file}
                break
    for name in names:
        for file in () if name in found else (f"{path.parent / name}{end}" for end in ("", ".exr")):
            if os.path.isfile(file):  # noqa: PTH113
                raise InputError(f"{path} lists {file}, whose format is not read. Save it as PNG.")
    return found


def _check_distinct(files: list[_File]) -> None:
    """Refuses pictures of different folders that were found, by name alone, as one file."""
    listed: dict[Path, PurePosixPath] = {}
    for file in files:
        for name, frame in file.views:
            if frame and (other := listed.setdefault(frame.picture, name)).parent != name.parent:
                raise InputError(
                    f"{file.path}: '{name}' and '{other}' are not both where they are listed, "
                    f"and {frame.picture} could be either."
                )


def _split(file: _File) -> tuple[list[Frame], list[Frame], list[str]]:
    """By nerfstudio's lists, if there are any. Also says what those leave out."""
    train, val, test = (_listed(file, f"{part}_filenames") for part in ("train", "val", "test"))
    if not (train or val or test):
        return *split(file.frames, file.path, _HELD_OUT_EVERY if file.calibrated else None), []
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
        raise InputError(f"{file.path}: its lists of file names leave no picture to {purpose}.")
    note = f"{counted(len(rest), 'view')} in neither the training nor the test list"
    return fitted, held, [note] if rest else []


def _listed(file: _File, key: str) -> set[PurePosixPath]:
    if not isinstance(listed := file.content.get(key) or [], list):
        raise InputError(f"{file.path}: {key} must be a list of file names.")
    names = set(map(_name, listed))
    if strays := names - {name for name, _ in file.views}:
        raise InputError(f"{file.path}: {key} has '{min(strays)}', which is no frame's file_path.")
    return names


def _name(listed: Any) -> PurePosixPath:
    return PurePosixPath(str(listed).strip().replace("\\", "/"))


def _field(content: Any, key: str, where: str) -> Any:
    if not isinstance(content, dict) or key not in content:
        raise InputError(f"{where}: '{key}' is missing.")
    return content[key]
