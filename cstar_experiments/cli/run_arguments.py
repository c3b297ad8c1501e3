"""The arguments with which a command names a trained net."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cstar_experiments.inference.loading import Trained, load


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--data", type=Path, help="the run's data, if its task needs it")
    parser.add_argument("--code", type=Path, help="the folder of your own task, model or coupling")


def loaded(arguments: Namespace) -> Trained:
    return load(arguments.run, arguments.data, arguments.code)
