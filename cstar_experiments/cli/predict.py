"""`cstar-predict`: applies a finished run's net to new inputs, or draws its pictures or objects."""

import argparse
import json
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cstar_experiments.cli.run_arguments import add_run, loaded, submodel_number
from cstar_experiments.data.pictures.files import picture_files
from cstar_experiments.data.scenes.view_formats import read_pose
from cstar_experiments.data.tables.files import may_be_table
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.inference.loading import Trained
from cstar_experiments.inference.output_files import writing
from cstar_experiments.tasks.function_maps import FunctionMaps
from cstar_experiments.tasks.parts.drawing import ELEVATION, Stage, as_bytes
from cstar_experiments.tasks.parts.predictors import Ensembles
from cstar_experiments.tasks.pictures import PictureFitting
from cstar_experiments.tasks.representation import MAX_RESOLUTION
from cstar_experiments.tasks.scenes import SceneFitting
from cstar_experiments.tasks.turned_digits import TurnedDigits
from cstar_experiments.training.task import chosen

#: The options that a task takes, where these are not just inputs.
_OPTIONS: dict[type, set[str]] = {
    PictureFitting: {"output", "resolution"},
    SceneFitting: {"output", "resolution", "azimuth", "elevation", "pose"},
    TurnedDigits: {"inputs", "z"},
    object: {"inputs"},
}
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
#: The arrays of an .npz that count as its inputs, best first.
_ARRAYS = ("x", "x_test", "test_images")


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_intermixed_args(argv)
    trained = loaded(arguments)
    arguments.submodel = submodel_number(trained, arguments.submodel)
    taken = next(names for kind, names in _OPTIONS.items() if isinstance(trained.task, kind))
    for name in sorted(set().union(*_OPTIONS.values()) - taken):
        if getattr(arguments, name) not in (None, []):
            given = "the inputs" if name == "inputs" else f"--{name}"
            raise InputError(f"This run has no use for it: leave out {given}.")
    (_answer if "inputs" in taken else _draw)(trained, arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cstar-predict", description=__doc__)
    add_run(parser)
    add = parser.add_argument
    add("inputs", type=Path, nargs="*", help="pictures or their folders; or a table, .npy or .npz")
    add("--submodel", metavar="J", help="counted from 0, or a group's name; default: all")
    add("--z", type=degrees, help="for experiment=functions, the pictures' angle; default: 0")
    add("-o", "--output", type=Path, help="the picture to write")
    add("--resolution", type=int, help="pixels a side; default: as in training")
    add("--azimuth", type=degrees, help="degrees around an object; default: 0")
    add("--elevation", type=degrees, help=f"degrees above it; default: {ELEVATION:g}")
    add("--pose", type=Path, help="in place of those, a text file of a camera-to-world matrix")
    return parser


def degrees(text: str) -> float:
    if not math.isfinite(angle := float(text)):
        raise ValueError(text)
    return angle


def _answer(trained: Trained, arguments: argparse.Namespace) -> None:
    """Prints a line of JSON for each item and data set."""
    x, options = _inputs(trained, [place.expanduser() for place in arguments.inputs])
    options |= {"submodel": arguments.submodel} | (
        {} if arguments.z is None else {"z": arguments.z}
    )
    predictor, name = trained.predictor, trained.record.settings.get("dataset")
    if isinstance(predictor, Ensembles):
        every = arguments.submodel is None
        names = predictor.names if every else [predictor.dataset(arguments.submodel)]
        answers = {n: (predictor.names[n], trained.scores(x, dataset=n, **options)) for n in names}
    else:
        answers = {str(name): (predictor.classes, trained.scores(x, **options))}
    # A class goes by its name, as the data's file spelt it, since it is a key of the scores too.
    spelt = trained.record.details.get("classes", {})
    count = len(next(iter(answers.values()))[1])
    for number, files in enumerate(
        np.reshape(x, (count, -1)) if isinstance(x, list) else [None] * count
    ):
        item: dict[str, Any] = {"item": number}
        if files is not None:
            item = {"picture": files[0]} if len(files) == 1 else {"pictures": list(files)}
        for dataset, (classes, scores) in answers.items():
            line = item | {"values": scores[number].tolist()}
            if len(classes):
                is_typed = isinstance(classes[0], bool | float) and dataset in spelt
                classes = spelt[dataset] if is_typed else list(map(str, classes))
                each = dict(zip(classes, (float(f"{s:.6g}") for s in scores[number]), strict=True))
                best = classes[scores[number].argmax()]
                line = item | {"dataset": dataset, "class": best, "scores": each}
            print(json.dumps(line, ensure_ascii=False).encode(errors="backslashreplace").decode())


def _inputs(trained: Trained, places: Sequence[Path]) -> tuple[Any, dict[str, Any]]:
    """Picture files, a table's file or one array, and the options that its file brings."""
    if not places:
        raise InputError("Name the pictures to classify, or a table, .npy or .npz file of inputs.")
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
            found = [key for key in _ARRAYS if key in keys] or list(keys) * (len(keys) == 1)
            gridded = isinstance(trained.task, FunctionMaps) and "grid" in keys
            if found:
                return stored[keys[found[0]]], {"grid": stored[keys["grid"]]} if gridded else {}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {places[0]}: {error}") from error
    raise InputError(f"{places[0]} needs one array, or one called {' or '.join(_ARRAYS)}.")


def _files(place: Path) -> list[Path]:
    files = picture_files(place) if place.is_dir() else [place]
    if not files:
        raise InputError(f"{place} holds no pictures. Subfolders are not searched.")
    return files


def _draw(trained: Trained, arguments: argparse.Namespace) -> None:
    """Writes the chosen sub-models side by side."""
    output, config = arguments.output, trained.record.config
    shown = chosen(arguments.submodel, config["submodels"])
    if output is None or output.suffix.lower() not in _FORMATS:
        raise InputError(f"Name the file to write with --output, ending in {', '.join(_FORMATS)}.")
    size = config["resolution"] if arguments.resolution is None else arguments.resolution
    if not 1 <= size <= MAX_RESOLUTION:
        raise InputError(f"--resolution is {size}, but must be from 1 to {MAX_RESOLUTION}.")
    with writing(output, trained.record.folder) as file:
        if isinstance(trained.task, SceneFitting):
            poses = np.stack([_pose(stage, arguments) for stage in trained.task.stages])
            drawn = trained.outputs(poses[:, None], resolution=size)[:, 0]
        else:
            drawn = trained.outputs((np.indices((size, size)).T + 0.5) / size)
        pixels = np.hstack(list(as_bytes(drawn[shown])))
        Image.fromarray(pixels).save(file, _FORMATS[output.suffix.lower()])
    print(f"Wrote {output}.")


def _pose(stage: Stage, arguments: argparse.Namespace) -> np.ndarray:
    azimuth, elevation = arguments.azimuth, arguments.elevation
    if arguments.pose is None:
        orbit = stage.orbit(azimuth or 0, ELEVATION if elevation is None else elevation)
        return stage.placement.undo(orbit)
    if (azimuth, elevation) != (None, None):
        raise InputError("Give either --pose, or --azimuth and --elevation.")
    return read_pose(arguments.pose.expanduser())
