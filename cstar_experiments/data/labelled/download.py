"""Fetching and verifying the official files through tensorflow-datasets, without TensorFlow."""

import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from cstar_experiments import temporary
from cstar_experiments.errors import InputError

#: How long a host may stay silent.
TIMEOUT_SECONDS = 4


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
