"""A set that tensorflow-datasets has prepared, read without TensorFlow."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.array_inputs import array_examples
from cstar_experiments.data.labelled.class_folders import by_split, stack_pictures
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import resized
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.naming import SPLITS, listed, with_test
from cstar_experiments.errors import InputError


def tfds_version(folder: Path) -> Path | None:
    """The newest prepared version at or under `folder`, if there is one."""
    patterns = ("dataset_info.json", "*/dataset_info.json", "*/*/dataset_info.json")
    found = [path.parent for pattern in patterns for path in folder.glob(pattern)]
    versions = [path for path in found if "incomplete" not in path.name]
    if len(configs := sorted({path.parent.name for path in versions})) > 1:
        raise InputError(f"{folder} holds {', '.join(configs)}. Point dataset.path at one of them.")
    return max(versions, key=lambda path: [n.zfill(9) for n in path.name.split(".")], default=None)


def read_tfds(place: Path, keys: LabelledDataset) -> Examples:
    """Reads the image classification set that `tfds_version` finds, skipping unlabelled splits."""
    import tensorflow_datasets as tfds

    folder = tfds_version(place)
    assert folder
    try:
        info = tfds.builder_from_directory(folder).info
        features = info.supervised_keys or ("image", "label")
        if "train" not in info.splits or any(key not in info.features for key in features):
            raise InputError(f"{folder} is not an image classification set with a train split.")
        image_key, label_key = features[:2]
        splits, unused = {}, set(map(str, info.splits))
        for split, known in SPLITS.items():
            if name := next((name for name in known if name in unused), None):
                found = _examples(info, name)
                if split == "train" or min(example[label_key] for example in found) >= 0:
                    splits[split] = found
                    unused.remove(name)
    except InputError:
        raise
    except Exception as error:  # TFDS, protobuf and ArrayRecord each raise their own kinds.
        raise InputError(f"Cannot read the TFDS set in {folder}: {error}") from error
    remarks = [f"ignored the splits {listed(sorted(unused))}"] if unused else []
    splits = with_test(splits, remarks)
    examples = [example for split in splits.values() for example in split]
    places = [f"example {i} of {folder}" for i in range(len(examples))]
    images = stack_pictures(places, lambda i: resized(examples[i][image_key], keys.resolution))
    labels = np.array([example[label_key] for example in examples])
    data = array_examples(folder, by_split(splits, images, labels))
    words = getattr(info.features[label_key], "names", None)
    if words and (names := [words[int(label)] for label in data.classes]) != list(data.classes):
        data = data.with_class_names(names)
    return data.with_remarks(*remarks)


def _examples(info: Any, split: str) -> list[dict[str, Any]]:
    records = [record for path in info.splits[split].filepaths for record in _records(Path(path))]
    if len(records) != info.splits[split].num_examples:
        raise ValueError(f"its {split} split is truncated")
    return [info.features.deserialize_example_np(record) for record in records]


def _records(path: Path) -> Iterator[bytes]:
    if ".array_record" in path.name:
        from array_record.python.array_record_module import ArrayRecordReader

        yield from ArrayRecordReader(str(path)).read_all()
        return
    # TFDS needs TensorFlow for a TFRecord: a length, a checksum, the bytes and a checksum.
    with path.open("rb") as file:
        while header := file.read(12):
            length = int.from_bytes(header[:8], "little")
            if len(record := file.read(length + 4)) != length + 4:
                raise ValueError(f"{path.name} is truncated")
            yield record[:-4]
