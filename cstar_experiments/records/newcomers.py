"""The sub-models that have joined a finished run, each as `joined/NAME.npz` in its folder."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from cstar_experiments.errors import InputError
from cstar_experiments.records.files import replacing
from cstar_experiments.records.weights import by_path, nested, weights_digest

#: Format 2 adds the groups that a newcomer answers for, and is written only for a run with groups.
FORMAT, GROUPED_FORMAT = 1, 2
JOINED = "joined"


class Newcomer(NamedTuple):
    #: Whose classes it has.
    dataset: str
    #: Its own weights, by layer.
    personal: Mapping[str, Any]
    #: Those of its examples, if they named any. None if it answers all rows, whatever their group.
    groups: Sequence[str] | None


def is_newcomer(path: Path) -> bool:
    return path.suffix == ".npz" and path.absolute().parent.name == JOINED


def newcomer_file(folder: Path, name: str) -> Path:
    """Where a new one of that name goes."""
    if not re.fullmatch(r"\w[\w .-]{0,49}", name):
        raise InputError("A newcomer's name is up to 50 letters, digits, spaces, dots and hyphens.")
    path = folder / JOINED / f"{name}.npz"
    _check_free(path)
    return path


def save_newcomer(path: Path, params: Any, newcomer: Newcomer) -> None:
    """`params` are the run's, to which the newcomer's weights were fitted."""
    dataset, personal, groups = newcomer
    about: dict[str, Any] = {"format": FORMAT, "run": weights_digest(params), "dataset": dataset}
    if groups is not None:
        about |= {"format": GROUPED_FORMAT, "groups": np.array(groups, str)}
    try:
        path.parent.mkdir(exist_ok=True)
        # Another process may have taken the name while this one was fitting.
        with FileLock(path.parent.with_name(f".{JOINED}.lock")):
            _check_free(path)
            with replacing(path) as file:
                np.savez(file, **about, **by_path(personal))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def load_newcomer(path: Path, params: Any) -> Newcomer:
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        version, run, dataset = (arrays.pop(key).item() for key in ("format", "run", "dataset"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the newcomer {path}: {error}.") from error
    if version not in (FORMAT, GROUPED_FORMAT):
        raise InputError(f"{path} has format {version}; this release reads 1 and 2.")
    if run != weights_digest(params):
        raise InputError(f"{path} was fitted to other weights than its run now has. Join again.")
    groups = arrays.pop("groups").tolist() if "groups" in arrays else None
    return Newcomer(dataset, nested(arrays), groups)


def _check_free(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists. Choose another name, or remove it.")
