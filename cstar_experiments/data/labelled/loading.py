"""From a `dataset` setting to labelled data."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cstar_experiments.data.labelled import idx
from cstar_experiments.data.labelled.array_inputs import array_examples
from cstar_experiments.data.labelled.download import download, official_files
from cstar_experiments.data.labelled.encoded import LabelledSet, Split, encoded
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import resized
from cstar_experiments.data.labelled.keys import ARRAY_KEYS, TABLE_KEYS
from cstar_experiments.data.labelled.keys import LabelledDataset as LabelledDataset
from cstar_experiments.data.labelled.readers import read_place, refuse_keys
from cstar_experiments.data.labelled.row_splits import (
    SeenRows,
    ValSize,
    split_rows,
    unchecked_split,
)
from cstar_experiments.data.labelled.stored_runs import StoredRun
from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require

#: `LabelledSet.digests` of each set that can be downloaded.
OFFICIAL = {
    "mnist": ("f371a35f6a97", "d59912dcbc88", "5b1ab63c8546", "e493d0919e3c"),
    "kmnist": ("8e1f5e2793bc", "80b4be1eb27d", "770d572b4f26", "63df0bd99f06"),
    "fashion_mnist": ("e5d68b2e0b93", "15c88a828c64", "748369adf4e3", "f2b98a8285f4"),
}
_OFFICIAL_SIZES = {"train": 60_000, "test": 10_000}
TORCHVISION = {"mnist": "MNIST", "kmnist": "KMNIST", "fashion_mnist": "FashionMNIST"}


class Purpose(NamedTuple):
    """What a run's other settings ask of its data."""

    val_size: ValSize = 0
    #: Whether the model is a user's.
    own_model: bool = False
    #: The run that `init_from` names.
    source: StoredRun | None = None
    #: A run without a `rows.npz`, whose data is wanted exactly as it had it.
    replayed: StoredRun | None = None


class _Place(NamedTuple):
    """What decides the examples that are read. Without a path, they are scikit-learn's digits."""

    path: Path | None
    keys: LabelledDataset
    #: Keeps the caches from returning what the files held earlier.
    changed: int = 0


def load_labelled(
    dataset: LabelledDataset, data_dir: Path, purpose: Purpose | None = None
) -> LabelledSet:
    """Reads the set, splits it, and encodes it as its training rows decide.

    One of `OFFICIAL` is downloaded first if it is not there.
    """
    purpose = purpose or Purpose()
    place = _place(dataset, data_dir)
    is_built_in = dataset.path is None and dataset.name in ("digits", *OFFICIAL)
    if purpose.replayed:
        data = _replayed(place, dataset.name, purpose.replayed, purpose.val_size)
    elif purpose.source:
        data = _warm(place, dataset.name, purpose, purpose.source, is_built_in)
    else:
        data = _fresh(place, purpose.val_size, purpose.own_model, is_built_in)
    _refuse_misplaced(dataset.name, place.path, data)
    return data


def load_examples(dataset: LabelledDataset, data_dir: Path) -> Examples:
    """The set as it was read."""
    return _read(_place(dataset, data_dir))


def is_official(dataset: LabelledDataset, data_dir: Path) -> bool:
    """Whether `dataset.path` holds the very set that `dataset.name` says."""
    if dataset.name not in OFFICIAL:
        return False
    if load_examples(dataset, data_dir).sizes != _OFFICIAL_SIZES:
        return False
    unresized = load_labelled(replace(dataset, resolution=None), data_dir)
    return unresized.digests == OFFICIAL[dataset.name]


def data_notes(dataset: LabelledDataset, data: LabelledSet) -> list[str]:
    """What a report has to say if the data is not what its name suggests."""
    notes = [f"{data.overlap}."] if data.overlap else []
    if dataset.resolution is None and OFFICIAL.get(dataset.name, data.digests) != data.digests:
        stand_in = f"The data named {dataset.name} is a stand-in"
        notes.insert(0, f"{stand_in}: it differs from the official files.")
    return notes


def _official_folder(name: str, data_dir: Path) -> Path:
    own, theirs = data_dir / name, TORCHVISION[name]
    for folder in (own, data_dir / theirs, own / theirs):
        if idx.idx_files(folder):
            return folder
    if not own.is_dir() or all(path.name.startswith(".") for path in own.iterdir()):
        download(official_files(name), own)
    return own


def _place(dataset: LabelledDataset, data_dir: Path) -> _Place:
    settings = {key: getattr(dataset, key) for key in ("resolution", *TABLE_KEYS, *ARRAY_KEYS)}
    keys = LabelledDataset(name="custom", **settings)
    if dataset.name == "digits" and dataset.path is None:
        refuse_keys(dataset, "dataset=digits", TABLE_KEYS + ARRAY_KEYS)
        return _Place(None, keys)
    path = dataset.location(data_dir)
    if dataset.name in OFFICIAL and dataset.path is None:
        path = _official_folder(dataset.name, data_dir)
    if not path.exists():
        raise InputError(f"There is no {path}. Set dataset.path or data_dir to where the data is.")
    with _reading(path):
        files = [path, *path.rglob("*")] if path.is_dir() else [path.resolve()]
        if path.is_file() and idx.idx_files(path):
            files = list(path.parent.iterdir())
        changed = max(file.lstat().st_ctime_ns for file in files)
    # A link to a file keeps its own name, whose suffix tells the format.
    return _Place(path.resolve() if path.is_dir() else path.absolute(), keys, changed)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


@lru_cache(maxsize=3)
def _read(place: _Place) -> Examples:
    if place.path is None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return array_examples("scikit-learn's digits", {"train": (digits.images, digits.target)})
    with _reading(place.path):
        return read_place(place.path, place.keys)


@lru_cache(maxsize=3)
def _fresh(place: _Place, val_size: ValSize, own_model: bool, is_built_in: bool) -> LabelledSet:
    examples = _read(place)
    split = split_rows(examples, val_size, benchmark=is_built_in)
    return _resized(place, encoded(examples, split, _scaling(place, examples, own_model)))


def _warm(
    place: _Place, name: str, purpose: Purpose, source: StoredRun, is_built_in: bool
) -> LabelledSet:
    source.check(_read(place), place.keys)
    inputs, target = source.encoding(_read(place), place.keys)
    examples = source.aligned(_read(place), name)
    seen = source.seen or _seen_without_rows(place, name, source, purpose.val_size)
    split = split_rows(examples, purpose.val_size, seen, is_built_in)
    scaling = _scaling(place, examples, purpose.own_model)
    return _resized(place, encoded(examples, split, scaling, inputs, target, seen))


def _seen_without_rows(
    place: _Place, name: str, source: StoredRun, val_size: ValSize
) -> SeenRows | None:
    """The rows of a run that stored none are known if it had this very data, or a built-in set."""
    theirs = source.config.get("val_size", 0)
    with suppress(InputError):
        held = val_size if theirs and callable(val_size) else theirs
        data = _replayed(place, name, source, held)
        if any(found.startswith(data.fingerprint) for found in source.fingerprints.values()):
            return data.seen()
    if source.is_built_in and name not in source.fingerprints:
        return None
    raise InputError(
        "The run that init_from names had other data, and has not stored which rows it trained "
        "on, so some of them might be scored here. Train it again with force=true."
    )


def _replayed(place: _Place, name: str, run: StoredRun, val_size: ValSize) -> LabelledSet:
    """The data as a run without a `rows.npz` had it."""
    inputs = run.inputs
    if inputs and inputs.columns:
        place = place._replace(keys=replace(place.keys, missing=()))
    examples = replace(run.aligned(_read(place), name), label_type="str")
    if inputs and inputs.resolution:
        inputs = None
    split = unchecked_split(examples, val_size)
    scaling, target = _scaling(place, examples, False), Target.from_record(run.details)
    return _resized(place, encoded(examples, split, scaling, inputs, target))


def _scaling(place: _Place, examples: Examples, own_model: bool) -> Scaling:
    outputs = 0 if examples.classes else examples.targets.shape[1]
    return Scaling(place.keys.scaling, own_model, outputs)


def _resized(place: _Place, data: LabelledSet) -> LabelledSet:
    if (resolution := place.keys.resolution) is None:
        return data
    if data.inputs.are_rows and (resolution > 1 or data.shape[1] > 1):
        raise InputError(
            f"dataset.resolution resizes pictures, but {place.path} holds rows. If they are "
            "pixels, give dataset.shape=[height,width] too."
        )
    count = sum(len(split.labels) for split in data.splits.values())
    each = resolution**2 * data.shape[2] * data.train.images.itemsize
    require(3 * count * each, f"{count:,} pictures of that size", "Lower dataset.resolution")
    train, test, *val = (
        Split(np.stack([resized(image, resolution) for image in images]), labels)
        for images, labels in data.splits.values()
    )
    inputs = replace(data.inputs, shape=train.images.shape[1:], resolution=resolution)
    return replace(data, train=train, test=test, val=val[0] if val else None, inputs=inputs)


def _refuse_misplaced(name: str, place: Path | None, data: LabelledSet) -> None:
    """The three official sets use the same file names, so their files are easily mixed up."""
    for other, digests in OFFICIAL.items() if name in OFFICIAL else ():
        for file, theirs, found in zip(idx.FILES, digests, data.digests, strict=True):
            if other != name and found == theirs:
                raise InputError(f"The {file} in {place} belongs to {other}, not to {name}.")
