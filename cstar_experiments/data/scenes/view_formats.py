"""Folders of posed pictures: which format a folder has, and SRN's."""

import re
from pathlib import Path

import numpy as np

from cstar_experiments.data.scenes.cameras import Camera
from cstar_experiments.data.scenes.frames import (
    Capture,
    Frame,
    absent_note,
    checked_pose,
    entries_by_name,
    pictures_by_name,
    read_text,
    split,
)
from cstar_experiments.data.scenes.placement import Depths
from cstar_experiments.data.scenes.transforms_files import NAMES, read_transforms
from cstar_experiments.errors import InputError

#: Those of SRN's chairs. In proportion, its cars at distance 1.3 get 0.81 and 1.79.
_SRN_DEPTHS = Depths(distance=2.0, near=1.25, far=2.75)


def holds_views(folder: Path) -> bool:
    names = entries_by_name(folder).keys()
    return bool(names & {*NAMES, "intrinsics.txt"}) or names >= {"rgb", "pose"}


def read_capture(folder: Path) -> Capture:
    """Reads a folder for which `holds_views` is true."""
    return read_transforms(folder) if entries_by_name(folder).keys() & NAMES else _srn(folder)


def read_pose(path: Path) -> np.ndarray:
    """A pose from a text file of 16 numbers, row by row. Commas and brackets may part them."""
    return checked_pose(re.findall(r"[^\s,\[\]]+", read_text(path)), str(path))


def _srn(folder: Path) -> Capture:
    entries = entries_by_name(folder)
    intrinsics, rgb, pose = (
        entries.get(name, folder / name) for name in ("intrinsics.txt", "rgb", "pose")
    )
    camera, pictures = _intrinsics(intrinsics), pictures_by_name(rgb)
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
        raise InputError(f"{folder}: none of its pictures is there, such as '{absent[0]}.png'.")
    return Capture(*split(frames, folder), _SRN_DEPTHS, absent_note(absent))


def _intrinsics(path: Path) -> Camera:
    lines = [words for line in read_text(path).splitlines() if (words := line.split())]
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
