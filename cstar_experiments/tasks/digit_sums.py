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
from cstar_experiments.data.batches import epoch_steps, in_chunks, shuffled_batches
from cstar_experiments.data.generated.digit_sets import DIGITS, DigitSets, draw_sets
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.data.labelled.row_splits import ValSize
from cstar_experiments.data.labelled.splits import CURVE_ITEMS
from cstar_experiments.data.labelled.targets import typed
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.calling import evaluated, mode
from cstar_experiments.nets.deepsets import DeepSet
from cstar_experiments.nets.digit_cnn import FEATURES
from cstar_experiments.nets.group_net import GroupNet
from cstar_experiments.settings import Count, Depth, Init, Model, Nonlinearity, NonNegative, added
from cstar_experiments.tasks.labelled_task import LabelledSettings, LabelledTask
from cstar_experiments.tasks.net_task import with_state
from cstar_experiments.tasks.parts.digit_features import Features, cached_features, read_digits
from cstar_experiments.training.task import Cost, Params, Predictor, Results

MODELS = ("cstar", "deepset_invariant", "deepset_equivariant", "deepset_mlp")
TEST_SETS = 10_000
MAX_SETS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class DigitSumSettings(LabelledSettings):
    algebra: SymmetricGroup
    model: Model
    set_size: Annotated[int, Field(ge=2)]
    width: Count
    depth: Depth
    slope: NonNegative
    constant_bias: bool
    init: Init
    method: Literal["auto", "literal", "fourier"]
    train_size: Annotated[int, Field(ge=1, le=MAX_SETS)]
    val_size: Annotated[int, Field(ge=0, le=MAX_SETS)]
    cnn_steps: Annotated[int, Field(ge=1, le=1_000_000)]
    nonlinearity: Nonlinearity = added(
        lambda settings: "tanh" if settings.model.name.startswith("deepset") else "leaky_relu"
    )

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        """The net sees features that were computed once, so there are no pictures to alter."""
        return super().idle(config) | {"augment", "input_dropout"}


def _a_tenth(count: int) -> int:
    return max(1, count // 10)


class DigitSums(LabelledTask[DigitSumSettings]):
    """Images are numbered in the order: those to train on, those held out, the test split."""

    settings_type = DigitSumSettings
    revision = 1

    def __init__(self, settings: DigitSumSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        per_epoch = epoch_steps(settings.train_size, settings.batch_size, "training sets")
        self.steps = settings.length(per_epoch)
        self._data_dir = data_dir
        ((name, names),) = self._names.items()
        if others := [other for other in names if other not in map(str, range(DIGITS))]:
            raise InputError(
                f"To be added up, the classes must be the digits 0 to 9; {name} has the class "
                f"'{others[0]}'."
            )
        digits = np.array([int(other) for other in names], np.int32)
        if (digits != np.arange(len(digits))).any():
            # The data's digest holds a class's position, which is then not its digit.
            self.fingerprints = {name: f"{self.fingerprints[name]}-{''.join(names)}"}
        _, _, kept, held, test = self._splits.parts()[0]
        self.order = np.concatenate([kept, held])
        self._rows = np.concatenate([self.order, test])
        self.digits = digits[self.labels[self._rows]]
        self._trained_on, self._first_test = len(kept), len(self.order)
        # Only the training sets follow the seed, so all runs are scored on the same sets.
        self.sets = {
            "train": self._draw(0, len(kept), settings.train_size, [settings.seed, 0]),
            "test": self._draw(len(self.order), len(self.digits), TEST_SETS, [0, 2]),
        }
        if settings.val_size:
            self.sets["val"] = self._draw(len(kept), len(self.order), settings.val_size, [0, 3])

    def _val_size(self) -> ValSize:
        """`val_size` counts sets, which are drawn from a tenth of the pictures."""
        return _a_tenth if self.settings.val_size else 0

    def _build(self, details: Mapping[str, Any]) -> None:
        super()._build(details)
        s = self.settings
        if s.algebra.degree != s.set_size or s.algebra.field != "real":
            raise InputError(
                f"Sets of {s.set_size} digits need the real group algebra of S_{s.set_size}. "
                "Choose the size with set_size, and leave algebra.degree and algebra.field alone."
            )
        own = s.model.build is not None
        label_type = "int" if "int" in details.get("label_types", {}).values() else "str"
        self._sums = typed([str(digit) for digit in range(DIGITS)], label_type)
        self.net = self._own_model(s.model, (s.set_size, FEATURES), DIGITS) if own else self._net()

    @cached_property
    def features(self) -> Features:
        images, labels = self._splits.images()[self._rows], self.digits[: self._trained_on]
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
        sets = jnp.zeros((1, self.settings.set_size, FEATURES))
        return self.net.init(key, sets, **mode(self.net, False))

    def data(self) -> Any:
        return self.features.values

    def batches(self, start: int, count: int) -> Any:
        s, sets = self.settings, self.sets["train"]
        rows = shuffled_batches(np.arange(s.train_size), s.batch_size, s.seed, start, count)
        return DigitSets(sets.members[rows], sets.sums[rows])

    def loss(self, params: Params, data: Array, batch: Any, key: Array) -> Any:
        logits, state = self._forward(params, key, data[batch.members])
        logits, truth = _by_element(logits), jax.nn.one_hot(batch.sums, DIGITS)[..., None]
        if self._probabilistic:
            return with_state(-(jax.nn.log_softmax(logits, axis=1) * truth).sum(1).mean(), state)
        return with_state(self._errors(logits, jnp.broadcast_to(truth, logits.shape)).mean(), state)

    def results(self, params: Params, data: Array) -> Results:
        members, sums = (array[: self.settings.test_size] for array in self.sets["test"])
        readings = self.features.readings
        details = {
            "cnn_accuracy": float((readings == self.digits)[self._first_test :].mean()),
            "summed_readings": float((readings[members].sum(1) == sums).mean()),
            "commonest_sum": float(np.bincount(sums).max() / len(sums)),
        }
        scores, cnn = self._scores(params, data, curve=False), {"cnn": self.features.cnn}
        return Results(scores, details | self._splits.about(), weights=cnn)

    def predictor(self, params: Params) -> Predictor:
        size, cnn = self.settings.set_size, params.get("cnn") or self.features.cnn

        def outputs(raw: Any) -> np.ndarray:
            """For sets of pictures: an array of sets × members × a picture's axes, or files."""
            files = isinstance(raw, list | tuple) and raw and isinstance(raw[0], str | Path)
            sets = raw if files else numbers(raw)
            if len(sets) % size if files else sets.ndim < 3 or sets.shape[1] != size:
                raise InputError(
                    f"This run adds up sets of {size} pictures. Give an array of sets × {size} × "
                    f"a picture's axes, or files, {size} to a set."
                )
            pictures = self._inputs.prepare(sets if files else np.concatenate(sets))
            features = read_digits(cnn, pictures).values.reshape(-1, size, FEATURES)
            net = partial(self._logits, {k: v for k, v in params.items() if k != "cnn"})
            return in_chunks(net, features, self._chunk).swapaxes(0, 1)

        return Predictor(outputs, self._sums)

    def _draw(self, first: int, end: int, count: int, seed: list[int]) -> DigitSets:
        rng = np.random.default_rng(seed)
        members, sums = draw_sets(self.digits[first:end], count, self.settings.set_size, rng)
        return DigitSets((first + members).astype(np.int32), sums.astype(np.int32))

    def _scores(self, params: Params, data: Any, curve: bool) -> dict[str, float]:
        scores: dict[str, float] = {}
        net = partial(self._logits, params)
        for split, prefix, size in (("test", "", self.settings.test_size), ("val", "val_", None)):
            if split in self.sets:
                members, sums = (
                    a[:size][: CURVE_ITEMS if curve else None] for a in self.sets[split]
                )
                found = self._single_scores(self._logits_of(net, data, members, self._chunk), sums)
                scores |= {prefix + name: value for name, value in found.items()}
        return scores

    @property
    def _chunk(self) -> int:
        return 500 if self.settings.set_size < 5 else 100

    @cached_property
    def _logits(self) -> Any:
        def logits(params: Params, sets: Array) -> Array:
            return _by_element(evaluated(self.net, params, sets)).mean(2)[:, None]

        return jax.jit(logits)

    def _net(self) -> GroupNet | DeepSet:
        s = self.settings
        if s.model.name not in MODELS:
            raise unknown("model for this experiment", s.model.name, MODELS)
        shared: dict[str, Any] = {"nonlinearity": self._nonlinearity, "dropout": self._dropout}
        shared["fan_in_init"] = s.init == "calibrated"
        if s.model.name == "cstar":
            return GroupNet(
                s.algebra, DIGITS, s.width, s.depth, s.constant_bias, s.method, **shared
            )
        equivariant = s.model.name == "deepset_equivariant"
        head_depth = (s.depth + 1) // 2 if s.model.name == "deepset_mlp" else 0
        return DeepSet(DIGITS, s.width, s.depth, equivariant, head_depth, **shared)


def _by_element(logits: Array) -> Array:
    """sets × digits × group elements. A DeepSet has one element."""
    return logits.reshape(len(logits), DIGITS, -1)
