"""The sub-models that have joined a finished run, each as `joined/NAME.npz` in its folder."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cstar_experiments.errors import InputError
from cstar_experiments.records.files import replacing
from cstar_experiments.records.weights import by_path, nested, weights_digest

FORMAT = 1
JOINED = "joined"


def is_newcomer(path: Path) -> bool:
    return path.suffix == ".npz" and path.absolute().parent.name == JOINED


def newcomer_file(folder: Path, name: str) -> Path:
    """Where a new one of that name goes."""
    if not re.fullmatch(r"\w[\w .-]{0,49}", name):
        raise InputError("A newcomer's name is up to 50 letters, digits, spaces, dots and hyphens.")
    path = folder / JOINED / f"{name}.npz"
    _check_free(path)
    return path


def save_newcomer(path: Path, params: Any, dataset: str, personal: Mapping[str, Any]) -> None:
    """`params` are the run's, to which the newcomer's `personal` weights were fitted."""
    about: dict[str, Any] = {"format": FORMAT, "run": weights_digest(params), "dataset": dataset}
    try:
        path.parent.mkdir(exist_ok=True)
        # Another process may have taken the name while this one was fitting.
        with FileLock(path.parent.with_name(f".{JOINED}.lock")):
            _check_free(path)
            with replacing(path) as file:
                np.savez(file, **about, **by_path(personal))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def load_newcomer(path: Path, params: Any) -> tuple[str, dict[str, Any]]:
    """Its data set, and its personal weights."""
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        version, run, dataset = (arrays.pop(key).item() for key in ("format", "run", "dataset"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the newcomer {path}: {error}.") from error
    if version != FORMAT:
        raise InputError(f"{path} has format {version}; this release reads {FORMAT}.")
    if run != weights_digest(params):
        raise InputError(f"{path} was fitted to other weights than its run now has. Join again.")
    return dataset, nested(arrays)


def _check_free(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists. Choose another name, or remove it.")
