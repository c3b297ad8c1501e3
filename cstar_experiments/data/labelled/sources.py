"""Where a `dataset` setting's examples come from: files, a download, or scikit-learn."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from cstar_experiments import temporary
from cstar_experiments.data.labelled import idx
from cstar_experiments.data.labelled.array_inputs import array_examples
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import ARRAY_KEYS, TABLE_KEYS, LabelledDataset
from cstar_experiments.data.labelled.readers import read_path, refuse_keys
from cstar_experiments.errors import InputError

#: How long a host may stay silent.
TIMEOUT_SECONDS = 4

#: `LabelledSet.digests` of each set that can be downloaded.
OFFICIAL = {
    "mnist": ("f371a35f6a97", "d59912dcbc88", "5b1ab63c8546", "e493d0919e3c"),
    "kmnist": ("8e1f5e2793bc", "80b4be1eb27d", "770d572b4f26", "63df0bd99f06"),
    "fashion_mnist": ("e5d68b2e0b93", "15c88a828c64", "748369adf4e3", "f2b98a8285f4"),
}
_TORCHVISION_FOLDERS = {"mnist": "MNIST", "kmnist": "KMNIST", "fashion_mnist": "FashionMNIST"}


class Source(NamedTuple):
    """All that decides which examples are read, as a key for caches.

    Without a path, they are scikit-learn's digits.
    """

    path: Path | None
    keys: LabelledDataset
    #: The time of the last change to any of its files, so that an edit invalidates the caches.
    changed: int = 0


def locate(dataset: LabelledDataset, data_dir: Path) -> Source:
    """Finds the data set's files. An official set is downloaded if it is absent."""
    settings = {key: getattr(dataset, key) for key in ("resolution", *TABLE_KEYS, *ARRAY_KEYS)}
    keys = LabelledDataset(name="custom", **settings)
    if dataset.name == "digits" and dataset.path is None:
        refuse_keys(dataset, "dataset=digits", TABLE_KEYS + ARRAY_KEYS)
        return Source(None, keys)
    path = dataset.location(data_dir)
    if dataset.name in OFFICIAL and dataset.path is None:
        path = _official_folder(dataset.name, data_dir)
    if not path.exists():
        raise InputError(f"There is no {path}. Set dataset.path or data_dir to where the data is.")
    with _reading(path):
        files = [path, *path.rglob("*")] if path.is_dir() else [path.resolve()]
        if path.is_file() and idx.idx_files(path):
            files = list(path.parent.iterdir())
        changed = max(file.lstat().st_ctime_ns for file in files)
    # A link to a file keeps its own name, whose suffix tells the format.
    return Source(path.resolve() if path.is_dir() else path.absolute(), keys, changed)


@lru_cache(maxsize=3)
def read_source(source: Source) -> Examples:
    """Reads the examples. The result is cached and shared, so do not change its arrays."""
    if source.path is None:
        return _digits()
    with _reading(source.path):
        return read_path(source.path, source.keys)


def _digits() -> Examples:
    """Reads scikit-learn's file directly, since importing it would take a second."""
    file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    rows = np.loadtxt(str(file), delimiter=",")
    images, labels = rows[:, :-1].reshape(-1, 8, 8), rows[:, -1].astype(int)
    return array_examples("scikit-learn's digits", {"train": (images, labels)})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def _official_folder(name: str, data_dir: Path) -> Path:
    """The folder of an official set, under our name or torchvision's, after any download."""
    own, theirs = data_dir / name, _TORCHVISION_FOLDERS[name]
    for folder in (own, data_dir / theirs, own / theirs):
        if idx.idx_files(folder):
            return folder
    if not own.is_dir() or all(path.name.startswith(".") for path in own.iterdir()):
        download(official_files(name), own)
    return own


def official_files(name: str) -> Mapping[str, Any]:
    """Each file's URL, with TFDS's record of its name, size and checksum."""
    import tensorflow_datasets as tfds

    return tfds.builder_cls(name).url_infos


def download(files: Mapping[str, Any], folder: Path) -> None:
    """Puts the files into `folder` once all of them have passed their checksums."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder.parent / f".{folder.name}.lock"),
            tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch,
        ):
            if all((folder / info.filename).exists() for info in files.values()):
                return
            print(f"Downloading {len(files)} files into {folder}.", file=sys.stderr)
            fetched = _fetch(files, scratch)
            folder.mkdir(exist_ok=True)
            for url, info in files.items():
                Path(fetched[url]).replace(folder / info.filename)
    except Exception as error:  # TFDS passes on its own errors, requests' and urllib3's.
        cause = (str(error).splitlines() or [""])[0][:200]
        urls = "".join(f"\n  {url}" for url in files)
        raise InputError(
            f"The download failed ({type(error).__name__}: {cause}).\n"
            f"Put these files into {folder}, or set data_dir to where they are:{urls}"
        ) from error


def _fetch(files: Mapping[str, Any], scratch: str) -> Mapping[str, Any]:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    # TFDS offers no setting for these: it waits for ever, and retries for minutes.
    impatient = partial(downloader._open_url, timeout=TIMEOUT_SECONDS)
    with (
        temporary.attribute(downloader, "_open_url", impatient),
        temporary.attribute(downloader, "MAX_RETRIES", 1),
    ):
        manager = tfds.download.DownloadManager(
            download_dir=scratch, url_infos=dict(files), force_checksums_validation=True
        )
        # One at a time: after a failure, other downloads would go on writing into `scratch`.
        return {url: manager.download(url) for url in files}
