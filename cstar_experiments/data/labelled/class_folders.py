"""Pictures in a folder for each class, as people arrange them."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cstar_experiments.data.labelled.array_inputs import array_examples, split_like
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.naming import SPLITS, listed, number_of, split_of, with_test
from cstar_experiments.data.pictures.files import picture_files, read_picture
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require

#: For each class, by name, the folder of its pictures.
Classes = dict[str, Path]


def read_class_folders(folder: Path, keys: LabelledDataset) -> Examples:
    """Reads images from one folder per class, within or around folders for the splits.

    If all are grey, they get one channel. Files that are not read are listed in the remarks.
    """
    remarks: list[str] = []
    layout = with_test(_layout(folder, remarks), remarks)
    splits = {
        split: [(file, name) for name, place in classes.items() for file in _pictures(place)]
        for split, classes in layout.items()
    }
    if test := splits.get("test"):
        # The order of the test pictures is part of a run's hash.
        splits["test"] = [test[i] for i in np.random.default_rng(0).permutation(len(test))]
    files, names = zip(*(item for split in splits.values() for item in split), strict=True)
    size = (keys.resolution, keys.resolution) if keys.resolution else None
    images = stack_pictures(files, lambda i: read_picture(files[i], size))
    if (images == images[..., :1]).all():
        images = images[..., :1]
    labels = np.array(names)
    if all(name.isdecimal() and name == str(int(name)) for name in set(labels)):
        labels = labels.astype(int)
    data = array_examples(folder, by_split(splits, images, labels))
    # A folder's name is text, even if it is 7.
    return data.with_class_names(data.classes).with_remarks(*remarks, *_unused(folder, set(files)))


def labelled_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The pictures of a folder that is not split, and each one's class."""
    items = [(f, name) for name, own in _unwrapped(folder).items() for f in _pictures(own)]
    if not items or picture_files(folder):
        raise InputError(f"{folder} needs all its images in one subfolder per class.")
    return [file for file, _ in items], [name for _, name in items]


def picture_folders(folder: Path) -> Classes:
    """The subfolders that hold an image at any depth, by name."""
    return {path.name: path for path in _subfolders(folder) if any(_pictures(path))}


def by_split(
    splits: Mapping[str, Sized], images: np.ndarray, labels: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Cuts concatenated images and labels into a pair for each of the `splits`."""
    x, y = split_like(splits, images), split_like(splits, labels)
    return {split: (x[split], y[split]) for split in splits}


def stack_pictures(places: Sequence[object], read: Callable[[int], np.ndarray]) -> np.ndarray:
    """Stacks `read(i)` for each of the `places`, which name the images in messages.

    Refuses images of different sizes, and a stack that would not fit into memory.
    """
    shape = read(0).shape
    needed = 3 * len(places) * int(np.prod(shape))
    what = f"{len(places):,} images of {shape[1]} × {shape[0]}"
    require(needed, what, "Shrink them with dataset.resolution=64, say")
    images = np.empty((len(places), *shape), read(0).dtype)
    for i, place in enumerate(tqdm(places, unit="image", leave=False, delay=2)):
        if (image := read(i)).shape != shape:
            raise InputError(
                f"{place} is {image.shape[1]} × {image.shape[0]}, but {places[0]} is "
                f"{shape[1]} × {shape[0]}. Give them one size with dataset.resolution=64, say."
            )
        images[i] = image
    return images


def _layout(folder: Path, remarks: list[str]) -> dict[str, Classes]:
    """Finds the class folders of each labelled split: `train/cat`, `cat/train` or just `cat`."""
    found = _unwrapped(folder)
    if not found:
        raise InputError(
            f"{folder} has no labelled images. It needs one subfolder of images per class, "
            "tables, IDX files, an .npz file, CIFAR's batches, or a set that TFDS has prepared."
        )
    roots = _split_folders(found)
    train = _unwrapped(roots["train"]) if "train" in roots else {}
    # A set of vehicles has a class called train, beside others that name no split.
    if len(train) > 1 and (len(roots) > 1 or not picture_files(roots["train"])):
        layout = {"train": train}
        for split, root in roots.items():
            classes = picture_folders(root)
            classes = classes if classes.keys() & train.keys() else _unwrapped(root)
            if len(classes) > 1 or classes.keys() & train.keys():
                layout[split] = classes
            else:
                remarks.append(f"{root.name}/ has no labels")
        return layout
    if len(roots) == len(found) or {"train", "test"} <= {name.lower() for name in found}:
        raise InputError(
            f"{folder} has no labels to train on: {listed(found)} are splits, not classes. Put "
            "the training images into one subfolder per class, such as train/cat and train/dog."
        )
    inner = {name: _split_folders(picture_folders(place)) for name, place in found.items()}
    if all("train" in splits for splits in inner.values()):
        each = {s: {name: own[s] for name, own in inner.items() if s in own} for s in SPLITS}
        return {split: classes for split, classes in each.items() if classes}
    return {"train": found}


def _split_folders(found: Classes) -> dict[str, Path]:
    """For each split, the folder with its best name, or the only one whose name mentions it."""
    roots, lowered = {}, {name.lower(): path for name, path in found.items()}
    for split, known in SPLITS.items():
        exact = [lowered[name] for name in known if name in lowered]
        loose = [path for name, path in found.items() if split_of(name) == split]
        if exact or len(loose) == 1:
            roots[split] = (exact or loose)[0]
    return roots


def _unwrapped(folder: Path) -> Classes:
    """As `picture_folders`, below any single folders that an archive has wrapped them in."""
    found = picture_folders(folder)
    if len(found) == 1 and not picture_files(only := next(iter(found.values()))):
        return _unwrapped(only)
    return found


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in _entries(folder) if path.is_dir())


def _entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The folder and those within it. Links are followed, unless they lead back up."""
    real = folder.resolve()
    above = above or (folder.parent.resolve(),)
    if not any(real == place or real in place.parents for place in above):
        yield folder
        for subfolder in _subfolders(folder):
            yield from _walk(subfolder, (*above, real))


def _pictures(folder: Path) -> Iterator[Path]:
    return (file for place in _walk(folder) for file in picture_files(place))


def _unused(folder: Path, used: set[Path]) -> list[str]:
    """Remarks on the images, other files and empty folders that were not read."""
    pictures = [file for file in _pictures(folder) if file not in used]
    known = used.union(pictures)
    entries = [path for place in _walk(folder) for path in sorted(_entries(place))]
    others = [path for path in entries if path not in known and not path.is_dir()]
    empty = [path for path in entries if path.is_dir() and not _entries(path)]
    kinds = {"image": pictures, "other file": others, "empty folder": empty}
    return [
        f"ignored {number_of(len(paths), noun)} "
        f"({listed((path.relative_to(folder) for path in paths), 2)})"
        for noun, paths in kinds.items()
        if paths
    ]
