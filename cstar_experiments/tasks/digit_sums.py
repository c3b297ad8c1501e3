"""The sum of a set of digits, from their features (Table 4, Figures 5 and 9)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
from cstar_experiments.data.labelled.splits import CURVE_ITEMS, Splits
from cstar_experiments.data.labelled.targets import typed
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.calling import evaluated, mode
from cstar_experiments.nets.deepsets import DeepSet
from cstar_experiments.nets.group_net import GroupNet
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import (
    Count,
    Depth,
    Init,
    Model,
    Nonlinearity,
    NonNegative,
    added,
    earlier_values,
)
from cstar_experiments.tasks.parts.composed import (
    ComposedTask,
    DataPart,
    ModelOutputs,
    Parts,
    Scorer,
)
from cstar_experiments.tasks.parts.digit_features import (
    CNN,
    FEATURES,
    Features,
    cached_features,
    read_digits,
)
from cstar_experiments.tasks.parts.labelled import (
    DESCRIPTION_KEYS,
    Description,
    LabelledModel,
    LabelledSettings,
    labelled_info,
    outputs_on,
    read_splits,
)
from cstar_experiments.tasks.parts.models import (
    activation_of,
    forward,
    own_model,
    value_errors,
    with_state,
)
from cstar_experiments.tasks.parts.scores import SingleScoring, prefixed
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

    def __post_init__(self) -> None:
        if self.nonlinearity is None:
            vars(self)["nonlinearity"] = earlier_values(self)["nonlinearity"]

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        """The net sees features that were computed once, so there are no pictures to alter."""
        return super().idle(config) | {"augment", "input_dropout"}


class SumData(DataPart):
    """Sets of images, each given by its features. A batch is (features, sums).

    Images are numbered in the order: those to train on, those held out, the test split.
    """

    def __init__(self, settings: DigitSumSettings, splits: Splits, data_dir: Path) -> None:
        s = self.settings = settings
        self.splits, self.description, self._data_dir = splits, splits.about(), data_dir
        self.steps = s.length(epoch_steps(s.train_size, s.batch_size, "training sets"))
        ((name, data),) = splits.sets.items()
        if others := [other for other in data.classes if other not in map(str, range(DIGITS))]:
            raise InputError(
                f"To be added up, the classes must be the digits 0 to 9; {name} has the class "
                f"'{others[0]}'."
            )
        (rows,) = splits.parts()
        self.info = labelled_info(splits)
        digits = np.array([int(other) for other in data.classes], np.int32)
        if (digits != np.arange(len(digits))).any():
            # The data's digest holds a class's position, which is then not its digit.
            fingerprint = f"{data.fingerprint}-{''.join(data.classes)}"
            self.info = replace(self.info, fingerprints={name: fingerprint})
        self.rows = np.concatenate([rows.train, rows.val, rows.test])
        self.digits = digits[splits.labels[self.rows]]
        self.first_val, self.first_test = len(rows.train), len(rows.train) + len(rows.val)
        self.memory = 4 * FEATURES * len(self.digits)
        # Only the training sets follow the seed, so all runs are scored on the same sets.
        self.sets = {
            "train": self._draw_sets(0, self.first_val, s.train_size, [s.seed, 0]),
            "test": self._draw_sets(self.first_test, len(self.digits), TEST_SETS, [0, 2]),
        }
        if s.val_size:
            self.sets["val"] = self._draw_sets(self.first_val, self.first_test, s.val_size, [0, 3])

    @cached_property
    def features(self) -> Features:
        images, labels = self.splits.items()[self.rows], self.digits[: self.first_val]
        return cached_features(images, labels, self.settings.cnn_steps, self._data_dir)

    def arrays(self) -> np.ndarray:
        return self.features.values

    def draw(self, start: int, count: int) -> DigitSets:
        s, sets = self.settings, self.sets["train"]
        rows = shuffled_batches(np.arange(s.train_size), s.batch_size, s.seed, start, count)
        return DigitSets(sets.members[rows], sets.sums[rows])

    def batch(self, arrays: Array, drawn: Any, key: Array) -> tuple[Array, Array]:
        return arrays[drawn.members], drawn.sums

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self.splits.seen().arrays()

    def _draw_sets(self, first: int, end: int, count: int, seed: list[int]) -> DigitSets:
        rng = np.random.default_rng(seed)
        members, sums = draw_sets(self.digits[first:end], count, self.settings.set_size, rng)
        return DigitSets((first + members).astype(np.int32), sums.astype(np.int32))


class SumModel(LabelledModel):
    """The group net, a DeepSet or a user's model, from a set's features to its sum.

    Args:
        cnn: Gives the feature CNN, for stored weights that do not include it.
    """

    def __init__(
        self, s: DigitSumSettings, stored: Mapping[str, Any], cnn: Callable[[], Params] = dict
    ) -> None:
        self.settings, self.description, self._cnn = s, Description.of(stored), cnn
        self.set_shape = (s.set_size,)
        if s.algebra.degree != s.set_size or s.algebra.field != "real":
            raise InputError(
                f"Sets of {s.set_size} digits need the real group algebra of S_{s.set_size}. "
                "Choose the size with set_size, and leave algebra.degree and algebra.field alone."
            )
        label_type = "int" if "int" in stored.get("label_types", {}).values() else "str"
        self._sums = typed([str(digit) for digit in range(DIGITS)], label_type)
        self.net = own_model(s, (s.set_size, FEATURES), DIGITS) if s.model.build else _net(s)
        #: The sets that are scored at a time.
        self.chunk = 500 if s.set_size < 5 else 100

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
        held += 8 * max(s.batch_size, self.chunk) * order * s.width * s.depth
        return Cost(6 * s.batch_size * products * weights, 4 * held)

    def init(self, key: Array) -> Params:
        sets = jnp.zeros((1, self.settings.set_size, FEATURES))
        return self.net.init(key, sets, **mode(self.net, False))

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Any:
        """The mean over the group's elements, each of which has to give the sum."""
        features, sums = batch
        logits, state = forward(self.net, params, key, features)
        logits, truth = _by_element(logits), jax.nn.one_hot(sums, DIGITS)[..., None]
        if self.settings.loss == "cross_entropy":
            return with_state(-(jax.nn.log_softmax(logits, axis=1) * truth).sum(1).mean(), state)
        errors = value_errors(self.settings.loss, logits, jnp.broadcast_to(truth, logits.shape))
        return with_state(errors.mean(), state)

    @cached_property
    def logits(self) -> Callable[[Params, Any], Array]:
        """Compiled: from the weights and sets × members × features to sets × 1 × sums."""

        def logits(params: Params, sets: Array) -> Array:
            return _by_element(evaluated(self.net, params, sets)).mean(2)[:, None]

        return jax.jit(logits)

    def on_encoded(self, params: Params) -> Callable[[Array], Array]:
        params = dict(params)
        cnn = params.pop("cnn", None) or self._cnn()
        features = jax.vmap(lambda members: CNN.apply(cnn, members)[0])
        return lambda sets: self.logits(params, features(sets))

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        """For an array of sets × members × an image's axes, or for files, a set after another."""
        size = self.settings.set_size
        images: Any
        if isinstance(raw, list | tuple) and raw and isinstance(raw[0], str | Path):
            images = None if len(raw) % size else raw
        else:
            sets = numbers(raw)
            images = np.concatenate(sets) if sets.ndim >= 3 and sets.shape[1] == size else None
        if images is None:
            raise InputError(
                f"This run adds up sets of {size} images. Give an array of sets × {size} × "
                f"an image's axes, or files, {size} to a set."
            )
        params = dict(params)
        cnn = params.pop("cnn", None) or self._cnn()
        features = read_digits(cnn, self.description.inputs.prepare(images)).values
        net = partial(self.logits, params)
        return in_chunks(net, features.reshape(-1, size, FEATURES), self.chunk).swapaxes(0, 1)

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params), self._sums)


class SumScorer(Scorer):
    """How often the sum is right, beside adding up the CNN's readings and the commonest sum."""

    def __init__(self, data: SumData, model: SumModel) -> None:
        self.data, self.model, self.settings = data, model, model.settings
        self.scoring = SingleScoring(None, self.settings.loss)

    def declared_metrics(self) -> dict[str, Metric]:
        return on_splits(self.scoring.directions(), "val" in self.data.sets)

    def curve_point(self, params: Params, arrays: Array) -> dict[str, float]:
        return self._scores(params, arrays, CURVE_ITEMS)

    def results(self, params: Params, arrays: Array) -> Results:
        data, readings = self.data, self.data.features.readings
        members, sums = (array[: self.settings.test_size] for array in data.sets["test"])
        details = {
            "cnn_accuracy": float((readings == data.digits)[data.first_test :].mean()),
            "summed_readings": float((readings[members].sum(1) == sums).mean()),
            "commonest_sum": float(np.bincount(sums).max() / len(sums)),
        }
        return Results(self._scores(params, arrays), details, weights={"cnn": data.features.cnn})

    def _scores(self, params: Params, arrays: Array, most: int | None = None) -> dict[str, float]:
        scores: dict[str, float] = {}
        net = partial(self.model.logits, params)
        for split, prefix, size in (("test", "", self.settings.test_size), ("val", "val_", None)):
            if split in self.data.sets:
                members, sums = (array[:size][:most] for array in self.data.sets[split])
                logits = outputs_on(net, arrays, members, self.model.chunk)
                scores |= prefixed(prefix, self.scoring.metrics(logits, sums))
        return scores


class DigitSums(ComposedTask[DigitSumSettings]):
    settings_type = DigitSumSettings
    build_model = SumModel
    description_keys = DESCRIPTION_KEYS

    def __init__(self, settings: DigitSumSettings, data_dir: Path) -> None:
        # `val_size` counts sets, which are drawn from a tenth of the images.
        splits = read_splits(settings, data_dir, val_size=_a_tenth if settings.val_size else 0)
        model = SumModel(settings, splits.about(), cnn=lambda: data.features.cnn)
        data = SumData(settings, splits, data_dir)
        super().__init__(settings, Parts(data, model, SumScorer(data, model)))


def _a_tenth(count: int) -> int:
    return max(1, count // 10)


def _net(s: DigitSumSettings) -> GroupNet | DeepSet:
    if s.model.name not in MODELS:
        raise unknown("model for this experiment", s.model.name, MODELS)
    shared: dict[str, Any] = {"nonlinearity": activation_of(s), "dropout": s.dropout}
    shared["fan_in_init"] = s.init == "calibrated"
    if s.model.name == "cstar":
        return GroupNet(s.algebra, DIGITS, s.width, s.depth, s.constant_bias, s.method, **shared)
    equivariant = s.model.name == "deepset_equivariant"
    head_depth = (s.depth + 1) // 2 if s.model.name == "deepset_mlp" else 0
    return DeepSet(DIGITS, s.width, s.depth, equivariant, head_depth, **shared)


def _by_element(logits: Array) -> Array:
    """sets × digits × group elements. A DeepSet has one element."""
    return logits.reshape(len(logits), DIGITS, -1)
