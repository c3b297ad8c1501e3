"""`cstar-predict`: uses a finished run to classify pictures, or to draw its pictures or objects."""

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jax import Array
from PIL import Image

from cstar_experiments.commands.trained import Trained
from cstar_experiments.data.pictures import picture_files, read_picture
from cstar_experiments.data.view_formats import read_pose
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.nets.fields import PixelGrid
from cstar_experiments.nets.standalone import as_field
from cstar_experiments.tasks.base import in_chunks
from cstar_experiments.tasks.drawing import ELEVATION, Renderer, Stage, as_bytes, draw_pictures
from cstar_experiments.tasks.representation import MAX_RESOLUTION

#: Pixels or points on rays that are evaluated at a time, and likewise pictures to classify.
POINTS, PICTURES = 2048, 64

_OPTIONS = {
    "classifier": {"pictures"},
    "picture": {"output", "resolution"},
    "object": {"output", "resolution", "azimuth", "elevation", "pose"},
}
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_intermixed_args(argv)
    trained = Trained(arguments.run)
    for name in sorted(set().union(*_OPTIONS.values()) - _OPTIONS[trained.kind]):
        if getattr(arguments, name) not in (None, []):
            given = "pictures" if name == "pictures" else f"--{name}"
            raise InputError(f"This run's sub-models are {trained.kind}s: leave out {given}.")
    chosen = trained.choose(arguments.submodel)
    if trained.kind == "classifier":
        _classify(trained, chosen, arguments.pictures)
    else:
        _draw(trained, chosen, arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cstar-predict", description=__doc__)
    add = parser.add_argument
    add("run", type=Path, help="the run's folder")
    add("pictures", type=Path, nargs="*", help="for a classifier: picture files, or their folders")
    add("--submodel", type=int, metavar="J", help="counted from 0; default: all")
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


def _classify(trained: Trained, chosen: list[int], places: Sequence[Path]) -> None:
    """Prints a line of JSON for each picture and data set, from the sub-models' mean outputs."""
    height, width, channels = trained.details["image_shape"]
    if channels not in (1, 3):
        raise InputError(f"This run's inputs have {channels} channels, so they are not pictures.")
    if not places:
        raise InputError("This run is a classifier. Name the pictures to classify.")
    files = [file for place in places for file in _files(place.expanduser())]
    mode = "L" if channels == 1 else "RGB"
    pixels = [Image.fromarray(read_picture(file, (height, width))).convert(mode) for file in files]
    field = as_field(trained.weights(chosen), trained.config["slope"])

    def outputs(rows: np.ndarray) -> Array:
        return field(np.broadcast_to(rows / 255, (len(chosen), *rows.shape))).swapaxes(0, 1)

    scores = in_chunks(outputs, np.array(pixels).reshape(len(files), -1), PICTURES)
    datasets = [trained.submodels[submodel]["dataset"] for submodel in chosen]
    for file, rows in zip(files, scores, strict=True):
        for dataset in dict.fromkeys(datasets):
            best = rows[np.equal(datasets, dataset)].mean(0).argmax()
            label = trained.details["classes"][dataset][best]
            line = {"picture": str(file), "dataset": dataset, "class": label}
            print(json.dumps(line, ensure_ascii=False).encode(errors="backslashreplace").decode())


def _files(place: Path) -> list[Path]:
    files = picture_files(place) if place.is_dir() else [place]
    if not files:
        raise InputError(f"{place} holds no pictures. Subfolders are not searched.")
    return files


def _draw(trained: Trained, chosen: list[int], arguments: argparse.Namespace) -> None:
    """Writes the chosen sub-models side by side."""
    output, config = arguments.output, trained.config
    if output is None or output.suffix.lower() not in _FORMATS:
        raise InputError(f"Name the file to write with --output, ending in {', '.join(_FORMATS)}.")
    size = config["resolution"] if arguments.resolution is None else arguments.resolution
    if not 1 <= size <= MAX_RESOLUTION:
        raise InputError(f"--resolution is {size}, but must be from 1 to {MAX_RESOLUTION}.")
    frequencies = np.array(trained.details["frequencies"])
    field = as_field(trained.weights(chosen), config["slope"])
    with trained.writing(output) as file:
        if trained.kind == "picture":
            drawn = draw_pictures(field, PixelGrid.of(frequencies, size), len(chosen), POINTS)
        else:
            stages = [Stage.from_record(trained.submodels[j]["stage"]) for j in chosen]
            poses = np.stack([_pose(stage, arguments) for stage in stages])
            bounds = np.array(list(map(Stage.bounds, stages, poses)))
            cameras = [stage.camera.resized(size, size) for stage in stages]
            rays = max(1, POINTS // config["samples"])
            renderer = Renderer(frequencies, config["samples"], config["density"], rays)
            drawn = renderer.draw(field, cameras, poses, bounds)
        Image.fromarray(np.hstack(list(as_bytes(drawn)))).save(
            file, _FORMATS[output.suffix.lower()]
        )
    print(f"Wrote {output}.")


def _pose(stage: Stage, arguments: argparse.Namespace) -> np.ndarray:
    azimuth, elevation = arguments.azimuth, arguments.elevation
    if arguments.pose is None:
        return stage.orbit(azimuth or 0, ELEVATION if elevation is None else elevation)
    if (azimuth, elevation) != (None, None):
        raise InputError("Give either --pose, or --azimuth and --elevation.")
    return read_pose(arguments.pose.expanduser())
