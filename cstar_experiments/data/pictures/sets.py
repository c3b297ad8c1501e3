"""The pictures that the sub-models fit: scikit-image's photographs, or a folder's."""

from pathlib import Path

import numpy as np

from cstar_experiments.data.pictures.files import fit_picture, picture_files, read_picture
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Dataset

#: These ship inside scikit-image.
PHOTOS = ("astronaut", "chelsea", "coffee", "hubble_deep_field", "rocket")

_SOURCES = {
    "ukiyoe": "The Met's prints are at https://www.metmuseum.org/art/collection.",
    "afhq": "AFHQ is at https://github.com/clovaai/stargan-v2; use its folder train/cat.",
}


def first_pictures(
    dataset: Dataset, data_dir: Path, count: int, resolution: int
) -> tuple[list[str], np.ndarray]:
    """The names of the first `count` pictures, and their central squares at `resolution`."""
    size = resolution, resolution
    if dataset.name == "photos" and dataset.path is None:
        import skimage.data

        _check_enough("dataset=photos", len(PHOTOS), count)
        names = list(PHOTOS[:count])
        return names, np.stack([fit_picture(getattr(skimage.data, n)(), size) for n in names])
    place = dataset.location(data_dir)
    if not place.exists():
        source = "" if dataset.path else _SOURCES.get(dataset.name, "") + " "
        raise InputError(
            f"{place} does not exist. {source}Put {count} images there, give another folder "
            "with dataset.path=, or use dataset=photos, which needs no download."
        )
    files = [place] if place.is_file() else picture_files(place)
    _check_enough(str(place), len(files), count)
    files = files[:count]
    return [file.name for file in files], np.stack([read_picture(file, size) for file in files])


def _check_enough(where: str, found: int, count: int) -> None:
    if found < count:
        advice = f"Set submodels={found}." if found else "Subfolders are not searched."
        raise InputError(
            f"{where} holds {found} of the {count} images needed, one per sub-model. {advice}"
        )
