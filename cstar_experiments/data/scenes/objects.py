"""Objects to represent in 3D, each as pictures with their poses."""

import functools
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cstar_experiments.data.pictures.files import visible_entries
from cstar_experiments.data.scenes.placement import Placement, check_depths, place
from cstar_experiments.data.scenes.view_formats import TRANSFORMS_FILES, holds_views, read_capture
from cstar_experiments.data.scenes.views import Views, read_views
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset, cache_dir

#: In order of preference, for a mesh that is saved in several formats.
_MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".ply", ".off", ".stl")
_DEEPEST = 4


@dataclass(frozen=True)
class Scene:
    """One object: its training and test views, and the depths between which rays sample it."""

    name: str
    train: Views
    test: Views
    #: Like the poses, these are in the net's coordinates.
    near: float
    far: float
    #: From the coordinates of the files to the net's.
    placement: Placement = Placement()
    #: What the files hold or list that is not used, in a phrase each.
    passed_over: tuple[str, ...] = ()

    def arrays(self) -> Iterator[np.ndarray]:
        """Yields all that was read except the name, for the data's fingerprint."""
        for views in (self.train, self.test):
            yield from (views.pictures, views.poses, views.camera.numbers())
        yield np.array([self.near, self.far])
        if self.placement != Placement():
            yield np.array([*self.placement.centre, self.placement.scale])


def first_scenes(
    dataset: Dataset,
    data_dir: Path,
    count: int,
    resolution: int,
    test_views: int | None,
    *,
    near: float | None = None,
    far: float | None = None,
) -> tuple[list[Scene], bool]:
    """The first `count` objects, and whether they are the built-in chairs.

    `near` and `far` are in the units of the files' poses. By default they follow the cameras.
    """
    check_depths(near, far)
    location = dataset.location(data_dir)
    # A dangling link is data that has gone missing, not an absence of data.
    absent = dataset.name == "chairs" and not os.path.lexists(location)
    built_in = dataset.path is None and (absent or dataset.name == "simple_chairs")
    if built_in and absent:
        _announce_built_in(location)
    sources: Iterable[Path | int] = range(count) if built_in else find_objects(location, count)
    scenes = []
    for source in sources:
        name, folder, notes = object_views(source, resolution, cache_dir() / "views")
        scene = read_scene(name, folder, resolution, test_views, near=near, far=far)
        scenes.append(replace(scene, passed_over=(*notes, *scene.passed_over)))
    return scenes, built_in


def is_object(file: Path) -> bool:
    """Whether it is a mesh, or the file that describes a folder of views."""
    return (
        file.suffix.lower() in (*_MESH_SUFFIXES, ".json") or file.name.lower() == "intrinsics.txt"
    )


def count_objects(path: Path, most: int) -> int:
    """How many objects there are at or below `path`, counted up to `most`."""
    return len(list(itertools.islice(_objects(path, _DEEPEST), most))) if path.exists() else 0


def find_objects(path: Path, count: int) -> list[Path]:
    """The first `count` mesh files and folders of views at or below `path`, by name."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    found = list(itertools.islice(_objects(path, _DEEPEST), count))
    if len(found) < count:
        fewer = f" Set submodels={len(found)}, or add some." if found else ""
        raise InputError(
            f"{path} holds {len(found)} of the {count} objects needed, one for each sub-model. An "
            f"object is a mesh ({', '.join(_MESH_SUFFIXES)}) or a folder of views with "
            f"transforms.json, transforms_train.json or intrinsics.txt.{fewer}"
        )
    return found


def object_views(source: Path | int, resolution: int, cache: Path) -> tuple[str, Path, list[str]]:
    """An object's name, its folder of views, and what was ignored in making them.

    `source` is a path, or a built-in chair's number.
    """
    if isinstance(source, Path) and source.is_dir():
        return source.resolve().name, source, []
    from cstar_experiments.data.generated.simple_chairs import simple_chair
    from cstar_experiments.data.scenes.meshes import cached_views, read_model

    if isinstance(source, Path):
        name, model = _mesh_name(source.resolve()), read_model(source)
    else:
        name, model = f"built-in chair {source}", simple_chair(source)
    # Twice the size, so that resizing smooths the edges.
    return name, cached_views(model, name, 2 * resolution, cache), model.passed_over


def read_scene(
    name: str,
    folder: Path,
    resolution: int,
    test_views: int | None = None,
    *,
    near: float | None = None,
    far: float | None = None,
) -> Scene:
    """The views in `folder`, cropped and resized to `resolution` × `resolution`."""
    capture = read_capture(folder)
    poses = np.stack([frame.pose for frame in capture.train + capture.test])
    placement, near, far = place(poses, capture.usual_depths, near, far, folder)
    parts = (read_views(part, resolution) for part in (capture.train, capture.test[:test_views]))
    train, test = (replace(views, poses=placement.apply(views.poses)) for views in parts)
    return Scene(name, train, test, near, far, placement, tuple(capture.passed_over))


@functools.cache
def _announce_built_in(location: Path) -> None:
    print(f"{location} does not exist, so the built-in chairs are used.", file=sys.stderr)


def _objects(path: Path, depth: int) -> Iterator[Path]:
    if path.is_file():
        if path.suffix.lower() == ".json" and path.name.lower() not in TRANSFORMS_FILES:
            raise InputError(f"{path} is not read under that name. Call it transforms.json.")
        yield path.parent if path.name.lower() in (*TRANSFORMS_FILES, "intrinsics.txt") else path
    elif holds_views(path):
        yield path
    else:
        entries = visible_entries(path)
        for entry in entries:
            if entry.is_dir() and depth:
                yield from _objects(entry, depth - 1)
            elif entry.suffix.lower() in _MESH_SUFFIXES:
                copies = (other for other in _meshes(entries) if other.stem == entry.stem)
                if entry == min(copies, key=lambda file: _MESH_SUFFIXES.index(file.suffix.lower())):
                    yield entry


def _meshes(entries: list[Path]) -> list[Path]:
    return [entry for entry in entries if entry.suffix.lower() in _MESH_SUFFIXES]


def _mesh_name(path: Path) -> str:
    """ShapeNet names its files alike, and tells the objects apart by their folders."""
    folders = {"model_normalized": path.parent.parent, "model": path.parent}
    return folders[path.stem].name if path.stem in folders else path.stem
