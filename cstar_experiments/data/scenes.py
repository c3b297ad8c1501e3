"""Objects to represent in 3D, each as pictures with their poses."""

import functools
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from cstar_experiments.data.cameras import Camera
from cstar_experiments.data.pictures import fit_picture, read_picture
from cstar_experiments.data.view_formats import Frame, holds_views, read_capture
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset, cache_dir

#: In order of preference, for a mesh that is saved in several formats.
_MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".ply", ".off", ".stl")
_DEEPEST = 4


@dataclass(frozen=True)
class Views:
    #: uint8, views × height × width × 3, on white.
    pictures: np.ndarray
    #: views × 4 × 4.
    poses: np.ndarray
    camera: Camera

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, some: slice) -> "Views":
        return Views(self.pictures[some], self.poses[some], self.camera)


@dataclass(frozen=True)
class Scene:
    name: str
    train: Views
    test: Views
    near: float
    far: float

    def arrays(self) -> Iterator[np.ndarray]:
        """All that was read, but for the name."""
        for views in (self.train, self.test):
            yield from (views.pictures, views.poses, np.array(astuple(views.camera)).round(6))
        yield np.array([self.near, self.far])


def first_scenes(
    dataset: Dataset, data_dir: Path, count: int, resolution: int, test_views: int | None
) -> tuple[list[Scene], bool]:
    """The first `count` objects, and whether they are the built-in chairs."""
    place = dataset.location(data_dir)
    # A dangling link is data that has gone missing, not an absence of data.
    absent = dataset.name == "chairs" and not os.path.lexists(place)
    built_in = dataset.path is None and (absent or dataset.name == "simple_chairs")
    if built_in and absent:
        _announce_built_in(place)
    sources: Iterable[Path | int] = range(count) if built_in else find_objects(place, count)
    cache = cache_dir() / "views"
    folders = (object_views(source, resolution, cache) for source in sources)
    return [read_scene(*folder, resolution, test_views) for folder in folders], built_in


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


def object_views(source: Path | int, resolution: int, cache: Path) -> tuple[str, Path]:
    """The name and the folder of views of an object: a path, or a built-in chair's number."""
    if isinstance(source, Path) and source.is_dir():
        return source.resolve().name, source
    from cstar_experiments.data.mesh_views import cached_views
    from cstar_experiments.data.meshes import read_model
    from cstar_experiments.data.simple_chairs import simple_chair

    if isinstance(source, Path):
        name, model = _mesh_name(source.resolve()), read_model(source)
    else:
        name, model = f"built-in chair {source}", simple_chair(source)
    # Twice the size, so that resizing smooths the edges.
    return name, cached_views(model, name, 2 * resolution, cache)


def read_scene(name: str, folder: Path, resolution: int, test_views: int | None = None) -> Scene:
    """The views in `folder`, cropped and resized to `resolution` × `resolution`."""
    train, test, near, far = read_capture(folder)
    return Scene(name, _views(train, resolution), _views(test[:test_views], resolution), near, far)


@functools.cache
def _announce_built_in(place: Path) -> None:
    print(f"{place} does not exist, so the built-in chairs are used.", file=sys.stderr)


def _views(frames: list[Frame], resolution: int) -> Views:
    first = frames[0]
    height, width, _ = read_picture(first.picture).shape
    camera = first.camera(height, width).resized(resolution, resolution)
    pictures = []
    for frame in frames:
        picture = read_picture(frame.picture)
        if picture.shape[:2] != (height, width):
            raise InputError(
                f"{frame.picture} is {picture.shape[1]} × {picture.shape[0]} pixels, but "
                f"{first.picture.name}, from the same camera, is {width} × {height}."
            )
        pictures.append(fit_picture(picture, (resolution, resolution)))
    return Views(np.stack(pictures), np.stack([frame.pose for frame in frames]), camera)


def _objects(path: Path, depth: int) -> Iterator[Path]:
    if path.is_file():
        yield path.parent if path.name.startswith("transforms") else path
    elif holds_views(path):
        yield path
    else:
        entries = _entries(path)
        for entry in entries:
            if entry.is_dir() and depth:
                yield from _objects(entry, depth - 1)
            elif entry.suffix.lower() in _MESH_SUFFIXES:
                copies = (other for other in _meshes(entries) if other.stem == entry.stem)
                if entry == min(copies, key=lambda file: _MESH_SUFFIXES.index(file.suffix.lower())):
                    yield entry


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    return [entry for entry in entries if not entry.name.startswith(".")]


def _meshes(entries: list[Path]) -> list[Path]:
    return [entry for entry in entries if entry.suffix.lower() in _MESH_SUFFIXES]


def _mesh_name(path: Path) -> str:
    """ShapeNet names its files alike, and tells the objects apart by their folders."""
    folders = {"model_normalized": path.parent.parent, "model": path.parent}
    return folders[path.stem].name if path.stem in folders else path.stem
