"""The sum of a set of digits, from their features (Table 4, Figures 5 and 9)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.algebras import SymmetricGroup
from cstar_experiments.data.digit_sets import DIGITS, DigitSets, draw_sets
from cstar_experiments.data.image_sets import ImageDataset, data_notes, load_images
from cstar_experiments.data.labelled import hold_out
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.deepsets import DeepSet
from cstar_experiments.nets.digit_cnn import FEATURES
from cstar_experiments.nets.group_net import GroupNet
from cstar_experiments.settings import (
    Count,
    Depth,
    EpochSettings,
    Init,
    Model,
    NonNegative,
)
from cstar_experiments.tasks.base import (
    Cost,
    Params,
    Results,
    Task,
    epoch_steps,
    in_chunks,
    shuffled_batches,
)
from cstar_experiments.tasks.digit_features import Features, cached_features

MODELS = ("cstar", "deepset_invariant", "deepset_equivariant", "deepset_mlp")
TEST_SETS = 10_000
CURVE_SETS = 1000
MAX_SETS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class DigitSumSettings(EpochSettings):
    dataset: ImageDataset
    algebra: SymmetricGroup
    model: Model
    set_size: Annotated[int, Field(ge=2)]
    width: Count
    depth: Depth
    slope: NonNegative
    constant_bias: bool
    init: Init
    method: Literal["auto", "literal", "fourier"]
    batch_size: Count
    train_size: Annotated[int, Field(ge=1, le=MAX_SETS)]
    val_size: Annotated[int, Field(ge=0, le=MAX_SETS)]
    test_size: Count | None
    cnn_steps: Annotated[int, Field(ge=1, le=1_000_000)]


class DigitSums(Task[DigitSumSettings]):
    """Images are numbered in the order: those to train on, those held out, the test split."""

    settings_type = DigitSumSettings
    revision = 1

    def __init__(self, settings: DigitSumSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        self.net = _network(settings)
        per_epoch = epoch_steps(settings.train_size, settings.batch_size, "training sets")
        self.steps = settings.length(per_epoch)
        self._data_dir = data_dir
        self._images = images = load_images(settings.dataset, data_dir)
        self.fingerprints = {settings.dataset.name: images.fingerprint}
        self.notes = data_notes(settings.dataset, images)
        self.validation_metrics = ("val_accuracy",) if settings.val_size else ()
        if others := [name for name in images.classes if name not in map(str, range(DIGITS))]:
            raise InputError(
                f"To be added up, the classes must be the digits 0 to 9; {settings.dataset.name} "
                f"has the class '{others[0]}'."
            )
        labels = images.train.labels
        kept, held = hold_out(labels, max(1, len(labels) // 10) if settings.val_size else 0)
        self.order = np.concatenate([kept, held])
        digits = np.array([int(name) for name in images.classes], np.int32)
        self.digits = digits[np.concatenate([labels[self.order], images.test.labels])]
        self._trained_on, self._first_test = len(kept), len(labels)
        # Only the training sets follow the seed, so all runs are scored on the same sets.
        self.sets = {
            "train": self._draw(0, len(kept), settings.train_size, [settings.seed, 0]),
            "test": self._draw(len(labels), len(self.digits), TEST_SETS, [0, 2]),
        }
        if settings.val_size:
            self.sets["val"] = self._draw(len(kept), len(labels), settings.val_size, [0, 3])

    @cached_property
    def features(self) -> Features:
        images = np.concatenate([self._images.train.images[self.order], self._images.test.images])
        labels = self.digits[: self._trained_on]
        return cached_features(images, labels, self.settings.cnn_steps, self._data_dir)

    def cost(self) -> Cost:
        s = self.settings
        if s.model.name == "cstar":
            order = s.algebra.dim
            products = order**2 if s.method == "literal" else order**1.5
            weights = s.width * (s.depth * s.width + s.set_size * FEATURES)
            held = 2 * order**2 * weights if s.method == "literal" else 2 * order * weights
        else:
            order = products = s.set_size
            weights, held = s.depth * s.width**2, 0
        held += 8 * max(s.batch_size, self._chunk) * order * s.width * s.depth
        return Cost(6 * s.batch_size * products * weights, 4 * (held + FEATURES * len(self.digits)))

    def init(self, key: Array) -> Params:
        return self.net.init(key, jnp.zeros((1, self.settings.set_size, FEATURES)))

    def data(self) -> np.ndarray:
        return self.features.values

    def batches(self, start: int, count: int) -> DigitSets:
        s, sets = self.settings, self.sets["train"]
        rows = shuffled_batches(np.arange(s.train_size), s.batch_size, s.seed, start, count)
        return DigitSets(sets.members[rows], sets.sums[rows])

    def loss(self, params: Params, data: Array, batch: Any, key: Array) -> Array:
        log_p = jax.nn.log_softmax(self._logits(params, data, batch.members), axis=1)
        return -(log_p * jax.nn.one_hot(batch.sums, DIGITS)[..., None]).sum(1).mean()

    def curve_point(self, params: Params, data: Array) -> Mapping[str, float]:
        return self._accuracies(params, data, CURVE_SETS)

    def results(self, params: Params, data: Array) -> Results:
        members, sums = (array[: self.settings.test_size] for array in self.sets["test"])
        readings = self.features.readings
        details = {
            "cnn_accuracy": float((readings == self.digits)[self._first_test :].mean()),
            "summed_readings": float((readings[members].sum(1) == sums).mean()),
            "commonest_sum": float(np.bincount(sums).max() / len(sums)),
        }
        return Results(self._accuracies(params, data, None), details)

    def _draw(self, first: int, end: int, count: int, seed: list[int]) -> DigitSets:
        rng = np.random.default_rng(seed)
        members, sums = draw_sets(self.digits[first:end], count, self.settings.set_size, rng)
        return DigitSets((first + members).astype(np.int32), sums.astype(np.int32))

    def _logits(self, params: Params, features: Array, members: Array) -> Array:
        """sets × digits × group elements, of which a DeepSet has one."""
        logits: Any = self.net.apply(params, features[members])
        return logits.reshape(len(members), DIGITS, -1)

    def _accuracies(self, params: Params, data: Array, limit: int | None) -> dict[str, float]:
        scores = {}
        for split, name, size in (
            ("test", "accuracy", self.settings.test_size),
            ("val", "val_accuracy", None),
        ):
            if split in self.sets:
                members, sums = (array[:size][:limit] for array in self.sets[split])
                logits = in_chunks(partial(self._predict, params, data), members, self._chunk)
                finite = np.isfinite(logits).all()
                scores[name] = float((logits.argmax(1) == sums).mean()) if finite else np.nan
        return scores

    @property
    def _chunk(self) -> int:
        return 500 if self.settings.set_size < 5 else 100

    @cached_property
    def _predict(self) -> Any:
        return jax.jit(lambda *arguments: self._logits(*arguments).mean(2))


def _network(s: DigitSumSettings) -> GroupNet | DeepSet:
    if s.model.name not in MODELS:
        raise unknown("model for this experiment", s.model.name, MODELS)
    if s.algebra.degree != s.set_size or s.algebra.field != "real":
        raise InputError(
            f"Sets of {s.set_size} digits need the real group algebra of S_{s.set_size}. "
            "Choose the size with set_size, and leave algebra.degree and algebra.field as they are."
        )
    fan_in = s.init == "calibrated"
    if s.model.name == "cstar":
        return GroupNet(
            s.algebra, DIGITS, s.width, s.depth, s.constant_bias, s.method, fan_in, s.slope
        )
    equivariant = s.model.name == "deepset_equivariant"
    head_depth = (s.depth + 1) // 2 if s.model.name == "deepset_mlp" else 0
    return DeepSet(DIGITS, s.width, s.depth, equivariant, head_depth, fan_in)
