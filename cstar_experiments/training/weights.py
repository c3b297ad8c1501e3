"""The weights that a finished run keeps, as a plain `.npz`."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from cstar_experiments.errors import InputError
from cstar_experiments.training.files import replacing

FORMAT = 1
WEIGHTS = "weights.npz"


def save_weights(folder: Path, params: dict[str, Any]) -> None:
    with replacing(folder / WEIGHTS) as file:
        np.savez(file, format=FORMAT, **flatten_dict(params, sep="/"))


def load_weights(folder: Path) -> dict[str, Any]:
    path = folder / WEIGHTS
    if not path.is_file():
        raise InputError(
            f"{folder} has no {WEIGHTS}. Published records and runs with keep_weights=false have "
            "none; train it again with force=true."
        )
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        version = int(arrays.pop("format"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    if version != FORMAT:
        raise InputError(f"{path} has format {version}; this release reads {FORMAT}.")
    return unflatten_dict(arrays, sep="/")
