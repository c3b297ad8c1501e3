"""What `cstar-predict` gives: lines of JSON for the inputs in files, or a drawn image."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cstar_experiments.data.clouds.files import PER_POINT, read_clouds
from cstar_experiments.data.functions.files import sites_beside
from cstar_experiments.data.pictures.files import picture_files
from cstar_experiments.data.scenes.view_formats import read_pose
from cstar_experiments.data.tables.files import may_be_table
from cstar_experiments.errors import InputError
from cstar_experiments.inference.loading import Trained
from cstar_experiments.records.files import writing
from cstar_experiments.tasks.nbody import CloudModel
from cstar_experiments.tasks.parts.drawing import ELEVATION, Stage, as_bytes
from cstar_experiments.tasks.parts.operator_model import OperatorModel
from cstar_experiments.tasks.parts.predictors import Ensembles
from cstar_experiments.tasks.parts.signals import MAX_RESOLUTION
from cstar_experiments.tasks.scenes import SceneModel
from cstar_experiments.training.task import chosen

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
#: The arrays of an .npz that count as its inputs, best first.
ARRAYS = ("x", "x_test", "test_images")


def answer_lines(trained: Trained, places: Sequence[Path], **options: Any) -> Iterator[str]:
    """A line of JSON for each item and data set. `options` are those of `Trained.scores`."""
    if isinstance(trained.model, CloudModel):
        yield from _cloud_lines(trained, trained.model.encoding.targets, places)
        return
    x, sites = read_inputs(trained, places)
    options |= sites
    predictor, submodel = trained.predictor, options.get("submodel")
    if isinstance(predictor, Ensembles):
        names = predictor.names if submodel is None else [predictor.dataset(submodel)]
        answers = {n: (predictor.names[n], trained.scores(x, dataset=n, **options)) for n in names}
    else:
        name = str(trained.record.settings.get("dataset"))
        answers = {name: (predictor.classes, trained.scores(x, **options))}
    count = len(next(iter(answers.values()))[1])
    for number, item in enumerate(_item_names(x, count)):
        for dataset, (classes, scores) in answers.items():
            line = item | _answer(trained, dataset, classes, scores[number])
            yield json.dumps(line, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _cloud_lines(trained: Trained, targets: Sequence[str], places: Sequence[Path]) -> Iterator[str]:
    """Each cloud's targets, without its padded points."""
    if len(places) != 1:
        raise InputError("Name one .npz file of point clouds.")
    found = {name: trained.predict(places[0], target=name) for name in targets}
    for number, mask in enumerate(read_clouds(places[0]).mask):
        own = {
            name: y[number][mask] if name in PER_POINT else y[number] for name, y in found.items()
        }
        yield json.dumps({"item": number} | {name: y.tolist() for name, y in own.items()})


def _item_names(x: Any, count: int) -> list[dict[str, Any]]:
    """Each item's image, its images if it is a set, or else its number."""
    if not isinstance(x, list):
        return [{"item": number} for number in range(count)]
    if len(x) == count:
        return [{"picture": file} for file in x]
    return [{"pictures": list(files)} for files in np.reshape(x, (count, -1))]


def _answer(
    trained: Trained, dataset: str, classes: Sequence[Any], scores: np.ndarray
) -> dict[str, Any]:
    if not len(classes):
        return {"values": scores.tolist()}
    names = class_names(trained, dataset, classes)
    each = {name: float(f"{score:.6g}") for name, score in zip(names, scores, strict=True)}
    return {"dataset": dataset, "class": names[scores.argmax()], "scores": each}


def class_names(trained: Trained, dataset: str, classes: Sequence[Any]) -> list[str]:
    """As the data's file spelt them."""
    spelt = trained.record.details.get("classes", {})
    is_respelt = isinstance(classes[0], bool | float) and dataset in spelt
    return spelt[dataset] if is_respelt else list(map(str, classes))


def read_inputs(trained: Trained, places: Sequence[Path]) -> tuple[Any, dict[str, Any]]:
    """Image files, a table's file or one array; and for functions, the options that say where."""
    if not places:
        raise InputError("Name the images to classify, or a table, .npy or .npz file of inputs.")
    if any(map(may_be_table, places)):
        if len(places) > 1:
            raise InputError("Give one table at a time.")
        return places[0], {}
    if not any(place.suffix.lower() in (".npy", ".npz") for place in places):
        return [str(file) for place in places for file in _files(place)], {}
    if len(places) > 1:
        raise InputError("Give one .npy or .npz file at a time.")
    try:
        stored = np.load(places[0])
        if isinstance(stored, np.ndarray):
            return stored, {}
        with stored:
            keys = {key.lower(): key for key in stored}
            found = list(keys) if len(keys) == 1 else [key for key in ARRAYS if key in keys]
            if found:
                is_functions = isinstance(trained.model, OperatorModel)
                return stored[keys[found[0]]], sites_beside(stored) if is_functions else {}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {places[0]}: {error}") from error
    raise InputError(f"{places[0]} needs one array, or one called {' or '.join(ARRAYS)}.")


def _files(place: Path) -> list[Path]:
    files = picture_files(place) if place.is_dir() else [place]
    if not files:
        raise InputError(f"{place} holds no images. Subfolders are not searched.")
    return files


def draw(
    trained: Trained,
    output: Path | None = None,
    submodel: int | None = None,
    resolution: int | None = None,
    **camera: Any,
) -> None:
    """Writes the sub-models' images or objects side by side. `camera` is as for `_pose`."""
    config = trained.record.config
    shown = chosen(submodel, config["submodels"])
    if output is None or output.suffix.lower() not in PICTURE_FORMATS:
        endings = ", ".join(PICTURE_FORMATS)
        raise InputError(f"Name the file to write with --output, ending in {endings}.")
    size = config["resolution"] if resolution is None else resolution
    if not 1 <= size <= MAX_RESOLUTION:
        raise InputError(f"--resolution is {size}, but must be from 1 to {MAX_RESOLUTION}.")
    with writing(output, trained.record.folder) as file:
        if isinstance(trained.model, SceneModel):
            poses = np.stack([_pose(stage, **camera) for stage in trained.model.stages])
            drawn = trained.outputs(poses[:, None], resolution=size)[:, 0]
        else:
            drawn = trained.outputs((np.indices((size, size)).T + 0.5) / size)
        pixels = np.hstack(list(as_bytes(drawn[shown])))
        Image.fromarray(pixels).save(file, PICTURE_FORMATS[output.suffix.lower()])


def _pose(
    stage: Stage,
    azimuth: float | None = None,
    elevation: float | None = None,
    pose: Path | None = None,
) -> np.ndarray:
    """A camera-to-world matrix in the files' coordinates, from angles or from a file."""
    if pose is None:
        orbit = stage.orbit(azimuth or 0, ELEVATION if elevation is None else elevation)
        return stage.placement.undo(orbit)
    if (azimuth, elevation) != (None, None):
        raise InputError("Give either --pose, or --azimuth and --elevation.")
    return read_pose(pose.expanduser())
