"""Writing a file so that it is either whole or absent."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from cstar_experiments.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. Of several, the last one stays."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that killed writers have left. Only for the process that holds the folder's lock."""
    for partial in folder.glob(".*.partial"):
        partial.unlink()


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1).encode() + b"\n")


@contextmanager
def writing(path: Path, run: Path) -> Iterator[BinaryIO]:
    """A command's output file, unless it would replace one of the run's own."""
    path = path.expanduser()
    if run.resolve() in path.resolve().parents and path.exists():
        raise InputError(f"{path} is part of the run. Choose another --output.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
