"""The files that `cstar-predict` and `cstar-export` write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cstar_experiments.errors import InputError
from cstar_experiments.records.files import replacing


@contextmanager
def writing(path: Path, run: Path) -> Iterator[BinaryIO]:
    """The output file, unless it would replace one of the run's own."""
    path = path.expanduser()
    if run.resolve() in path.resolve().parents and path.exists():
        raise InputError(f"{path} is part of the run. Choose another --output.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
