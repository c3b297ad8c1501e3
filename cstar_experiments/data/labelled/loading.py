"""From a `dataset` setting to a `LabelledSet`.

`sources` finds and reads the files, `row_splits` decides which rows go where, and `encoded` fits
the encoding to the training rows and applies it to all.
"""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cstar_experiments.data.labelled import idx
from cstar_experiments.data.labelled.encoded import LabelledSet, encoded, resized_set
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.legacy import recovered_rows, replayed_set
from cstar_experiments.data.labelled.row_splits import ValSize, split_rows
from cstar_experiments.data.labelled.sources import OFFICIAL, Source, locate, read_source
from cstar_experiments.data.labelled.stored_runs import StoredRun
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.errors import InputError

_OFFICIAL_SIZES = {"train": 60_000, "test": 10_000}


class Purpose(NamedTuple):
    """What a run's other settings ask of its data."""

    val_size: ValSize = 0
    #: Whether the model is a user's.
    own_model: bool = False
    #: The run that `init_from` names.
    warm_start: StoredRun | None = None
    #: A run without a `rows.npz`, whose split and encoding are to be reproduced.
    replayed: StoredRun | None = None


def load_labelled(
    dataset: LabelledDataset, data_dir: Path, purpose: Purpose | None = None
) -> LabelledSet:
    """Returns the set, split and encoded. Nothing is fitted to validation or test rows.

    The split is the same for every seed. An official set is downloaded first if it is absent.
    """
    purpose = purpose or Purpose()
    source = locate(dataset, data_dir)
    is_built_in = dataset.path is None and dataset.name in ("digits", *OFFICIAL)
    if purpose.replayed:
        data = replayed_set(source, dataset.name, purpose.replayed, purpose.val_size)
    elif purpose.warm_start:
        data = _load_for_warm_start(source, dataset.name, purpose, purpose.warm_start, is_built_in)
    else:
        data = _load_fresh(source, purpose.val_size, purpose.own_model, is_built_in)
    _refuse_misplaced(dataset.name, source.path, data)
    return data


def load_examples(dataset: LabelledDataset, data_dir: Path) -> Examples:
    """Returns the set as it was read, before it is split or encoded."""
    return read_source(locate(dataset, data_dir))


def is_official(dataset: LabelledDataset, data_dir: Path) -> bool:
    """Whether the files are exactly those of the official set called `dataset.name`."""
    if dataset.name not in OFFICIAL:
        return False
    if load_examples(dataset, data_dir).sizes != _OFFICIAL_SIZES:
        return False
    unresized = load_labelled(replace(dataset, resolution=None), data_dir)
    return unresized.digests == OFFICIAL[dataset.name]


def data_notes(dataset: LabelledDataset, data: LabelledSet) -> list[str]:
    """Warnings for a report: that the data stands in for an official set, or its splits overlap."""
    notes = [f"{data.overlap}."] if data.overlap else []
    if dataset.resolution is None and OFFICIAL.get(dataset.name, data.digests) != data.digests:
        stand_in = f"The data named {dataset.name} is a stand-in"
        notes.insert(0, f"{stand_in}: it differs from the official files.")
    return notes


@lru_cache(maxsize=3)
def _load_fresh(
    source: Source, val_size: ValSize, own_model: bool, is_built_in: bool
) -> LabelledSet:
    examples = read_source(source)
    split = split_rows(examples, val_size, benchmark=is_built_in)
    data = encoded(examples, split, Scaling(source.keys.scaling, own_model, examples.outputs))
    return resized_set(data, source.keys.resolution, source.path)


def _load_for_warm_start(
    source: Source, name: str, purpose: Purpose, run: StoredRun, is_built_in: bool
) -> LabelledSet:
    """Encodes the data as `run` did, and scores none of the rows that it has seen."""
    examples = read_source(source)
    run.check(examples, source.keys)
    inputs, target = run.encoding(examples, source.keys)
    examples = run.aligned(examples, name)
    seen = run.seen or recovered_rows(source, name, run, purpose.val_size)
    split = split_rows(examples, purpose.val_size, seen, is_built_in)
    scaling = Scaling(source.keys.scaling, purpose.own_model, examples.outputs)
    data = encoded(examples, split, scaling, inputs, target, seen)
    return resized_set(data, source.keys.resolution, source.path)


def _refuse_misplaced(name: str, place: Path | None, data: LabelledSet) -> None:
    """The three official sets use the same file names, so their files are easily mixed up."""
    if name not in OFFICIAL:
        return
    for other, digests in OFFICIAL.items():
        for file, theirs, found in zip(idx.FILES, digests, data.digests, strict=True):
            if other != name and found == theirs:
                raise InputError(f"The {file} in {place} belongs to {other}, not to {name}.")
