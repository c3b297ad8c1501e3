"""The formats that `dataset.path` may have, as one table.

To add a format, write a function from a path and the `dataset.*` keys to `Examples`, and give it a
row in `FORMATS`. Most readers need only load arrays and pass them to `array_examples`.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from cstar_experiments.data.labelled.array_files import cifar_folder, read_arrays, read_cifar
from cstar_experiments.data.labelled.class_folders import picture_folders, read_class_folders
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.idx import idx_files, read_idx
from cstar_experiments.data.labelled.keys import ARRAY_KEYS, TABLE_KEYS, LabelledDataset
from cstar_experiments.data.labelled.tfds_sets import read_tfds, tfds_version
from cstar_experiments.data.naming import split_of
from cstar_experiments.data.tables.examples import read_tables
from cstar_experiments.data.tables.files import is_table, may_be_table
from cstar_experiments.errors import InputError

_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
_ALL_KEYS = TABLE_KEYS + ARRAY_KEYS


class Format(NamedTuple):
    """A way of storing labelled data in a file or a folder."""

    name: str
    #: Returns a true value if the path has this format.
    matches: Callable[[Path], object]
    read: Callable[[Path, LabelledDataset], Examples]
    #: Which of `TABLE_KEYS` and `ARRAY_KEYS` the reader obeys. The others are refused.
    keys: tuple[str, ...] = ()
    #: Whether the row applies only if `dataset.target` is set.
    needs_target: bool = False


def _files(place: Path) -> list[Path]:
    """The visible files directly in a folder, or else the file itself."""
    paths = sorted(place.glob("[!.]*")) if place.is_dir() else [place]
    return [path for path in paths if not path.is_dir()]


def _has_tables(place: Path) -> bool:
    return any(map(is_table, _files(place)))


def _is_tabular(place: Path) -> bool:
    """Whether it is a file that may be a table, or a folder with tables and no arrays."""
    if not place.is_dir():
        return may_be_table(place)
    return _has_tables(place) and not _array_files(place)


def _table_files(place: Path) -> list[Path]:
    """In a folder, a file such as `.txt` counts only if it names a split and no CSV is there."""
    candidates = [file for file in _files(place) if may_be_table(file)]
    if not place.is_dir():
        return candidates
    tables = [file for file in candidates if is_table(file)]
    return tables or [file for file in candidates if split_of(file.name)]


def _read_tables(place: Path, keys: LabelledDataset) -> Examples:
    return read_tables(place, _table_files(place), keys)


def _array_files(place: Path) -> list[Path]:
    return [file for file in _files(place) if file.suffix.lower() in (".npz", ".npy")]


def _read_arrays(place: Path, keys: LabelledDataset) -> Examples:
    return read_arrays(place, _array_files(place), keys)


def _has_classes(place: Path) -> bool:
    """Whether it has several folders of images. Any other files beside them are then skipped."""
    found = picture_folders(place) if place.is_dir() else {}
    return len(found) > 1 or any(len(picture_folders(path)) > 1 for path in found.values())


#: In order of precedence, since a folder may hold files of several formats.
FORMATS = [
    Format("tables with a target", _has_tables, _read_tables, _ALL_KEYS, needs_target=True),
    Format("IDX", idx_files, read_idx),
    Format("CIFAR", cifar_folder, read_cifar),
    Format("TFDS", tfds_version, read_tfds),
    Format("class folders", _has_classes, read_class_folders),
    Format("tables", _is_tabular, _read_tables, _ALL_KEYS),
    Format("a text file for each split", _table_files, _read_tables, _ALL_KEYS, needs_target=True),
    Format("NumPy arrays", _array_files, _read_arrays, ARRAY_KEYS),
]


def read_path(place: Path, keys: LabelledDataset) -> Examples:
    """Reads a file or a folder with the first of `FORMATS` that matches it.

    If none does, a folder is tried as class folders and a file as an `.npz`, whose readers say
    what they miss.
    """
    # These raise for an incomplete or ambiguous set, whatever else the folder holds.
    for check in (idx_files, cifar_folder, tfds_version):
        check(place)
    for known in FORMATS:
        if (keys.target or not known.needs_target) and known.matches(place):
            refuse_keys(keys, place, [key for key in _ALL_KEYS if key not in known.keys])
            return known.read(place, keys)
    _refuse_other_formats(_files(place))
    if place.is_dir():
        refuse_keys(keys, place, _ALL_KEYS)
        return read_class_folders(place, keys)
    refuse_keys(keys, place, TABLE_KEYS)
    return read_arrays(place, [place], keys)


def refuse_keys(keys: LabelledDataset, source: object, names: Iterable[str]) -> None:
    """Raises an `InputError` if any of these `dataset.*` keys, which `source` ignores, is set."""
    for name in names:
        if getattr(keys, name) is not None:
            kinds = "a table" if name in TABLE_KEYS else "a table or an .npz file"
            raise InputError(
                f"dataset.{name} is for {kinds}, which {source} is not. Leave it out, or point "
                "dataset.path at one."
            )


def _refuse_other_formats(files: list[Path]) -> None:
    for file in files:
        suffix = file.suffix.lower()
        if suffix in _PICKLES:
            raise InputError(
                f"{file} is a pickle. Loading one can run code, so it is never done. Save the "
                "arrays with numpy.savez as x_train, y_train, x_test and y_test, or a frame as CSV."
            )
        if suffix in _WORKBOOKS:
            raise InputError(f"{file} is a workbook. Save its sheet as CSV UTF-8.")
        if suffix in _ARCHIVES and len(files) == 1:
            raise InputError(f"{file} is an archive. Unpack it, and point dataset.path there.")
