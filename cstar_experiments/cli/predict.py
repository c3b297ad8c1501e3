"""`cstar-predict`: applies a finished run's net to new inputs, or draws its images or objects."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.cli.run_arguments import add_run, loaded
from cstar_experiments.data.naming import number_of
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.inference.answers import answer_lines, draw
from cstar_experiments.inference.prediction_files import write_predictions
from cstar_experiments.tasks.parts.drawing import ELEVATION
from cstar_experiments.tasks.pictures import PictureModel
from cstar_experiments.tasks.scenes import SceneModel
from cstar_experiments.tasks.turned_digits import AngleModel

#: The options that each kind of model takes, besides --submodel.
_OPTIONS: dict[type, set[str]] = {
    PictureModel: {"output", "resolution"},
    SceneModel: {"output", "resolution", "azimuth", "elevation", "pose"},
    AngleModel: {"inputs", "output", "z"},
}
_USUAL_OPTIONS = {"inputs", "output", "keys"}


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_intermixed_args(argv)
    trained = loaded(arguments)
    taken = _OPTIONS.get(type(trained.model), _USUAL_OPTIONS)
    options = {name: getattr(arguments, name) for name in _USUAL_OPTIONS.union(*_OPTIONS.values())}
    options = {name: value for name, value in options.items() if value not in (None, [])}
    if unused := sorted(options.keys() - taken):
        given = "the inputs" if unused[0] == "inputs" else f"--{unused[0]}"
        raise InputError(f"This run has no use for it: leave out {given}.")
    if arguments.submodel is not None:
        options["submodel"] = trained.submodel_number(arguments.submodel)
    places = [place.expanduser() for place in options.pop("inputs", [])]
    if "inputs" not in taken:
        draw(trained, **options)
        print(f"Wrote {arguments.output}.")
    elif arguments.output:
        rows = write_predictions(trained, places, **options)
        print(f"Wrote {number_of(rows, 'row')} to {arguments.output}.")
    elif arguments.keys:
        raise InputError("--keys names columns of the CSV that --output writes. Give that too.")
    else:
        for line in answer_lines(trained, places, **options):
            print(line)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cstar-predict", description=__doc__)
    add_run(parser)
    add = parser.add_argument
    add("inputs", type=Path, nargs="*", help="images or their folders; or a table, .npy or .npz")
    add("--submodel", metavar="J", help="counted from 0, or a group's name; default: all")
    add("--z", type=degrees, help="for experiment=functions, the images' angle; default: 0")
    add("-o", "--output", type=Path, help="the CSV of answers, or the image, to write")
    add("--keys", nargs="+", metavar="COLUMN", help="a table's columns to copy into that CSV")
    add("--resolution", type=int, help="pixels a side; default: as in training")
    add("--azimuth", type=degrees, help="degrees around an object; default: 0")
    add("--elevation", type=degrees, help=f"degrees above it; default: {ELEVATION:g}")
    add("--pose", type=Path, help="in place of those, a text file of a camera-to-world matrix")
    return parser


def degrees(text: str) -> float:
    if not math.isfinite(angle := float(text)):
        raise ValueError(text)
    return angle
