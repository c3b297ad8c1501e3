"""The arguments with which a command names a trained net, and one of its sub-models."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cstar_experiments.errors import InputError
from cstar_experiments.inference.loading import Trained, load
from cstar_experiments.tasks.parts.predictors import Rows


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--data", type=Path, help="the run's data, if its task needs it")
    parser.add_argument("--code", type=Path, help="the folder of your own task, model or coupling")


def loaded(arguments: Namespace) -> Trained:
    return load(arguments.run, arguments.data, arguments.code)


def submodel_number(trained: Trained, typed: str | None) -> int | None:
    """`--submodel` is a number from 0, or else a group's name."""
    if typed is None:
        return None
    predictor = trained.predictor
    groups = predictor.groups if isinstance(predictor, Rows) else ()
    is_number = typed.removeprefix("-").isdecimal()
    if is_number and (typed not in groups or typed in map(str, range(len(groups)))):
        return int(typed)
    if not isinstance(predictor, Rows):
        raise InputError(f"--submodel is '{typed}', but must be a number from 0.")
    return predictor.number(typed)
