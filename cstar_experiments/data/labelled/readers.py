"""Which reader a user's file or folder needs."""

from collections.abc import Iterable
from pathlib import Path

from cstar_experiments.data.labelled import cifar, idx
from cstar_experiments.data.labelled.array_files import read_arrays
from cstar_experiments.data.labelled.class_folders import picture_folders, read_class_folders
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import ARRAY_KEYS, TABLE_KEYS, LabelledDataset
from cstar_experiments.data.labelled.tfds_sets import read_tfds, tfds_version
from cstar_experiments.data.naming import split_of
from cstar_experiments.data.tables.examples import read_tables
from cstar_experiments.data.tables.files import is_table, may_be_table
from cstar_experiments.errors import InputError

_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")


def read_place(place: Path, keys: LabelledDataset) -> Examples:
    files = sorted(place.glob("[!.]*")) if place.is_dir() else [place]
    files = [file for file in files if not file.is_dir()]
    tables = [file for file in files if is_table(file)]
    arrays = [file for file in files if file.suffix.lower() in (".npz", ".npy")]
    binary, batches = idx.idx_files(place), cifar.batch_folder(place)
    prepared = place.is_dir() and tfds_version(place)
    if tables and keys.target:
        return read_tables(place, tables, keys)
    if not (binary or batches or prepared or _has_classes(place)):
        if tables and not arrays:
            return read_tables(place, tables, keys)
        plain = [file for file in files if may_be_table(file)]
        if plain and not place.is_dir():
            return read_tables(place, plain, keys)
        if keys.target and (splits := [file for file in plain if split_of(file.name)]):
            return read_tables(place, splits, keys)
        if not arrays:
            _refuse_other_formats(files)
        if arrays or not place.is_dir():
            refuse_keys(keys, place, TABLE_KEYS)
            return read_arrays(place, arrays or files, keys)
    refuse_keys(keys, place, TABLE_KEYS + ARRAY_KEYS)
    if binary:
        return idx.read_idx_set(binary)
    if batches:
        return cifar.read_cifar(batches)
    if prepared:
        return read_tfds(prepared, keys.resolution)
    return read_class_folders(place, keys.resolution)


def refuse_keys(keys: LabelledDataset, source: object, names: Iterable[str]) -> None:
    for name in names:
        if getattr(keys, name) is not None:
            kinds = "a table" if name in TABLE_KEYS else "a table or an .npz file"
            raise InputError(
                f"dataset.{name} is for {kinds}, which {source} is not. Leave it out, or point "
                "dataset.path at one."
            )


def _has_classes(place: Path) -> bool:
    """Whether it has the folders of a set of pictures, beside which other files are strays."""
    found = picture_folders(place) if place.is_dir() else {}
    return len(found) > 1 or any(len(picture_folders(path)) > 1 for path in found.values())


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
