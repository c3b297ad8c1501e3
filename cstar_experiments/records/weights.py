"""The weights that a finished run keeps, and the rows that they have seen, as plain `.npz`."""

import hashlib
import zipfile
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.errors import InputError
from cstar_experiments.records.files import replacing

FORMAT = 1
WEIGHTS = "weights.npz"
ROWS = "rows.npz"


def save_weights(folder: Path, params: Mapping[str, Any]) -> None:
    _save(folder / WEIGHTS, params)


def save_rows(folder: Path, digests: Mapping[str, np.ndarray]) -> None:
    _save(folder / ROWS, digests)


def load_rows(folder: Path) -> dict[str, np.ndarray] | None:
    """None for a run that stored none."""
    return _load(folder / ROWS) if (folder / ROWS).exists() else None


def load_weights(folder: Path) -> dict[str, Any]:
    path = Path(folder) / WEIGHTS
    if not path.is_file():
        raise InputError(
            f"{folder} has no {WEIGHTS}. Published records and runs with keep_weights=false have "
            "none; train it again with force=true."
        )
    return _load(path)


def _save(path: Path, tree: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, format=FORMAT, **by_path(tree))


def _load(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        version = int(arrays.pop("format"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    if version != FORMAT:
        raise InputError(f"{path} has format {version}; this release reads {FORMAT}.")
    return nested(arrays)


def nested(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `by_path`."""
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        *parents, leaf = name.split("/")
        reduce(lambda node, key: node.setdefault(key, {}), parents, tree)[leaf] = array
    return tree


def by_path(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays of nested dictionaries, under names such as `params/layer_0/kernel`."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        inner = by_path(value) if isinstance(value, Mapping) else {"": value}
        flat |= {f"{key}/{name}".rstrip("/"): array for name, array in inner.items()}
    return flat


def weights_digest(tree: Mapping[str, Any]) -> str:
    total = hashlib.sha256()
    for name, array in sorted(by_path(tree).items()):
        total.update(f"{name}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()[:12]


def run_folder(run: str | Path) -> Path:
    """A run's folder, given it or one of its files."""
    path = Path(run).expanduser()
    return path.parent if path.is_file() else path
