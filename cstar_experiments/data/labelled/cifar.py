"""The binary version of CIFAR-10 and CIFAR-100."""

from pathlib import Path

import numpy as np

from cstar_experiments.data.labelled.array_inputs import array_examples
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.errors import InputError

#: A record ends in the red, green and blue planes of its picture.
_RECORD = LabelledDataset(name="cifar", predict="classes", shape=(32, 32, 3), channels="first")
_PIXELS = 3 * 32 * 32
_BINARY = ("data_batch_1.bin", "test_batch.bin", "train.bin")
_PICKLED = ("data_batch_1", "batches.meta", "meta")


def batch_folder(place: Path) -> Path | None:
    """`place`, or the folder in it that CIFAR's archive unpacks to, if it holds the batches."""
    folders = [place, *sorted(place.glob("cifar-10*"))]
    found = [folder for folder in folders if any((folder / name).is_file() for name in _BINARY)]
    if len(found) > 1:
        raise InputError(f"{place} holds several CIFAR sets. Point dataset.path at one of them.")
    for folder in () if found else folders:
        pickled = [name for name in _PICKLED if (folder / name).is_file()]
        if pickled and (pickled != ["meta"] or (folder / "train").is_file()):
            raise InputError(
                f"{folder} is CIFAR's Python version, whose files are pickles. Loading one can run "
                "code, so it is never done. Use the binary version, such as cifar-10-binary.tar.gz."
            )
    return found[0] if found else None


def read_cifar(folder: Path) -> Examples:
    if (folder / "train.bin").exists():
        # A coarse label comes before the fine one.
        train, test, names, start = [folder / "train.bin"], "test.bin", "fine_label_names.txt", 2
    else:
        train = sorted(folder.glob("data_batch_*.bin")) or [folder / _BINARY[0]]
        test, names, start = "test_batch.bin", "batches.meta.txt", 1
    splits = {}
    for split, files in {"train": train, "test": [folder / test]}.items():
        records = np.concatenate([_records(file, start + _PIXELS) for file in files])
        splits[split] = records[:, start:], records[:, start - 1]
    data = array_examples(folder, splits, _RECORD)
    if start == 1 and len(train) != 5:
        data = data.remarking(f"{len(train)} training batches, where CIFAR-10 has 5")
    if not (folder / names).exists():
        return data
    words = (folder / names).read_text("utf-8", "replace").split()
    if int(data.classes[-1]) >= len(words):
        raise InputError(f"{folder / names} names no class {data.classes[-1]}.")
    return data.named([words[int(label)] for label in data.classes])


def _records(file: Path, size: int) -> np.ndarray:
    content = np.fromfile(file, np.uint8)
    if not len(content) or len(content) % size:
        raise InputError(f"{file} is truncated, or not CIFAR's records of {size:,} bytes.")
    return content.reshape(-1, size)
