"""Labelled arrays in binary files: NumPy's `.npz` and `.npy`, and CIFAR's batches."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cstar_experiments.data.labelled.array_inputs import array_examples
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.naming import SPLITS, listed, split_of, with_test, words
from cstar_experiments.errors import InputError

_ROLES = {
    "y": {"y", "label", "labels", "target", "targets"},
    "x": {"x", "image", "images", "img", "imgs", "data", "features", "inputs"},
}
_NEEDED = "x_train, y_train, x_test, y_test"

#: A CIFAR record ends in the red, green and blue planes of its picture.
_CIFAR_KEYS = LabelledDataset(name="cifar", predict="classes", shape=(32, 32, 3), channels="first")
_CIFAR_VALUES = 3 * 32 * 32
_CIFAR_BINARY = ("data_batch_1.bin", "test_batch.bin", "train.bin")
_CIFAR_PICKLED = ("data_batch_1", "batches.meta", "meta")


class _Array(NamedTuple):
    file: Path
    #: Its name in an .npz.
    key: str | None

    def __str__(self) -> str:
        return self.key if self.key and self.key != "arr_0" else self.file.name


def read_arrays(place: Path, files: Sequence[Path], keys: LabelledDataset) -> Examples:
    splits, remarks = labelled_arrays(place, files)
    return array_examples(place, splits, keys).with_remarks(*remarks)


def labelled_arrays(
    place: Path, files: Sequence[Path]
) -> tuple[dict[str, list[np.ndarray]], list[str]]:
    """Each split's inputs and labels in `.npz` or `.npy` files, and remarks on other arrays.

    A name gives an array's role and split, as Keras, MedMNIST and Kuzushiji-49 write them:
    `x_train`, `test_labels`. If no name mentions a split, everything is training data.
    """
    arrays = [array for file in files for array in _contents(file)]
    found: dict[tuple[str | None, str], _Array] = {}
    # The shortest name wins, so that x_train_raw does not displace x_train.
    for array in sorted(
        arrays, key=lambda a: (str(a)[:2].lower() not in ("x_", "y_"), len(str(a)))
    ):
        split = split_of(str(array)) or (split_of(array.file.stem) if files[1:] else None)
        role = next((role for role, own in _ROLES.items() if own & set(words(str(array)))), None)
        if role and found.setdefault((split, role), array).file != array.file:
            raise InputError(
                f"{place} holds several .npz files. Point dataset.path at one of them."
            )
    if not any(split for split, _ in found):
        found = {("train", role): array for (_, role), array in found.items()}
    present = [split for split in SPLITS if split == "train" or (split, "x") in found]
    wanted = [(split, role) for split in SPLITS for role in "xy" if split in present]
    remarks: list[str] = []
    if ("test", "y") not in found and ("val", "y") in found:
        wanted = [pair for pair in wanted if pair[0] != "test"]
    elif ("test", "y") in found and "test" not in present:
        wanted.append(("test", "x"))
    if ("val", "y") not in found:
        wanted = [pair for pair in wanted if pair[0] != "val"]
    if missing := [f"{role}_{split}" for split, role in wanted if (split, role) not in found]:
        raise InputError(
            f"{place} lacks {', '.join(missing)}. It needs {_NEEDED}, or just x and y, and has "
            f"{listed(arrays, 8) or 'no arrays'}."
        )
    if unused := [array for array in arrays if array not in map(found.get, wanted)]:
        remarks.append(f"ignored {listed(unused)}")
    splits = {s: [_load(found[s, role]) for role in "xy"] for s in SPLITS if (s, "x") in wanted}
    return with_test(splits, remarks), remarks


def read_examples(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the inputs and the targets, unchecked, of a file that has one array of each."""
    arrays = _contents(file)
    x, y = ([a for a in arrays if _ROLES[role] & set(words(str(a)))] for role in "xy")
    if len(x) != 1 or len(y) != 1:
        raise InputError(f"{file} needs the arrays x and y, and has {listed(arrays, 8) or 'none'}.")
    return _load(x[0]), _load(y[0])


def _contents(file: Path) -> list[_Array]:
    if file.suffix.lower() == ".npy":
        return [_Array(file, None)]
    if not zipfile.is_zipfile(file):
        other = "" if file.suffix.lower() == ".npz" else " Tables end in .csv, .tsv or .parquet."
        raise InputError(f"{file} is not an .npz file, or is truncated.{other}")
    with _reading(file), np.load(file) as stored:
        return [_Array(file, key) for key in stored.files]


def _load(array: _Array) -> np.ndarray:
    with _reading(array.file):
        if array.key is None:
            return np.load(array.file)
        with np.load(array.file) as stored:
            return np.asarray(stored[array.key])


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "it holds pickled objects, which are never loaded. Save names with .astype(str)"
        cause = pickled if "pickle" in str(error) else error
        raise InputError(f"Cannot read {file}: {cause}.") from error


def cifar_folder(place: Path) -> Path | None:
    """Returns the folder of CIFAR's binary batches: `place`, one that it unpacked to, or None.

    Raises an `InputError` for several sets, and for the pickled version.
    """
    folders = [place, *sorted(place.glob("cifar-10*"))]
    found = [
        folder for folder in folders if any((folder / name).is_file() for name in _CIFAR_BINARY)
    ]
    if len(found) > 1:
        raise InputError(f"{place} holds several CIFAR sets. Point dataset.path at one of them.")
    if found:
        return found[0]
    for folder in folders:
        pickled = [name for name in _CIFAR_PICKLED if (folder / name).is_file()]
        if pickled and (pickled != ["meta"] or (folder / "train").is_file()):
            raise InputError(
                f"{folder} is CIFAR's Python version, whose files are pickles. Loading one can run "
                "code, so it is never done. Use the binary version, such as cifar-10-binary.tar.gz."
            )
    return None


def read_cifar(place: Path, keys: LabelledDataset) -> Examples:
    """Reads the binary version of CIFAR-10, or of CIFAR-100 with its fine labels."""
    folder = cifar_folder(place)
    assert folder
    if (folder / "train.bin").exists():
        # A coarse label comes before the fine one.
        train, test, names, start = [folder / "train.bin"], "test.bin", "fine_label_names.txt", 2
    else:
        train = sorted(folder.glob("data_batch_*.bin")) or [folder / _CIFAR_BINARY[0]]
        test, names, start = "test_batch.bin", "batches.meta.txt", 1
    splits = {}
    for split, files in {"train": train, "test": [folder / test]}.items():
        records = np.concatenate([_cifar_records(file, start + _CIFAR_VALUES) for file in files])
        splits[split] = records[:, start:], records[:, start - 1]
    data = array_examples(folder, splits, _CIFAR_KEYS)
    if start == 1 and len(train) != 5:
        data = data.with_remarks(f"{len(train)} training batches, where CIFAR-10 has 5")
    if not (folder / names).exists():
        return data
    words = (folder / names).read_text("utf-8", "replace").split()
    if int(data.classes[-1]) >= len(words):
        raise InputError(f"{folder / names} names no class {data.classes[-1]}.")
    return data.with_class_names([words[int(label)] for label in data.classes])


def _cifar_records(file: Path, size: int) -> np.ndarray:
    content = np.fromfile(file, np.uint8)
    if not len(content) or len(content) % size:
        raise InputError(f"{file} is truncated, or not CIFAR's records of {size:,} bytes.")
    return content.reshape(-1, size)
