"""`cstar-data`: fetches the data sets ahead of time, for machines with no network.
`cstar-data inspect PATH` shows what would be read of your own data."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from cstar_experiments.config.arguments import explained
from cstar_experiments.config.values import names, validated
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import data_notes, load_labelled
from cstar_experiments.data.labelled.sources import OFFICIAL
from cstar_experiments.data.labelled.summary import describe_set, draw_samples
from cstar_experiments.data.scenes.objects import count_objects, first_scenes, is_object
from cstar_experiments.data.scenes.summary import SHOWN, describe_scenes, draw_cameras
from cstar_experiments.errors import InputError, unknown, without_traceback
from cstar_experiments.settings import Count, Dataset, NonNegative, default_data_dir


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if list(argv[:1]) == ["inspect"]:
        return inspect(argv[1:])
    parser = argparse.ArgumentParser(prog="cstar-data", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OFFICIAL), help="default: all three")
    parser.add_argument("--data-dir", type=Path, default=default_data_dir())
    arguments = parser.parse_args(argv)
    if misspelt := [name for name in arguments.names if name not in OFFICIAL]:
        raise unknown("data set", misspelt[0], OFFICIAL)
    folder = arguments.data_dir.expanduser()
    failures = []
    for name in arguments.names:
        dataset = LabelledDataset(name=name)
        try:
            data = load_labelled(dataset, folder)
        except InputError as error:
            failures.append(str(error))
            continue
        sizes = f"{len(data.train.labels):,} training and {len(data.test.labels):,} test images"
        print(f"{name}: {sizes} under {folder}.", *data_notes(dataset, data))
    if failures:
        raise InputError("\n".join(failures))


@dataclass
class _Labelled:
    dataset: LabelledDataset


@dataclass
class _Objects:
    submodels: Count = SHOWN
    resolution: Count = 64
    near: NonNegative | None = None
    far: NonNegative | None = None


def inspect(argv: Sequence[str]) -> None:
    """Says what would be read of a file or folder, and draws a sheet of it."""
    parser = argparse.ArgumentParser(prog="cstar-data inspect", description=inspect.__doc__)
    parser.add_argument("path", type=Path, help="what dataset.path would be")
    parser.add_argument("keys", nargs="*", help="as for training: dataset.target=price, near=1")
    parser.add_argument("-o", "--output", type=Path, help="default: PATH's name + -sheet.png, here")
    arguments = parser.parse_intermixed_args(argv)
    path = arguments.path.expanduser()
    if not path.exists():
        raise InputError(f"There is no {path}.")
    sheet = (arguments.output or Path(f"{path.resolve().stem}-sheet.png")).expanduser()
    if sheet.suffix.lower() != ".png":
        raise InputError(f"--output is {sheet}, but must end in .png.")
    may_be_objects = not path.is_file() or is_object(path)
    if may_be_objects and count_objects(path, 1):
        _inspect_objects(path, arguments.keys, sheet)
    else:
        _inspect_labelled(path, arguments.keys, sheet)
    print(f"Wrote {sheet}.")


def _inspect_labelled(path: Path, typed: Sequence[str], sheet: Path) -> None:
    known = [f"dataset.{name}" for name in names(LabelledDataset) if name not in names(Dataset)]
    keys = _keys(typed, known) | {"name": "custom", "path": path}
    data = load_labelled(validated(_Labelled, {"dataset": keys}).dataset, path.parent)
    print(f"Read {path}: {describe_set(data)}")
    draw_samples(data, sheet)


def _inspect_objects(path: Path, typed: Sequence[str], sheet: Path) -> None:
    s = validated(_Objects, _keys(typed, names(_Objects)))
    found = count_objects(path, s.submodels + 1)
    dataset, count = Dataset(name="custom", path=path), min(found, s.submodels)
    scenes, _ = first_scenes(dataset, path, count, s.resolution, None, near=s.near, far=s.far)
    more = " There are more objects; submodels= reads them." if found > count else ""
    print(f"Read {path}: {describe_scenes(scenes)}{more}")
    draw_cameras(scenes, sheet)


def _keys(typed: Sequence[str], known: Sequence[str]) -> dict[str, Any]:
    """Values by the last part of their key, read as `cstar-train` reads them."""
    with explained():
        overrides = OverridesParser.create().parse_overrides(list(typed))
    for override in overrides:
        if override.key_or_group not in known:
            raise unknown("key for this data", override.key_or_group, known)
        if override.is_sweep_override():
            raise InputError(f"{override.key_or_group} takes one value, or a list in brackets.")
    return {one.key_or_group.removeprefix("dataset."): one.value() for one in overrides}
