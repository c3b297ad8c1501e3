"""One net for pictures or a table, over any algebra, at a given number of parameters."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.algebras import Algebra, Diagonal
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.layers.activations import check_activation
from cstar_experiments.layers.products import check_method, choose_method
from cstar_experiments.nets.calling import evaluated, mode
from cstar_experiments.nets.packed_classifier import PackedClassifier, real_dim
from cstar_experiments.records.sources import is_outside
from cstar_experiments.settings import Count, Model, NonNegative, added, stock_value
from cstar_experiments.tasks.labelled_task import LabelledSettings, LabelledTask
from cstar_experiments.tasks.net_task import with_state
from cstar_experiments.tasks.parts.predictors import Rows, answers
from cstar_experiments.training.task import Cost, Params, Predictor, Results

MODELS = ("cstar", "cstar_conv")
#: A net further than this share from the wanted number of parameters gets a note.
TOLERANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class PackedSettings(LabelledSettings):
    algebra: Algebra
    model: Model
    parameters: Annotated[int, Field(ge=1, le=10**12)]
    width: Count | None
    depth: Annotated[int, Field(ge=2, le=100)]
    activation: str
    slope: NonNegative
    method: str
    train_size: Count | None
    #: Gives the real net as many units as an algebra of this dimension has at `parameters`.
    wide_as: Annotated[int, Field(ge=2, le=1024)] | None = added(None)


class PackedImages(LabelledTask[PackedSettings]):
    settings_type = PackedSettings
    revision = 1
    usual_schedule = "linear"
    _takes_tables = True

    def __init__(self, settings: PackedSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        (self.images,) = self._splits.sets.values()
        self.notes = [*self.notes, *self._mismatch()]
        self._split()
        self._revise_best_point()
        self.data_summary += " One net trains on all groups." * bool(self._groups)
        rows = self._splits.scored(self.parts[0], curve=False)
        self.scored = {f"{prefix}accuracy": items for prefix, items in rows.items()}
        train, wanted = self.parts[0].train, settings.train_size
        if (wanted or 0) > len(train):
            raise InputError(
                f"train_size is {wanted}, but there are only {len(train)} images to train on."
            )
        self._train_on(self._splits.sample(train, wanted) if wanted else train)
        if wanted and wanted < len(train):
            self.data_summary += f" The net trains on {wanted:,} of the training items."

    def _build(self, details: Mapping[str, Any]) -> None:
        super()._build(details)
        s, model = self.settings, self.settings.model
        own = model.build is not None
        if stock_value(s, "wide_as") and (own or s.width or real_dim(s.algebra) > 1):
            raise InputError(
                "wide_as needs algebra=real, width=null and model=cstar or cstar_conv."
            )
        self.net = self._own_model(model, self.shape, self.classes) if own else self._network()
        self.looped = not own

    def cost(self) -> Cost:
        s, stored = self.settings, 2 * self._splits.nbytes
        if s.model.build:
            return Cost(0, stored + 128 * s.batch_size * math.prod(self.shape))
        sizes = self.net.layer_sizes(self.shape)
        dim, products, values = real_dim(s.algebra), 0, 0
        for positions, i, o in sizes:
            values += s.batch_size * dim * positions * (i + 3 * o)
            if choose_method(s.algebra, s.method, (i, o), s.batch_size * positions) == "literal":
                products += dim**2 * positions * i * o
                values += 2 * dim**2 * i * o
            else:
                each = s.algebra.splitting.products * (dim // s.algebra.dim) ** 2
                products += each * positions * i * o
        return Cost(6 * s.batch_size * products, stored + 4 * values)

    def init(self, key: Array) -> Params:
        return self.net.init(key, np.zeros((1, *self.shape), np.float32), **mode(self.net, False))

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Any:
        logits, state = self._forward(params, key, self._pictures(data[0][batch], key))
        return with_state(self._label_errors(logits, data[1][batch]).mean(), state)

    def results(self, params: Params, data: Any) -> Results:
        algebra = self.settings.algebra
        about = {"name": algebra.name, "dim": algebra.dim, "laws": asdict(algebra.laws)}
        details = {"algebra": about, "widths": getattr(self.net, "widths", None)}
        if not (self.settings.model.takes("algebra") or is_outside(type(self))):
            del details["algebra"]
        return Results(self._scores(params, data, curve=False), details | self._splits.about())

    def predictor(self, params: Params) -> Predictor:
        def outputs(raw: Any) -> np.ndarray:
            x, chunk = self._inputs.prepare(raw), 2 * self.settings.batch_size
            found = in_chunks(partial(self._logits, params), x, chunk).swapaxes(0, 1)
            return answers(found, self._target)

        (classes,) = self._labels.values()
        return Rows(outputs, classes)

    @cached_property
    def _logits(self) -> Any:
        return jax.jit(lambda params, x: evaluated(self.net, params, scaled(x))[:, None])

    def _scores(self, params: Params, data: Any, curve: bool) -> dict[str, float]:
        scores: dict[str, float] = {}
        net = partial(self._logits, params)
        for prefix, items in self._splits.scored(self.parts[0], curve).items():
            logits = self._logits_of(net, data[0], items, 2 * self.settings.batch_size)
            found = self._single_scores(logits, self.labels[items])
            scores |= {prefix + name: value for name, value in found.items()}
        return scores

    def _network(self) -> PackedClassifier:
        s = self.settings
        if s.model.name not in MODELS:
            raise unknown("model for this experiment", s.model.name, MODELS)
        if s.model.name == "cstar_conv" and s.depth < 3:
            raise InputError("model=cstar_conv needs depth=3 or more: its last two are dense.")
        check_method(s.algebra, s.method)
        check_activation(s.algebra, s.activation)
        net = PackedClassifier(
            s.algebra,
            (s.width or 1,) * (s.depth - 1),
            self.classes,
            s.model.name == "cstar_conv",
            s.method,
            s.activation,
            nonlinearity=self._nonlinearity,
            dropout=self._dropout,
        )
        if dim := stock_value(s, "wide_as"):
            widths = net.clone(algebra=Diagonal(dim)).matched(s.parameters, self.shape).widths
            return net.clone(widths=tuple(dim * width for width in widths))
        return net if s.width else net.matched(s.parameters, self.shape)

    def _mismatch(self) -> list[str]:
        s = self.settings
        unmatched = s.width or s.model.build or stock_value(s, "wide_as")
        count = s.parameters if unmatched else self.net.parameters(self.shape)
        if abs(count / s.parameters - 1) <= TOLERANCE:
            return []
        return [
            f"No width gives model={s.model.name} over '{s.algebra.name}' about "
            f"{s.parameters:,} parameters: it has {count:,}."
        ]
