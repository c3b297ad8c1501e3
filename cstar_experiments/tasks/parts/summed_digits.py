"""Sets of digit images of any size, labelled by their sum, for experiment=sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cstar_experiments.data.generated.point_sets import SIZES
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import Purpose
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.tasks.parts.digit_features import cached_features

#: The data sets whose class numbers are their digits.
DIGIT_SETS = ("mnist", "digits")
#: The feature CNN trains for as many steps as in Table 4, on all but this share of the images.
CNN_STEPS, VAL_SHARE = 2800, 0.1


class SummedDigits(NamedTuple):
    #: For each split, sets × members × features, and their sums.
    splits: dict[str, tuple[np.ndarray, np.ndarray]]
    #: That of the images. The features' last bits depend on the machine.
    fingerprint: str
    #: Caveats on the images.
    notes: Sequence[str]
    #: The test R² of adding up the digits that the CNN reads, which takes no net on sets.
    summed_readings: float


def summed_digits(dataset: LabelledDataset, members: int, data_dir: Path) -> SummedDigits:
    """Each split draws its members from images of its own, with replacement."""
    images = Splits.read(dataset, data_dir, Purpose(VAL_SHARE))
    (part,) = images.parts()
    rows = np.concatenate([part.train, part.val, part.test])
    digits = images.labels[rows]
    features = cached_features(images.items()[rows], digits[: len(part.train)], CNN_STEPS, data_dir)
    pools = np.split(np.arange(len(rows)), np.cumsum([len(part.train), len(part.val)]))
    rng = np.random.default_rng(members)
    drawn = {
        split: rng.choice(pool, (SIZES[split], members))
        for split, pool in zip(("train", "val", "test"), pools, strict=True)
    }
    sums = {split: digits[sets].sum(1, dtype=float) for split, sets in drawn.items()}
    misread = features.readings[drawn["test"]].sum(1) - sums["test"]
    return SummedDigits(
        {split: (features.values[drawn[split]], sums[split]) for split in SIZES},
        images.first.fingerprint,
        images.notes,
        float(1 - np.square(misread).mean() / sums["test"].var()),
    )
