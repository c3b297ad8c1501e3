"""The data part for point clouds: the five charged particles, or a user's file."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.data.batches import shuffled_batches
from cstar_experiments.data.clouds.encoding import Batch, CloudEncoding
from cstar_experiments.data.clouds.files import PER_POINT, SPLITS, TARGETS, Clouds, read_clouds
from cstar_experiments.data.generated import charged
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Count, CountOrShare, Dataset, Settings, count_of
from cstar_experiments.tasks.parts.composed import DataInfo, DataPart
from cstar_experiments.tasks.parts.models import TURN

CHARGED = "charged"
#: The systems that the published runs train on.
CHARGED_TRAIN = 3000
#: The published set is used in its own units, which are of order one.
CHARGED_ENCODING = CloudEncoding(
    axes=3,
    means=dict.fromkeys(("positions", "scalars", "vectors", "target_positions"), [0.0]),
    scales=dict.fromkeys(("positions", "scalars", "vectors", "target_positions"), [1.0]),
    has_channels={"target_positions": False},
)
#: Of a user's clouds, the shares that are held out where the file has no such split.
TEST_SHARE, VAL_SHARE = 0.2, 0.1
#: With fewer validation clouds, a checkpoint that has fitted noise often wins by chance.
ENOUGH_VAL = 30
#: Added to the revision of runs on a file, whose net starts with a readout of zero.
FILE_REVISION = 1


@dataclass(frozen=True, kw_only=True)
class CloudSettings(Settings):
    dataset: Dataset
    steps: Count
    batch_size: Count
    train_size: Count | None
    #: None takes the data's own validation split, or else `VAL_SHARE`, and more of a small file.
    val_size: CountOrShare | None
    test_size: Count | None
    #: Whether each step turns each of its clouds by a random rotation.
    rotate: bool


class CloudData(DataPart):
    """A batch is a `Batch`. Simulating takes seconds, so `splits` are made when first needed."""

    def __init__(self, settings: CloudSettings) -> None:
        s = self.settings = settings
        self.steps = s.steps
        if s.dataset.path:
            self._file, self.info = _read_splits(s, s.dataset.path)
            self.sizes = {name: len(clouds) for name, clouds in self._file.items()}
            self.encoding = CloudEncoding.fitted(self._file["train"])
            self.points = self._file["train"].mask.shape[1]
        elif s.dataset.name == CHARGED:
            self._file, self.sizes = {}, _charged_sizes(s)
            self.encoding, self.points = CHARGED_ENCODING, charged.PARTICLES
            self.info = DataInfo(fingerprints={CHARGED: "generated"})
        else:
            raise InputError(
                f"This experiment takes point clouds. Choose dataset={CHARGED}, or set "
                "dataset.path to an .npz file of them."
            )
        self.description = {"clouds": asdict(self.encoding), "points": self.points}
        numbers = self.encoding.axes * self.encoding.channels(*self.encoding.scales)
        self.memory = 16 * sum(self.sizes.values()) * self.points * numbers

    @cached_property
    def splits(self) -> dict[str, Batch]:
        clouds = self._file or {name: _charged(name, size) for name, size in self.sizes.items()}
        return {name: self.encoding.encode(own) for name, own in clouds.items()}

    def arrays(self) -> dict[str, Batch]:
        return self.splits

    def draw(self, start: int, count: int) -> np.ndarray:
        s, rows = self.settings, np.arange(self.sizes["train"], dtype=np.int32)
        return shuffled_batches(rows, min(s.batch_size, len(rows)), s.seed, start, count)

    def batch(self, arrays: dict[str, Batch], drawn: Array, key: Array) -> Batch:
        batch = jax.tree.map(lambda array: array[drawn], arrays["train"])
        return rotated(batch, jax.random.fold_in(key, TURN)) if self.settings.rotate else batch

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not self._file:
            return None
        digests = {name: clouds.digests() for name, clouds in self._file.items()}
        return digests.pop("train"), np.concatenate(list(digests.values()))


def rotated(batch: Batch, key: Array) -> Batch:
    """Each cloud, with its vectors and targets, under a uniformly random rotation of its own."""
    clouds, _, axes = batch.positions.shape
    matrices = jax.random.orthogonal(key, axes, (clouds,))
    matrices = matrices.at[:, 0].multiply(jnp.sign(jnp.linalg.det(matrices))[:, None])

    def turn(vectors: Array) -> Array:
        return jnp.einsum("cab,c...b->c...a", matrices, vectors, precision="highest")

    targets = {name: turn(y) if PER_POINT.get(name) else y for name, y in batch.targets.items()}
    return Batch(turn(batch.positions), batch.scalars, turn(batch.vectors), batch.mask, targets)


def _charged_sizes(s: CloudSettings) -> dict[str, int]:
    most = {name: len(numbers) for name, numbers in charged.SPLITS.items()}
    train = s.train_size or CHARGED_TRAIN
    val = most["val"] if s.val_size is None else count_of(s.val_size, train)
    sizes = {"train": train, "val": val, "test": min(s.test_size or most["test"], most["test"])}
    for name, size in sizes.items():
        if size > most[name]:
            raise InputError(f"{name}_size is {size:,}, but {CHARGED} has {most[name]:,} for that.")
    return {name: size for name, size in sizes.items() if size}


def _charged(split: str, count: int) -> Clouds:
    charges, velocities, paths = charged.charged_systems(split, count)
    inputs = {"positions": paths[:, 0], "scalars": charges, "vectors": velocities}
    return read_clouds(inputs | {"target_positions": paths[:, -1]})


def _read_splits(s: CloudSettings, path: Path) -> tuple[dict[str, Clouds], DataInfo]:
    """The file's own splits, and those that it lacks held out at random, alike for every seed."""
    clouds = read_clouds(path)
    if not clouds.targets:
        raise InputError(f"{path} has nothing to predict. Add one of {', '.join(TARGETS)}.")
    split = np.full(len(clouds), "train") if clouds.split is None else clouds.split.astype("U5")
    if "test" not in split and clouds.are_frames():
        raise InputError(
            f"The clouds in {path} follow one another like frames of a trajectory, so a random "
            "test split would hold near-copies of training clouds. Add an array `split` that says "
            "train, val or test for each, by time or by trajectory."
        )
    digests, remarks = clouds.digests(), []
    if "val" in split and s.val_size is not None:
        remarks.append("Its own validation split serves in place of val_size.")
    held_out = {"test": TEST_SHARE, "val": VAL_SHARE if s.val_size is None else s.val_size}
    for name, size in held_out.items():
        if name not in split and size:
            # Copies of a cloud have one digest, and so stay on one side.
            pool = np.random.default_rng(0).permutation(np.unique(digests[split == "train"]))
            count = count_of(size, len(pool))
            if name == "val" and s.val_size is None:
                count = max(count, min(ENOUGH_VAL, len(pool) // 3))
            split[(split == "train") & np.isin(digests, pool[:count])] = name
    rows = {name: np.flatnonzero(split == name) for name in SPLITS if name in split}
    offered = len(rows.get("train", ()))
    if offered < (s.train_size or 1):
        raise InputError(f"{path} has {offered:,} clouds to train on, after those held out.")
    for name, most in (("train", s.train_size), ("test", s.test_size)):
        rows[name] = np.sort(np.random.default_rng(0).permutation(rows[name])[:most])
    notes = [
        f"{copies:,} of {len(own):,} {name} clouds are also training clouds."
        for name, own in rows.items()
        if name != "train" and (copies := np.isin(digests[own], digests[rows["train"]]).sum())
    ]
    sizes = clouds.mask.sum(1)
    points = f"{sizes.min()} to {sizes.max()}" if np.ptp(sizes) else sizes[0]
    counts = ", ".join(f"{len(own):,} {name}" for name, own in rows.items())
    read = f"{path}: {counts} clouds of {points} points, with {', '.join(clouds.arrays)}."
    info = DataInfo(
        fingerprints={s.dataset.name: clouds.fingerprint()},
        notes=notes,
        summary=" ".join([read, *remarks, *notes]),
        extra_revision=FILE_REVISION,
    )
    return {name: clouds.take(own) for name, own in rows.items()}, info
